// build_multistage_pipeline takes a pipelined loop without a producer, and leaves a software
// pipeline as on Ampere: a prologue, and a serial loop in which all threads fill the stage that is
// `depth - 1` iterations ahead, and then work on the current one. One barrier an iteration says
// both that the current stage is full, and that the one about to be filled has been read.
//
// If registers are double-buffered too (RegisterPipeline), that barrier stands before the last
// step's arithmetic, which then hides the next stage's first loads. After the last iteration, those
// loads read a stale stage, to no effect.
//
// It refuses a fill that shares its loops with other work, and double-buffered registers anywhere
// but in one unrolled loop of steps that loads them from the stage.
//
//   for k0 < 8  pipeline(depth 3, ...)           for k0 < 2  unrolled
//     cp_async(A_shared[2560 * slot ...            cp_async(A_shared[2560 * k0 ...
//     ldmatrix_a(..., A_shared[2560 * slot ...     commit copy;
//                                                for k0 < 8
//                                                  wait copy until 1 pending;
//                                          =>      barrier warp;
//                                                  if k0 < 6
//                                                    cp_async(A_shared[2560 * ((k0 + 2) % 3) ...
//                                                  commit copy;
//                                                  ldmatrix_a(..., A_shared[2560 * (k0 % 3) ...

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>

#include "analysis/loop_modes.h"
#include "lower/passes.h"

namespace tilewright::lowering {
namespace {

bool declares_doubled(const Context& context, const Node& node) {
  return node.as<Declare>() != nullptr && loads_ahead(context.buffer(node.as<Declare>()->buffer));
}

/// The one loop that holds all the work, below any teams. Null if there is none.
const Node* sole_loop(const Nodes& nodes) {
  const Node* found = nullptr;
  for (const Node& node : nodes) {
    if (node.as<Declare>() != nullptr) continue;
    if (found != nullptr) return nullptr;
    found = &node;
  }
  if (found == nullptr || found->as<For>() != nullptr) return found;
  return found->as<Team>() != nullptr ? sole_loop(found->body) : nullptr;
}

/// Whether the test holds for a buffer that some leaf of the node writes (if `written`) or reads.
bool touches(const Node& node, bool written, const std::function<bool(BufferId)>& test) {
  return any_node(node, [&](const Node& part) {
    const std::vector<Access> accesses = accesses_of(part);
    return std::ranges::any_of(accesses, [&](const Access& access) {
      return (&access == accesses.data()) == written && test(access.buffer);
    });
  });
}

/// Double-buffers registers within a stage. The work on a stage is a loop of steps, each of which
/// loads registers from shared memory and then computes on them. If those registers have two
/// copies, each step's loads are issued before the arithmetic of the step before.
class RegisterPipeline {
 public:
  /// Nothing if no register buffer in `work` has two copies. Else doubles the arrays of those that
  /// do.
  static std::optional<RegisterPipeline> of(Context& context, const Nodes& work) {
    const auto declares = [&](const Node& node) { return declares_doubled(context, node); };
    const Node* steps = sole_loop(work);
    if (steps == nullptr || std::ranges::none_of(steps->body, declares)) return std::nullopt;
    return RegisterPipeline(context, work, *steps);
  }

  /// The declarations of the doubled registers, which must stand outside the pipelined loop.
  const Nodes& declarations() const { return declarations_; }

  /// The first step's loads.
  Nodes begin(const Index& stage) const { return in_teams(loads(stage, 0)); }

  /// The loads of all later steps, and the arithmetic of all but the last. After it, the stage has
  /// been read.
  Nodes middle(const Index& stage) const {
    const int64_t count = step_.range().max;
    const Var step = Var::below(step_.name(), count);
    Nodes body = loads(stage, step + 1);
    append(body, arithmetic(step));
    return in_teams({{For{step, count, Unrolled{}}, std::move(body)}});
  }

  /// The last step's arithmetic.
  Nodes end() const { return in_teams(arithmetic(step_.range().max)); }

 private:
  RegisterPipeline(Context& context, Nodes work, const Node& steps)
      : work_(std::move(work)),
        stage_(context.stages.begin()->second),
        step_(steps.as<For>()->var) {
    if (steps.mode<Unrolled>() == nullptr || step_.range().count() % 2 != 0) {
      refuse("loop {} loads a step ahead, so it must be unrolled and have an even extent",
             step_.name());
    }
    const auto is_doubled = [&](BufferId id) { return loads_ahead(context.buffer(id)); };
    const auto is_pipelined = [&](BufferId id) { return context.is_pipelined(id); };
    for (const Node& node : steps.body) {
      if (declares_doubled(context, node)) {
        declarations_.push_back(node);
        continue;
      }
      const bool loads = touches(node, /*written=*/true, is_doubled);
      const bool is_mixed = loads ? touches(node, /*written=*/true, std::not_fn(is_doubled)) ||
                                        touches(node, /*written=*/false, std::not_fn(is_pipelined))
                                  : touches(node, /*written=*/false, is_pipelined);
      if (is_mixed) {
        refuse(
            "loop {} loads a step ahead, so all that it reads of the pipeline, and nothing else, "
            "must go to registers with two copies",
            step_.name());
      }
      (loads ? loads_ : arithmetic_).push_back(node);
    }
    for (const Node& node : declarations_) double_registers(context, node.as<Declare>()->buffer);
  }

