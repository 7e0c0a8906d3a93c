// overlap_iterations takes each role's copy of an overlapped loop, and rotates it: the product that
// ends an iteration is issued just after the one that starts the next. delay_mma_waits then
// waits for each where its registers are first needed, so the statements between the two run while
// the tensor cores work. The conditions of a trimmed loop become its bounds. Under ping-pong, a
// warpgroup issues both products in its turn, and works on their results during the others'.
//
// It refuses a loop whose first and last statements are not two pipelined products that share no
// registers, and a guard that is not linear in the loop's index.
//
//   for j < 8  overlapped              for j in 0..1:  S = Q K[j];  P = f(S)
//     S = Q K[j]                       for j in 1..8
//     P = f(S)                 =>        S = Q K[j]
//     O += P V[j]                        O += P V[j - 1]
//                                        P = f(S)
//                                      for j in 7..8:  O += P V[j]

#include <algorithm>
#include <set>

#include "lower/loop_bounds.h"
#include "lower/passes.h"
#include "lower/turns.h"

namespace tilewright::lowering {
namespace {

std::set<BufferId> buffers_in(const Nodes& nodes) {
  std::set<BufferId> buffers;
  for (const Node& node : nodes) {
    any_node(node, [&](const Node& part) {
      for (const Access& access : accesses_of(part)) buffers.insert(access.buffer);
      return false;
    });
  }
  return buffers;
}

/// An iteration: up to and with its first pipeline, what follows that, and its last pipeline.
struct Iteration {
  Nodes first;
  Nodes middle;
  Nodes last;
  /// The declarations of what the last statement reads, which now outlives the iteration.
  Nodes carried;
};

Iteration cut_iteration(const For& loop, Nodes body) {
  const auto first = std::ranges::find_if(body, has_mode<Pipelined>);
  if (first == body.end() || first + 1 == body.end() || !has_mode<Pipelined>(body.back())) {
    refuse("loop {} does not start with one pipelined loop and end with another", loop.var.name());
  }
  Iteration parts{{body.begin(), first + 1}, {first + 1, body.end() - 1}, {body.back()}};
  const std::set<BufferId> late = buffers_in(parts.last);
  if (std::ranges::any_of(buffers_in(parts.first),
                          [&](BufferId id) { return late.contains(id); })) {
    refuse("the first and the last statement of loop {} share a buffer", loop.var.name());
  }
  const auto is_carried = [&](const Node& node) {
    return node.as<Declare>() != nullptr && late.contains(node.as<Declare>()->buffer);
  };
  std::ranges::copy_if(parts.first, std::back_inserter(parts.carried), is_carried);
  std::erase_if(parts.first, is_carried);
  return parts;
}

void require_products(const Context& context, const For& loop, const Iteration& parts) {
  if (context.roles.size() == 1 || !issues_only(parts.first.back(), Completion::kMmaGroup) ||
      !issues_only(parts.last.front(), Completion::kMmaGroup)) {
    refuse("loop {} overlaps only asynchronous products, which a producer feeds", loop.var.name());
  }
  for (const Node& node : parts.carried) {
    const Buffer& buffer = context.buffer(node.as<Declare>()->buffer);
    if (buffer.scope != Scope::kRegister) {
      refuse("{} passes to the last product of loop {}, so it must be in registers", buffer.name,
             loop.var.name());
    }
  }
}

Nodes rotate(Context& context, const Role& role, Node node) {
  const For loop = *node.as<For>();
  const LoopBounds bounds = take_bounds(node);
  const kir::Expr begin = bounds.begin(context.symbols);
  const kir::Expr end = bounds.end(context.symbols);
  const Iteration parts = cut_iteration(loop, node.body);
  const bool is_consumer = &role == context.roles.data();
  if (is_consumer) require_products(context, loop, parts);

  Nodes products = parts.last;
  substitute(products, {loop.var, loop.var - 1});
  products.insert(products.begin(), parts.first.begin(), parts.first.end());
  const int64_t warpgroups = role.threads / kWarpgroupThreads;
  if (is_consumer && node.mode<Overlapped>()->takes_turns && warpgroups > 1) {
    const Turns turns(context, role, warpgroups);
    const Nodes wait = turns.await();
    products.insert(products.begin(), wait.begin(), wait.end());
    append(products, turns.pass());
  }

  Nodes nodes = parts.carried;
  const auto add = [&](const kir::Expr& from, const kir::Expr& to, Nodes body, const Nodes& rest) {
    append(body, rest);
    nodes.push_back({For{loop.var, loop.extent, loop.mode, from, to}, std::move(body)});
  };
  add(begin, begin + 1, parts.first, parts.middle);
  add(begin + 1, end, std::move(products), parts.middle);
  add(end - 1, end, parts.last, {});
  return when(bounds.runs(), std::move(nodes));
}

}  // namespace

void overlap_iterations(Context& context) {
  for (Role& role : context.roles) {
    replace_nodes(role.body, has_mode<Overlapped>,
                  [&](Node loop) { return rotate(context, role, std::move(loop)); });
  }
}

}  // namespace tilewright::lowering
