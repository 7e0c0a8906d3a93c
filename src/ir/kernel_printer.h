// What every text form of a kernel shares: names, precedence, and the part of the IR that C has.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/kernel.h"

namespace tilewright::kir {

/// C's levels, loosest first.
enum class Precedence : std::uint8_t {
  kSelect,
  kOr,
  kAnd,
  kUnion,
  kXor,
  kMask,
  kEquality,
  kOrder,
  kShift,
  kSum,
  kProduct,
  kUnary,
  kPrimary,
};

/// A printed expression.
struct Code {
  std::string text;
  Precedence precedence = Precedence::kPrimary;

  /// The text, in parentheses if it binds more loosely than `level`.
  std::string at(Precedence level) const;
};

/// A left-associative operator.
Code infix(const Code& a, std::string_view symbol, Precedence level, const Code& b);
Code prefix(std::string_view symbol, const Code& operand);
Code function_call(std::string_view function, const std::vector<Code>& arguments);

/// The hint's runs of letters and digits, joined by single underscores and led by a letter.
std::string identifier_from(std::string_view hint);

/// Visits each statement, a loop or a branch before those inside it.
void for_each_statement(const Body& body, const std::function<void(const Stmt&)>& visit);

/// Prints one kernel. A dialect derives from it, and supplies what C lacks or spells otherwise.
class KernelPrinter {
 public:
  KernelPrinter() = default;
  KernelPrinter(const KernelPrinter&) = delete;
  KernelPrinter& operator=(const KernelPrinter&) = delete;
  virtual ~KernelPrinter() = default;

 protected:
  /// An identifier to use in place of this one, if the dialect gives this one a meaning.
  virtual std::string avoid_reserved(std::string identifier) const { return identifier; }
  virtual std::string variable_type(const Variable& variable) const = 0;
  virtual Code constant(Scalar value) = 0;
  virtual Code builtin(Builtin builtin) = 0;
  virtual Code load(const Address& address) { return element(address); }
  virtual Code arithmetic(const Arithmetic& node, DType result);
  virtual Code bitwise(const Bitwise& node, DType result);
  virtual Code resize(DType type, const Code& value) = 0;
  virtual Code minimum(const Code& a, const Code& b) = 0;
  virtual Code compute(const Compute& node, DType result) = 0;
  /// Calls the dialect's function for a BitOp that C has no operator for: wrapping_add_i64,
  /// wrapping_mul_i64, count_bits, bits_of_f32 or f32_of_bits.
  virtual Code bit_function(std::string_view name, const std::vector<Code>& operands) {
    return function_call(name, operands);
  }
  virtual std::string_view unroll_directive() const = 0;
  virtual void print_loop(const For& loop);
  virtual void print_branch(const If& branch);
  virtual void print_store(const Store& store);
  /// Any statement but Let, Assign, Store, For, If and Comment.
  virtual void special(const Stmt& stmt) = 0;

  /// Names an object after its hint, until the end of the block being printed.
  std::string declare(const void* object, std::string_view hint);
  std::string name_of(const void* object, std::string_view hint = {});
  /// The name of an object that has not been declared. Only a part of a kernel uses any.
  virtual std::string outer_name(const void* object, std::string_view hint) const;
  /// Whether `name_of` has been asked for it.
  bool is_used(const void* object);
  bool is_declared(std::string_view name) const;

  Code print(const Expr& expr);
  std::vector<Code> print(const std::vector<Expr>& exprs);
  /// The operator that C has for `op` on floats and bools, applied; else empty text.
  static Code native(Op op, const std::vector<Code>& operands);
  Code element(const Address& address);
  /// Declares a variable with that value, without the semicolon. With no variable, the value alone.
  std::string defining(const Variable& variable, const Code& value);
  void print(const Stmt& stmt);
  /// Prints a block's statements, one level deeper.
  void print(const Body& body);
  void line(std::string_view text);
  /// The lines printed since the last call.
  std::string take_lines();

 private:
  struct Binding {
    const void* object;
    std::string stem;
    std::string name;
    bool used = false;
  };

  /// Null if the object has not been declared.
  Binding* binding_of(const void* object);

  std::vector<Binding> bindings_;
  std::string lines_;
  int depth_ = 0;
};

}  // namespace tilewright::kir
