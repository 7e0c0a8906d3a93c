// A limit on the terms that one f32 accumulator adds in order. Each addition rounds at the size of
// the sum so far, so the error of a run of like terms grows with its length: by 2^25 of them, the
// sum has stopped growing. The rules that schedule reductions offer nothing with a longer run.
#pragma once

#include <optional>

#include "rules/fusion.h"

namespace tilewright {

/// The error of such a run is at most 2^-13 of its terms' magnitudes, and seldom a quarter of that.
inline constexpr int64_t kLongestRun = 2048;
/// That of a matrix-vector product, whose tilings cannot cut their runs short.
inline constexpr int64_t kLongestProductRun = 65536;

/// Nothing if the order does not matter to the block's result.
std::optional<int64_t> longest_run(const Block& block);

/// Whether the block keeps to its limit if so many accumulators share each result's terms evenly.
bool has_short_runs(const Block& block, int64_t accumulators = 1);
bool has_short_runs(const Fusion& fusion, int64_t accumulators);

}  // namespace tilewright
