// Tunes a convolution whose batch is given at each call, then launches it on several batches.
//
//     dynamic_convolution [DATABASE]

#include <tilewright/tilewright.h>

#include <chrono>
#include <cstdint>
#include <exception>
#include <iostream>
#include <vector>

#include "device_array.h"

namespace tw = tilewright;
using namespace std::chrono_literals;

namespace {

constexpr std::int64_t kMostImages = 64;
constexpr std::int64_t kSide = 28;
constexpr std::int64_t kChannels = 128;
constexpr std::int64_t kImage = kSide * kSide * kChannels;

/// With ones for the image and the filter, a result counts the taps that are not on the padding.
float expected_at(std::int64_t position) {
  const auto taps = [](std::int64_t place) { return place == 0 || place == kSide - 1 ? 2 : 3; };
  const std::int64_t pixel = position / kChannels;
  return static_cast<float>(kChannels * taps(pixel % kSide) * taps(pixel / kSide % kSide));
}

}  // namespace

int main(int argc, char** argv) try {
  if (!tw::has_gpu()) {
    std::cerr << "this example needs a GPU\n";
    return 2;
  }
  const tw::Workload workload = tw::conv2d({.n = tw::Range{1, kMostImages},
                                            .h = kSide,
                                            .w = kSide,
                                            .c = kChannels,
                                            .k = kChannels,
                                            .r = 3,
                                            .s = 3,
                                            .pad = 1,
                                            .out_dtype = tw::f32,
                                            .epilogue = {"relu"}});

  // Once, ahead of time. This keeps a few kernels, and the batches that each serves.
  tw::Database database(argc > 1 ? argv[1] : "kernels.db");
  const tw::TuneResult tuned = tw::tune(workload, database, {.time = 10s});
  std::cout << tuned.trials << " trials; " << kMostImages << " images take "
            << tuned.microseconds.value_or(0) << " us\n";

  // At start-up. Loading compiles them all.
  use_first_gpu();
  const tw::Kernel kernel = tw::load(workload, database);
  constexpr std::uint16_t kHalfOne = 0x3C00;
  const auto* x = to_device(std::vector(kMostImages * kImage, kHalfOne));
  const auto* w = to_device(std::vector(kChannels * 3 * 3 * kChannels, kHalfOne));
  char* workspace = kernel.workspace_bytes() > 0
                        ? to_device(std::vector<char>(kernel.workspace_bytes()))
                        : nullptr;

  // For each call. The launch picks a kernel by the batch, and compiles nothing.
  std::int64_t wrong = 0;
  for (const std::int64_t batch : {1, 5, 37}) {
    float* y = to_device(std::vector<float>(batch * kImage));
    kernel({x, w, y}, {.sizes = {batch}, .workspace = workspace});
    const std::vector<float> results = to_host(y, batch * kImage);
    for (std::int64_t i = 0; i < batch * kImage; ++i) wrong += results[i] == expected_at(i) ? 0 : 1;
  }
  std::cout << wrong << " results are wrong\n";
  return wrong == 0 ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
