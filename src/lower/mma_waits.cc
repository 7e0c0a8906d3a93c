// delay_mma_waits takes the body of each overlapped loop, in which every batch of MMAs is awaited
// at once. It moves each wait, with the release of the stage that the batch reads, to just before
// the first statement that needs the batch's registers. It refuses nothing.
//
//   wgmma(S, ...); commit; wait 0 for S; release K        wgmma(S, ...); commit
//   wgmma(O, P, ...); commit; wait 0 for O, P;            wgmma(O, P, ...); commit
//   release V                                        =>   wait 1 for S; release K
//   E = f(S)                                              E = f(S)
//   P = E                                                 wait 0 for O, P; release V
//                                                         P = E

#include <algorithm>
#include <deque>

#include "lower/passes.h"

namespace tilewright::lowering {
namespace {

bool awaits_mmas(const Node& node) {
  const auto* wait = node.statement<kir::Wait>();
  return wait != nullptr && wait->queue == kir::Queue::kMma;
}

/// Whether the node is a pipelined loop of one step, in which one batch is issued and awaited.
bool is_batch(const Node& node) {
  return has_mode<Pipelined>(node) && node.as<For>()->extent == 1 &&
         node.mode<Pipelined>()->lag == 0 && issues_only(node, Completion::kMmaGroup) &&
         std::ranges::count_if(node.body, awaits_mmas) == 1;
}

class WaitDelayer {
 public:
  explicit WaitDelayer(const Context& context) : context_(context) {}

  Nodes delay(Nodes nodes) && {
    for (Node& node : nodes) {
      while (
          std::ranges::any_of(in_flight_, [&](const Batch& each) { return needs(node, each); })) {
        await_oldest();
      }
      if (!is_batch(node)) {
        delayed_.push_back(std::move(node));
        continue;
      }
      const auto wait = std::ranges::find_if(node.body, awaits_mmas);
      append(delayed_, {node.body.begin(), wait});
      in_flight_.push_back({wait->statement<kir::Wait>()->registers, {wait + 1, node.body.end()}});
    }
    while (!in_flight_.empty()) await_oldest();
    return std::move(delayed_);
  }

 private:
  struct Batch {
    std::vector<kir::Memory> registers;
    /// What followed its wait.
    Nodes tail;
  };

  /// A write to shared memory may be to an operand, and other MMAs have waits of their own.
  bool needs(const Node& node, const Batch& batch) const {
    if (!is_batch(node) && issues_any(node, Completion::kMmaGroup)) return true;
    return any_node(node, [&](const Node& part) {
      const std::vector<Access> accesses = accesses_of(part);
      if (!accesses.empty() && is_shared_memory(context_.buffer(accesses[0].buffer).scope)) {
        return true;
      }
      return std::ranges::any_of(accesses, [&](const Access& access) {
        return std::ranges::count(batch.registers, context_.symbols.memory(access.buffer)) != 0;
      });
    });
  }

  void await_oldest() {
    Batch batch = std::move(in_flight_.front());
    in_flight_.pop_front();
    delayed_.push_back(
        final_node(kir::Wait{kir::Queue::kMma, std::ssize(in_flight_), batch.registers}));
    append(delayed_, std::move(batch.tail));
  }

  const Context& context_;
  std::deque<Batch> in_flight_;
  Nodes delayed_;
};

}  // namespace

void delay_mma_waits(Context& context) {
  for_each_node(context.roles.front().body, [&](Node& node) {
    if (has_mode<Overlapped>(node)) node.body = WaitDelayer(context).delay(std::move(node.body));
  });
}

}  // namespace tilewright::lowering
