#pragma once

#include <string>
#include <string_view>

#include "ir/kernel_printer.h"

namespace tilewright {

/// What the dialects that get compiled, CUDA and C, have in common.
class SourcePrinter : public kir::KernelPrinter {
 protected:
  /// Floats narrower than f32 are printed as their bits, and a bool as 0 or 1.
  kir::Code constant(Scalar value) override;
  kir::Code arithmetic(const kir::Arithmetic& node, DType result) override;

  /// Whether the identifier is one of these words, which have spaces on both sides, or is in
  /// capitals as a macro would be.
  static bool is_taken(std::string_view identifier, std::string_view words);
};

/// Breaks each line of printed statements that is longer than 100 columns, where it binds most
/// loosely. Only white space changes. The statements must hold no string literal.
std::string wrap_statements(std::string_view lines);

/// The f32 that the operation widens again after a rounding to bf16, if that is what it does.
const kir::Expr* rounded_by_way_of_bf16(const kir::Compute& node, DType result);

}  // namespace tilewright
