// The three passes that synchronise all that lies outside the stages of a pipeline: groups of
// asynchronous instructions, the cluster, and conflicting accesses within a CTA.

#include <algorithm>
#include <ranges>
#include <set>

#include "analysis/dataflow.h"
#include "analysis/loop_modes.h"
#include "lower/passes.h"

namespace tilewright::lowering {
namespace {

/// Runs `statement` in every thread of the role that may issue a TMA store. Each such thread has
/// its own queue of bulk groups.
Node in_storing_threads(const Role& role, kir::Stmt statement) {
  return when(role.leads(role.storing_team), {{std::move(statement)}}).front();
}

/// Whether the node commits a group of TMA stores.
bool commits_stores(const Node& node) {
  if (node.as<When>() != nullptr) return node.body.size() == 1 && commits_stores(node.body[0]);
  const auto* commit = node.statement<kir::Commit>();
  return commit != nullptr && commit->queue == kir::Queue::kBulk;
}

/// Whether the node holds only instructions that complete in that way, with their loops and guards.
bool is_group_of(const Node& node, Completion completion) {
  return issues_only(node, completion) && !any_node(node, [](const Node& part) {
           return part.as<kir::Stmt>() != nullptr || part.as<Declare>() != nullptr;
         });
}

/// Whether the node works on nothing but registers and the stages of the pipeline.
bool stays_in_pipeline(const Context& context, const Node& node) {
  return !any_node(node, [&](const Node& part) {
    return std::ranges::any_of(accesses_of(part), [&](const Access& access) {
      return context.buffer(access.buffer).scope != Scope::kRegister &&
             !context.is_pipelined(access.buffer);
    });
  });
}

class GroupCommitter {
 public:
  GroupCommitter(Context& context, const Role& role) : context_(context), role_(role) {}

  /// Commits each run of asynchronous instructions. The wait after a group of MMAs leaves
  /// `in_flight` groups pending.
  Nodes close(Nodes nodes, int64_t in_flight) {
    if (context_.roles.size() > 1) gather_copies(nodes);
    Nodes closed;
    for (auto next = nodes.begin(); next != nodes.end();) {
      if (start_copies_early(next, nodes.end(), closed)) continue;
      const auto end = std::find_if(next, nodes.end(), [](const Node& node) {
        return !is_group_of(node, Completion::kMmaGroup);
      });
      if (end == next) {
        close_other(std::move(*next++), closed);
        continue;
      }
      Nodes group(std::make_move_iterator(next), std::make_move_iterator(end));
      const std::vector<kir::Memory> sums = mma_registers(group);
      closed.push_back(final_node(kir::Fence{kir::Fence::Kind::kMma, sums}));
      append(closed, std::move(group));
      closed.push_back(final_node(kir::Commit{kir::Queue::kMma}));
      for (next = end; next != nodes.end() && only_fills_other_registers(*next, sums); ++next) {
        closed.push_back(std::move(*next));
      }
      closed.push_back(final_node(in_flight == 0 ? kir::Wait{kir::Queue::kMma, 0, sums}
                                                 : kir::Wait{kir::Queue::kMma, in_flight}));
    }
    return closed;
  }

 private:
  /// Whether the node only copies values to registers, and so can run while MMAs have `sums`.
  bool only_fills_other_registers(const Node& node, const std::vector<kir::Memory>& sums) const {
    const auto* assign = node.as<Assign>();
    if (assign == nullptr) {
      return node.body.size() == 1 && only_fills_other_registers(node.body[0], sums);
    }
    return accesses_of(node).size() > 1 && !assign->combine &&
           context_.buffer(assign->target.buffer).scope == Scope::kRegister &&
           std::ranges::none_of(accesses_of(node), [&](const Access& access) {
             return std::ranges::count(sums, context_.symbols.memory(access.buffer)) != 0;
           });
  }

