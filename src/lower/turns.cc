#include "lower/turns.h"

namespace tilewright::lowering {

Turns::Turns(Context& context, const Role& role, int64_t count)
    : count_(count),
      barriers_(context.add_shared("turn", DType::kI64, kTurnBarrierBytes)),
      own_(context.symbols.value(role.thread / kWarpgroupThreads % count)),
      parity_(kir::make_variable("turn_phase")),
      leads_warp_(role.leads(kWarpThreads)) {
  for (int64_t i = 0; i < count; ++i) {
    context.setup.push_back({kir::MbarrierInit{{barriers_, i}, kWarpgroupThreads / kWarpThreads}});
  }
  context.entry.push_back({kir::Let{parity_, 0}});
}

Nodes Turns::await() const {
  // The first warpgroup waits on the opposite parity, so that its first wait passes at once.
  const kir::Expr flipped = parity_ ^ kir::Expr(1);
  return {final_node(kir::MbarrierWait{{barriers_, own_},
                                       kir::select(kir::equal(own_, 0), flipped, parity_)}),
          final_node(kir::Assign{parity_, flipped})};
}

Nodes Turns::pass(const Guard& guard) const {
  return when(Guard(leads_warp_).require_all(guard),
              {final_node(kir::MbarrierArrive{{barriers_, (own_ + 1) % count_}})});
}

}  // namespace tilewright::lowering
