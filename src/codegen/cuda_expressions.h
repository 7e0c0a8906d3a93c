#pragma once

#include <map>
#include <optional>

#include <string>
#include <string_view>
#include <vector>

#include "codegen/cuda_library.h"
#include "codegen/source_printer.h"

namespace tilewright {

/// The C++ type of an array's elements. Floats narrower than f32 are held as their bits.
std::string_view cuda_element_type(DType type);

/// CUDA's names, types and values: all of the dialect but its statements.
class CudaExpressionPrinter : public SourcePrinter {
 protected:
  CudaExpressionPrinter(CudaLibrary& library, int64_t warps) : library_(library), warps_(warps) {}

  CudaLibrary& library() { return library_; }
  /// Calls a function of the library or of CUDA, even if a variable hides it. Template arguments
  /// may follow its name.
  kir::Code call(std::string_view function, const std::vector<kir::Code>& arguments = {});
  /// The element, in whichever CTA the address names.
  kir::Code readable(const kir::Address& address);

  std::string avoid_reserved(std::string identifier) const override;
  std::string variable_type(const kir::Variable& variable) const override;
  kir::Code constant(Scalar value) override;
  kir::Code builtin(kir::Builtin builtin) override;
  kir::Code load(const kir::Address& address) override;
  kir::Code bitwise(const kir::Bitwise& node, DType result) override;
  kir::Code resize(DType type, const kir::Code& value) override;
  kir::Code minimum(const kir::Code& a, const kir::Code& b) override;
  kir::Code compute(const kir::Compute& node, DType result) override;
  kir::Code bit_function(std::string_view name, const std::vector<kir::Code>& operands) override {
    return call(name, operands);
  }

 private:
  kir::Code operation(const kir::Compute& node, DType result);
  bool computes_both_sides(const kir::Compute& select);
  kir::Code cast(const kir::Code& value, DType from, DType to);

  CudaLibrary& library_;
  /// Those of a CTA; or 0 if the compiler is not to be told.
  int64_t warps_;
  /// While an expression is printed: the names of its repeated loads, by their texts.
  std::optional<std::map<std::string, std::string>> guarded_loads_;
};

}  // namespace tilewright
