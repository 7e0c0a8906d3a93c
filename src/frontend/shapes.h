// What the presets that take a whole shape share. Everything here throws InputError.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "frontend/preset.h"

namespace tilewright {

/// Reads `200x500` or `1..64x500`. Empty if the key is not given.
std::vector<Size> parse_shape(const PresetWords& given, std::string_view key);
/// Requires 1 to 8 axes, and no more elements than a tensor may have.
void check_shape(std::string_view key, const std::vector<Size>& shape);
std::string shape_text(const std::vector<Size>& shape);
/// The value of `dtype`, which may be any type.
DType parse_element_type(const PresetWords& given);

/// Declares the sizes and the tensors of a workload that has no loop nests.
class Signature {
 public:
  /// The extent for the next size in the preset's line. A range gets a new variable.
  Index extent(std::string name, const Size& size);
  /// The same for each axis of a shape, whose ranges are named D0, D1 and so on.
  std::vector<Index> extents(const std::vector<Size>& shape);
  /// Notes that the next size in the line repeats an earlier one.
  Index repeated(const Index& extent);
  void add(std::string name, DType type, std::vector<Index> shape, BufferRole role);

  /// Completes a preset's workload. `identity` is all else that tells it from another, and
  /// `meaning` says in comments what it computes.
  Workload finish(Workload::Impl line, const std::vector<std::string>& allow,
                  std::string_view identity, std::string_view meaning) &&;

 private:
  Program program_;
  std::vector<size_t> sizes_in_line_;
};

}  // namespace tilewright
