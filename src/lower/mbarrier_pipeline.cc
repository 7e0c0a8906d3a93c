// build_mbarrier_pipeline takes the producer's and the consumers' copies of each pipelined loop,
// and orders them with two mbarriers for each stage. `full` completes a phase when the stage has
// been filled, and `empty` when it has been read. Both roles count stages (`slot`) and phases
// through every iteration that the CTA runs, so the producer runs ahead into the next tile. The
// pass also derives the bytes that each stage expects, multicast masks, short boxes at edges
// (tma_edges.h), and the order of ping-pong warpgroups. A thread that fills a stage by cp.async
// does not wait for it: the arrival follows the copies by itself, and the consumers run the fence.
//
// It refuses a TMA load or a multicast outside a producer, a fill that depends on more than
// the thread to run, a multicast along two loops or of plain copies, and a TMA store that reads a
// stage.
//
//   consumers:                            consumers:
//     for k0 < 4  pipeline(lag 1, ...)      for k0 < 4  pipeline(lag 1, ...)
//       wgmma(...)                            wait full[slot] parity phase;
//                                             wgmma(...)
//                                             if ... and 0 < k0
//                                               arrive empty[slot < 1 ? slot + 3 : slot - 1];
//                                    =>       slot = slot + 1; ...
//   producer:                             producer:
//     for k0 < 4  pipeline(...)             for k0 < 4  pipeline(...)
//       tma_load(...)                         wait empty[slot] parity phase ^ 1;
//                                             arrive full[slot] expecting 24576 bytes;
//                                             tma_load(...)  signals full[slot]
//                                             slot = slot + 1; ...

#include <algorithm>
#include <ranges>
#include <span>
#include <vector>

#include "lower/passes.h"
#include "lower/symbols.h"
#include "lower/tma_edges.h"
#include "lower/turns.h"

namespace tilewright::lowering {
namespace {

/// The CTAs of a cluster that multicast to one CTA, which are also those that it multicasts to:
/// itself, and those that differ from it along just one of the cluster loops that share a copy.
class MulticastGroup {
 public:
  /// Takes the loops that are bound to the cluster, outermost first. The group starts as this CTA
  /// alone.
  explicit MulticastGroup(std::span<const LoopPtr> cluster_loops) {
    for (const LoopPtr& loop : cluster_loops) {
      const int64_t extent = loop->var.range().count();
      for (Axis& outer : axes_) outer.step *= extent;
      axes_.push_back({loop->id, loop->var, extent});
    }
  }

  void share_along(NodeId loop) {
    for (Axis& axis : axes_) axis.is_shared = axis.is_shared || axis.loop == loop;
  }

  int64_t count() const {
    int64_t count = 1;
    for (const Axis& axis : axes_) count += axis.is_shared ? axis.extent - 1 : 0;
    return count;
  }

  /// The cluster rank of the member with that number, which is below `count`. Member 0 is this CTA.
  /// The others along each axis follow, counted on from this CTA's place.
  kir::Expr rank(const Index& number, Symbols& symbols) const {
    kir::Expr wanted = symbols.value(number);
    if (axes_.size() == 1) return wanted;
    kir::Expr rank = 0;
    int64_t counted = 0;
    for (const Axis& axis : axes_) {
      kir::Expr place = symbols.value(axis.place);
      if (axis.is_shared) {
        const kir::Expr further = wanted - kir::min(wanted, counted);
        place = (place + kir::min(further, axis.extent)) % axis.extent;
        counted += axis.extent - 1;
      }
      rank = rank + place * axis.step;
    }
    return rank;
  }

  /// A bit for the rank of each CTA that differs from this one along at most that loop.
  kir::Expr mask_along(NodeId loop, Symbols& symbols) const {
    Index first_rank;
    int64_t pattern = 0;
    for (const Axis& axis : axes_) {
      if (axis.loop != loop) {
        first_rank += axis.place * axis.step;
        continue;
      }
      for (int64_t i = 0; i < axis.extent; ++i) pattern |= int64_t{1} << (i * axis.step);
    }
    return kir::arithmetic(kir::IntOp::kShiftLeft, pattern, symbols.value(first_rank));
  }

