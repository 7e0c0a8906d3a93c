// The values that kernels are checked and timed on.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "ir/program.h"
#include "ir/tensor.h"

namespace tilewright {

/// The most values that a block combines into one element.
double most_terms(const Block& block);

/// How the check draws the values of one input: as multiples of `step`, and never zero, so that
/// every term of a sum counts.
struct InputStyle {
  /// A power of two. Below one, it keeps a long sum from saturating the function that it feeds.
  double step = 1;
  /// The largest multiple. It is 2, which keeps sums exact, unless a maximum or a minimum is taken:
  /// among so few values, every one would come out the same.
  int64_t most = 2;
  /// For an unsigned type, and under a logarithm or a root.
  bool positive = false;
};

/// One for each input of an unscheduled program.
std::vector<InputStyle> input_styles(const Program& program);

/// For each input, a flat block whose repetition gives its elements in row-major order. The length
/// is a prime that no row is a multiple of, or else the whole input's.
std::vector<Tensor> check_patterns(const Program& program, std::span<const int64_t> sizes,
                                   std::uint64_t seed);

/// A block of normally distributed values, to be repeated likewise. A card draws more power, and so
/// runs slower, on these than on zeros or small integers.
Tensor timing_pattern(DType type, std::uint64_t seed);

}  // namespace tilewright
