// Ping-pong: the consumer warpgroups take turns, in order, with an mbarrier for each.
#pragma once

#include "lower/context.h"

namespace tilewright::lowering {

class Turns {
 public:
  /// Adds the mbarriers, for the role's first `count` warpgroups. The first has the first turn.
  Turns(Context& context, const Role& role, int64_t count);

  /// The warpgroup's place in the order.
  const kir::Expr& own() const { return own_; }
  Nodes await() const;
  /// Gives the next warpgroup its turn, where `guard` holds.
  Nodes pass(const Guard& guard = {}) const;

 private:
  int64_t count_;
  kir::Memory barriers_;
  kir::Expr own_;
  kir::Variable parity_;
  Guard leads_warp_;
};

}  // namespace tilewright::lowering
