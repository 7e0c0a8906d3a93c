// Small kernels, written by hand around each intrinsic, with the results that they must give.
#pragma once

#include <string>
#include <vector>

#include "intrinsics/intrinsics.h"
#include "support/random.h"
#include "tests/support/kernel_builder.h"

namespace tilewright::kir {

struct Exercise {
  /// Begins with the intrinsic's.
  std::string name;
  /// For the oldest architecture that has its intrinsics.
  Plan plan;
  std::vector<Tensor> inputs;
  Tensor expected;
};

std::vector<Exercise> wgmma_exercises();
std::vector<Exercise> mma_exercises();
std::vector<Exercise> wmma_exercises();
std::vector<Exercise> dp4a_exercises();
std::vector<Exercise> cp_async_exercises();
std::vector<Exercise> im2col_exercises();
std::vector<Exercise> stmatrix_exercises();
/// The statements by which threads exchange values: shuffles, and reads of a partner's memory.
std::vector<Exercise> exchange_exercises();

/// Any bytes for i8 and u8. Other types get integers so small that every sum of products is exact.
inline Tensor random_integers(DType type, std::vector<int64_t> shape, std::uint64_t seed) {
  Random random(seed);
  return tabulated(type, std::move(shape), [&](int64_t /*at*/) {
    if (type == i8 || type == u8) return random.below(256) - (type == i8 ? 128 : 0);
    return random.below(9) - 4;
  });
}

}  // namespace tilewright::kir
