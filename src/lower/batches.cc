#include "lower/batches.h"

#include <algorithm>

#include "lower/passes.h"

namespace tilewright::lowering {
namespace {

/// Whether the node is nothing but such instructions, and loops and guards around them.
bool is_batch_of(const Node& node, Completion completion) {
  return issues_only(node, completion) && !any_node(node, [](const Node& part) {
           return part.as<kir::Stmt>() != nullptr || part.as<Declare>() != nullptr;
         });
}

class Batcher {
 public:
  Batcher(Draft& draft, const Role& role) : draft_(draft), role_(role) {}

  /// `in_flight` batches of MMAs may be left incomplete by each that starts here.
  Nodes close(Nodes nodes, int64_t in_flight) {
    Nodes closed;
    for (auto next = nodes.begin(); next != nodes.end();) {
      const auto end = std::find_if(next, nodes.end(), [](const Node& node) {
        return !is_batch_of(node, Completion::kMmaGroup);
      });
      if (end == next) {
        close_other(std::move(*next++), closed);
        continue;
      }
      Nodes batch(std::make_move_iterator(next), std::make_move_iterator(end));
      const std::vector<kir::Memory> sums = accumulators(batch);
      closed.push_back(final_node(kir::Fence{kir::Fence::Kind::kMma, sums}));
      append(closed, std::move(batch));
      closed.push_back(final_node(kir::Commit{kir::Queue::kMma}));
      closed.push_back(final_node(in_flight == 0 ? kir::Wait{kir::Queue::kMma, 0, sums}
                                                 : kir::Wait{kir::Queue::kMma, in_flight}));
      next = end;
    }
    return closed;
  }

 private:
  void close_other(Node node, Nodes& closed) {
    if (is_batch_of(node, Completion::kBulkGroup)) {
      closed.push_back(std::move(node));
      closed.push_back(in_storing_threads(role_, {kir::Commit{kir::Queue::kBulk}}));
      return;
    }
    // A skewed ring awaits its own copies.
    if (is_batch_of(node, Completion::kCopyGroup)) {
      const bool is_awaited = draft_.roles.size() == 1 && any_node(node, [&](const Node& part) {
                                return draft_.fills_ring(part);
                              });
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
    const std::vector<kir::Memory> sums = accumulators(node.body);
    closed.push_back(std::move(node));
    if (in_flight != 0) closed.push_back(final_node(kir::Wait{kir::Queue::kMma, 0, sums}));
  }

  std::vector<kir::Memory> accumulators(Nodes& nodes) const {
    std::vector<kir::Memory> memories;
    for_each_node(nodes, [&](const Node& node) {
      if (!issues(node, Completion::kMmaGroup)) return;
      const kir::Memory& memory = draft_.symbols.memory(accesses_of(node).front().buffer);
      if (std::ranges::count(memories, memory) == 0) memories.push_back(memory);
    });
    return memories;
  }

  Draft& draft_;
  const Role& role_;
};

}  // namespace

Node in_storing_threads(const Role& role, kir::Stmt statement) {
  return when(role.leads(role.storing_team), {{std::move(statement)}}).front();
}

bool commits_stores(const Node& node) {
  if (node.as<When>() != nullptr) return node.body.size() == 1 && commits_stores(node.body[0]);
  const auto* statement = node.as<kir::Stmt>();
  const auto* commit = statement != nullptr ? std::get_if<kir::Commit>(&statement->kind) : nullptr;
  return commit != nullptr && commit->queue == kir::Queue::kBulk;
}

void close_batches(Draft& draft) {
  const auto stores = [](const Node& node) {
    return any_node(node, [](const Node& part) { return issues(part, Completion::kBulkGroup); });
  };
  for (Role& role : draft.roles) {
    role.storing_team = role.threads;
    for_each_node(role.body, [&](const Node& node) {
      if (node.as<Team>() == nullptr || !stores(node)) return;
      role.storing_team = std::min(role.storing_team, node.as<Team>()->threads);
    });
    role.body = Batcher(draft, role).close(std::move(role.body), 0);
    // Shared memory must outlive the stores that read it.
    if (std::ranges::any_of(role.body, stores)) {
      role.body.push_back(in_storing_threads(role, {kir::Wait{kir::Queue::kBulk, 0}}));
    }
  }
}

}  // namespace tilewright::lowering