 private:
  struct Axis {
    NodeId loop{};
    Var place;
    int64_t extent = 1;
    /// The difference in rank between neighbours.
    int64_t step = 1;
    bool is_shared = false;
  };

  std::vector<Axis> axes_;
};

bool signals(const Node& node) { return issues(node, Completion::kMbarrier); }

/// What must hold for the body of a branch or a team to run. Empty for other nodes.
Guard guard_of(const Node& node) {
  if (const auto* branch = node.as<When>()) return branch->guard;
  const auto* team = node.as<Team>();
  return team != nullptr ? team->guard : Guard();
}

bool has_dynamic_extent(const Node& node) {
  return node.as<For>() != nullptr && !node.as<For>()->extent.as_constant();
}

/// Whether every warpgroup that runs the loop issues MMAs in each iteration, and does nothing else.
bool all_issue_mmas(const Node& loop) {
  const auto may_skip = [&](const Node& node) {
    return &node != &loop && (!guard_of(node).empty() || has_dynamic_extent(node));
  };
  const auto is_inner = [&](const Node& node) {
    return &node != &loop && has_mode<Pipelined>(node);
  };
  return issues_only(loop, Completion::kMmaGroup) && !any_node(loop, may_skip) &&
         !any_node(loop, is_inner);
}

class MbarrierPipeline {
 public:
  MbarrierPipeline(Context& context, const Loop& loop)
      : context_(context),
        index_(loop.var),
        pipeline_(std::get<Pipelined>(loop.mode)),
        stage_(context.symbols.variable(context.stages.at(loop.var.id()))),
        phase_(kir::make_variable("phase")),
        multicast_group_(context.resources.cluster_loops),
        full_(context.add_shared("full", DType::kI64, pipeline_.depth * byte_size(DType::kI64))),
        empty_(context.add_shared("empty", DType::kI64, pipeline_.depth * byte_size(DType::kI64))) {
  }

  void build() {
    Role& producer = context_.roles.back();
    Role& consumers = context_.roles.front();
    const auto is_own = [&](const Node& node) {
      // Stream-K has given its kernel's one pipeline another index.
      return has_mode<Pipelined>(node) && (context_.pieces || node.as<For>()->var == index_);
    };
    replace_nodes(producer.body, is_own,
                  [&](Node loop) { return produce(producer, std::move(loop)); });
    replace_nodes(consumers.body, is_own,
                  [&](Node loop) { return consume(consumers, std::move(loop)); });
    if (multicast_group_.count() > 1) drain(producer);
    if (has_copies_) {
      // A thread outlives the arrivals that it has left to its copies.
      append(producer.body, {final_node(kir::Commit{kir::Queue::kCopy}),
                             final_node(kir::Wait{kir::Queue::kCopy, 0})});
    }

    context_.entry.push_back({kir::Let{stage_, 0}});
    context_.entry.push_back({kir::Let{phase_, 0}});
    const kir::Variable each = kir::make_variable("s");
    context_.setup.push_back({kir::For{each,
                                       0,
                                       pipeline_.depth,
                                       1,
                                       /*unrolled=*/true,
                                       {{kir::MbarrierInit{{full_, each}, fillers_}},
                                        {kir::MbarrierInit{{empty_, each}, readers_}}}}});
    context_.setup.push_back({kir::Fence{kir::Fence::Kind::kMbarrierInit}});
    const kir::Barrier cluster{.kind = kir::Barrier::Kind::kCluster, .relaxed = true};
    if (multicast_group_.count() > 1) context_.setup_barrier = cluster;
    if (!context_.setup_barrier) context_.setup_barrier = kir::Barrier{kir::Barrier::Kind::kCta};
  }

 private:
  Nodes advance() const {
    kir::Body wrap{{kir::Assign{stage_, 0}}, {kir::Assign{phase_, phase_ ^ kir::Expr(1)}}};
    return {final_node(kir::Assign{stage_, stage_ + kir::Expr(1)}),
            final_node(kir::If{kir::equal(stage_, pipeline_.depth), std::move(wrap)})};
  }

