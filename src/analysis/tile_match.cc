#include "analysis/tile_match.h"

#include <algorithm>

#include "analysis/dataflow.h"
#include "analysis/region.h"
#include "analysis/strides.h"
#include "support/overloaded.h"
#include "support/text.h"

namespace tilewright {
namespace {

constexpr size_t kMaxMapRank = 5;

Scope scope_of(const OperandKind& kind) {
  return match(
      kind, [](const Fragment&) { return Scope::kRegister; },
      [](const Addressed& addressed) { return addressed.scope; },
      [](const Mapped&) { return Scope::kGlobal; });
}

/// Pairs the accesses of an intrinsic's meaning with those of a tile.
class Unifier {
 public:
  Unifier(const Block& meaning, const std::vector<LoopPtr>& loops, size_t operand_count)
      : operands(operand_count), guards(operand_count), meaning_(meaning), loops_(loops) {}

  /// Fails if the actual access moves with a loop that the operand does not have.
  bool unify(const Access& pattern, const ZeroPaddedLoad& actual) {
    TileOperand operand{actual.access};
    for (const Index& index : pattern.indices) {
      operand.coordinates.push_back(loops_[*iterator_at(meaning_, index)]->var);
    }
    const auto is_foreign = [&](const Var& var) {
      return is_index_of(loops_)(var) && std::ranges::count(operand.coordinates, var) == 0;
    };
    for (const Index& index : actual.access.indices) {
      if (index.mentions(is_foreign)) return false;
    }
    operands[static_cast<size_t>(pattern.buffer)] = std::move(operand);
    guards[static_cast<size_t>(pattern.buffer)] = actual.guard;
    return true;
  }

  bool unify(const Expr& pattern, const Expr& actual) {
    if (pattern.type() != actual.type()) return false;
    if (const auto* access = pattern.as<Access>()) {
      const std::optional<ZeroPaddedLoad> load = as_zero_padded_load(actual);
      return load && unify(*access, *load);
    }
    const auto* wanted = pattern.as<Apply>();
    const auto* found = actual.as<Apply>();
    if (wanted == nullptr || found == nullptr) return pattern == actual;
    if (wanted->op != found->op) return false;
    const auto same = [this](const Expr& a, const Expr& b) { return unify(a, b); };
    if (std::ranges::equal(wanted->operands, found->operands, same)) return true;
    const bool commutes = wanted->op == Op::kAdd || wanted->op == Op::kMul;
    return commutes && std::equal(wanted->operands.begin(), wanted->operands.end(),
                                  found->operands.rbegin(), same);
  }

  std::vector<TileOperand> operands;
  std::vector<Guard> guards;

