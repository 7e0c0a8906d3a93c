// What the presets for a sum of products share: their types and their epilogue.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "frontend/preset.h"

namespace tilewright {

/// The keys `dtype` and `out_dtype`. Everything here throws InputError.
struct ContractionTypes {
  DType first = f16;
  DType second = f16;
  std::optional<DType> out;

  static ContractionTypes parse(const PresetWords& words);
  void check() const;

  DType sum() const;
  DType default_out() const;
  /// `f16`, or `u8,i8`.
  std::string operands_text() const;
};

/// The output of a preset, in pieces of the expression language.
struct OutputText {
  DType type{};
  /// `M, N` and `i, j`; then ` strides [...]`, or nothing.
  std::string extents;
  std::string iterators;
  std::string strides;
  /// The axis along which `scale` and `bias` vary.
  std::string channel_extent;
  std::string channel_iterator;
};

struct EpilogueText {
  /// The statements that declare its tensors, in the order of their first use.
  std::string inputs;
  std::string value;
};

/// Applies the steps in turn to the expression `sum`.
EpilogueText write_epilogue(const std::vector<std::string>& steps, std::string sum,
                            const OutputText& output);

}  // namespace tilewright