  void double_registers(Context& context, BufferId id) {
    const int64_t registers = context.symbols.memory(id)->elements;
    context.symbols.allocate(id, context.buffer(id), 2 * registers);
    const auto in_own_copy = [&](Access access) {
      if (access.buffer == id) access.indices[0] += step_ % 2 * registers;
      return access;
    };
    for (Nodes* nodes : {&loads_, &arithmetic_}) {
      for_each_node(*nodes, [&](Node& node) { rewrite_accesses(node, in_own_copy); });
    }
  }

  Nodes loads(const Index& stage, const Index& step) const {
    Nodes nodes = loads_;
    Substitution place(step_, step);
    place.set(stage_, stage);
    substitute(nodes, place);
    return nodes;
  }

  Nodes arithmetic(const Index& step) const {
    Nodes nodes = arithmetic_;
    substitute(nodes, {step_, step});
    return nodes;
  }

  /// Puts `body` where the loop of steps stood, among the teams that run it.
  Nodes in_teams(const Nodes& body) const {
    Nodes nodes = work_;
    rewrite_nodes(nodes, [&](Node node) -> Nodes {
      if (node.as<For>() != nullptr && node.as<For>()->var == step_) return body;
      return {std::move(node)};
    });
    return nodes;
  }

  Nodes work_;
  Var stage_;
  Var step_;
  Nodes declarations_;
  Nodes loads_;
  Nodes arithmetic_;
};

class MultistagePipeline {
 public:
  MultistagePipeline(Context& context, Node loop)
      : context_(context),
        counter_(*loop.as<For>()),
        stages_(loop.mode<Pipelined>()->depth),
        barrier_(
            final_node(context.barrier(context.roles.front(), context.roles.front().threads))) {
    const auto fills = [&](const Node& node) { return context.fills_pipeline(node); };
    const auto works = [&](const Node& node) { return node.is_leaf() && !fills(node); };
    for (Node& node : loop.body) {
      if (any_node(node, fills) && any_node(node, works)) {
        refuse("a fill of loop {} shares its loops with other work", counter_.var.name());
      }
      copies_ = copies_ || issues_any(node, Completion::kCopyGroup);
      feeds_proxy_ = feeds_proxy_ || issues_any(node, Completion::kMmaGroup);
      (any_node(node, fills) ? fills_ : work_).push_back(std::move(node));
    }
  }

  Nodes build() {
    if (stages_ == 1) return {loop({fill(counter_.var), await(0), work(), {barrier_}})};

    const Var first = Var::below(counter_.var.name(), stages_ - 1);
    Nodes nodes{{For{first, stages_ - 1, Unrolled{}}, fill(first)}};
    const Nodes refill = fill(counter_.var + (stages_ - 1));
    const Nodes await_next = await(stages_ - 2);
    if (const std::optional<RegisterPipeline> steps = RegisterPipeline::of(context_, work_)) {
      append(nodes, steps->declarations());
      append(nodes, await_next);
      append(nodes, steps->begin(0));
      nodes.push_back(loop({refill, steps->middle(counter_.var % stages_), await_next,
                            steps->begin((counter_.var + 1) % stages_), steps->end()}));
      doubled_ = steps->declarations().size();
    } else {
      nodes.push_back(loop({await_next, refill, work()}));
    }
    if (runs_again()) nodes.push_back(barrier_);
    return nodes;
  }

  /// How many register buffers `build` has double-buffered.
  size_t doubled() const { return doubled_; }

 private:
  Node loop(std::initializer_list<Nodes> parts) const {
    Node node{For{counter_.var, counter_.extent, Serial{}}};
    for (const Nodes& part : parts) append(node.body, part);
    return node;
  }

  Nodes work() const {
    Nodes nodes = work_;
    substitute(nodes, {context_.stages.begin()->second, counter_.var % stages_});
    return nodes;
  }

  /// An iteration past the end still commits a cp.async group, an empty one, so that the waits can
  /// count groups.
  Nodes fill(const Index& iteration) const {
    Nodes nodes = fills_;
    Substitution ahead(counter_.var, iteration);
    ahead.set(context_.stages.begin()->second, iteration % stages_);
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
    const LoopSite loop = locate<Loop>(context_.program, context_.resources.pipelines.front()->id);
    return std::ranges::any_of(loop.loops, [](const LoopPtr& outer) { return !unit_of(*outer); });
  }

  Context& context_;
  For counter_;
  int64_t stages_;
  Node barrier_;
  Nodes fills_;
  Nodes work_;
  bool copies_ = false;
  bool feeds_proxy_ = false;
  size_t doubled_ = 0;
};

}  // namespace

void build_multistage_pipeline(Context& context) {
  size_t doubled = 0;
  rewrite_nodes(context.roles.front().body, [&](Node node) -> Nodes {
    const auto* pipeline = node.mode<Pipelined>();
    if (pipeline == nullptr || pipeline->producer) return {std::move(node)};
    MultistagePipeline multistage(context, std::move(node));
    Nodes built = multistage.build();
    doubled = multistage.doubled();
    return built;
  });
  const auto wanted = std::ranges::count_if(
      context.resources.allocations,
      [&](const Allocation& a) { return loads_ahead(context.buffer(a.buffer)); });
  if (std::cmp_not_equal(wanted, doubled)) {
    refuse(
        "registers with two copies must be declared in the one loop that works on a pipeline, "
        "which needs several stages and no producer");
  }
}

}  // namespace tilewright::lowering
