#include "search/check/summation.h"

#include <bit>

namespace tilewright {
namespace {

/// An accumulator's format.
struct Precision {
  /// It holds the multiples of a power of two up to so many of them.
  double multiples = 0;
  /// The gap between its values, at most, as a fraction of them.
  double unit = 0;
  /// Below this it may flush, and above that it overflows.
  double least = 0;
  double most = 0;
};

constexpr Precision kSumInF32{0x1p24, 0x1p-23, 0x1p-126, std::numeric_limits<float>::max()};
constexpr Precision kSumInF16{0x1p11, 0x1p-10, 0x1p-24, 65504};
/// Hopper's and Ada's tensor cores keep 13 bits below the largest exponent.
constexpr Precision kSumOfFp8{0x1p13, 0x1p-13, kSumInF32.least, kSumInF32.most};

/// No rule adds a longer run in order, but for a product of matrices (docs/language.md).
constexpr double kLongestPlainRun = 65536;

/// The value of the lowest bit that is set in a finite number other than zero.
double lowest_bit(double value) {
  const auto bits = std::bit_cast<std::uint64_t>(std::abs(value));
  constexpr std::uint64_t kFraction = (std::uint64_t{1} << 52) - 1;
  return std::abs(value) - ((bits & kFraction) == 0 ? 0 : std::bit_cast<double>(bits & (bits - 1)));
}

}  // namespace

void Summation::add(const Enclosure& term, double magnitude) {
  if (term.is_zero()) return;
  sum_ = {sum_.low + term.low, sum_.high + term.high};
  count_ += 1;
  magnitudes_ += magnitude;
  squares_ += magnitude * magnitude;
  largest_ = std::max(largest_, magnitude);
  peak_ = std::max(peak_, sum_.magnitude());
  grain_ = term.is_point() ? std::min(grain_, lowest_bit(term.low)) : 0;
  has_negative_ |= term.low < 0;
  has_positive_ |= term.high > 0;
}

double Summation::reach(double deviations) const {
  return std::min(magnitudes_, peak_ + (deviations * std::sqrt(squares_)));
}

double Summation::error(double unit, double run, double in_order) const {
  const double worst = 2 * run * magnitudes_;
  // The first part is for losses that all go one way. The second is for independent ones, in an
  // order whose partial sums are as large as can be.
  const double likely = (in_order * reach(2)) + (std::sqrt(count_) * magnitudes_);
  // A short sum has too few terms for their number to average anything.
  constexpr double kMany = 64;
  return unit * (count_ > kMany ? std::min(worst, likely) : worst);
}

Enclosure Summation::total(const Accumulators& narrow) const {
  if (!(magnitudes_ <= kSumInF32.most)) return Enclosure::anything();
  const double in_order = narrow.of_products ? count_ : std::min(count_, kLongestPlainRun);
  double bound = 0;
  const auto pass_through = [&](const Precision& precision, double run, double partial) {
    if (partial > precision.most) bound = std::numeric_limits<double>::infinity();
    if (grain_ >= precision.least && partial <= precision.multiples * grain_) return;
    bound += error(precision.unit, run, in_order) + (count_ * precision.least);
  };
  // Few bits would make nothing exact, if every order had to be allowed for.
  const double narrow_reach = std::min(magnitudes_, peak_ + reach(6));
  if (count_ > 1) pass_through(kSumInF32, count_, magnitudes_);
  if (narrow.f16) pass_through(kSumInF16, count_, narrow_reach);
  if (const double run = std::min(narrow.fp8_terms, count_); run > 1) {
    pass_through(kSumOfFp8, run, std::min(run * largest_, narrow_reach));
  }
  if (std::isinf(bound)) return Enclosure::anything();

  Enclosure result = sum_.widened(bound);
  if (!has_negative_) result.low = std::max(result.low, 0.0);
  if (!has_positive_) result.high = std::min(result.high, 0.0);
  return outward(result);
}

}  // namespace tilewright
