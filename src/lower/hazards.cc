// Two statements of one body conflict if one writes a buffer in memory that the other touches. The
// team that runs the body then meets between them. A statement never conflicts with itself: bound
// loops have independent iterations, and conflicts within it are resolved in its own body.

#include <algorithm>
#include <set>

#include "lower/batches.h"
#include "lower/passes.h"

namespace tilewright::lowering {
namespace {

using Buffers = std::set<BufferId>;

bool overlap(const Buffers& a, const Buffers& b) {
  return std::ranges::any_of(a, [&](BufferId id) { return b.contains(id); });
}

struct Effects {
  Buffers writes;
  Buffers reads;
  /// Those of the reads that go through the asynchronous proxy, and those that outlast the issue.
  Buffers proxy_reads;
  Buffers lasting_reads;
  /// Those of the writes that land at some time before the kernel ends.
  Buffers late_writes;
};

void add_effects(const Draft& draft, const Node& node, Effects& effects) {
  for (const Node& child : node.body) add_effects(draft, child, effects);
  const bool is_store = issues(node, Completion::kBulkGroup);
  const std::vector<Access> accesses = accesses_of(node);
  for (const Access& access : accesses) {
    const BufferId id = access.buffer;
    const Scope scope = draft.buffer(id).scope;
    if (scope == Scope::kRegister || draft.is_in_ring(id)) continue;
    const bool is_result = &access == accesses.data();
    (is_result ? effects.writes : effects.reads).insert(id);
    if (is_store) (is_result ? effects.late_writes : effects.lasting_reads).insert(id);
    if (!is_result && (is_store || issues(node, Completion::kMmaGroup))) {
      effects.proxy_reads.insert(id);
    }
  }
}

bool is_cluster_meeting(const Node& node) {
  const auto* statement = node.as<kir::Stmt>();
  const auto* barrier =
      statement != nullptr ? std::get_if<kir::Barrier>(&statement->kind) : nullptr;
  return barrier != nullptr && barrier->kind == kir::Barrier::Kind::kCluster && !barrier->relaxed;
}

/// What must stand before a statement.
struct Precautions {
  /// If set, how many batches of stores may still be reading.
  std::optional<int64_t> pending_stores;
  bool proxy_fence = false;
  bool barrier = false;
};

class HazardScan {
 public:
  HazardScan(Draft& draft, const Role& role) : draft_(draft), role_(role) {}

  /// `team` threads run `nodes`, and if it `repeats`, more than once.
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
      if (barrier && team > 1) resolved.push_back(final_node(draft_.barrier(role_, team)));
      resolved.push_back(std::move(nodes[i]));
    }
    nodes = std::move(resolved);
  }

 private:
  /// Looks back from each statement, and on a second lap also into the run before.
  std::vector<Precautions> scan(const Nodes& nodes, bool repeats) const {
    const size_t count = nodes.size();
    std::vector<Effects> effects(count);
    for (size_t i = 0; i < count; ++i) add_effects(draft_, nodes[i], effects[i]);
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
        if (!met && (overlap(earlier.writes, later.reads) || overlap(earlier.reads, later.writes) ||
                     overlap(earlier.writes, later.writes))) {
          needed.barrier = true;
        }
        met = met || precautions[i].barrier || is_cluster_meeting(nodes[i]);
        fenced = fenced || precautions[i].proxy_fence;
      }
    }
    return precautions;
  }

  /// How many runs of the body use other copies of the buffer, if each is sure to commit a batch.
  int64_t spare_copies(const Nodes& nodes, BufferId id) const {
    const bool declares = std::ranges::any_of(nodes, [&](const Node& node) {
      return node.as<Declare>() != nullptr && node.as<Declare>()->buffer == id;
    });
    const bool commits = std::ranges::any_of(nodes, commits_stores);
    return declares && commits ? draft_.buffer(id).layout.copies - 1 : 0;
  }

  Draft& draft_;
  const Role& role_;
};

}  // namespace

void resolve_hazards(Draft& draft) {
  for (Role& role : draft.roles) {
    HazardScan(draft, role).resolve(role.body, role.threads, /*repeats=*/false);
  }
}

}  // namespace tilewright::lowering