  kir::Expr stage_before(int64_t back) const {
    if (back == 0) return stage_;
    return kir::select(kir::less(stage_, back), stage_ + kir::Expr(pipeline_.depth - back),
                       stage_ - kir::Expr(back));
  }

  // ---- The producer ----

  Nodes produce(const Role& role, Node loop) {
    const bool is_alone = !context_.resources.threads.plain_fills;
    const int64_t threads = is_alone ? 1 : role.threads;
    const Nodes inner = take_inner_pipelines(loop);
    fillers_ = 0;
    kir::Expr bytes = 0;
    for (const Node& fill : loop.body) {
      require_unconditional(fill, role);
      for (int64_t thread = 0; thread < threads; ++thread) {
        bytes = bytes + copied_bytes(fill, thread, {role.thread, thread});
      }
    }
    const bool stores = any_node(loop, [](const Node& n) {
      return n.is_leaf() && !signals(n) && !issues(n, Completion::kCopyGroup);
    });
    has_copies_ = issues_any(loop, Completion::kCopyGroup);

    Nodes body{await_empty()};
    if (bytes.as_int() != 0) {
      append(body, when(is_alone ? Guard() : role.leads(role.threads),
                        {final_node(kir::MbarrierArrive{{full_, stage_}, bytes})}));
      fillers_ += 1;
    }
    // TMA loads go first, so that they are in flight while the threads store.
    std::ranges::stable_partition(loop.body, [](const Node& n) { return any_node(n, signals); });
    replace_nodes(loop.body, has_mode<Multicast>,
                  [&](Node shares) { return multicast(std::move(shares)); });
    replace_nodes(loop.body, signals, [&](Node copy) {
      copy.as<Issue>()->barrier = {full_, stage_};
      return keep_within_tensor(context_, copy);
    });
    append(body, std::move(loop.body));
    if (stores) body.push_back(final_node(kir::Fence{kir::Fence::Kind::kAsyncProxy}));
    // Every producer thread that waits on `empty` also arrives on `full`. Else it could fall a
    // whole round of the stages behind, and miss the phase that it waits for.
    if (stores || (!is_alone && !has_copies_)) {
      body.push_back(final_node(kir::MbarrierArrive{{full_, stage_}}));
      fillers_ += threads;
    }
    if (has_copies_) {
      body.push_back(
          final_node(kir::MbarrierArrive{.barrier = {full_, stage_}, .follows_copies = true}));
      fillers_ += threads;
    }
    append(body, advance());
    append(body, inner);
    loop.body = std::move(body);
    return {std::move(loop)};
  }

  /// Leaves the loop's own fills in it. The consumers await those first, so they are run first.
  Nodes take_inner_pipelines(Node& loop) const {
    const auto is_inner = [](const Node& node) { return any_node(node, has_mode<Pipelined>); };
    const auto fills_own = [&](const Node& node) {
      return node.is_leaf() &&
             context_.allocation(accesses_of(node).front().buffer)->loops.back()->var == index_;
    };
    Nodes inner;
    std::ranges::copy_if(loop.body, std::back_inserter(inner), is_inner);
    std::erase_if(loop.body, is_inner);
    if (std::ranges::any_of(inner, [&](const Node& node) { return any_node(node, fills_own); })) {
      refuse("a fill of loop {} shares its loops with another pipeline", index_.name());
    }
    return inner;
  }

  /// A new mbarrier counts as having completed the phase before its first, so the first round
  /// passes.
  Node await_empty() const {
    return final_node(kir::MbarrierWait{{empty_, stage_}, phase_ ^ kir::Expr(1)});
  }

  /// A CTA must not exit while another CTA's arrival on its `empty` mbarriers is in flight. So the
  /// producer waits for each stage once more, which costs less than a cluster barrier.
  void drain(Role& producer) const {
    Node round{For{Var::below("s", pipeline_.depth), pipeline_.depth, Serial{}}, {await_empty()}};
    append(round.body, advance());
    append(producer.body, when(producer.leads(producer.threads), {std::move(round)}));
  }

