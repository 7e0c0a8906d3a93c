// A compiler reloads an index from data after every store or asynchronous copy, which might have
// changed its table. So the emitters load each lookup once, as far out as its variables allow, and
// hold it in registers: one for each iteration of the unrolled loops that it follows.
//
//                                                 for r < 8  unrolled
//                                                   Row_held[r] = Row[16 * r + thread / 8]
//   for k < 32                                    for k < 32
//     for r < 8  unrolled                    =>     for r < 8  unrolled
//       X[Row[16 * r + thread / 8], k]                X[Row_held[r], k]
#pragma once

#include <span>

#include "lower/context.h"

namespace tilewright::lowering {

/// The lookups that one body holds. They last as long as this object does.
class HeldLookups {
 public:
  explicit HeldLookups(Symbols& symbols) : symbols_(symbols), outer_(symbols.held_count()) {}
  HeldLookups(const HeldLookups&) = delete;
  HeldLookups& operator=(const HeldLookups&) = delete;
  ~HeldLookups() { symbols_.keep_held(outer_); }

  /// The loads to put before the first of `rest`, which are the nodes that the body has left. A
  /// wait is preceded by those of all the nodes, so that they are in flight meanwhile.
  kir::Body load_before(std::span<const Node> rest);

 private:
  Symbols& symbols_;
  size_t outer_;
};

/// Whether the node's own indices or guards have a lookup.
bool has_own_lookup(const Node& node);

/// A loop's bound. One that reads a table gets a variable at the end of `body`.
kir::Expr loaded_once(const kir::Expr& bound, kir::Body& body);

}  // namespace tilewright::lowering
