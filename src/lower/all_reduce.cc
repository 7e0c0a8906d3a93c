// lower_all_reduces takes each all-reduce of one register over a team, and leaves a butterfly of
// shuffles within each warp. A team of several warps then combines the warps' results through
// shared memory. The order is fixed, and every thread ends with the same bits. It refuses nothing.
//
//   all_reduce(S_term, +)   =>   f32 other = shuffle_xor(S_term[0], 1);
//                                S_term[0] = S_term[0] + other;
//                                ... and so on for 2, 4, 8 and 16

#include "lower/all_reduce.h"

#include <algorithm>
#include <bit>
#include <ranges>

#include "lower/passes.h"

namespace tilewright::lowering {
namespace {

class AllReduceLowerer {
 public:
  AllReduceLowerer(Context& context, const Role& role) : context_(context), role_(role) {}

  void expand(Nodes& nodes, int64_t team, bool repeats) {
    Nodes expanded;
    for (Node& node : nodes) {
      if (const auto* all_reduce = node.as<AllReduce>()) {
        append(expanded, combine(*all_reduce, team, repeats));
        continue;
      }
      const auto* inner = node.as<Team>();
      expand(node.body, inner != nullptr ? inner->threads : team, repeats || node.repeats());
      expanded.push_back(std::move(node));
    }
    nodes = std::move(expanded);
  }

 private:
  Nodes combine(const AllReduce& all_reduce, int64_t team, bool repeats) {
    const kir::Address own{context_.symbols.memory(all_reduce.buffer), 0};
    const DType type = own.memory->type;
    const auto take_in = [&](const kir::Expr& other) {
      return kir::Store{own, kir::compute(all_reduce.combine, type, {kir::load(own), other})};
    };
    Nodes nodes;
    const std::vector<ThreadDigit> whole{{1, team}};
    for (const ThreadDigit& part : all_reduce.digits.empty() ? whole : all_reduce.digits) {
      const int64_t end = std::min(part.lower * part.extent, kWarpThreads);
      for (int64_t distance = part.lower; distance < end; distance *= 2) {
        const kir::Variable other = kir::make_variable("other", type);
        nodes.push_back(final_node(kir::Shuffle{other, kir::load(own), distance}));
        nodes.push_back(final_node(take_in(other)));
      }
    }
    if (team <= kWarpThreads || !all_reduce.digits.empty()) return nodes;

    const kir::Memory partials =
        context_.add_shared(own.memory->name + "_of_warp", type, kAllReduceBytes);
    const int64_t warps = team / kWarpThreads;
    const kir::Expr warp = context_.symbols.value(role_.thread / kWarpThreads);
    const kir::Expr first = context_.symbols.value(role_.thread / team * warps);
    const kir::Variable each = kir::make_variable("w");
    append(nodes, when(role_.leads(kWarpThreads),
                       {final_node(kir::Store{{partials, warp}, kir::load(own)})}));
    nodes.push_back(final_node(context_.barrier(role_, team)));
    nodes.push_back(final_node(kir::Store{own, kir::load({partials, first})}));
    nodes.push_back(final_node(kir::For{
        each, 1, warps, 1, /*unrolled=*/true, {{take_in(kir::load({partials, first + each}))}}}));
    if (repeats) nodes.push_back(final_node(context_.barrier(role_, team)));
    return nodes;
  }

  Context& context_;
  const Role& role_;
};

}  // namespace

Node reduce_across_lanes(Context& context, Node nest, const std::vector<ThreadDigit>& digits) {
  std::vector<For> loops;
  for (; !nest.is_leaf(); nest = Node(std::move(nest.body[0]))) loops.push_back(*nest.as<For>());
  const Assign assign = *nest.as<Assign>();
  const Buffer result = context.buffer(assign.target.buffer);
  for (const ThreadDigit& part : digits) {
    const int64_t end = part.lower * part.extent;
    if (end > kWarpThreads || !std::has_single_bit(static_cast<std::uint64_t>(end))) {
      refuse("the terms of an element of {} lie in several warps", result.name);
    }
  }

  Nodes body;
  const Var only = Var::below("only", 1);
  Access partial = context.add_registers(result.name + "_term", result.type, {only, 1}, body);
  partial.indices = {0};
  const auto combined = [&](const Access& so_far, const Expr& term) {
    return Expr::apply(*assign.combine, {context.program.load(so_far), term});
  };
  const auto nested = [&](Nodes inner, bool spatial) {
    for (const For& loop : std::views::reverse(loops)) {
      if (is_spatial(loop, assign) != spatial) continue;
      inner = {{For{loop.var, loop.extent, Unrolled{}}, std::move(inner)}};
    }
    return inner;
  };
  const Expr term = assign.value.as<Apply>()->operands.back();
  body.push_back({Assign{{}, partial, Expr::constant(identity_of(*assign.combine, result.type))}});
  append(body, nested({{Assign{assign.guard, partial, combined(partial, term)}}}, false));
  body.push_back({AllReduce{partial.buffer, *assign.combine, digits}});
  body.push_back(
      {Assign{{}, assign.target, combined(assign.target, context.program.load(partial))}});
  return {When{}, nested(std::move(body), /*spatial=*/true)};
}

void lower_all_reduces(Context& context) {
  for (Role& role : context.roles) {
    AllReduceLowerer(context, role).expand(role.body, role.threads, /*repeats=*/false);
  }
}

}  // namespace tilewright::lowering