  /// The bytes that one thread's copies bring in while the node runs, other CTAs' shares included.
  /// Only the thread decides whether a copy runs, but for which of its cases does.
  kir::Expr copied_bytes(const Node& node, int64_t thread, const Substitution& fixed) const {
    if (signals(node)) return bytes_within_tensor(context_, *node.as<Issue>(), fixed);
    if (!any_node(node, signals) || !holds_in_thread(guard_of(node), thread)) return 0;
    if (has_cases(node)) return bytes_of_cases(node.body, thread, fixed);
    const auto* loop = node.as<For>();
    kir::Expr bytes = 0;
    for (int64_t i = 0; i < (loop != nullptr ? *loop->extent.as_constant() : 1); ++i) {
      Substitution inner = fixed;
      if (loop != nullptr) inner.set(loop->var, i);
      for (const Node& child : node.body) bytes = bytes + copied_bytes(child, thread, inner);
    }
    return bytes;
  }

  /// Cases differ in their bytes only where a box is short, at the edge of a tensor.
  kir::Expr bytes_of_cases(const Nodes& cases, int64_t thread, const Substitution& fixed) const {
    kir::Expr bytes;
    for (const Node& each : std::views::reverse(cases)) {
      const kir::Expr own = copied_bytes(each.body.at(0), thread, fixed);
      const bool is_same = !bytes || (own.as_int() && own.as_int() == bytes.as_int());
      const Guard is_taken = guard_of(each).substituted(fixed);
      bytes = is_same ? own : kir::select(context_.symbols.condition(is_taken), own, bytes);
    }
    return bytes;
  }

  static void require_unconditional(const Node& fill, const Role& role) {
    if (has_cases(fill) || !any_node(fill, signals)) return;
    const auto is_data = [&](const Var& var) { return var != role.thread; };
    if (guard_of(fill).mentions(is_data) || has_dynamic_extent(fill)) {
      refuse("a stage must receive the same bytes each time; pad the block that fills it");
    }
    for (const Node& part : fill.body) require_unconditional(part, role);
  }

  /// Keeps only the iteration of this CTA's rank, and multicasts its copies along that cluster
  /// loop.
  Nodes multicast(Node loop) {
    if (!issues_only(loop, Completion::kMbarrier)) {
      refuse("loop {} holds a copy that cannot be multicast", loop.as<For>()->var.name());
    }
    const NodeId rank = loop.mode<Multicast>()->rank;
    substitute(loop.body, {loop.as<For>()->var, locate<Loop>(context_.program, rank)->var});
    multicast_group_.share_along(rank);
    for_each_node(loop.body, [&](Node& node) {
      auto* issue = node.as<Issue>();
      if (issue == nullptr) return;
      if (issue->multicast) refuse("a copy is multicast along one cluster loop, not two");
      issue->multicast = multicast_group_.mask_along(rank, context_.symbols);
    });
    return std::move(loop.body);
  }

  // ---- The consumers ----

  Nodes consume(const Role& role, Node loop) {
    // A warpgroup's MMAs complete together, so one thread can release the stage for all 128.
    const int64_t team = all_issue_mmas(loop) ? kWarpgroupThreads : kWarpThreads;
    const LoopPtr& alternating = context_.resources.ping_pong_loop;
    readers_ =
        ceil_div(alternating ? kWarpgroupThreads : role.threads, team) * multicast_group_.count();
    if (any_node(loop, [&](const Node& node) { return stores_from_pipeline(node); })) {
      refuse("an asynchronous store cannot read a stage of the pipeline");
    }

    const For counter = *loop.as<For>();
    const Nodes last = take_register_work(loop.body);
    if (has_copies_) {
      loop.body.insert(loop.body.begin(), final_node(kir::Fence{kir::Fence::Kind::kAsyncProxy}));
    }
    loop.body.insert(loop.body.begin(), final_node(kir::MbarrierWait{{full_, stage_}, phase_}));
    if (team == kWarpThreads) loop.body.push_back(final_node(kir::Barrier{}));
    append(loop.body, release(role, team, pipeline_.lag, counter.var));
    append(loop.body, last);
    append(loop.body, advance());
    Nodes nodes{std::move(loop)};
    for (int64_t back = pipeline_.lag; back > 0; --back) {
      append(nodes, release(role, team, back, counter.extent));
    }
    if (alternating && alternating->extent != 1)
      ping_pong(role, alternating->var.range().count(), nodes);
    return nodes;
  }