  /// Moves each cp.async that follows a pipelined loop up to that loop, unless it would pass a
  /// statement that touches what it does.
  static void gather_copies(Nodes& nodes) {
    auto place = nodes.end();
    for (auto next = nodes.begin(); next != nodes.end(); ++next) {
      if (any_node(*next, has_mode<Pipelined>)) place = next + 1;
      if (place > next || !is_group_of(*next, Completion::kCopyGroup)) continue;
      const auto meets_copy = [&](const Node& passed) {
        return std::ranges::any_of(accesses_of(passed), [&](const Access& access) {
          return any_node(*next, [&](const Node& copy) {
            return std::ranges::count(accesses_of(copy), access.buffer, &Access::buffer) != 0;
          });
        });
      };
      if (std::none_of(place, next, [&](const Node& n) { return any_node(n, meets_copy); })) {
        std::rotate(place++, next, next + 1);
      }
    }
  }

  /// Takes the run of cp.async at `next`, if it follows a producer's pipelined loop, and puts it
  /// before that loop. Its wait stays behind. What it passes needs no barrier, so the barrier that
  /// publishes the copies comes after the wait.
  bool start_copies_early(Nodes::iterator& next, Nodes::iterator end, Nodes& closed) const {
    const auto last = std::find_if_not(
        next, end, [](const Node& node) { return is_group_of(node, Completion::kCopyGroup); });
    if (last == next || context_.roles.size() == 1) return false;
    auto place = closed.end();
    while (place != closed.begin() && place[-1].as<Declare>() == nullptr &&
           stays_in_pipeline(context_, place[-1])) {
      --place;
    }
    const auto is_mainloop = [](const Node& node) { return any_node(node, has_mode<Pipelined>); };
    const auto mainloop = std::find_if(place, closed.end(), is_mainloop);
    if (mainloop == closed.end()) return false;
    Nodes early;
    for (Node& copy : std::ranges::subrange(next, last)) {
      if (!spread_over_steps(copy, *mainloop)) early.push_back(std::move(copy));
    }
    const bool are_all_early = std::ssize(early) == last - next;
    if (are_all_early) early.push_back(final_node(kir::Commit{kir::Queue::kCopy}));
    closed.insert(place, std::make_move_iterator(early.begin()),
                  std::make_move_iterator(early.end()));
    if (!are_all_early) closed.push_back(final_node(kir::Commit{kir::Queue::kCopy}));
    closed.push_back(final_node(kir::Wait{kir::Queue::kCopy, 0}));
    next = last;
    return true;
  }

  /// Where each CTA has one tile, nothing hides the wait for its first stages, and a large copy
  /// would queue before them. So this moves such a copy into the first two thirds of the mainloop,
  /// a few of its rounds to each step. Returns whether it has.
  bool spread_over_steps(Node& copy, Node& mainloop) const {
    constexpr int64_t kFewestRounds = 8;
    constexpr int64_t kFewestSteps = 6;
    const Resources& resources = context_.resources;
    if (resources.max_tiles > resources.max_workers || resources.streamed || resources.balance ||
        !has_mode<Pipelined>(mainloop) || copy.as<Team>() == nullptr || copy.body.size() != 1 ||
        !has_mode<Unrolled>(copy.body[0])) {
      return false;
    }
    const For& steps = *mainloop.as<For>();
    For& rounds = *copy.body[0].as<For>();
    const int64_t count = rounds.var.range().count();
    if (count < kFewestRounds || steps.extent.range().min < kFewestSteps) return false;

    const int64_t in_step = ceil_div(count, 2 * steps.extent.range().min / 3);
    const Var own = Var::below(rounds.var.name(), in_step);
    const Index round = (steps.var * in_step) + own;
    Nodes& body = copy.body[0].body;
    substitute(body, {rounds.var, round});
    body = when(Guard().require_less(round, count), std::move(body));
    rounds = {own, in_step, Unrolled{}};
    mainloop.body.push_back(std::move(copy));
    return true;
  }

