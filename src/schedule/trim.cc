// trim: skipping the iterations of a loop that a mask leaves nothing to do.
//
//   for j0 < 4                                    for j0 < 4  if j0 < i0 + 1
//     X[i, j] = S[i, j] where j <= i else -inf      X[i, j] = ...
//     M[i] max= X[i, j]                       =>    M[i] max= X[i, j]
//
// Each condition of a mask is tried in turn. The body is folded as if that condition failed in all
// of an iteration, and the iteration is idle if no block then changes what outlives it. A length
// from data, as in `j < Length[b]`, becomes a lookup first, so that its select is such a mask.
//
// An iteration is also idle if the data leaves it no row to store (analysis/row_groups.h). That
// alone may trim a loop whose iterations go to CTAs or cores.

#include <algorithm>
#include <map>

#include "analysis/dataflow.h"
#include "analysis/lookups.h"
#include "analysis/loop_modes.h"
#include "analysis/masks.h"
#include "analysis/row_groups.h"
#include "schedule/primitives.h"
#include "support/map_to_vector.h"

namespace tilewright {
namespace {

class Trimmer {
 public:
  Trimmer(const Program& program, const LoopSite& loop)
      : program_(program), loop_(loop), blocks_(blocks_under(program, loop->id)) {}

  /// The conditions without which an iteration is idle.
  Guard needs() const {
    std::vector<Index> conditions;
    for (const BlockSite& block : blocks_) {
      without_masked(block, block->value, [&](const Index& condition) {
        if (condition.mentions(loop_->var) && !looks_up_along_loop(condition))
          conditions.push_back(condition);
        return false;
      });
    }
    Guard needed;
    for (const Index& condition : conditions) {
      if (is_idle_without(condition)) needed.require(condition);
    }
    return needed;
  }

 private:
  /// Such a condition may fail between two iterations in which it holds, so it is no bound.
  bool looks_up_along_loop(const Index& condition) const {
    return has_lookup(separate(condition, [&](const Var& var) { return var == loop_->var; }).inner);
  }

  /// Holds in each iteration in which the block's condition holds anywhere. CTAs that multicast to
  /// one another must run the same iterations, so their ranks count as part of one.
  Index anywhere(const BlockSite& block, const Index& condition) const {
    std::vector<LoopPtr> inner = block.loops_inside(loop_->id);
    for (const LoopPtr& outer : loop_.loops) {
      if (unit_of(*outer) == Unit::kCluster) inner.push_back(outer);
    }
    // A loop of one iteration must not take a remainder that it is part of for an inner term.
    const Substitution once = only_steps(inner);
    const Separated parts = separate(once(bindings_of(*block)(condition)), is_index_of(inner));
    return parts.outer + parts.inner.range().max;
  }

  /// The value, with each mask that has a condition which `fails` replaced by its constant.
  Expr without_masked(const BlockSite& block, const Expr& value,
                      const std::function<bool(const Index&)>& fails) const {
    const auto rest = [&](const Expr& part) { return without_masked(block, part, fails); };
    const auto* where = value.as<Where>();
    if (const std::optional<Where> mask = where != nullptr ? *where : as_mask(value)) {
      for (const Index& condition : mask->guard.conditions()) {
        if (fails(anywhere(block, condition))) return rest(mask->outside);
      }
    }
    if (where != nullptr)
      return Expr::where(where->guard, rest(where->inside), rest(where->outside));
    const auto* apply = value.as<Apply>();
    return apply == nullptr ? value : with_operands(value, map_to_vector(apply->operands, rest));
  }

  bool is_private(BufferId buffer) const {
    return program_.buffer(buffer).role == BufferRole::kTemporary &&
           std::ranges::all_of(users_of(program_, buffer),
                               [&](const BlockSite& user) { return user.is_under(loop_->id); });
  }

  bool is_idle_without(const Index& needed) const {
    const Absorption absorption =
        program_.allow.rescale ? Absorption::kLenient : Absorption::kExact;
    std::map<BufferId, Block> known;
    for (const BlockSite& block : blocks_) {
      Block own = *block;
      own.value = without_masked(block, own.value, [&](const Index& condition) {
        return (needed - condition).range().min >= 0;
      });
      own.value = replace_loads(own.value, [&](const Expr& load) {
        const auto writer = known.find(load.as<Access>()->buffer);
        if (writer == known.end()) return load;
        return substitute(writer->second.value, iterators_at(writer->second, *load.as<Access>()));
      });
      own.value = folded(own.value, absorption);
      if (!is_private(own.target.buffer)) {
        if (!changes_nothing(own)) return false;
      } else if (!own.combine && has_plain_target(own) &&
                 writers_of(program_, own.target.buffer).size() == 1) {
        known.emplace(own.target.buffer, own);
      }
    }
    return true;
  }

  bool changes_nothing(const Block& block) const {
    if (!block.combine) return block.value == program_.load(block.target);
    const Scalar identity = identity_of(*block.combine, block.value.type());
    return !block.init && is_constant(block.value, identity.as_double());
  }

  const Program& program_;
  const LoopSite& loop_;
  std::vector<BlockSite> blocks_;
};

/// Has the loop's blocks look up the lengths that earlier kernels have finished, if that trims it.
void look_up_lengths(Program& program, const LoopSite& loop) {
  const auto is_finished = [&](BufferId id) {
    return program.buffer(id).scope == Scope::kGlobal &&
           std::ranges::all_of(writers_of(program, id),
                               [&](const BlockSite& writer) { return writer.nest < loop.nest; });
  };
  std::optional<Program> changed;
  for (const BlockSite& site : blocks_under(program, loop->id)) {
    Block block = *site;
    block.value = with_bounds_looked_up(program, block.value, is_finished);
    if (site.tile || block.value == site->value) continue;
    update(changed ? *changed : changed.emplace(program), std::move(block));
  }
  if (changed && has_lookup(Trimmer(*changed, loop).needs())) program = std::move(*changed);
}

/// A loop with no idle iterations stays as it is.
void trim_loop(Program& program, const LoopSite& site) {
  Guard needed = where_used(program, site);
  if (!picks_tiles(*site)) {
    require_serial(*site);
    look_up_lengths(program, site);
    needed.require_all(Trimmer(program, site).needs());
  }
  Loop loop = *locate<Loop>(program, site->id);
  loop.guard.require_all(needed);
  update(program, std::move(loop));
}

}  // namespace

constinit const Primitive kTrim = declare<trim_loop>("trim", {"loop"});

void Schedule::trim(LoopRef loop) { record(*state_, kTrim, loop); }

}  // namespace tilewright
