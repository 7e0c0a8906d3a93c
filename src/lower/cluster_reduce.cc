// The two passes behind a reduction across a cluster (analysis/cluster_reduction.h).

#include <algorithm>

#include "analysis/cluster_reduction.h"
#include "analysis/dataflow.h"
#include "intrinsics/intrinsics.h"
#include "lower/passes.h"

namespace tilewright::lowering {
namespace {

/// The CTAs combine whole replicas, so these must hold nothing but the terms of this one loop.
void require_starts_afresh(const Context& context, const Block& reduction, const Loop& parent) {
  const BufferId id = reduction.target.buffer;
  const Expr identity = Expr::constant(identity_of(*reduction.combine, reduction.value.type()));
  const std::vector<BlockSite> writers = writers_of(context.program, id);
  if (writers.size() != 2 || writers[0]->value != identity || !writers[0].is_under(parent.id)) {
    refuse("block {} reduces across a cluster, so it needs decompose_reduction at that loop",
           reduction.name);
  }
}

void require_nothing_read_back(const Context& context) {
  if (const std::optional<BufferId> id = global_read_back(context.program, context.nest)) {
    refuse("a kernel that reduces across a cluster cannot read back {}", context.buffer(*id).name);
  }
}

/// Leaves the statement's writes of global memory to the first CTA.
Nodes in_every_cta(const Context& context, Node statement, const Var& rank) {
  const Guard is_first = Guard().require_less(rank, 1);
  const auto stores = [&](const Node& node) {
    return node.is_leaf() && context.buffer(accesses_of(node)[0].buffer).scope == Scope::kGlobal;
  };
  Nodes nodes{std::move(statement)};
  replace_nodes(nodes, stores, [&](Node store) -> Nodes {
    if (store.as<Assign>() == nullptr) return when(is_first, {std::move(store)});
    store.as<Assign>()->guard.require_all(is_first);
    return {std::move(store)};
  });
  return nodes;
}

Node joined(const Context& context, Nodes siblings, const std::vector<LoopPtr>& loops) {
  const Loop& first = *loops.front();
  Nodes body;
  for (Node& node : siblings) {
    const auto loop = std::ranges::find_if(loops, [&](const LoopPtr& each) {
      return node.as<For>() != nullptr && node.as<For>()->var == each->var;
    });
    if (loop == loops.end()) {
      append(body, in_every_cta(context, std::move(node), first.var));
      continue;
    }
    substitute(node.body, {(*loop)->var, first.var});
    append(body, std::move(node.body));
    if (const BlockPtr block = reduction_across_ctas(context.program, **loop)) {
      body.push_back({AllReduce{block->target.buffer, *block->combine, {}, /*replicas=*/1}});
    }
  }
  std::ranges::stable_partition(body, [](const Node& n) { return n.as<Declare>() != nullptr; });
  return {For{first.var, first.extent, first.mode}, std::move(body)};
}

bool is_exchange(const Node& node) {
  return node.as<AllReduce>() != nullptr && node.as<AllReduce>()->replicas != 0;
}

class Exchanger {
 public:
  Exchanger(Context& context, int64_t reductions)
      : context_(context),
        role_(context.roles.front()),
        rank_(context.resources.cluster_loops.back()->var),
        reductions_(reductions),
        turn_(kir::make_variable("exchange")),
        barriers_(context.add_shared("received", DType::kI64,
                                     role_.threads / kWarpThreads * kExchangeBarrierBytesPerWarp)) {
    const kir::Variable each = kir::make_variable("b");
    context.entry.push_back({kir::Let{turn_, 0}});
    context.setup.push_back({kir::For{each,
                                      0,
                                      barriers_->elements,
                                      1,
                                      /*unrolled=*/true,
                                      {{kir::MbarrierInit{{barriers_, each}, 1}}}}});
    // A producer's pipeline is set up later, and its fence serves both.
    if (context.roles.size() == 1) {
      context.setup.push_back({kir::Fence{kir::Fence::Kind::kMbarrierInit}});
    }
    context.setup_barrier = kir::Barrier{.kind = kir::Barrier::Kind::kCluster, .relaxed = true};
  }

  Nodes exchange(const AllReduce& all_reduce) {
    const kir::Memory own = context_.symbols.memory(all_reduce.buffer);
    const int64_t ctas = rank_.range().count();
    const int64_t senders = role_.threads / all_reduce.replicas;
    const kir::Memory slots = add_slots(all_reduce.buffer, senders * own->elements);
    const kir::Expr turn = turn_;
    const kir::Expr copy = reductions_ == 1 ? turn % 2 : kir::Expr(0);
    const kir::Address barrier{barriers_, value(role_.thread / kWarpThreads * 2) + (turn % 2)};
    const auto slot = [&](const kir::Expr& rank, int64_t reg) {
      const kir::Expr row = (((copy * ctas) + rank) * own->elements) + kir::Expr(reg);
      return kir::Address{slots, (row * senders) + value(role_.thread / all_reduce.replicas)};
    };

    Nodes sends;
    Nodes sums;
    for (int64_t reg = 0; reg < own->elements; ++reg) {
      const kir::Address result{own, reg};
      for (int64_t peer = 0; peer < ctas; ++peer) {
        sends.push_back(final_node(send(peer, slot(value(rank_), reg), result, barrier)));
      }
      kir::Expr total = kir::load(slot(0, reg));
      for (int64_t rank = 1; rank < ctas; ++rank) {
        total = kir::compute(all_reduce.combine, own->type, {total, kir::load(slot(rank, reg))});
      }
      sums.push_back(final_node(kir::Store{result, total}));
    }
    const int64_t bytes =
        ctas * own->elements * (kWarpThreads / all_reduce.replicas) * byte_size(own->type);
    // What a warp sends tells the others that all its lanes have read what they sent before.
    Nodes nodes{final_node(kir::Barrier{kir::Barrier::Kind::kWarp})};
    append(nodes, when(role_.leads(all_reduce.replicas), std::move(sends)));
    append(nodes,
           when(role_.leads(kWarpThreads), {final_node(kir::MbarrierArrive{barrier, bytes})}));
    nodes.push_back(final_node(kir::MbarrierWait{barrier, turn / 2}));
    append(nodes, std::move(sums));
    nodes.push_back(final_node(kir::Assign{turn_, (turn + 1) % 4}));
    return nodes;
  }

