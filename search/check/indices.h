// The values of inputs that serve as indices or as lengths. Drawn like other integers, they would
// nearly all lie outside their tensors, or name the same two rows.
#pragma once

#include <map>

#include "search/check/inputs.h"
#include "support/random.h"

namespace tilewright {

/// For each such input.
std::map<BufferId, IndexValues> index_values_of(const Statements& statements);

/// Fills a pattern for the check. Its styles give uniform indices, crowded and empty groups, runs,
/// and one value throughout; and, unless they are `positive`, some values that are out of range.
void draw_indices(Tensor& pattern, const IndexValues& values, const InputStyle& style,
                  Random& random);

/// Uniform valid indices, or full lengths.
Tensor timing_indices(DType type, const IndexValues& values, std::uint64_t seed);

}  // namespace tilewright
