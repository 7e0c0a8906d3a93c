// How long a reduction is, and into how many parts it is split.
//
// Each addition to an f32 accumulator rounds at the size of the sum so far, so the error of a run
// of like terms grows with its length: by 2^25 of them, the sum has stopped growing. The rules that
// schedule reductions therefore limit the terms that one accumulator adds in order.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "ir/program.h"
#include "tilewright/schedule.h"

namespace tilewright {

/// The product of the largest extents of a block's reducing iterators, or of its spatial ones.
int64_t terms_of(const Block& block);
int64_t results_of(const Block& block);
/// How many of its reducing iterators, or of its spatial ones, have a dynamic extent.
int64_t dynamic_iterators(const Block& block, bool reduces);

/// Whether two reductions of one kind and domain load an element at the same point, as a sum and a
/// sum of squares do, or combine the partial results of two that do. They can run in one pass.
bool are_twins(const Program& program, const Block& a, const Block& b);

/// The error of such a run is at most 2^-13 of its terms' magnitudes, and seldom a quarter of that.
inline constexpr int64_t kLongestRun = 2048;
/// The limit for a matrix-vector product, whose tilings cannot cut their runs short.
inline constexpr int64_t kLongestProductRun = 65536;

/// The block's limit; nothing if the order of its terms does not matter to its result.
std::optional<int64_t> longest_run(const Block& block);
/// Whether the block keeps to its limit if so many accumulators share each result's terms evenly.
bool has_short_runs(const Block& block, int64_t accumulators = 1);

/// The numbers of parts into which a reduction may be split. 1 is exempt from all but `least`.
struct SplitOptions {
  std::vector<int64_t> counts{1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024};
  int64_t least = 1;
  int64_t most = 1;
  /// A number that the count must divide, or 0.
  int64_t divides = 0;
};

/// Decides among them. Returns 1 if there is none.
int64_t choose_parts(Schedule& schedule, std::string_view name, SplitOptions options);

}  // namespace tilewright