 private:
  const Block& meaning_;
  const std::vector<LoopPtr>& loops_;
};

/// The loops of the tile around `block`, which must be those of the meaning.
std::vector<LoopPtr> matching_loops(const BlockSite& block, const Block& meaning) {
  const auto first = std::ranges::find(block.loops, id_of(block.tile->body[0]), &Loop::id);
  std::vector<LoopPtr> loops(first, block.loops.end());
  if (!std::ranges::equal(loops, meaning.iterators, {}, &Loop::extent, &Iterator::extent)) {
    refuse("the tile's loops have the extents [{}], and the intrinsic's [{}]",
           join(loops, ", ", [](const LoopPtr& loop) { return to_string(loop->extent); }),
           join(meaning.iterators, ", ", [](const Iterator& it) { return to_string(it.extent); }));
  }
  for (size_t i = 0; i < loops.size(); ++i) {
    if (feeds_reduction(*loops[i], *block) != meaning.iterators[i].reduces) {
      refuse("loop {} reduces in only one of the tile and the intrinsic", loops[i]->var.name());
    }
  }
  return loops;
}

void check_operand(const Program& program, const TileOperand& operand, const Guard& guard,
                   const OperandKind& kind, bool writes) {
  const Buffer& buffer = program.buffer(operand.access.buffer);
  if (buffer.scope != scope_of(kind)) {
    refuse("{} has the scope {}, and the intrinsic needs {}", buffer.name, to_string(buffer.scope),
           to_string(scope_of(kind)));
  }
  if (std::holds_alternative<Mapped>(kind)) {
    if (const auto reason = why_not_mappable(program, operand, guard, writes))
      refuse("{}", *reason);
  } else if (!guard.empty()) {
    refuse("the intrinsic cannot guard its access of {} by {}; pad the block first", buffer.name,
           to_string(guard));
  }
}

}  // namespace

TileMatch match_tile(const Program& program, const BlockSite& block, const Intrinsic& intrinsic) {
  const BlockPtr meaning = blocks_of(intrinsic.meaning).at(0).node;
  const std::vector<LoopPtr> loops = matching_loops(block, *meaning);
  if (block->init) refuse("the reduction still holds its initial value; decompose it first");

  TileMatch result;
  Guard within;
  const Guard runs = run_condition(block);
  for (const Index& condition : runs.conditions()) {
    (condition.mentions(is_index_of(loops)) ? within : result.guard).require(condition);
  }

  const Substitution bindings = bindings_of(*block);
  const Access target{block->target.buffer, bindings(block->target.indices)};
  Unifier unifier(*meaning, loops, intrinsic.operands.size());
  if (block->combine != meaning->combine || !unifier.unify(meaning->target, {target, within}) ||
      !unifier.unify(meaning->value, substitute(block->value, bindings))) {
    refuse("block {} does not compute what {} does", block->name, to_string(intrinsic.name));
  }
  for (size_t i = 0; i < intrinsic.operands.size(); ++i) {
    check_operand(program, unifier.operands[i], unifier.guards[i], intrinsic.operands[i], i == 0);
  }
  result.operands = std::move(unifier.operands);
  return result;
}

std::optional<std::string> why_not_mappable(const Program& program, const TileOperand& operand,
                                            const Guard& guard, bool writes) {
  const Buffer& buffer = program.buffer(operand.access.buffer);
  const auto because = [&](std::string_view reason) {
    return fmt::format("no tensor map can move a tile of {}: {}", buffer.name, reason);
  };
  if (buffer.shape.size() > kMaxMapRank) return because("it has more than 5 axes");
  if (row_alignment(buffer) < 16) return because("its pitch is no multiple of 16 bytes");

  std::vector<Var> unplaced = operand.coordinates;
  const auto is_coordinate = [&](const Var& var) {
    return std::ranges::count(operand.coordinates, var) != 0;
  };
  Guard bounds;
  for (size_t axis = 0; axis < buffer.shape.size(); ++axis) {
    const Index& index = operand.access.indices[axis];
    const Separated parts = separate(index, is_coordinate);
    const std::optional<Var> along = parts.inner.as_var();
    if (along ? std::erase(unplaced, *along) == 0 : parts.inner != 0) {
      return because("the tile is no box of it");
    }
    if (axis == contiguous_axis(buffer) &&
        (!along || parts.outer.divisor() * byte_size(buffer.type) % 16 != 0)) {
      return because("the tile's rows do not start at multiples of 16 bytes");
    }
    // A store is clipped in whole 16-byte units, so it would overwrite what follows a row.
    if (axis == contiguous_axis(buffer) && writes &&
        buffer.shape[axis].divisor() * byte_size(buffer.type) % 16 != 0) {
      return because("its rows do not end at multiples of 16 bytes");
    }
    if (!std::in_range<std::int32_t>(std::max(index.range().max, buffer.shape[axis].range().max))) {
      return because("its coordinates pass 32 bits");
    }
    bounds.require_within(index, buffer.shape[axis]);
  }
  if (!unplaced.empty()) return because("the tile repeats its elements");
  if (!bounds.implies(guard)) return because("its guard is tighter than its bounds");
  return std::nullopt;
}

std::optional<ZeroPaddedLoad> as_zero_padded_load(const Expr& value) {
  if (const auto* access = value.as<Access>()) return ZeroPaddedLoad{*access};
  const auto* where = value.as<Where>();
  if (where == nullptr) return std::nullopt;
  const auto* access = where->inside.as<Access>();
  const auto* outside = where->outside.as<Scalar>();
  if (access == nullptr || outside == nullptr || outside->bits != 0) return std::nullopt;
  return ZeroPaddedLoad{*access, where->guard};
}

}  // namespace tilewright
