// A team combines one register of each of its threads: within each warp by shuffles, then among the
// warps through shared memory. The order is fixed, and every thread ends with the same bits.

#include "lower/passes.h"

namespace tilewright::lowering {
namespace {

class Exchanger {
 public:
  Exchanger(Draft& draft, const Role& role) : draft_(draft), role_(role) {}

  void expand(Nodes& nodes, int64_t team, bool repeats) {
    Nodes expanded;
    for (Node& node : nodes) {
      if (const auto* exchange = node.as<Exchange>()) {
        append(expanded, combine(*exchange, team, repeats));
        continue;
      }
      const auto* inner = node.as<Team>();
      expand(node.body, inner != nullptr ? inner->threads : team, repeats || node.repeats());
      expanded.push_back(std::move(node));
    }
    nodes = std::move(expanded);
  }

 private:
  Nodes combine(const Exchange& exchange, int64_t team, bool repeats) {
    const kir::Address own{draft_.symbols.memory(exchange.buffer), 0};
    const DType type = own.memory->type;
    const auto take_in = [&](const kir::Expr& other) {
      return kir::Store{own, kir::compute(exchange.combine, type, {kir::load(own), other})};
    };
    Nodes nodes;
    for (int64_t distance = 1; distance < std::min(team, kWarpThreads); distance *= 2) {
      const kir::Variable other = kir::make_variable("other", type);
      nodes.push_back(final_node(kir::Shuffle{other, kir::load(own), distance}));
      nodes.push_back(final_node(take_in(other)));
    }
    if (team <= kWarpThreads) return nodes;

    const auto partials = std::make_shared<const kir::MemoryInfo>(kir::MemoryInfo{
        own.memory->name + "_of_warp", type, Scope::kShared, kExchangeBytes / byte_size(type)});
    draft_.place_shared(partials);
    const int64_t warps = team / kWarpThreads;
    const kir::Expr warp = draft_.symbols.value(role_.thread / kWarpThreads);
    const kir::Expr first = draft_.symbols.value(role_.thread / team * warps);
    const kir::Variable each = kir::make_variable("w");
    append(nodes, when(role_.leads(kWarpThreads),
                       {final_node(kir::Store{{partials, warp}, kir::load(own)})}));
    nodes.push_back(final_node(draft_.barrier(role_, team)));
    nodes.push_back(final_node(kir::Store{own, kir::load({partials, first})}));
    nodes.push_back(final_node(kir::For{
        each, 1, warps, 1, /*unrolled=*/true, {{take_in(kir::load({partials, first + each}))}}}));
    if (repeats) nodes.push_back(final_node(draft_.barrier(role_, team)));
    return nodes;
  }

  Draft& draft_;
  const Role& role_;
};

}  // namespace

void expand_exchanges(Draft& draft) {
  for (Role& role : draft.roles) {
    Exchanger(draft, role).expand(role.body, role.threads, /*repeats=*/false);
  }
}

}  // namespace tilewright::lowering
