// A ring without a producer. All threads fill the slot that is `depth - 1` iterations ahead, and
// then work on the current one. One barrier an iteration says both that the current slot is full,
// and that the one about to be filled has been read.

#include <algorithm>

#include "analysis/loop_modes.h"
#include "lower/passes.h"

namespace tilewright::lowering {
namespace {

class Skewer {
 public:
  Skewer(Draft& draft, Node loop)
      : draft_(draft),
        counter_(*loop.as<For>()),
        depth_(loop.mode<Pipelined>()->depth),
        barrier_(final_node(draft.barrier(draft.roles.front(), draft.roles.front().threads))) {
    const auto fills = [&](const Node& node) { return draft.fills_ring(node); };
    const auto works = [&](const Node& node) { return node.is_leaf() && !fills(node); };
    for (Node& node : loop.body) {
      if (any_node(node, fills) && any_node(node, works)) {
        refuse("a fill of loop {} shares its loops with other work", counter_.var.name());
      }
      copies_ = copies_ || any_node(node, [](const Node& part) {
                  return issues(part, Completion::kCopyGroup);
                });
      feeds_proxy_ = feeds_proxy_ || any_node(node, [](const Node& part) {
                       return issues(part, Completion::kMmaGroup);
                     });
      (any_node(node, fills) ? fills_ : work_).push_back(std::move(node));
    }
  }

  Nodes skew() {
    const int64_t ahead = depth_ - 1;
    Nodes nodes;
    Nodes body;
    if (ahead == 0) {
      body = fill(counter_.var);
      append(body, await(0));
    } else {
      const Var first = Var::below(counter_.var.name(), ahead);
      nodes.push_back({For{first, ahead, Unrolled{}}, fill(first)});
      body = await(ahead - 1);
      append(body, fill(counter_.var + ahead));
    }
    substitute(work_, {*draft_.slot, counter_.var % depth_});
    append(body, std::move(work_));
    if (ahead == 0) body.push_back(barrier_);
    nodes.push_back({For{counter_.var, counter_.extent, Serial{}}, std::move(body)});
    if (ahead != 0 && runs_again()) nodes.push_back(barrier_);
    return nodes;
  }

 private:
  /// Every step commits a group, so that waits can count them even past the last iteration.
  Nodes fill(const Index& iteration) const {
    Nodes nodes = fills_;
    Substitution ahead(counter_.var, iteration);
    ahead.set(*draft_.slot, iteration % depth_);
    substitute(nodes, ahead);
    if (iteration != counter_.var) {
      nodes = when(Guard().require_less(iteration, counter_.extent), std::move(nodes));
    }
    if (copies_) nodes.push_back(final_node(kir::Commit{kir::Queue::kCopy}));
    return nodes;
  }

  Nodes await(int64_t pending) const {
    Nodes nodes;
    if (copies_) nodes.push_back(final_node(kir::Wait{kir::Queue::kCopy, pending}));
    if (feeds_proxy_) nodes.push_back(final_node(kir::Fence{kir::Fence::Kind::kAsyncProxy}));
    nodes.push_back(barrier_);
    return nodes;
  }

  bool runs_again() const {
    const LoopSite loop = locate<Loop>(draft_.program, draft_.resources.pipelined->id);
    return std::ranges::any_of(loop.loops, [](const LoopPtr& outer) { return !unit_of(*outer); });
  }

  Draft& draft_;
  For counter_;
  int64_t depth_;
  Node barrier_;
  Nodes fills_;
  Nodes work_;
  bool copies_ = false;
  bool feeds_proxy_ = false;
};

}  // namespace

void skew_ring(Draft& draft) {
  rewrite_nodes(draft.roles.front().body, [&](Node node) -> Nodes {
    const auto* pipeline = node.mode<Pipelined>();
    if (pipeline == nullptr || pipeline->producer) return {std::move(node)};
    return Skewer(draft, std::move(node)).skew();
  });
}

}  // namespace tilewright::lowering
