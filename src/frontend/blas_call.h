// A matrix product as cuBLAS is asked for it, and the row-major matmul that reads the same memory.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "frontend/task_list.h"

namespace tilewright {

struct BlasMatrix {
  /// In any spelling that a preset takes.
  std::string_view type;
  /// Before any transposition.
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t pitch = 0;
  bool is_row_major = false;
  bool is_transposed = false;
  int64_t batch = 1;
  /// Empty if the source does not say; the matrices are then taken to follow one another.
  std::optional<int64_t> batch_stride;

  /// The same matrix, but dense if it is a single row of memory, whose pitch means nothing.
  BlasMatrix without_idle_pitch() const;

  bool operator==(const BlasMatrix&) const = default;
};

/// `D = activation(scale * op(A) op(B) + bias + C)`, where C is laid out like D.
struct BlasCall {
  BlasMatrix a;
  BlasMatrix b;
  BlasMatrix d;

  /// A factor for each row of D; a factor for all of it. Either or both become our `scale`.
  bool has_row_scales = false;
  bool has_tensor_scale = false;
  /// Of a value for each row of D. Empty if there is no bias.
  std::string_view bias_type;
  bool adds_c = false;
  std::string_view activation;

  /// Each means something only for operands of that type.
  bool allows_tf32 = false;
  bool allows_f16_sums = false;
  bool allows_fp8_sums = false;

  /// The first thing that was found in it which no preset expresses.
  std::string obstacle;

  void rule_out(std::string why) {
    if (obstacle.empty()) obstacle = std::move(why);
  }
};

/// Adds the call's workload to `list`, or else leaves the call out, with the reason.
void add_call(BlasCall call, int64_t line, TaskList& list);

}  // namespace tilewright
