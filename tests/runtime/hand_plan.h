// Plans and kernels that are written by hand, so that these tests do not depend on lowering.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "ir/plan.h"
#include "runtime/device.h"

namespace tilewright::test {

class NeedsGpu : public testing::Test {
 protected:
  void SetUp() override {
    if (gpu_count() == 0) GTEST_SKIP() << "this machine has no GPU";
  }
};

/// Matches a function that throws E with `text` in its message.
template <typename E>
auto throws_with(const std::string& text) {
  return testing::ThrowsMessage<E>(testing::HasSubstr(text));
}

inline kir::Global f32_matrix(std::string name, BufferRole role, const kir::Expr& rows,
                              int64_t columns, int64_t pitch) {
  return {.memory = std::make_shared<const kir::MemoryInfo>(
              kir::MemoryInfo{std::move(name), DType::kF32, Scope::kGlobal}),
          .role = role,
          .shape = {rows, columns},
          .strides = {pitch, 1}};
}

/// `Y = 2 X` by way of the temporary T, for M in 0..100 rows of 6. Y's rows are 8 apart.
inline kir::Plan doubling_plan() {
  const kir::Variable rows = kir::make_variable("M");
  kir::Plan plan{.arch = 90,
                 .sizes = {{rows, {0, 100}}},
                 .globals = {f32_matrix("X", BufferRole::kInput, rows, 6, 6),
                             f32_matrix("Y", BufferRole::kOutput, rows, 6, 8),
                             f32_matrix("T", BufferRole::kTemporary, rows, 6, 6)}};
  plan.globals[0].alignment = 16;
  const auto memory = [&](size_t position) { return plan.globals[position].memory; };
  plan.kernels = {
      {.name = "twice", .globals = {memory(0), memory(2)}, .ctas = rows, .threads = 6},
      {.name = "spread", .globals = {memory(2), memory(1)}, .ctas = rows, .threads = 6}};
  return plan;
}

/// The kernels of `doubling_plan`. `flaw` runs before each store to Y.
inline std::string doubling_source(const std::string& flaw = "") {
  return R"(
extern "C" __global__ void twice(const float* X, float* T, int M) {
  const int at = blockIdx.x * 6 + threadIdx.x;
  T[at] = 2 * X[at];
}
extern "C" __global__ void spread(const float* T, float* Y, int M) {
  const int i = M - 1 - blockIdx.x, j = threadIdx.x;
  )" + flaw +
         R"(
  Y[i * 8 + j] = T[i * 6 + j];
})";
}

}  // namespace tilewright::test
