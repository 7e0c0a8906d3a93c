#pragma once

#include <array>
#include <string>

#include "support/error.h"
#include "support/random.h"

namespace tilewright::testing {

/// The keys of a convolution, but for `n`, with any window, padding, groups, layout and channels.
inline std::string random_conv_keys(Random& random) {
  const int64_t groups = random.chance(0.25) ? random.between(2, 3) : 1;
  const auto channels = [&] {
    return groups * random.pick(std::array{2, 3, 8, 16, 24, 32, 33, 64, 72});
  };
  const int64_t r = random.pick(std::array{1, 2, 3, 3});
  const int64_t s = random.chance(0.7) ? r : random.between(1, 4);
  const int64_t dilation = random.chance(0.2) ? 2 : 1;
  const auto up_to = [&](int64_t most) { return random.between(0, most); };
  // One draw a statement: the order in which arguments are evaluated differs between compilers.
  std::string keys = fmt::format("r={} s={} dilation={} groups={}", r, s, dilation, groups);
  keys += fmt::format(" h={}", (r - 1) * dilation + 1 + up_to(9));
  keys += fmt::format(" w={}", (s - 1) * dilation + 1 + up_to(9));
  keys += fmt::format(" c={}", random.chance(0.05) ? groups : channels());
  keys += fmt::format(" k={}", channels());
  keys += fmt::format(" stride={}", random.pick(std::array{"1", "1", "2", "2x1", "1x3"}));
  keys +=
      fmt::format(" pad={}", random.pick(std::array{"0", "1", "1", "2x0", "0x1x1x0", "1x0x2x3"}));
  keys += fmt::format(" layout={}", random.chance(0.25) ? "nchw" : "nhwc");
  keys += fmt::format(" dtype={}", random.pick(std::array{"f16", "f16", "bf16", "i8", "e4m3"}));
  return keys + random.pick(std::array{"", "", " epilogue=bias,relu", " epilogue=residual"});
}

}  // namespace tilewright::testing
