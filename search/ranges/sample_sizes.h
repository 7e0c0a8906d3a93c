// The sizes at which a range is searched, which are picked one at a time.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>

namespace tilewright {

/// A size that was searched at.
struct SampleSize {
  /// Nothing if no kernel was right there.
  std::optional<double> microseconds;
  int searches = 0;
};

/// The size at which a search should gain most, if any is left: the middle of a gap that the known
/// kernels serve badly, or a sample size whose time is out of line with its neighbours'.
///
/// `least` is the least size that may be searched at. `foreseen` gives the time of the best known
/// kernel at any size.
std::optional<int64_t> next_sample_size(const std::map<int64_t, SampleSize>& samples, int64_t least,
                                        const std::function<double(int64_t)>& foreseen);

}  // namespace tilewright
