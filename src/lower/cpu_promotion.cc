// promote_to_registers takes each serial loop around one tile, and keeps in registers what all its
// iterations have in common in scratch memory. The C compiler cannot, as it must assume that the
// arrays there overlap. Invariant values are computed before the loop; and accumulators get partial
// results, which join them when it ends. It refuses nothing.
//
//                                                 invariant[lane] = sqrt(M[lane])
//                                                 partial[lane] = 0.0
//   for j < 96                                    for j < 96
//     Sum[lane] += E[8 * j + lane]          =>      partial[lane] += E[8 * j + lane]
//         * sqrt(M[lane])                               * invariant[lane]
//                                                 Sum[lane] += partial[lane]

#include <algorithm>

#include "lower/passes.h"
#include "support/map_to_vector.h"

namespace tilewright::lowering {
namespace {

class Promoter {
 public:
  /// `tile` has the loops between `step`'s and the assignment, outermost first.
  Promoter(Context& context, Var step, std::vector<For> tile, Assign& assign)
      : context_(context), step_(std::move(step)), tile_(std::move(tile)), assign_(assign) {
    for (const Index& condition : assign.guard.conditions()) {
      if (!condition.mentions(step_)) steady_.require(condition);
    }
    assign_.value = hoisted(assign_.value);
    promote_accumulators();
  }

  Nodes before;
  Nodes after;

 private:
  bool is_scratch(const Access& access) const {
    return context_.buffer(access.buffer).scope == Scope::kShared;
  }

  bool is_invariant(const Expr& value) const {
    bool reads_scratch = false;
    bool reads_other = false;
    for_each_load(value, [&](const Access& load, const Guard&) {
      (is_scratch(load) && load.buffer != assign_.target.buffer ? reads_scratch : reads_other) =
          true;
    });
    return reads_scratch && !reads_other && !mentions(value, step_);
  }

  Expr hoisted(const Expr& value) {
    const auto* apply = value.as<Apply>();
    if (apply == nullptr) return value;
    if (value.type() == f32 && is_invariant(value)) {
      const Access held = add_registers("invariant", value.type());
      before.push_back(in_tile({steady_, held, value}));
      return Expr::load(value.type(), held);
    }
    return with_operands(
        value, map_to_vector(apply->operands, [&](const Expr& part) { return hoisted(part); }));
  }

  void promote_accumulators() {
    const auto* update = assign_.value.as<Apply>();
    if (update == nullptr || update->op != assign_.combine || !is_scratch(assign_.target) ||
        assign_.target.indices[0].mentions(step_)) {
      return;
    }
    const auto [op, operands] = std::pair(update->op, update->operands);
    const DType type = assign_.value.type();
    const Access partial = add_registers("partial", type);
    const Expr so_far = Expr::load(type, partial);
    before.push_back(in_tile({{}, partial, Expr::constant(identity_of(op, type))}));
    after.push_back(in_tile({steady_, assign_.target, Expr::apply(op, {operands[0], so_far}), op}));
    assign_.target = partial;
    assign_.value = Expr::apply(op, {so_far, operands[1]});
  }

  /// Declares one for each element of the tile.
  Access add_registers(std::string name, DType type) {
    Index place;
    for (const For& loop : tile_) place = (place * loop.var.range().count()) + loop.var;
    const int64_t count = place.range().count();
    const For all{Var::below("each", count), count};
    return {context_.add_registers(std::move(name), type, all, before).buffer, {place}};
  }

  Node in_tile(Assign assign) const {
    Node nest{std::move(assign)};
    for (size_t i = tile_.size(); i-- > 0;) nest = {tile_[i], {std::move(nest)}};
    return nest;
  }

  Context& context_;
  Var step_;
  std::vector<For> tile_;
  Assign& assign_;
  /// The assignment's conditions that hold in all iterations or in none.
  Guard steady_;
};

/// Whether the loops make vectors of different results, and no more than there are registers.
bool fits_registers(const std::vector<For>& tile, const Assign& assign, const Target& target) {
  if (tile.empty() || !std::holds_alternative<Vectorized>(tile.back().mode)) return false;
  int64_t vectors = 1;
  for (const For& loop : tile) {
    if (!loop.extent.as_constant() || !is_spatial(loop, assign)) return false;
    if (&loop != &tile.back()) vectors = checked_mul(vectors, loop.var.range().count());
  }
  return vectors <= target.vector_registers;
}

}  // namespace

void promote_to_registers(Context& context) {
  replace_nodes(context.body, has_mode<Serial>, [&](Node loop) -> Nodes {
    std::vector<For> tile;
    Node* core = &loop;
    for (; core->body.size() == 1 && core->as<For>() != nullptr; core = core->body.data()) {
      if (core != &loop) tile.push_back(*core->as<For>());
    }
    auto* assign = core->as<Assign>();
    if (assign == nullptr || !fits_registers(tile, *assign, context.target)) return {loop};
    Promoter promoter(context, loop.as<For>()->var, std::move(tile), *assign);
    promoter.before.push_back(std::move(loop));
    append(promoter.before, std::move(promoter.after));
    return std::move(promoter.before);
  });
}

}  // namespace tilewright::lowering