 private:
  kir::Expr value(const Index& index) { return context_.symbols.value(index); }

  kir::Memory add_slots(BufferId id, int64_t sent) {
    const Buffer& buffer = context_.buffer(id);
    const int64_t results = volume_of(context_.allocation(id)->region);
    if (sent > results)
      refuse("several warps would send the cluster one element of {}", buffer.name);
    return context_.add_shared(buffer.name + "_of_rank", buffer.type,
                               exchange_bytes(results, rank_.range().count(), reductions_));
  }

  /// To the CTA at `peer` along the last of the cluster's loops, which may be this one.
  kir::Call send(int64_t peer, const kir::Address& to, const kir::Address& from,
                 const kir::Address& barrier) {
    Index rank;
    for (const LoopPtr& loop : context_.resources.cluster_loops) {
      rank = (rank * loop->var.range().count()) + loop->var;
    }
    const Var element = Var::below("x", 1);
    return {.intrinsic = find_intrinsic({"st_async", {from.memory->type}, {}}),
            .operands = {kir::MemoryTile{to, {{element}, element}}, kir::RegisterTile{from}},
            .barrier = barrier,
            .multicast = kir::arithmetic(kir::IntOp::kShiftLeft, 1, value(rank - rank_ + peer))};
  }

  Context& context_;
  const Role& role_;
  Var rank_;
  int64_t reductions_;
  /// Counts exchanges modulo 4. They take a warp's two mbarriers in turn.
  kir::Variable turn_;
  kir::Memory barriers_;
};

}  // namespace

// Takes the sibling loops around a reduction across a cluster, and leaves one loop, with an
// all-reduce after each such reduction. Every CTA runs the statements between those loops, but only
// the first stores what they store. Refuses streamed or balanced tiles, a reduction that does not
// start from its identity there, and a kernel that reads the global memory that it writes.
//
//   for j0 < 3  on cluster                  for j0 < 3  on cluster
//     S[...] = ...                            S[...] = ...
//   T[i] = 0.0                        =>      T[i] = 0.0
//   for j1 < 3  on cluster                    T[i] = T[i] + S[i, 256 * j0 + j]
//     T[i] = T[i] + S[i, 256 * j1 + j]        all_reduce(T, +, cluster)
void join_cluster_loops(Context& context) {
  const Resources& resources = context.resources;
  if (resources.cluster_loops.empty()) return;
  const LoopSite first = locate<Loop>(context.program, resources.cluster_loops.back()->id);
  if (first.loops.empty()) return;
  const std::vector<LoopPtr> loops = exchanging_loops(context.program, *first.loops.back());
  if (loops.empty()) return;
  if (resources.streamed || resources.balance) {
    refuse("a kernel that reduces across a cluster has neither streamed nor balanced tiles");
  }
  require_nothing_read_back(context);
  for (const LoopPtr& loop : loops) {
    for (Allocation& allocation : context.resources.allocations) {
      for (Span& span : allocation.region) span.min = Substitution(loop->var, first->var)(span.min);
    }
    if (const BlockPtr block = reduction_across_ctas(context.program, *loop)) {
      require_starts_afresh(context, *block, *first.loops.back());
    }
  }
  const auto is_first = [&](const Node& node) {
    return node.as<For>() != nullptr && node.as<For>()->var == first->var;
  };
  replace_nodes(
      context.body, [&](const Node& node) { return std::ranges::any_of(node.body, is_first); },
      [&](Node parent) -> Nodes {
        parent.body = {joined(context, std::move(parent.body), loops)};
        return {std::move(parent)};
      });
}

// Takes each all-reduce across a cluster. Each warp sends its partial results to the same warp of
// every CTA, awaits theirs at an mbarrier of its own, and combines them in the order of their
// ranks, so that all replicas have the same bits. No CTA exits with a store to it in flight, as it
// awaits them all. Refuses results that several warps hold.
//
//   all_reduce(T, +, cluster)   =>   if lane % 4 < 1
//                                      st_async(T_of_rank[64 * j0 + thread / 4], T[0]) ...
//                                    if lane < 1
//                                      arrive received[...] expecting 96 bytes;
//                                    wait received[...] parity exchange / 2;
//                                    T[0] = T_of_rank[thread / 4] + ...
void exchange_in_cluster(Context& context) {
  Nodes& body = context.roles.front().body;
  int64_t reductions = 0;
  for_each_node(body, [&](const Node& node) { reductions += is_exchange(node) ? 1 : 0; });
  if (reductions == 0) return;
  Exchanger exchanger(context, reductions);
  replace_nodes(body, is_exchange,
                [&](const Node& node) { return exchanger.exchange(*node.as<AllReduce>()); });
}

}  // namespace tilewright::lowering