  /// Takes the statements at the end of `body` that touch only registers, and so need no stage.
  Nodes take_register_work(Nodes& body) const {
    const auto needs_more = [&](const Node& node) {
      return (node.body.empty() && node.as<Assign>() == nullptr) ||
             std::ranges::any_of(accesses_of(node), [&](const Access& access) {
               return context_.buffer(access.buffer).scope != Scope::kRegister;
             });
    };
    auto first = body.end();
    while (first != body.begin() && !any_node(first[-1], needs_more)) --first;
    Nodes work(first, body.end());
    body.erase(first, body.end());
    return work;
  }

  /// Ping-pong: each of `count` warpgroups has a tile of its own, and skips the stages of the
  /// others' tiles. An mbarrier's parity cannot tell a stage's next round from the one after it. So
  /// a warpgroup starts its loop only once the warpgroup before has reached its last iteration.
  void ping_pong(const Role& role, int64_t count, Nodes& nodes) {
    const Turns turns(context_, role, count);
    const For counter = *nodes.front().as<For>();
    Nodes& step = nodes.front().body;
    step.insert(step.begin() + 1,
                turns.pass(Guard().require(counter.var + 1 - counter.extent)).front());
    append(nodes, turns.pass(Guard().require_less(counter.extent, 1)));

    const kir::Expr steps = context_.symbols.value(counter.extent);
    Nodes before = skip(turns.own() * steps);
    append(before, turns.await());
    nodes.insert(nodes.begin(), before.begin(), before.end());
    append(nodes, skip((count - 1 - turns.own()) * steps));
  }

  Nodes skip(const kir::Expr& stages) const {
    const kir::Expr reached = stage_ + stages;
    const auto narrow = [](const kir::Expr& value) { return kir::resize(DType::kI32, value); };
    return {final_node(kir::Assign{phase_, phase_ ^ narrow(reached / pipeline_.depth % 2)}),
            final_node(kir::Assign{stage_, narrow(reached % pipeline_.depth)})};
  }

  bool stores_from_pipeline(const Node& node) const {
    return issues(node, Completion::kBulkGroup) &&
           std::ranges::any_of(accesses_of(node), [&](const Access& access) {
             return context_.is_pipelined(access.buffer);
           });
  }

  /// Releases the stage `back` iterations before the current one, if the loop has `finished` that
  /// many.
  Nodes release(const Role& role, int64_t team, int64_t back, const Index& finished) {
    kir::MbarrierArrive arrive{{empty_, stage_before(back)}};
    if (multicast_group_.count() > 1)
      arrive.rank = multicast_group_.rank(role.thread % kWarpThreads, context_.symbols);
    return when(role.leads(team, multicast_group_.count()).require(finished - back),
                {final_node(arrive)});
  }

  Context& context_;
  Var index_;
  const Pipelined& pipeline_;
  kir::Variable stage_;
  kir::Variable phase_;
  MulticastGroup multicast_group_;
  kir::Memory full_;
  kir::Memory empty_;
  /// The arrivals that complete a phase of `full`, and of `empty`.
  int64_t fillers_ = 0;
  int64_t readers_ = 0;
  /// Whether cp.async fills a part of each stage.
  bool has_copies_ = false;
};

}  // namespace

void build_mbarrier_pipeline(Context& context) {
  if (context.roles.size() > 1) {
    for (const LoopPtr& loop : context.resources.pipelines)
      MbarrierPipeline(context, *loop).build();
  }
  for (Role& role : context.roles) {
    for_each_node(role.body, [](const Node& node) {
      if (node.mode<Multicast>() != nullptr || (signals(node) && !node.as<Issue>()->barrier)) {
        refuse("an asynchronous or multicast load must be run by the producer of a pipeline");
      }
    });
  }
}

}  // namespace tilewright::lowering