  void close_other(Node node, Nodes& closed) {
    if (is_group_of(node, Completion::kBulkGroup)) {
      closed.push_back(std::move(node));
      closed.push_back(in_storing_threads(role_, {kir::Commit{kir::Queue::kBulk}}));
      return;
    }
    // A pipeline commits and awaits its own cp.async groups.
    if (is_group_of(node, Completion::kCopyGroup)) {
      const bool is_awaited =
          any_node(node, [&](const Node& part) { return context_.fills_pipeline(part); });
      closed.push_back(std::move(node));
      if (is_awaited) return;
      closed.push_back(final_node(kir::Commit{kir::Queue::kCopy}));
      closed.push_back(final_node(kir::Wait{kir::Queue::kCopy, 0}));
      return;
    }
    // MMAs may run on into the next iteration only if nothing else there could meet them.
    const auto* pipeline = node.mode<Pipelined>();
    const bool lags = pipeline != nullptr && issues_only(node, Completion::kMmaGroup);
    const int64_t in_flight = lags ? pipeline->lag : 0;
    node.body = close(std::move(node.body), in_flight);
    const std::vector<kir::Memory> sums = mma_registers(node.body);
    closed.push_back(std::move(node));
    if (in_flight != 0) closed.push_back(final_node(kir::Wait{kir::Queue::kMma, 0, sums}));
  }

  std::vector<kir::Memory> mma_registers(Nodes& nodes) const {
    std::vector<kir::Memory> memories;
    for_each_node(nodes, [&](const Node& node) {
      if (!issues(node, Completion::kMmaGroup)) return;
      for (const Access& operand : accesses_of(node)) {
        const kir::Memory& memory = context_.symbols.memory(operand.buffer);
        if (memory->scope == Scope::kRegister && std::ranges::count(memories, memory) == 0) {
          memories.push_back(memory);
        }
      }
    });
    return memories;
  }

  Context& context_;
  const Role& role_;
};

using Buffers = std::set<BufferId>;

bool overlap(const Buffers& a, const Buffers& b) {
  return std::ranges::any_of(a, [&](BufferId id) { return b.contains(id); });
}

struct Effects {
  Buffers writes;
  Buffers reads;
  /// The reads by the async proxy (wgmma, TMA); and those by TMA stores, which go on after the
  /// issue.
  Buffers proxy_reads;
  Buffers lasting_reads;
  /// The writes by TMA stores, which land at some time before the kernel ends.
  Buffers late_writes;
  /// For a wait: what cp.async has written since the last. Only a later barrier publishes that.
  Buffers landed;
};

/// The buffer whose memory an access of this one touches.
BufferId storage_of(const Context& context, BufferId id) {
  const Allocation* allocation = context.allocation(id);
  return allocation != nullptr ? allocation->host.value_or(id) : id;
}

void add_effects(const Context& context, const Node& node, Effects& effects) {
  for (const Node& child : node.body) add_effects(context, child, effects);
  const bool is_store = issues(node, Completion::kBulkGroup);
  const std::vector<Access> accesses = accesses_of(node);
  for (const Access& access : accesses) {
    const BufferId id = storage_of(context, access.buffer);
    const Scope scope = context.buffer(id).scope;
    if (scope == Scope::kRegister || context.is_pipelined(id)) continue;
    const bool is_result = &access == accesses.data();
    (is_result ? effects.writes : effects.reads).insert(id);
    if (is_store) (is_result ? effects.late_writes : effects.lasting_reads).insert(id);
    if (!is_result && (is_store || issues(node, Completion::kMmaGroup))) {
      effects.proxy_reads.insert(id);
    }
  }
}

bool is_cluster_barrier(const Node& node) {
  const auto* barrier = node.statement<kir::Barrier>();
  return barrier != nullptr && barrier->kind == kir::Barrier::Kind::kCluster && !barrier->relaxed;
}

/// What must stand before a statement.
struct Precautions {
  /// If set, a wait until at most this many groups of TMA stores are still reading.
  std::optional<int64_t> pending_stores;
  bool proxy_fence = false;
  bool barrier = false;
};

class HazardScan {
 public:
  HazardScan(Context& context, const Role& role) : context_(context), role_(role) {}

  /// `team` threads run `nodes`; more than once if `repeats`.
  void resolve(Nodes& nodes, int64_t team, bool repeats) {
    for (Node& node : nodes) {
      const auto* inner = node.as<Team>();
      resolve(node.body, inner != nullptr ? inner->threads : team, repeats || node.repeats());
    }
    const std::vector<Precautions> precautions = scan(nodes, repeats);
    Nodes resolved;
    for (size_t i = 0; i < nodes.size(); ++i) {
      const auto& [pending_stores, proxy_fence, barrier] = precautions[i];
      if (pending_stores) {
        resolved.push_back(
            in_storing_threads(role_, {kir::Wait{kir::Queue::kBulk, *pending_stores}}));
      }
      if (proxy_fence) resolved.push_back(final_node(kir::Fence{kir::Fence::Kind::kAsyncProxy}));
      if (barrier && team > 1) resolved.push_back(final_node(context_.barrier(role_, team)));
      resolved.push_back(std::move(nodes[i]));
    }
    nodes = std::move(resolved);
  }

