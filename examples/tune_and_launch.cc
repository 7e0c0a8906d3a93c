// Tunes a matmul whose row count is given at each call, then launches it.
//
//     tune_and_launch [DATABASE]

#include <tilewright/tilewright.h>

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <exception>
#include <iostream>
#include <vector>

#include "device_array.h"

namespace tw = tilewright;
using namespace std::chrono_literals;

int main(int argc, char** argv) try {
  if (!tw::has_gpu()) {
    std::cerr << "this example needs a GPU\n";
    return 2;
  }
  constexpr std::int64_t kN = 768;
  constexpr std::int64_t kK = 1024;
  const tw::Workload workload = tw::matmul(
      {.m = tw::Range{1, 4096}, .n = kN, .k = kK, .dtype = tw::f16, .out_dtype = tw::f32});

  // Once, ahead of time. A second run resumes from the first one's trials.
  tw::Database database(argc > 1 ? argv[1] : "kernels.db");
  const tw::TuneResult tuned = tw::tune(workload, database, {.time = 5s});
  std::cout << tuned.trials << " trials; the best takes " << tuned.microseconds.value_or(0)
            << " us at m = 4096\n";

  // At start-up. Loading compiles the best schedule, and measures nothing.
  use_first_gpu();
  const tw::Kernel kernel = tw::load(workload, database);

  // For each call.
  constexpr std::int64_t kM = 100;
  constexpr std::uint16_t kHalfOne = 0x3C00;
  const auto* a = to_device(std::vector(kM * kK, kHalfOne));
  const auto* b = to_device(std::vector(kK * kN, kHalfOne));
  float* c = to_device(std::vector<float>(kM * kN));
  char* workspace = kernel.workspace_bytes() > 0
                        ? to_device(std::vector<char>(kernel.workspace_bytes()))
                        : nullptr;
  kernel({a, b, c}, {.sizes = {kM}, .workspace = workspace});

  const auto right = std::ranges::count(to_host(c, kM * kN), static_cast<float>(kK));
  std::cout << right << " of " << kM * kN << " elements are " << kK << "\n";
  return right == kM * kN ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
