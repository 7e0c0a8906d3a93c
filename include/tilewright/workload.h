#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tilewright/detail.h"
#include "tilewright/dtype.h"

namespace tilewright {

/// The values that a size may take at a call, both ends included.
struct Range {
  std::int64_t min = 0;
  std::int64_t max = 0;
};

/// A number, or a Range. It has no default, so keys that leave one out do not compile.
struct Size {
  Size(std::int64_t value) : range{value, value} {}  // NOLINT(google-explicit-constructor)
  Size(Range values) : range(values) {}              // NOLINT(google-explicit-constructor)

  Range range;
};

/// Values for some of a program's sizes, as in `{{"M", Range{1, 4096}}, {"K", 768}}`.
using NamedSizes = std::map<std::string, Size, std::less<>>;

/// A computation to be tuned. Immutable, and cheap to copy.
class Workload {
 public:
  /// The canonical preset line, or the program's text. `parse` reads it back.
  const std::string& text() const;

  struct Impl;

 private:
  friend struct detail::Internals;
  explicit Workload(std::shared_ptr<const Impl> impl) : impl_(std::move(impl)) {}

  std::shared_ptr<const Impl> impl_;
};

/// Reads a preset line, or a program in the expression language. `sizes` replace the program's own
/// definitions of them. Throws InputError.
Workload parse(std::string_view text, const NamedSizes& sizes = {});
/// As `parse`, for the program in a file.
Workload read(const std::filesystem::path& path, const NamedSizes& sizes = {});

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

/// A number for each axis of an image, or one for both.
struct HeightWidth {
  HeightWidth(std::int64_t both)  // NOLINT(google-explicit-constructor)
      : HeightWidth(both, both) {}
  HeightWidth(std::int64_t height, std::int64_t width) : height(height), width(width) {}

  std::int64_t height;
  std::int64_t width;
};

/// The rows and columns of zeros around an image.
struct Padding {
  Padding(std::int64_t all) : Padding(all, all) {}  // NOLINT(google-explicit-constructor)
  Padding(std::int64_t height, std::int64_t width) : Padding(height, width, height, width) {}
  Padding(std::int64_t top, std::int64_t left, std::int64_t bottom, std::int64_t right)
      : top(top), left(left), bottom(bottom), right(right) {}

  std::int64_t top;
  std::int64_t left;
  std::int64_t bottom;
  std::int64_t right;
};

/// The keys of the `conv2d` preset (docs/workloads.md). The seven sizes must be set.
struct Conv2d {
  Size n;
  Size h;
  Size w;
  Size c;
  Size k;
  Size r;
  Size s;
  HeightWidth stride = 1;
  Padding pad = 0;
  HeightWidth dilation = 1;
  std::int64_t groups = 1;
  DType dtype = f16;
  /// W's type, if it differs from X's.
  std::optional<DType> w_dtype;
  std::optional<DType> out_dtype;
  std::string layout = "nhwc";
  std::vector<std::string> epilogue;
  std::vector<std::string> allow;
};

/// Throws InputError.
Workload conv2d(const Conv2d& keys);

/// The keys of the `scatter` preset (docs/workloads.md). `shape` must be set.
struct Scatter {
  std::vector<Size> shape;
  /// The shape of the indices and of the updates. If empty, they have that of the data.
  std::vector<Size> indices;
  std::int64_t axis = 0;
  /// "none", "add", "mul", "min" or "max".
  std::string reduce = "none";
  DType dtype = f16;
  DType index_dtype = i64;
  std::vector<std::string> allow;
  /// "wrap": a negative index counts from the end of the axis. "invalid": it is out of range.
  std::string negative = "wrap";
};

/// Throws InputError.
Workload scatter(const Scatter& keys);

/// The keys of the `argwhere` preset (docs/workloads.md). `shape` must be set.
struct Argwhere {
  std::vector<Size> shape;
  /// The most rows that are written. If not set, there is one for every element.
  std::optional<Size> capacity;
  DType dtype = f16;
};

/// Throws InputError.
Workload argwhere(const Argwhere& keys);

}  // namespace tilewright
