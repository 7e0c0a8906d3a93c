// The values that kernels are checked and timed on.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "schedule/computation.h"
#include "search/check/statements.h"

namespace tilewright {

/// How the check draws the values of one input.
struct InputStyle {
  enum class Values : std::uint8_t {
    /// 1 and 2, so that sums are exact in any order and every term counts.
    kWhole,
    /// Around 1, with every bit of the mantissa in use. An 8-bit integer takes any value.
    kPrecise,
    /// Of all magnitudes. An 8-bit float takes any finite value.
    kWide,
    /// The program's constants, and values just above and below them.
    kNearConstants,
  };

  Values values{};
  /// The values are multiplied by 2 to this power, as far as their type allows.
  int scale = 0;
  bool positive = false;
  /// The share of the elements that are not zero.
  double density = 1;
  /// Another number gives other values of the same kind.
  std::uint64_t draw = 0;

  bool operator==(const InputStyle&) const = default;
};
/// One for each input.
using InputStyles = std::vector<InputStyle>;

/// What an input's integers stand for. Small numbers would leave most of a packed word zero, and be
/// the exponents of scales near 2^-127.
enum class Contents : std::uint8_t { kNumbers, kBitFields, kExponents };
Contents contents_of(const Program& program, BufferId input);

/// For an input that serves as indices or as lengths (indices.h).
struct IndexValues {
  /// The values at which something is read through it, and those at which everything is.
  Interval useful;
  Interval full;
};

/// Draws inputs for one program, as flat patterns whose repetition gives their elements in
/// row-major order.
class InputSource {
 public:
  static constexpr int64_t kLongestPeriod = 65521;

  /// A pattern is as long as its input, or else a prime up to `period` that divides no extent.
  InputSource(const Statements& statements, std::uint64_t seed, int64_t period = kLongestPeriod);

  /// Styles under which each sum has at most about `terms` terms that are not zero, and comes to
  /// about 1. One factor of each product is thinned and scaled to that end.
  InputStyles styles(InputStyle::Values values, double terms) const;
  /// The first case of every check: whole numbers, with no zero unless a sum has millions of terms.
  InputStyles exact_styles() const;

  /// The same style always gives the same values.
  Tensor draw(size_t input, const InputStyle& style) const;
  Patterns draw(const InputStyles& styles) const;

 private:
  struct Input {
    DType type{};
    int64_t elements = 0;
    /// The terms of the longest sum that is zero where this input is.
    int64_t terms = 1;
    Contents contents{};
    std::optional<IndexValues> indices;
  };

  std::uint64_t seed_;
  int64_t period_;
  std::vector<Input> inputs_;
  std::vector<double> constants_{0};
};

/// A block of normally distributed values, to be repeated likewise. A card draws more power, and so
/// runs slower, on these than on zeros or small integers.
Tensor timing_pattern(DType type, std::uint64_t seed, Contents contents = Contents::kNumbers);

}  // namespace tilewright