 private:
  /// Compares each statement with those before it. A body that repeats is scanned twice, to find
  /// conflicts with the previous iteration.
  std::vector<Precautions> scan(const Nodes& nodes, bool repeats) const {
    const size_t count = nodes.size();
    std::vector<Effects> effects(count);
    Buffers copied;
    for (size_t i = 0; i < count; ++i) {
      add_effects(context_, nodes[i], effects[i]);
      if (issues_any(nodes[i], Completion::kCopyGroup)) {
        copied.insert(effects[i].writes.begin(), effects[i].writes.end());
      }
      const auto* wait = nodes[i].statement<kir::Wait>();
      if (wait != nullptr && wait->queue == kir::Queue::kCopy) effects[i].landed.swap(copied);
    }
    std::vector<Precautions> precautions(count);

    for (size_t position = 0; position < count * (repeats ? 2 : 1); ++position) {
      const Effects& later = effects[position % count];
      Precautions& needed = precautions[position % count];
      bool met = needed.barrier;
      bool fenced = needed.proxy_fence;
      for (size_t back = 1; back < count && back <= position; ++back) {
        const size_t i = (position - back) % count;
        const Effects& earlier = effects[i];
        if (overlap(earlier.late_writes, later.reads)) {
          refuse("a kernel cannot read back what it stores asynchronously");
        }
        const bool is_carried = i > position % count;
        for (const BufferId id : earlier.lasting_reads) {
          if (!later.writes.contains(id)) continue;
          const int64_t spare = is_carried ? spare_copies(nodes, id) : 0;
          needed.pending_stores = std::min(needed.pending_stores.value_or(spare), spare);
          needed.barrier = true;
        }
        if (!fenced && overlap(earlier.writes, later.proxy_reads)) {
          needed.proxy_fence = needed.barrier = true;
        }
        if (!met &&
            (overlap(earlier.writes, later.reads) || overlap(earlier.reads, later.writes) ||
             overlap(earlier.writes, later.writes) || overlap(earlier.landed, later.reads))) {
          needed.barrier = true;
        }
        met = met || precautions[i].barrier || is_cluster_barrier(nodes[i]);
        fenced = fenced || precautions[i].proxy_fence;
      }
    }
    return precautions;
  }

  /// How many groups of TMA stores may still be reading the buffer's other copies when this copy is
  /// rewritten. Zero unless every iteration commits a group.
  int64_t spare_copies(const Nodes& nodes, BufferId id) const {
    std::vector<BufferId> declared;
    for (const Node& node : nodes) {
      const auto* declare = node.as<Declare>();
      if (declare != nullptr && storage_of(context_, declare->buffer) == id) {
        declared.push_back(declare->buffer);
      }
    }
    const bool commits = std::ranges::any_of(nodes, commits_stores);
    return declared.size() == 1 && commits ? context_.buffer(declared[0]).layout.copies - 1 : 0;
  }

