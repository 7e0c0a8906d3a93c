// build_multistage_pipeline takes a pipelined loop without a producer, and leaves a software
// pipeline as on Ampere: a prologue, and a serial loop in which all threads fill the stage that is
// `depth - 1` iterations ahead, and then work on the current one. One barrier an iteration says
// both that the current stage is full, and that the one about to be filled has been read.
//
// If registers are double-buffered too (RegisterPipeline), that barrier stands before the last
// step's arithmetic, which then hides the next stage's first loads. After the last iteration, those
// loads read a stale stage, to no effect.
//
// With one stage, work that reads one buffer and then another has each refilled while it reads the
// other. The guard of a trimmed loop becomes its bounds. Copies that stand before the loop share
// the wait for its prologue.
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
#include <array>
#include <functional>
#include <optional>
#include <utility>

#include "analysis/loop_modes.h"
#include "lower/loop_bounds.h"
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
        barrier_(final_node(context.barrier(context.roles.front(), context.roles.front().threads))),
        bounds_(take_bounds(loop)) {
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
    if (bounds_.ends.size() > 1) counter_.end = bounds_.end(context.symbols);
    if (bounds_.begins.size() == 1) return;
    // The loop may have no iteration, and then this lies beyond its extent.
    int64_t latest = 0;
    for (const Index& begin : bounds_.begins) latest = std::max(latest, begin.range().max);
    const Var first = Var::below(counter_.var.name() + "_first", latest + 1);
    const kir::Variable variable = context.symbols.variable(first);
    prologue_.push_back(final_node(
        kir::Let{variable, kir::resize(variable->type, bounds_.begin(context.symbols))}));
    first_ = first;
    counter_.begin = variable;
  }

  /// Returns what follows the prologue.
  Nodes build() {
    if (stages_ == 1) return build_single_stage();

    const Var early = Var::below(counter_.var.name(), stages_ - 1);
    prologue_.push_back({For{early, stages_ - 1, Unrolled{}}, fill(fills_, first_ + early)});
    const Nodes refill = fill(fills_, counter_.var + (stages_ - 1));
    const Nodes await_next = await(stages_ - 2);
    Nodes nodes;
    if (const std::optional<RegisterPipeline> steps = RegisterPipeline::of(context_, work_)) {
      append(nodes, steps->declarations());
      append(nodes, await_next);
      append(nodes, steps->begin(first_ % stages_));
      nodes.push_back(loop({refill, steps->middle(counter_.var % stages_), await_next,
                            steps->begin((counter_.var + 1) % stages_), steps->end()}));
      doubled_ = steps->declarations().size();
    } else {
      nodes.push_back(loop({await_next, refill, in_stage(work_)}));
    }
    if (runs_again()) nodes.push_back(barrier_);
    return nodes;
  }

  const Nodes& prologue() const { return prologue_; }

  /// How many register buffers `build` has double-buffered.
  size_t doubled() const { return doubled_; }

 private:
  Nodes build_single_stage() {
    const auto is_read_by = [](const Node& work, const Node& fill) {
      return touches(fill, /*written=*/true, [&](BufferId filled) {
        return touches(work, /*written=*/false, [&](BufferId id) { return id == filled; });
      });
    };
    // The first phase ends with the last reader of the first fill.
    auto cut = work_.end();
    while (cut != work_.begin() && !is_read_by(cut[-1], fills_.front())) --cut;
    const std::array<Nodes, 2> phases{Nodes(work_.begin(), cut), Nodes(cut, work_.end())};
    std::array<Nodes, 2> fills;
    bool alternates = copies_;
    for (const Node& each : fills_) {
      const auto reads = [&](const Node& work) { return is_read_by(work, each); };
      const bool is_late = std::ranges::any_of(phases[1], reads);
      alternates = alternates && !(is_late && std::ranges::any_of(phases[0], reads));
      fills[is_late ? 1 : 0].push_back(each);
    }
    if (!alternates || fills[1].empty()) {
      return {loop({fill(fills_, counter_.var), await(0), in_stage(work_), {barrier_}})};
    }
    append(prologue_, fill(fills[0], first_));
    Nodes nodes{loop({await(0), fill(fills[1], counter_.var), in_stage(phases[0]), await(0),
                      fill(fills[0], counter_.var + 1), in_stage(phases[1])})};
    if (runs_again()) nodes.push_back(barrier_);
    return nodes;
  }

  Node loop(std::initializer_list<Nodes> parts) const {
    Node node{For{counter_.var, counter_.extent, Serial{}, counter_.begin, counter_.end}};
    for (const Nodes& part : parts) append(node.body, part);
    return when(bounds_.steady, {std::move(node)}).front();
  }

  Nodes in_stage(Nodes work) const {
    substitute(work, {context_.stages.begin()->second, counter_.var % stages_});
    return work;
  }

  /// An iteration past the end still commits a cp.async group, an empty one, so that the waits can
  /// count groups.
  Nodes fill(Nodes nodes, const Index& iteration) const {
    Substitution ahead(counter_.var, iteration);
    ahead.set(context_.stages.begin()->second, iteration % stages_);
    substitute(nodes, ahead);
    if (iteration != counter_.var) {
      Guard is_within = bounds_.steady;
      for (const Index& end : bounds_.ends) is_within.require_less(iteration, end);
      nodes = when(is_within, std::move(nodes));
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
  LoopBounds bounds_;
  /// The first iteration.
  Index first_;
  Nodes prologue_;
  Nodes fills_;
  Nodes work_;
  bool copies_ = false;
  bool feeds_proxy_ = false;
  size_t doubled_ = 0;
};

}  // namespace

void build_multistage_pipeline(Context& context) {
  size_t doubled = 0;
  const auto is_multistage = [](const Node& node) {
    return has_mode<Pipelined>(node) && !node.mode<Pipelined>()->producer;
  };
  const auto build_in = [&](Nodes& nodes) {
    const auto loop = std::ranges::find_if(nodes, is_multistage);
    if (loop == nodes.end()) return;
    const auto copy = std::find_if(nodes.begin(), loop, [](const Node& node) {
      return issues_only(node, Completion::kCopyGroup);
    });
    MultistagePipeline multistage(context, std::move(*loop));
    Nodes rest = multistage.build();
    doubled = multistage.doubled();
    Nodes built(nodes.begin(), copy);
    append(built, multistage.prologue());
    built.insert(built.end(), copy, loop);
    append(built, std::move(rest));
    built.insert(built.end(), loop + 1, nodes.end());
    nodes = std::move(built);
  };
  build_in(context.roles.front().body);
  for_each_node(context.roles.front().body, [&](Node& node) { build_in(node.body); });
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
