// Which part of a buffer a statement touches.
#pragma once

#include <vector>

#include "ir/tree.h"

namespace tilewright {

/// `extent` consecutive coordinates, from `min`.
struct Span {
  Index min;
  int64_t extent = 0;

  bool operator==(const Span&) const = default;
};

/// A box: one span for each axis of a buffer. It may reach past the buffer's shape.
using Region = std::vector<Span>;

/// A box around all that one of the block's accesses touches while the `inner` loops run.
Region region_of(const Block& block, const Access& access, const std::vector<LoopPtr>& inner);

/// Grows `region`, which may still be empty, to hold `other` too.
void include(Region& region, const Region& other, const Buffer& buffer);

/// Whether the block writes every element of its target's region, where that lies within its
/// domain, while the `inner` loops run.
bool fills_its_region(const Block& block, const std::vector<LoopPtr>& inner);

}  // namespace tilewright
