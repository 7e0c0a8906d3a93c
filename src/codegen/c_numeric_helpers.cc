#include <array>

#include "codegen/c_helpers.h"

namespace tilewright {
namespace {

constexpr auto kCNumericHelpers = std::to_array<CHelper>({
    // Integers. Signed overflow is undefined in C, and unsigned is not.
    {.name = "add_i32$", .definition = R"c(
INLINE i32$ add_i32$(i32$ a, i32$ b) { return (i32$)((u32$)a + (u32$)b); })c"},
    {.name = "sub_i32$", .definition = R"c(
INLINE i32$ sub_i32$(i32$ a, i32$ b) { return (i32$)((u32$)a - (u32$)b); })c"},
    {.name = "mul_i32$", .definition = R"c(
INLINE i32$ mul_i32$(i32$ a, i32$ b) { return (i32$)((u32$)a * (u32$)b); })c"},
    {.name = "neg_i32$", .definition = R"c(
INLINE i32$ neg_i32$(i32$ a) { return (i32$)(-(u32$)a); })c"},
    {.name = "abs_i32$", .definition = R"c(
INLINE i32$ abs_i32$(i32$ a) { return select_i32$(a < 0, neg_i32$(a), a); })c"},
    {.name = "min_i32$", .definition = R"c(
INLINE i32$ min_i32$(i32$ a, i32$ b) { return select_i32$(a < b, a, b); })c"},
    {.name = "max_i32$", .definition = R"c(
INLINE i32$ max_i32$(i32$ a, i32$ b) { return select_i32$(a > b, a, b); })c"},
    {.name = "wrapping_add_i64", .definition = R"c(
INLINE i64 wrapping_add_i64(i64 a, i64 b) { return (i64)((u64)a + (u64)b); })c"},
    {.name = "wrapping_mul_i64", .definition = R"c(
INLINE i64 wrapping_mul_i64(i64 a, i64 b) { return (i64)((u64)a * (u64)b); })c"},
    {.name = "mod_i32", .definition = R"c(
INLINE i32 mod_i32(i32 a, i32 b) {
  if (b == 0 || b == -1) return 0;
  const i32 rest = a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
})c"},

    // Floats. Equal values differ at most in the sign of zero.
    {.name = "mod_f32", .definition = R"c(
INLINE f32 mod_f32(f32 a, f32 b) {
  const f32 rest = __builtin_fmodf(a, b);
  if (rest == 0) return __builtin_copysignf(0, b);
  return (rest < 0) != (b < 0) ? rest + b : rest;
})c"},
    {.name = "min_f32$", .lanes = 16, .if_defined = "__AVX512DQ__", .definition = R"c(
INLINE f32$ min_f32$(f32$ a, f32$ b) {
  f32$ result;
  u16 has_nan;
  __asm__("vrangeps %4, %3, %2, %0; vcmpunordps %3, %2, %1; vaddps %3, %2, %0%{%1%}"
          : "=&v"(result), "=&Yk"(has_nan) : "v"(a), "v"(b), "n"(4));
  return result;
})c"},
    {.name = "min_f32$", .definition = R"c(
INLINE f32$ min_f32$(f32$ a, f32$ b) {
  const f32$ either = f32_of_bits_$(bits_of_f32$(a) | bits_of_f32$(b));
  return select_f32$((a < b) | (a != a), a, select_f32$(a == b, either, b));
})c"},
    {.name = "max_f32$", .lanes = 16, .if_defined = "__AVX512DQ__", .definition = R"c(
INLINE f32$ max_f32$(f32$ a, f32$ b) {
  f32$ result;
  u16 has_nan;
  __asm__("vrangeps %4, %3, %2, %0; vcmpunordps %3, %2, %1; vaddps %3, %2, %0%{%1%}"
          : "=&v"(result), "=&Yk"(has_nan) : "v"(a), "v"(b), "n"(5));
  return result;
})c"},
    {.name = "max_f32$", .lanes = 8, .if_defined = "__AVX__", .definition = R"c(
// Of two zeros, or with a NaN, vmaxps gives its second operand.
INLINE f32$ max_f32$(f32$ a, f32$ b) {
  const i32$ both = (i32$)__builtin_ia32_maxps256(a, b) & (i32$)__builtin_ia32_maxps256(b, a);
  return (f32$)(both | (i32$)__builtin_ia32_cmpps256(a, b, 3));
})c"},
    {.name = "max_f32$", .definition = R"c(
INLINE f32$ max_f32$(f32$ a, f32$ b) {
  const f32$ either = f32_of_bits_$(bits_of_f32$(a) & bits_of_f32$(b));
  return select_f32$((a > b) | (a != a), a, select_f32$(a == b, either, b));
})c"},
    {.name = "abs_f32$", .definition = R"c(
INLINE f32$ abs_f32$(f32$ x) { return f32_of_bits_$(bits_of_f32$(x) & 0x7FFFFFFF); })c"},
    {.name = "with_sign_of_$", .definition = R"c(
INLINE f32$ with_sign_of_$(f32$ x, f32$ size) {
  return f32_of_bits_$(bits_of_f32$(size) | (bits_of_f32$(x) & ~0x7FFFFFFF));
})c"},
    {.name = "round_f32$", .definition = R"c(
INLINE f32$ round_f32$(f32$ x) {
  const f32$ size = abs_f32$(x);
  return with_sign_of_$(x, select_f32$(size < 0x1p23f, size + 0x1p23f - 0x1p23f, size));
})c"},
    {.name = "floor_f32$", .lanes = 8, .if_defined = "__AVX__", .definition = R"c(
INLINE f32$ floor_f32$(f32$ x) { return __builtin_ia32_roundps256(x, 9); })c"},
    {.name = "floor_f32$", .lanes = 16, .if_defined = "__AVX512F__", .definition = R"c(
INLINE f32$ floor_f32$(f32$ x) { return __builtin_ia32_rndscaleps_mask(x, 9, x, -1, 4); })c"},
    {.name = "floor_f32$", .definition = R"c(
INLINE f32$ floor_f32$(f32$ x) {
  const f32$ nearest = round_f32$(x);
  return select_f32$(nearest > x, nearest - 1.0f, nearest);
})c"},
    {.name = "rsqrt_f32$", .definition = R"c(
INLINE f32$ rsqrt_f32$(f32$ x) { return 1.0f / sqrt_f32$(x); })c"},

    // Functions, without a branch or a table. The polynomials are Taylor's, unless a comment names
    // a fit.
    {.name = "exp_f32$", .definition = R"c(
// 2^n exp(r), where n is whole and |r| < 0.35. Two halves of 2^n let it overflow and underflow.
INLINE f32$ exp_f32$(f32$ x) {
  x = select_f32$(x < -105.0f, splat_f32$(-105.0f), select_f32$(x > 89.0f, splat_f32$(89.0f), x));
  const f32$ shifted = x * 1.44269504f + 0x1.8p23f;
  const f32$ whole = shifted - 0x1.8p23f;
  const f32$ r = x - whole * 0.693359375f + whole * 2.12194440e-4f;
  f32$ p = r * (1.0f / 720) + 1.0f / 120;
  p = (((p * r + 1.0f / 24) * r + 1.0f / 6) * r + 0.5f) * r * r + r + 1.0f;
  const u32$ biased = (u32$)bits_of_f32$(shifted) - (0x4B400000 - 2 * 127);
  const u32$ half = biased >> 1;
  return p * f32_of_bits_$((i32$)(half << 23)) * f32_of_bits_$((i32$)((biased - half) << 23));
})c"},
    {.name = "log_f32$", .definition = R"c(
// n log(2) + 2 atanh((m - 1) / (m + 1)), where x = 2^n m and m is within sqrt(2) of 1.
INLINE f32$ log_f32$(f32$ x) {
  const i32$ is_tiny = x < 0x1p-126f;
  const i32$ bits = bits_of_f32$(abs_f32$(select_f32$(is_tiny, x * 0x1p23f, x))) - 0x3F3504F3;
  const f32$ n = f32_from_i32$((bits >> 23) - 23 * (is_tiny & 1));
  const f32$ m = f32_of_bits_$((bits & 0x7FFFFF) + 0x3F3504F3);
  const f32$ s = (m - 1.0f) / (m + 1.0f), z = s * s;
  const f32$ p = (((z * (2.0f / 9) + 2.0f / 7) * z + 2.0f / 5) * z + 2.0f / 3) * z + 2.0f;
  const f32$ special = select_f32$(x == 0.0f, splat_f32$(-__builtin_inff()),
                                   select_f32$(x < 0.0f, splat_f32$(__builtin_nanf("")), x));
  return select_f32$((x > 0.0f) & (x < __builtin_inff()), n * 0.693147181f + p * s, special);
})c"},
    {.name = "clamp_exponent_$", .definition = R"c(
INLINE f32$ clamp_exponent_$(f32$ x) {
  return select_f32$(abs_f32$(x) > 200.0f, with_sign_of_$(x, splat_f32$(200.0f)), x);
})c"},
    {.name = "times_exp2_$", .definition = R"c(
// p 2^n, where n is whole and clamped.
INLINE f32$ times_exp2_$(f32$ p, f32$ n) {
  const u32$ sum = (u32$)bits_of_f32$(n + (0x1.8p23f + 2 * 127)) & 0x1FF, low = sum >> 1;
  return p * f32_of_bits_$((i32$)(low << 23)) * f32_of_bits_$((i32$)((sum - low) << 23));
})c"},
    {.name = "exp2_f32$", .definition = R"c(
INLINE f32$ exp2_f32$(f32$ x) {
  x = clamp_exponent_$(x);
  const f32$ whole = round_f32$(x);
  return times_exp2_$(exp_f32$((x - whole) * 0.693147181f), whole);
})c"},
    {.name = "clamp_to_normal_$", .lanes = 8, .if_defined = "__AVX__", .definition = R"c(
INLINE f32$ clamp_to_normal_$(f32$ x) {
  return __builtin_ia32_minps256(splat_f32$(128.0f), __builtin_ia32_maxps256(splat_f32$(-127.0f), x));
})c"},
    {.name = "clamp_to_normal_$", .definition = R"c(
INLINE f32$ clamp_to_normal_$(f32$ x) {
  return select_f32$(x < -127.0f, splat_f32$(-127.0f), select_f32$(x > 128.0f, splat_f32$(128.0f), x));
})c"},
    {.name = "quick_exp2_f32$", .definition = R"c(
// 2^n p(r), where 0 <= r <= 1 and p is a minimax fit, to 1e-7. The ends of n give 0 and infinity.
INLINE f32$ quick_exp2_f32$(f32$ x) {
  x = clamp_to_normal_$(x);
  const f32$ whole = floor_f32$(x), r = x - whole;
  f32$ p = (r * 0.00186713121f + 0.00901702791f) * r + 0.0557999164f;
  p = ((p * r + 0.240164444f) * r + 0.693151295f) * r + 1.0f;
  return p * f32_of_bits_$((i32$)((u32$)bits_of_f32$(whole + (0x1.8p23f + 127)) << 23));
})c"},
    {.name = "expm1_f32$", .definition = R"c(
INLINE f32$ expm1_f32$(f32$ x) {
  f32$ p = ((x * (1.0f / 5040) + 1.0f / 720) * x + 1.0f / 120) * x + 1.0f / 24;
  p = ((p * x + 1.0f / 6) * x + 0.5f) * x + 1.0f;
  return select_f32$(abs_f32$(x) < 0.35f, p * x, exp_f32$(x) - 1.0f);
})c"},
    {.name = "log1p_f32$", .definition = R"c(
// The quotient makes up for the rounding of 1 + x.
INLINE f32$ log1p_f32$(f32$ x) {
  const f32$ sum = x + 1.0f;
  return select_f32$((sum == 1.0f) | (x == __builtin_inff()), x, log_f32$(sum) * (x / (sum - 1.0f)));
})c"},

    // These need more than f32 on the way. Scalars take libm's, which computes in double too.
    {.name = "pow_f32$", .lanes = 1, .definition = R"c(
INLINE f32 pow_f32(f32 x, f32 y) { return __builtin_powf(x, y); })c"},
    {.name = "sin_f32$", .lanes = 1, .definition = R"c(
INLINE f32 sin_f32(f32 x) { return __builtin_sinf(x); })c"},
    {.name = "cos_f32$", .lanes = 1, .definition = R"c(
INLINE f32 cos_f32(f32 x) { return __builtin_cosf(x); })c"},
    {.name = "positive_power_$", .definition = R"c(
// 2^(y log2(size)). The logarithm is that of m, within sqrt(2) of 1, plus a whole n.
INLINE f32$ positive_power_$(f32$ size, f32$ y) {
  const i32$ is_subnormal = size < 0x1p-126f;
  const i32$ code = bits_of_f32$(select_f32$(is_subnormal, size * 0x1p24f, size)) - 0x3F3504F3;
  f32$ n = f32_from_i32$((code >> 23) - (is_subnormal & 24));
  n = select_f32$(size == 0.0f, splat_f32$(-__builtin_inff()),
                  select_f32$(size < __builtin_inff(), n, size));
  const doubles_$ m = __builtin_convertvector(f32_of_bits_$((code & 0x7FFFFF) + 0x3F3504F3), doubles_$);
  const doubles_$ s = (m - 1.0) / (m + 1.0), z = s * s;
  doubles_$ p = ((z * (2.0 / 13) + 2.0 / 11) * z + 2.0 / 9) * z + 2.0 / 7;
  p = (((p * z + 2.0 / 5) * z + 2.0 / 3) * z + 2.0) * s * 1.4426950408889634;
  const doubles_$ t = (p + __builtin_convertvector(n, doubles_$)) * __builtin_convertvector(y, doubles_$);
  const f32$ rough = __builtin_convertvector(t, f32$), whole = round_f32$(clamp_exponent_$(rough));
  const doubles_$ r = (t - __builtin_convertvector(whole, doubles_$)) * 0.6931471805599453;
  p = (((r * (1.0 / 40320) + 1.0 / 5040) * r + 1.0 / 720) * r + 1.0 / 120) * r + 1.0 / 24;
  p = (((p * r + 1.0 / 6) * r + 0.5) * r + 1.0) * r + 1.0;
  const f32$ near = __builtin_convertvector(p, f32$);
  return times_exp2_$(select_f32$(abs_f32$(rough) > 200.0f, splat_f32$(1.0f), near), whole);
})c"},
    {.name = "pow_f32$", .definition = R"c(
INLINE f32$ pow_f32$(f32$ x, f32$ y) {
  const f32$ size = abs_f32$(x), half = y * 0.5f;
  const i32$ is_whole = round_f32$(y) == y, is_odd = is_whole & (round_f32$(half) != half);
  const f32$ power = positive_power_$(size, y);
  const i32$ is_one = (y == 0.0f) | (x == 1.0f) | ((size == 1.0f) & (abs_f32$(y) == __builtin_inff()));
  const i32$ is_complex = (x < 0.0f) & (size < __builtin_inff()) & ~is_whole;
  return select_f32$(is_one, splat_f32$(1.0f),
                     select_f32$(is_complex, splat_f32$(__builtin_nanf("")),
                                 select_f32$(is_odd, with_sign_of_$(x, power), power)));
})c"},
    {.name = "far_sine_$", .definition = R"c(
static f32$ far_sine_$(f32$ size, i32$ quarters, i32$ is_far, f32$ others) {
  for (int i = 0; i < LANES; ++i) {
    if (!is_far[i]) continue;
    const f32 value = quarters[i] & 1 ? cos_f32(size[i]) : sin_f32(size[i]);
    others[i] = quarters[i] & 2 ? -value : value;
  }
  return others;
})c"},
    {.name = "turned_sine_$", .definition = R"c(
// sin(size + quarters * pi / 2). Below 2^28, k times the first 25 bits of pi / 2 is exact.
INLINE f32$ turned_sine_$(f32$ size, i32$ quarters) {
  const i32$ is_far = size >= 0x1p28f;
  const doubles_$ x = __builtin_convertvector(select_f32$(size < 0x1p28f, size, splat_f32$(0.0f)), doubles_$);
  const i32$ whole = __builtin_convertvector(x * 0.6366197723675814 + 0.5, i32$), turned = whole + quarters;
  const doubles_$ k = __builtin_convertvector(whole, doubles_$);
  const f32$ r = __builtin_convertvector(x - k * 0x1.921FB5p0 - k * 0x1.110B4611A6263p-26, f32$), z = r * r;
  const f32$ odd = (((z * (1.0f / 362880) - 1.0f / 5040) * z + 1.0f / 120) * z - 1.0f / 6) * z * r + r;
  const f32$ even = (((z * (1.0f / 40320) - 1.0f / 720) * z + 1.0f / 24) * z - 0.5f) * z + 1.0f;
  f32$ value = select_f32$((turned & 1) != 0, even, odd);
  value = select_f32$(size != size, size, select_f32$((turned & 2) != 0, -value, value));
  return any_lane_$(is_far) ? far_sine_$(size, quarters, is_far, value) : value;
})c"},
    {.name = "sin_f32$", .definition = R"c(
INLINE f32$ sin_f32$(f32$ x) { return turned_sine_$(abs_f32$(x), bits_of_f32$(x) >> 30 & 2); })c"},
    {.name = "cos_f32$", .definition = R"c(
INLINE f32$ cos_f32$(f32$ x) { return turned_sine_$(abs_f32$(x), splat_i32$(1)); })c"},

    // Functions of exp.
    {.name = "tanh_f32$", .definition = R"c(
INLINE f32$ tanh_f32$(f32$ x) {
  const f32$ size = abs_f32$(x), z = x * x, e = exp_f32$(-2.0f * size);
  const f32$ p = (((z * (62.0f / 2835) - 17.0f / 315) * z + 2.0f / 15) * z - 1.0f / 3) * z + 1.0f;
  return with_sign_of_$(x, select_f32$(size < 0.3f, p * size, (1.0f - e) / (1.0f + e)));
})c"},
    {.name = "logistic_$", .definition = R"c(
// scale / (1 + exp(-t))
INLINE f32$ logistic_$(f32$ scale, f32$ t) {
  const f32$ e = exp_f32$(-abs_f32$(t));
  return select_f32$(t < 0.0f, scale * e, scale) / (1.0f + e);
})c"},
    {.name = "sigmoid_f32$", .definition = R"c(
INLINE f32$ sigmoid_f32$(f32$ x) { return logistic_$(splat_f32$(1.0f), x); })c"},
    {.name = "silu_f32$", .definition = R"c(
INLINE f32$ silu_f32$(f32$ x) { return logistic_$(x, x); })c"},
    {.name = "gelu_tanh_f32$", .definition = R"c(
INLINE f32$ gelu_tanh_f32$(f32$ x) { return logistic_$(x, x * (x * x * 0.071354816f + 1.5957691f)); })c"},
    {.name = "normal_tail_$", .definition = R"c(
// The normal distribution beyond |x|: exp(-x^2 / 2) times a fit in t, to 3e-7 of its value.
INLINE f32$ normal_tail_$(f32$ x) {
  const f32$ t = 1.0f / (abs_f32$(x) * 0.3125f + 1.0f);
  f32$ p = ((t * 0.035325702f - 0.13579276f) * t + 0.14034092f) * t - 0.0045080734f;
  p = (((p * t + 0.10539426f) * t + 0.1096747f) * t + 0.124902986f) * t + 0.12466237f;
  return p * t * exp_f32$(x * x * -0.5f);
})c"},
    {.name = "gelu_f32$", .definition = R"c(
INLINE f32$ gelu_f32$(f32$ x) {
  const f32$ tail = normal_tail_$(x);
  return x * select_f32$(x < 0.0f, tail, 1.0f - tail);
})c"},
    {.name = "erf_f32$", .definition = R"c(
// 1 - 2^y, where y is a minimax fit of log2(erfc |x|). With y = n + r, it is taken as
// (1 - 2^n) - 2^n (2^r - 1), in which nothing cancels near 0.
INLINE f32$ erf_f32$(f32$ x) {
  const f32$ a = select_f32$(abs_f32$(x) > 4.0f, splat_f32$(4.0f), abs_f32$(x)), z = a * a;
  const f32$ high = (a * -5.87222785e-5f + 5.49616234e-4f) * z + (a * -1.80573878e-3f - 2.96999875e-4f);
  const f32$ low = ((a * 0.0278755017f - 0.148329899f) * a - 0.918443441f) * a - 1.62790704f;
  const f32$ y = (high * (z * z) + low) * a, shifted = y + (0x1.8p23f + 127);
  const f32$ r = y - (shifted - (0x1.8p23f + 127));
  const f32$ power = f32_of_bits_$((i32$)((u32$)bits_of_f32$(shifted) << 23));
  f32$ p = (r * 1.5469738e-4f + 1.33908715e-3f) * r + 9.61803086e-3f;
  p = ((p * r + 0.0555035695f) * r + 0.240226507f) * r + 0.693147182f;
  return with_sign_of_$(x, (1.0f - power) - power * r * p);
})c"},

    // Casts to f32, all exact.
    {.name = "widen_finite_$", .definition = R"c(
// The value of a pattern without its sign, in a format with that many fraction bits and that bias.
INLINE f32$ widen_finite_$(i32$ code, int fraction, int bias) {
  const f32$ subnormal = f32_from_i32$(code) * f32_of_bits((128 - bias - fraction) << 23);
  const f32$ normal = f32_of_bits_$((code << (23 - fraction)) + ((127 - bias) << 23));
  return select_f32$(code < 1 << fraction, subnormal, normal);
})c"},
    {.name = "f32_from_f16$", .lanes = 1, .if_defined = "__F16C__", .definition = R"c(
INLINE f32 f32_from_f16(u16 bits) { return __builtin_ia32_vcvtph2ps((i16x8){(i16)bits})[0]; })c"},
    {.name = "f32_from_f16$", .lanes = 8, .if_defined = "__F16C__", .definition = R"c(
INLINE f32$ f32_from_f16$(u16$ bits) { return __builtin_ia32_vcvtph2ps256((i16$)bits); })c"},
    {.name = "f32_from_f16$", .lanes = 16, .if_defined = "__AVX512F__", .definition = R"c(
INLINE f32$ f32_from_f16$(u16$ bits) {
  return __builtin_ia32_vcvtph2ps512_mask((i16$)bits, (f32$){0}, -1, 4);
})c"},
    {.name = "f32_from_f16$", .definition = R"c(
INLINE f32$ f32_from_f16$(u16$ bits) {
  const i32$ code = widen_u16$(bits) & 0x7FFF;
  const f32$ special = f32_of_bits_$(code << 13 | 0x7F800000);
  return with_sign_of_$(f32_from_bf16$(bits),
                       select_f32$(code < 0x7C00, widen_finite_$(code, 10, 15), special));
})c"},
    {.name = "f32_from_bf16$", .definition = R"c(
INLINE f32$ f32_from_bf16$(u16$ bits) {
  return f32_of_bits_$((i32$)((u32$)widen_u16$(bits) << 16));
})c"},
    {.name = "f32_from_e5m2$", .definition = R"c(
INLINE f32$ f32_from_e5m2$(u8$ bits) { return f32_from_f16$(narrow_u16$(widen_u8$(bits) << 8)); })c"},
    {.name = "f32_from_e4m3$", .definition = R"c(
INLINE f32$ f32_from_e4m3$(u8$ bits) {
  const i32$ code = widen_u8$(bits) & 0x7F;
  const f32$ nan = splat_f32$(__builtin_nanf(""));
  return with_sign_of_$(f32_of_bits_$((i32$)((u32$)widen_u8$(bits) << 24)),
                       select_f32$(code < 0x7F, widen_finite_$(code, 3, 7), nan));
})c"},

    // Casts to narrow floats.
    {.name = "round_to_format_$", .definition = R"c(
// To a format with that many fraction bits, that bias, and its sign at that bit. An overflow gives
// the pattern `most`.
INLINE i32$ round_to_format_$(f32$ x, int fraction, int bias, int sign, i32 most) {
  const int dropped = 23 - fraction;
  const u32$ size = (u32$)bits_of_f32$(abs_f32$(x));
  const u32$ rounded = (size + ((1u << (dropped - 1)) - 1) + (size >> dropped & 1)) >> dropped;
  const i32$ normal = min_i32$((i32$)rounded - ((127 - bias) << fraction), splat_i32$(most));
  // Adding a number whose last place is that of the subnormals rounds to those.
  const i32 anchor = (151 - bias - fraction) << 23;
  const i32$ subnormal = bits_of_f32$(abs_f32$(x) + f32_of_bits(anchor)) - anchor;
  const i32$ code = select_i32$((i32$)size < (128 - bias) << 23, subnormal, normal);
  const i32$ with_sign = code | (bits_of_f32$(x) >> 31 & 1 << sign);
  return select_i32$(x != x, splat_i32$((1 << sign) - 1), with_sign);
})c"},
    {.name = "f16_from_f32$", .lanes = 8, .if_defined = "__F16C__", .definition = R"c(
INLINE u16$ f16_from_f32$(f32$ x) { return (u16$)__builtin_ia32_vcvtps2ph256(x, 0); })c"},
    {.name = "f16_from_f32$", .lanes = 16, .if_defined = "__AVX512F__", .definition = R"c(
INLINE u16$ f16_from_f32$(f32$ x) {
  return (u16$)__builtin_ia32_vcvtps2ph512_mask(x, 0, (i16$){0}, -1);
})c"},
    {.name = "f16_from_f32$", .definition = R"c(
INLINE u16$ f16_from_f32$(f32$ x) { return narrow_u16$(round_to_format_$(x, 10, 15, 15, 0x7C00)); })c"},
    {.name = "e4m3_from_f32$", .definition = R"c(
INLINE u8$ e4m3_from_f32$(f32$ x) { return narrow_u8$(round_to_format_$(x, 3, 7, 7, 0x7E)); })c"},
    {.name = "e5m2_from_f32$", .definition = R"c(
INLINE u8$ e5m2_from_f32$(f32$ x) { return narrow_u8$(round_to_format_$(x, 2, 15, 7, 0x7B)); })c"},
    {.name = "carry_to_bf16_$", .lanes = 16, .if_defined = "__AVX512F__", .definition = R"c(
// Rounds the upper half to nearest, ties to even. Only an even one at a tie must not gain a half.
INLINE u32$ carry_to_bf16_$(u32$ bits) {
  u16 gains;
  __asm__("vptestmd %2, %0, %1; vpaddd %3, %0, %0%{%1%}"
          : "+&v"(bits), "=&Yk"(gains) : "v"(splat_i32$(0x17FFF)), "v"(splat_i32$(0x8000)));
  return bits;
})c"},
    {.name = "carry_to_bf16_$", .definition = R"c(
// Rounds the upper half to nearest, ties to even.
INLINE u32$ carry_to_bf16_$(u32$ bits) { return bits + 0x7FFF + (bits >> 16 & 1); })c"},
    {.name = "bf16_from_f32$", .definition = R"c(
INLINE u16$ bf16_from_f32$(f32$ x) {
  const u32$ rounded = carry_to_bf16_$((u32$)bits_of_f32$(x)) >> 16;
  return narrow_u16$(select_i32$(x != x, splat_i32$(0x7FFF), (i32$)rounded));
})c"},
    {.name = "round_short_to_bf16$", .definition = R"c(
// For a value whose low half is zero if it is NaN.
INLINE f32$ round_short_to_bf16$(f32$ x) {
  return f32_of_bits_$((i32$)(carry_to_bf16_$((u32$)bits_of_f32$(x)) & 0xFFFF0000));
})c"},
    {.name = "round_to_bf16$", .definition = R"c(
INLINE f32$ round_to_bf16$(f32$ x) {
  return select_f32$(x != x, splat_f32$(f32_of_bits(0x7FFF0000)), round_short_to_bf16$(x));
})c"},
    {.name = "bf16_from_i32$", .definition = R"c(
// The bits that f32 would lose are kept as one, so that rounding twice cannot meet a false tie.
INLINE u16$ bf16_from_i32$(i32$ x) {
  const i32$ is_inexact = ((x > 1 << 24) | (x < -(1 << 24))) & ((x & 0xFF) != 0);
  return bf16_from_f32$(f32_from_i32$(select_i32$(is_inexact, (x & ~0xFF) | 0x80, x)));
})c"},
    {.name = "bf16_from_i64", .definition = R"c(
// The bits that f32 would lose are kept as one, so that rounding twice cannot meet a false tie.
INLINE u16 bf16_from_i64(i64 x) {
  const u64 size = x < 0 ? -(u64)x : (u64)x;
  const u64 lost = size >> 24 ? ~0ull >> (24 + __builtin_clzll(size)) : 0;
  const f32 kept = (size & ~lost) | (size & lost ? lost + 1 : 0);
  return bf16_from_f32(x < 0 ? -kept : kept);
})c"},

    // Codes. A table is a vector, of which the low bits of each code pick a lane.
    {.name = "look_up_$", .lanes = 16, .if_defined = "__AVX512F__", .definition = R"c(
INLINE f32$ look_up_$(f32$ table, i32$ codes) {
  f32$ values;
  __asm__("vpermps %1, %2, %0" : "=v"(values) : "v"(table), "v"(codes));
  return values;
})c"},
    {.name = "look_up_$", .lanes = 16, .definition = R"c(
INLINE f32$ look_up_$(f32$ table, i32$ codes) {
  f32$ values;
  for (int i = 0; i < LANES; ++i) values[i] = table[codes[i] & (LANES - 1)];
  return values;
})c"},
    {.name = "from_e2m1_i32$", .lanes = 8, .if_defined = "__AVX2__", .definition = R"c(
INLINE f32$ from_e2m1_i32$(i32$ code) {
  const f32$ size = __builtin_ia32_permvarsf256((f32$){0, 0.5f, 1, 1.5f, 2, 3, 4, 6}, code);
  return (f32$)((u32$)size | (u32$)code >> 3 << 31);
})c"},
    {.name = "from_e2m1_i32$", .lanes = 16, .definition = R"c(
INLINE f32$ from_e2m1_i32$(i32$ code) {
  return look_up_$((f32$){0, 0.5f, 1, 1.5f, 2, 3, 4, 6, -0.0f, -0.5f, -1, -1.5f, -2, -3, -4, -6}, code);
})c"},
    {.name = "from_e2m1_i32$", .definition = R"c(
INLINE f32$ from_e2m1_i32$(i32$ code) {
  return with_sign_of_$(f32_of_bits_$((i32$)((u32$)code << 28)), widen_finite_$(code & 7, 1, 1));
})c"},
    {.name = "from_e8m0_i32$", .definition = R"c(
INLINE f32$ from_e8m0_i32$(i32$ code) {
  const i32$ bits = code << 23;
  return f32_of_bits_$(select_i32$((code == 0) | (code == 255), bits | 0x400000, bits));
})c"},
    {.name = "to_e2m1_f32$", .definition = R"c(
INLINE i32$ to_e2m1_f32$(f32$ x) {
  return select_i32$(abs_f32$(x) > 0.25f, round_to_format_$(x, 1, 1, 3, 7), splat_i32$(0));
})c"},
    {.name = "to_e8m0_f32$", .definition = R"c(
INLINE i32$ to_e8m0_f32$(f32$ x) {
  const i32$ bits = bits_of_f32$(x), held = max_i32$(min_i32$(bits, splat_i32$(254 << 23)), splat_i32$(0));
  const i32$ code = select_i32$(held <= 0x600000, splat_i32$(0), (held + 0x3FFFFF + (held >> 23 & 1)) >> 23);
  return select_i32$(x != x, splat_i32$(255), code);
})c"},

    // Casts to integers, which saturate and take NaN to 0.
    {.name = "i32_from_f32$", .definition = R"c(
INLINE i32$ i32_from_f32$(f32$ x) {
  const i32$ fits = abs_f32$(x) < 0x1p31f;
  const i32$ rounded = truncate_f32$(select_f32$(fits, round_f32$(x), splat_f32$(0.0f)));
  return select_i32$(fits | (x != x), rounded, (bits_of_f32$(x) >> 31) ^ 0x7FFFFFFF);
})c"},
    {.name = "i64_from_f32", .definition = R"c(
INLINE i64 i64_from_f32(f32 x) {
  if (abs_f32(x) < 0x1p63f) return round_f32(x);
  return x != x ? 0 : x < 0 ? -__LONG_LONG_MAX__ - 1 : __LONG_LONG_MAX__;
})c"},
    // Clang 19 loses the lower bound if this is written as two comparisons.
    {.name = "i32_from_i64", .definition = R"c(
INLINE i32 i32_from_i64(i64 x) { return x == (i32)x ? x : (x >> 63) ^ 0x7FFFFFFF; })c"},
    {.name = "i8_from_i32$", .definition = R"c(
INLINE i8$ i8_from_i32$(i32$ x) {
  return narrow_i8$(max_i32$(min_i32$(x, splat_i32$(127)), splat_i32$(-128)));
})c"},
    {.name = "u8_from_i32$", .definition = R"c(
INLINE u8$ u8_from_i32$(i32$ x) {
  return narrow_u8$(max_i32$(min_i32$(x, splat_i32$(255)), splat_i32$(0)));
})c"},
});

}  // namespace

std::span<const CHelper> c_numeric_helpers() { return kCNumericHelpers; }

}  // namespace tilewright
