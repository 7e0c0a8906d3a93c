#include <algorithm>

#include "analysis/dataflow.h"
#include "analysis/region.h"
#include "lower/passes.h"
#include "support/overloaded.h"

namespace tilewright::lowering {
namespace {

class Outliner {
 public:
  explicit Outliner(Draft& draft) : draft_(draft), program_(draft.program) {}

  Nodes outline(const Body& body) {
    Nodes nodes;
    for (const Stmt& stmt : body) {
      append(nodes, match(stmt, [&](const auto& node) { return outline(*node); }));
    }
    return nodes;
  }

 private:
  Nodes outline(const Loop& loop) {
    if (const BlockPtr block = reduction_across_threads(loop)) return outline_across(loop, *block);
    Nodes body;
    for (const Allocation& allocation : draft_.resources.allocations) {
      const bool is_here = !allocation.loops.empty() && allocation.loops.back()->id == loop.id;
      if (is_here) body.push_back({Declare{allocation.buffer}});
    }
    append(body, outline(loop.body));
    return {{For{loop.var, loop.extent, loop.mode}, when(loop.guard, std::move(body))}};
  }

  Nodes outline(const Block& block) {
    const Guard runs = run_condition(locate<Block>(program_, block.id));
    const bool rounds = draft_.tf32_buffers.contains(block.target.buffer);
    return {{assignment(block, rounds ? Expr::apply(Op::kRoundTf32, {block.value}) : block.value,
                        runs)}};
  }

  Nodes outline(const Tile& tile) {
    if (!tile.tensorized) return outline(tile.body);
    const Intrinsic& intrinsic = *tile.intrinsic;
    if (!intrinsic.runs_on(draft_.target)) {
      refuse("{} has no {}", draft_.target.arch_name(), to_string(intrinsic.name));
    }
    const BlockSite block = blocks_under(program_, id_of(tile.body[0])).at(0);
    // Of the instructions that copy, only TMA can round. Threads do the work of any other.
    const bool must_round = draft_.tf32_buffers.contains(block->target.buffer);
    if (must_round && !std::holds_alternative<Mapped>(intrinsic.operands.back())) {
      return outline(tile.body);
    }
    check_terms(block, intrinsic);
    TileMatch found = match_tile(program_, block, intrinsic);
    return when(found.guard, {{Issue{tile.intrinsic, std::move(found.operands)}}});
  }

  /// Some instructions keep fewer bits than their sums' type, and may only run for so long.
  void check_terms(const BlockSite& block, const Intrinsic& intrinsic) const {
    const Allocation* sums = draft_.allocation(block->target.buffer);
    if (intrinsic.exact_terms == 0 || program_.allow.fp8_sums || sums == nullptr) return;
    int64_t terms = 1;
    for (const LoopPtr& loop : block.loops_inside(sums->loops.back()->id)) {
      if (feeds_reduction(*loop, *block)) terms *= loop->var.range().count();
    }
    if (terms > intrinsic.exact_terms) {
      refuse("{} would add {} terms, but may add only {} without allow=fp8_sums",
             to_string(intrinsic.name), terms, intrinsic.exact_terms);
    }
  }

  /// Global addresses are flattened first, while the digits of a fused iterator can still join.
  Expr in_loops(const Block& block, const Expr& value) const {
    const Expr flat = replace_loads(value, [&](const Expr& load) {
      return Expr::load(load.type(), flattened(program_, *load.as<Access>()));
    });
    return tilewright::substitute(flat, bindings_of(block));
  }

  /// What the block does, with `value` for its own.
  Assign assignment(const Block& block, Expr value, Guard guard) const {
    const Expr target = program_.load(block.target);
    if (may_skip_init(locate<Block>(program_, block.id))) {
      refuse("block {} may have no terms, so it needs decompose_reduction", block.name);
    }
    if (block.combine) {
      if (byte_size(value.type()) < 4) {
        refuse("block {} sums in {}, which only an intrinsic can", block.name,
               to_string(value.type()));
      }
      Guard is_first;
      for (const Iterator& iterator : block.iterators) {
        if (iterator.reduces) is_first.require_less(iterator.var, 1);
      }
      const Expr so_far =
          block.init ? Expr::where(is_first, Expr::constant(*block.init), target) : target;
      value = Expr::apply(*block.combine, {so_far, value});
    }
    return {std::move(guard), *in_loops(block, target).as<Access>(), in_loops(block, value)};
  }

  /// Each thread takes its term, the team combines them, and the block then adds that one value.
  Nodes outline_across(const Loop& loop, const Block& block) {
    const DType type = block.value.type();
    Buffer buffer{program_.buffer(block.target.buffer).name + "_term", type};
    buffer.scope = Scope::kRegister;
    const Access term{draft_.program.add(std::move(buffer))};
    draft_.resources.allocations.push_back({term.buffer});

    Guard runs = run_condition(locate<Block>(program_, block.id));
    runs.require_all(loop.guard);
    Guard for_all;
    for (const Index& condition : runs.conditions()) {
      if (!condition.mentions(loop.var)) for_all.require(condition);
    }
    Nodes total{{assignment(block, program_.load(term), for_all)}};
    substitute(total, {loop.var, 0});
    return {{Declare{term.buffer}},
            {Assign{{}, term, Expr::constant(identity_of(*block.combine, type))}},
            {For{loop.var, loop.extent, loop.mode},
             {{Assign{runs, term, in_loops(block, block.value)}}}},
            {Exchange{term.buffer, *block.combine}},
            total.front()};
  }

  Draft& draft_;
  const Program& program_;
};

}  // namespace

void outline(Draft& draft) {
  draft.body = Outliner(draft).outline({draft.program.body[draft.nest]});
}

}  // namespace tilewright::lowering
