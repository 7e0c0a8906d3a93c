#include "analysis/tile_match.h"

#include <algorithm>

#include "analysis/cases.h"
#include "analysis/dataflow.h"
#include "analysis/padding.h"
#include "analysis/region.h"
#include "support/overloaded.h"
#include "support/text.h"

namespace tilewright {
namespace {

Scope scope_of(const OperandKind& kind) {
  return match(
      kind, [](const Fragment&) { return Scope::kRegister; },
      [](const Addressed& addressed) { return addressed.scope; },
      [](const Mapped&) { return Scope::kGlobal; });
}

/// Pairs the accesses of an intrinsic's meaning with those of a tile.
class Unifier {
 public:
  Unifier(const Block& meaning, const Block& block, const std::vector<LoopPtr>& loops,
          size_t operand_count)
      : operands(operand_count), meaning_(meaning), bindings_(bindings_of(block)), loops_(loops) {}

  /// Fails if the actual access moves with a loop that the operand does not have.
  bool unify(const Access& pattern, const Access& actual, Guard guard) {
    GlobalTile operand{actual, bindings_, {}, std::move(guard), pattern.buffer == BufferId{0}};
    for (const Index& index : pattern.indices) {
      operand.coordinates.push_back(loops_[*iterator_at(meaning_, index)]->var);
    }
    const auto is_foreign = [&](const Var& var) {
      return is_index_of(loops_)(var) && std::ranges::count(operand.coordinates, var) == 0;
    };
    for (const Index& index : bindings_(actual.indices)) {
      if (index.mentions(is_foreign)) return false;
    }
    operands[static_cast<size_t>(pattern.buffer)] = std::move(operand);
    return true;
  }

  bool unify(const Expr& pattern, const Expr& actual) {
    if (pattern.type() != actual.type()) return false;
    if (const auto* access = pattern.as<Access>()) {
      const std::optional<ZeroPaddedLoad> load = as_zero_padded_load(actual);
      return load && unify(*access, load->access, load->guard.substituted(bindings_));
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

  std::vector<GlobalTile> operands;

 private:
  const Block& meaning_;
  Substitution bindings_;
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

/// The condition without the tile's loops, if it holds in all of the tile or in none.
std::optional<Index> for_whole_tile(Index condition, const std::vector<LoopPtr>& loops) {
  for (const LoopPtr& loop : loops) {
    if (!condition.mentions(loop->var)) continue;
    const int64_t count = loop->var.range().count();
    if (count > 1 && (condition / count).mentions(loop->var)) return std::nullopt;
    condition = Substitution(loop->var, 0)(condition);
  }
  return condition;
}

TileOperand match_operand(const Program& program, const GlobalTile& tile, const OperandKind& kind,
                          const std::vector<LoopPtr>& loops) {
  const BufferId id = tile.access.buffer;
  const Buffer& buffer = program.buffer(id);
  if (buffer.scope != scope_of(kind)) {
    refuse("{} has the scope {}, and the intrinsic needs {}", buffer.name, to_string(buffer.scope),
           to_string(scope_of(kind)));
  }
  if (const auto* mapped = std::get_if<Mapped>(&kind)) {
    auto found = map_tile(program, tile, mapped->im2col);
    if (const auto* reason = std::get_if<std::string>(&found)) refuse("{}", *reason);
    auto& [view, indices] = std::get<MappedAccess>(found);
    return {{id, std::move(indices)}, tile.coordinates, {}, std::move(view)};
  }

  TileOperand operand{{id, tile.bindings(flattened(program, tile.access).indices)},
                      tile.coordinates};
  const auto* addressed = std::get_if<Addressed>(&kind);
  for (const Index& condition : tile.guard.conditions()) {
    const std::optional<Index> whole = for_whole_tile(condition, loops);
    if (!whole || addressed == nullptr || !addressed->zero_fills) {
      refuse("the intrinsic cannot guard its access of {} by {}", buffer.name,
             to_string(tile.guard));
    }
    operand.predicate.require(*whole);
  }
  return operand;
}

std::optional<size_t> loose_axis_of(const Program& program, const Block& copy,
                                    const TileOperand& source) {
  const std::vector<Index>& indices = source.access.indices;
  for (const Iterator& iterator : copy.iterators) {
    for (size_t axis = 0; axis < indices.size(); ++axis) {
      const std::optional<int64_t> shift = (indices[axis] - iterator.binding).as_constant();
      if (shift && used_extent(program, copy, iterator) == source.view->extents[axis] - *shift) {
        return axis;
      }
    }
  }
  return std::nullopt;
}

}  // namespace

std::function<bool(const Var&)> TileOperand::is_coordinate() const {
  return [this](const Var& var) { return std::ranges::count(coordinates, var) != 0; };
}

TileMatch match_tile(const Program& program, const BlockSite& block, const Intrinsic& intrinsic) {
  const BlockPtr meaning = blocks_of(intrinsic.meaning).at(0).node;
  const std::vector<LoopPtr> loops = matching_loops(block, *meaning);
  if (block->init) refuse("the reduction still holds its initial value; decompose it first");
  if (const auto missing = intrinsic.missing_allowance(program.allow)) {
    refuse("{} needs allow={}", to_string(intrinsic.name), *missing);
  }

  TileMatch result;
  Guard within;
  const bool clips = std::holds_alternative<Mapped>(intrinsic.operands[0]);
  const Guard runs = run_condition(block);
  for (const Index& condition : runs.conditions()) {
    const std::optional<Index> whole = for_whole_tile(condition, loops);
    // TMA clips a store at the tensor's edge anyway, so that guard needs no branch.
    const bool is_clipped =
        clips &&
        block->guard.substituted(bindings_of(*block)).implies(Guard().require(condition)) &&
        condition.mentions(is_index_of(loops));
    if (whole && !is_clipped) {
      result.guard.require(*whole);
    } else {
      within.require(condition);
    }
  }

  for (const auto& [guard, value] : cases_of(block->value)) {
    Unifier unifier(*meaning, *block, loops, intrinsic.operands.size());
    if (block->combine != meaning->combine ||
        !unifier.unify(meaning->target, block->target, within) ||
        !unifier.unify(meaning->value, value)) {
      refuse("block {} does not compute what {} does", block->name, to_string(intrinsic.name));
    }
    TileCase& own = result.cases.emplace_back();
    own.guard = coarsened(guard.substituted(bindings_of(*block)));
    if (own.guard.mentions(is_index_of(loops))) {
      refuse("a tile of block {} may lie on both sides of {}", block->name, to_string(guard));
    }
    for (size_t i = 0; i < intrinsic.operands.size(); ++i) {
      own.operands.push_back(
          match_operand(program, unifier.operands[i], intrinsic.operands[i], loops));
    }
    if (TileOperand& source = own.operands.back(); source.view && !source.view->im2col) {
      source.loose_axis = loose_axis_of(program, *block, source);
    }
  }
  return result;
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

std::vector<ZeroPaddedLoad> as_zero_padded_loads(const Expr& value) {
  std::vector<ZeroPaddedLoad> loads;
  for (const Case& each : cases_of(value)) {
    std::optional<ZeroPaddedLoad> load = as_zero_padded_load(each.value);
    if (!load) return {};
    loads.push_back(std::move(*load));
  }
  return loads;
}

}  // namespace tilewright
