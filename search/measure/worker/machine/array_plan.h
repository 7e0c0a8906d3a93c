// The kernels that fill and compare tensors on a GPU. One of each serves every type and placement,
// so they take a tensor as its bytes.
#pragma once

#include <cstdint>
#include <vector>

#include "ir/plan.h"

namespace tilewright::worker {

/// The plan's globals, in order.
enum class ArrayGlobal : std::uint8_t {
  /// The extent and the stride of each axis of the tensor, innermost first.
  kAxes,
  /// The pattern to repeat, or the expected tensor.
  kSource,
  /// The value of each bit pattern, for a type of up to two bytes.
  kValues,
  kTensor,
  /// The words of a tensor and its guards; or the offsets in bytes of the elements to gather.
  kWords,
  /// As a Differences; or a count; or the bits of the gathered elements.
  kResults,
};
/// Its kernels, in order. They are launched one at a time. A comparison takes a CTA for each run of
/// Differences, or else a multiple of its groups.
enum class ArrayKernel : std::uint8_t { kRepeat, kGather, kCompare, kCountUnpoisoned };

kir::Plan array_plan(int arch);

/// What the kernels take as the plan's sizes.
struct ArrayScalars {
  /// Elements, or else words.
  int64_t items = 0;
  int64_t rank = 0;
  DType type{};
  /// The length of the pattern.
  int64_t period = 0;
  /// As for Arrays::compare.
  float typical = 0;
  std::byte poison{};

  std::vector<int64_t> sizes() const;
};

}  // namespace tilewright::worker
