// The text of CUDA's branch-free functions, compiled for the host, against f64.

#include <gtest/gtest.h>

#include <bit>
#include <cmath>
#include <fstream>
#include <limits>

#include "codegen/cuda_library.h"
#include "ir/target.h"
#include "runtime/build_folder.h"
#include "runtime/compile.h"
#include "runtime/shared_library.h"
#include "support/random.h"

namespace tilewright {
namespace {

using Floats = std::numeric_limits<float>;

/// The quick instructions, off by `skew` times the error that the PTX manual allows them.
constexpr std::string_view kStandIns = R"c(
#include <math.h>
#include <stdbool.h>
#define __device__
#define __forceinline__
#define __fmul_rn(a, b) ((a) * (b))
static double skew;
void set_skew(double value) { skew = value; }
static float quick_exp2(float x) { return exp2(x) * (1 + skew * 0x1p-22); }
static float quick_reciprocal(float x) { return (1 - skew * 0x1p-23) / x; }
static float quick_log2(float x) {
  const double y = log2(x);
  return isinf(y) ? y : y + skew * 0x1p-22 * fmax(1, fabs(y));
}
)c";

SharedLibrary on_host(std::initializer_list<std::string_view> functions) {
  CudaLibrary library(90);
  library.define("quick_math", kStandIns);
  library.define("quick_log2", "");
  for (const std::string_view function : functions) library.require(function);
  const BuildFolder folder;
  const std::string file = folder.file("functions.so");
  std::ofstream(file, std::ios::binary) << compile_c(library.text(), kPortable).image;
  return {file};
}

/// The special values, and one of every `step` others.
std::vector<float> all_magnitudes(std::uint32_t step) {
  std::vector<float> values{Floats::quiet_NaN()};
  const auto add = [&](float size) { values.insert(values.end(), {size, -size}); };
  for (const float size : {Floats::denorm_min(), 1.0F, Floats::max(), Floats::infinity()})
    add(size);
  for (std::uint32_t bits = 0; bits < 0x7F800000; bits += step) add(std::bit_cast<float>(bits));
  return values;
}

bool is_same_float(float a, float b) {
  return std::isnan(a) ? std::isnan(b) : a == b && std::signbit(a) == std::signbit(b);
}

TEST(QuickFunctions, AreAccurateAtAllMagnitudes) {
  struct Function {
    const char* name;
    double (*exact)(double);
    double error;
  };
  const SharedLibrary library = on_host({"tanh_f32", "erf_f32", "log1p_f32"});
  for (const auto& [name, exact, error] :
       {Function{"tanh_f32", tanh, 3e-6}, {"erf_f32", erf, 1e-6}, {"log1p_f32", log1p, 1e-6}}) {
    auto* const quick = library.find<float(float)>(name);
    for (const double skew : {-1, 0, 1}) {
      library.find<void(double)>("set_skew")(skew);
      for (const float x : all_magnitudes(20011)) {
        const double y = exact(x);
        if (x == 0 || !std::isfinite(y) || (std::isinf(x) && skew == 0)) {
          ASSERT_TRUE(is_same_float(quick(x), static_cast<float>(y))) << name << " of " << x;
        } else {
          ASSERT_NEAR(quick(x), y, (error * std::abs(y)) + Floats::denorm_min())
              << name << " of " << x;
        }
      }
    }
  }
}

TEST(QuickFunctions, RoundEveryQuotientCorrectly) {
  const SharedLibrary library = on_host({"divide_by_whole"});
  auto* const divide = library.find<float(float, float)>("divide_by_whole");
  std::vector<float> divisors{3, 6, 30, 82, 401408, 0x1p20F - 2, 0x1p20F - 1};
  Random random(1);
  for (int i = 0; i < 100; ++i)
    divisors.push_back(static_cast<float>(std::ceil(std::exp2(2 + (18 * random.uniform())))));
  for (const float divisor : divisors) {
    std::vector<float> dividends = all_magnitudes(200003);
    // At and beside the ties between subnormal quotients.
    for (int steps = 0; steps < 1 << 24; steps += 1 + (steps / 16)) {
      const auto tie = static_cast<float>((steps + 0.5) * divisor * Floats::denorm_min());
      for (const float x : {tie, std::nextafter(tie, 0.0F), std::nextafter(tie, 1.0F)})
        dividends.insert(dividends.end(), {x, -x});
    }
    for (const float x : dividends)
      ASSERT_TRUE(is_same_float(divide(x, divisor), x / divisor)) << x << " / " << divisor;
  }
}

}  // namespace
}  // namespace tilewright
