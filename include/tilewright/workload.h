#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tilewright/dtype.h"

namespace tilewright {

/// The values that a size may take at a call, both ends included.
struct Range {
  std::int64_t min = 0;
  std::int64_t max = 0;
};

/// A number, or a Range.
struct Size {
  Size(std::int64_t value = -1) : range{value, value} {}  // NOLINT(google-explicit-constructor)
  Size(Range values) : range(values) {}                   // NOLINT(google-explicit-constructor)

  Range range;
};

/// A computation to be tuned. Immutable, and cheap to copy.
class Workload {
 public:
  /// The canonical preset line, or the program's text. `parse` reads it back.
  const std::string& text() const;

  struct Impl;
  explicit Workload(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}
  const Impl& impl() const { return *impl_; }

 private:
  std::shared_ptr<const Impl> impl_;
};

/// Reads a preset line, or a program in the expression language. Throws InputError.
Workload parse(std::string_view text);

/// The keys of the `matmul` preset (docs/workloads.md). `m`, `n` and `k` must be set.
struct Matmul {
  Size m;
  Size n;
  Size k;
  std::optional<Size> batch;
  DType dtype = f16;
  /// B's type, if it differs from A's.
  std::optional<DType> b_dtype;
  std::optional<DType> out_dtype;
  std::string layout = "nn";
  std::optional<std::int64_t> lda;
  std::optional<std::int64_t> ldb;
  std::optional<std::int64_t> ldc;
  std::vector<std::string> epilogue;
  std::vector<std::string> allow;
};

/// Throws InputError.
Workload matmul(const Matmul& keys);

}  // namespace tilewright
