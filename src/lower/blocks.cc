// From the blocks of the loop IR to the nodes that all later passes edit (nest.h).

#include <algorithm>

#include "analysis/dataflow.h"
#include "analysis/region.h"
#include "ir/value_range.h"
#include "lower/passes.h"
#include "support/overloaded.h"

namespace tilewright::lowering {
namespace {

bool truncates_factors(const BlockSite& block) {
  if (!block.tile || !block.tile->tensorized) return false;
  return block.tile->intrinsic->needs.tf32 && !block.tile->intrinsic->rounds_to_tf32;
}

class BlockLowerer {
 public:
  explicit BlockLowerer(Context& context) : context_(context), program_(context.program) {}

  Nodes lower(const Body& body) {
    Nodes nodes;
    for (const Stmt& stmt : body) {
      append(nodes, match(stmt, [&](const auto& node) { return lower(*node); }));
    }
    return nodes;
  }

 private:
  Nodes lower(const Loop& loop) {
    if (const BlockPtr block = reduction_across_threads(loop))
      return lower_all_reduce(loop, *block);
    Nodes body;
    for (const Allocation& allocation : context_.resources.allocations) {
      const bool is_here = !allocation.loops.empty() && allocation.loops.back()->id == loop.id;
      if (is_here) body.push_back({Declare{allocation.buffer}});
    }
    append(body, lower(loop.body));
    return {{For{loop.var, loop.extent, loop.mode}, when(loop.guard, std::move(body))}};
  }

  Nodes lower(const Block& block) {
    const Guard runs = run_condition(locate<Block>(program_, block.id));
    const bool rounds = context_.tf32_buffers.contains(block.target.buffer);
    return {{assignment(block, rounds ? Expr::apply(Op::kRoundTf32, {block.value}) : block.value,
                        runs)}};
  }

  Nodes lower(const Tile& tile) {
    if (!tile.tensorized) return lower(tile.body);
    const Intrinsic& intrinsic = *tile.intrinsic;
    if (!intrinsic.runs_on(context_.target)) {
      refuse("{} has no {}", context_.target.arch_name(), to_string(intrinsic.name));
    }
    const BlockSite block = blocks_under(program_, id_of(tile.body[0])).at(0);
    // Of the instructions that copy, only TMA can round. Threads do the work of any other.
    const bool must_round = context_.tf32_buffers.contains(block->target.buffer);
    if (must_round && !std::holds_alternative<Mapped>(intrinsic.operands.back())) {
      return lower(tile.body);
    }
    check_terms(block, intrinsic);
    TileMatch found = match_tile(program_, block, intrinsic);
    Nodes cases;
    for (TileCase& each : found.cases) {
      cases.push_back({When{each.guard}, {{Issue{tile.intrinsic, std::move(each.operands)}}}});
    }
    if (cases.size() == 1) return when(found.guard, std::move(cases[0].body));
    return when(found.guard, {{When{.has_cases = true}, std::move(cases)}});
  }

  /// FP8 wgmma accumulates with fewer bits than f32 has, so one accumulator may take only
  /// `exact_terms` terms.
  void check_terms(const BlockSite& block, const Intrinsic& intrinsic) const {
    const Allocation* sums = context_.allocation(block->target.buffer);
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
    const Expr flat = replace_loads(without_idle_steps(value), [&](const Expr& load) {
      return Expr::load(load.type(), flattened(program_, *load.as<Access>()));
    });
    return tilewright::substitute(flat, bindings_of(block));
  }

  /// The block's assignment, with `value` in place of the block's value.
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
    return {std::move(guard), *in_loops(block, target).as<Access>(), in_loops(block, value),
            block.init ? std::nullopt : block.combine};
  }

  /// A reduction over a loop that is bound to threads: each thread computes its term, an all-reduce
  /// combines them, and the block accumulates that one value.
  Nodes lower_all_reduce(const Loop& loop, const Block& block) {
    const DType type = block.value.type();
    Buffer buffer{program_.buffer(block.target.buffer).name + "_term", type};
    buffer.scope = Scope::kRegister;
    const Access term{context_.program.add(std::move(buffer))};
    context_.resources.allocations.push_back({term.buffer});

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
            {AllReduce{term.buffer, *block.combine}},
            total.front()};
  }

  Context& context_;
  const Program& program_;
};

}  // namespace

// wgmma reads f32 operands straight from shared memory, and ignores their last 13 bits. To keep
// that from biasing the sums, the operands are rounded to nearest where they are written: by the
// tensor map of a TMA load, which costs nothing, or by the thread that stores them. This pass lists
// those buffers, and changes no loop. It refuses one whose exact values some block needs.
void find_tf32_buffers(Context& context) {
  const std::vector<BlockSite> blocks = blocks_in_nest(context.program, context.nest);
  for (const BlockSite& block : blocks) {
    if (!truncates_factors(block)) continue;
    for (const Access& load : loads_of(*block)) context.tf32_buffers.insert(load.buffer);
  }
  for (const BufferId id : context.tf32_buffers) {
    for (const BlockSite& block : blocks) {
      const bool accumulates = block->combine && block->target.buffer == id;
      if (accumulates || (reads(*block, id) && !truncates_factors(block))) {
        refuse("{} is rounded to TF32 for its MMAs, so block {} needs a copy of its own",
               context.buffer(id).name, block->name);
      }
    }
  }
}

// Takes one nest of the loop IR, and leaves the same loops as nodes. A block becomes an assignment
// in terms of the loops, with its global addresses flattened. A tensorized tile becomes one
// instruction for each of its cases, a reduction over threads gets an all-reduce, and each local
// buffer is declared with the extent of its region. Refuses an intrinsic that the target lacks or
// that would add too many terms, a sum in fewer than 32 bits outside an intrinsic, and a reduction
// that could skip its initial value.
//
//   for j < 32  on thread                   register S_term: f32[]
//     S: S[i] += P[j, i]  from 0.0          S_term[] = 0.0
//                                     =>    for j < 32  on thread
//                                             S_term[] = P[j, i]
//                                           all_reduce(S_term, +)
//                                           S[i] = 0.0 + S_term[]
void lower_blocks(Context& context) {
  context.body = BlockLowerer(context).lower({context.program.body[context.nest]});
}

}  // namespace tilewright::lowering