  Context& context_;
  const Role& role_;
};

}  // namespace

// Takes bare asynchronous instructions, and commits each run of them as a group. A group of wgmmas
// gets a fence before it and a wait after it, which leaves `lag` groups in flight in a pipelined
// loop. Loads of other registers that follow the group come before that wait. A group of cp.async
// is awaited at once, unless a multistage pipeline does that; but one that follows a producer's
// pipelined loop is started before that loop, or within it. TMA stores are awaited only at the end
// of the role, and where insert_barriers finds a need. It refuses nothing.
//
//   for k0 < 4  pipeline(lag 1, ...)        for k0 < 4  pipeline(lag 1, ...)
//                                             fence mma for Sum;
//     wgmma(Sum[0], ...)               =>     wgmma(Sum[0], ...)
//                                             commit mma;
//                                             wait mma until 1 pending;
//                                           wait mma until 0 pending for Sum;
void commit_async_groups(Context& context) {
  const auto stores = [](const Node& node) { return issues_any(node, Completion::kBulkGroup); };
  for (Role& role : context.roles) {
    role.storing_team = role.threads;
    for_each_node(role.body, [&](const Node& node) {
      if (node.as<Team>() == nullptr || !stores(node)) return;
      role.storing_team = std::min(role.storing_team, node.as<Team>()->threads);
    });
    role.body = GroupCommitter(context, role).close(std::move(role.body), 0);
    // Shared memory must outlive the stores that read it.
    if (std::ranges::any_of(role.body, stores)) {
      role.body.push_back(in_storing_threads(role, {kir::Wait{kir::Queue::kBulk, 0}}));
    }
  }
}

// Takes sibling loops that are bound to the cluster, as in a split-K whose CTAs read one another's
// partial sums, and puts a cluster barrier before each but the first. A producer has only the first
// loop to run, and arrives at all the barriers when it is done. Refuses siblings that run more than
// once, a pipeline in any but the first, and a cluster buffer that no later loop reads.
//
//   for k00 < 2  on cluster ...          for k00 < 2  on cluster ...
//                                   =>   barrier cluster;
//   for ij00 < 2  on cluster ...         for ij00 < 2  on cluster ...
void insert_cluster_barriers(Context& context) {
  const std::vector<LoopPtr>& later = context.resources.later_cluster_loops;
  const auto is_shared_by_cluster = [&](const Allocation& allocation) {
    return context.buffer(allocation.buffer).scope == Scope::kCluster;
  };
  if (later.empty()) {
    if (std::ranges::none_of(context.resources.allocations, is_shared_by_cluster)) return;
    refuse("a cluster buffer must be read in a later loop on the cluster than it is written in");
  }
  const LoopSite first = locate<Loop>(context.program, context.resources.cluster_loops[0]->id);
  const auto is_in_first = [&](const LoopPtr& loop) { return contains(first.node, loop->id); };
  if (!std::ranges::all_of(first.loops,
                           [](const LoopPtr& loop) { return unit_of(*loop).has_value(); }) ||
      !std::ranges::all_of(context.resources.pipelines, is_in_first)) {
    refuse("sibling loops on the cluster must run once, and only the first may hold a pipeline");
  }
  const kir::Barrier barrier{.kind = kir::Barrier::Kind::kCluster,
                             .is_for_shared = !global_read_back(context.program, context.nest)};
  const auto is_later = [&](const Node& node) {
    return node.as<For>() != nullptr && is_index_of(later)(node.as<For>()->var);
  };
  replace_nodes(context.roles.front().body, is_later,
                [&](Node loop) -> Nodes { return {final_node(barrier), std::move(loop)}; });
  if (context.roles.size() > 1) {
    // In a tile that is skipped, the consumers do not come to the barriers either.
    Guard runs;
    for (const LoopPtr& loop : first.loops) runs.require_all(loop->guard);
    append(context.roles.back().body, when(runs, Nodes(later.size(), final_node(barrier))));
  }
  context.exit_barrier = barrier;
}

// Takes each body, and finds its hazards: pairs of statements of which one writes a buffer in
// memory that the other touches. It puts a barrier of the team that runs the body between them;
// also a proxy fence before wgmma or TMA reads what threads wrote, and a wait before threads
// overwrite what a TMA store reads. A statement never conflicts with itself, since bound loops have
// independent iterations, and hazards within it are resolved in its own body. Refuses a read of
// what the kernel has stored through TMA.
//
//                                           if ...
//                                             wait bulk until 1 pending;
//                                           barrier warp / 4 + 1 of 128 threads;
//   stmatrix(C_shared[...], ...)            stmatrix(C_shared[...], ...)
//                                      =>   fence async_proxy;
//                                           barrier warp / 4 + 1 of 128 threads;
//   tma_store(C[...], C_shared[...])        tma_store(C[...], C_shared[...])
void insert_barriers(Context& context) {
  for (Role& role : context.roles) {
    HazardScan(context, role).resolve(role.body, role.threads, /*repeats=*/false);
  }
}

}  // namespace tilewright::lowering
