#include <array>

#include "codegen/cuda_helpers.h"

namespace tilewright {
namespace {

constexpr auto kNumericHelpers = std::to_array<CudaHelper>({
    // Integers. Signed overflow is undefined in C++, and unsigned is not.
    {.name = "wrapping_add", .definition = R"cuda(
__device__ __forceinline__ int wrapping_add(int a, int b) { return 0u + a + b; })cuda"},
    {.name = "wrapping_sub", .definition = R"cuda(
__device__ __forceinline__ int wrapping_sub(int a, int b) { return 0u + a - b; })cuda"},
    {.name = "wrapping_mul", .definition = R"cuda(
__device__ __forceinline__ int wrapping_mul(int a, int b) { return 1u * a * b; })cuda"},
    {.name = "wrapping_neg", .definition = R"cuda(
__device__ __forceinline__ int wrapping_neg(int a) { return 0u - a; })cuda"},
    {.name = "wrapping_abs", .definition = R"cuda(
__device__ __forceinline__ int wrapping_abs(int a) { return a < 0 ? 0u - a : a; })cuda"},
    {.name = "mod_i32", .definition = R"cuda(
__device__ __forceinline__ int mod_i32(int a, int b) {
  if (b == 0 || b == -1) return 0;
  const int rest = a % b;
  return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;
})cuda"},

    // Floats.
    {.name = "mod_f32", .definition = R"cuda(
__device__ __forceinline__ float mod_f32(float a, float b) {
  const float rest = fmodf(a, b);
  if (rest == 0.0f) return copysignf(0.0f, b);
  return (rest < 0.0f) != (b < 0.0f) ? rest + b : rest;
})cuda"},
    {.name = "select_f32", .definition = R"cuda(
__device__ __forceinline__ float select_f32(bool first, float a, float b) {
  asm("{ .reg .pred p; setp.ne.u32 p, %2, 0; selp.f32 %0, %0, %1, p; }"
      : "+f"(a) : "f"(b), "r"(unsigned(first)));
  return a;
})cuda"},
    {.name = "round_tf32", .since_arch = 90, .definition = R"cuda(
__device__ __forceinline__ float round_tf32(float x) {
  unsigned bits;
  asm("cvt.rn.tf32.f32 %0, %1;" : "=r"(bits) : "f"(x));
  return __uint_as_float(bits);
})cuda"},
    {.name = "min_f32", .since_arch = 80, .definition = R"cuda(
__device__ __forceinline__ float min_f32(float a, float b) {
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
})cuda"},
    {.name = "min_f32", .definition = R"cuda(
__device__ __forceinline__ float min_f32(float a, float b) {
  return a != a || b != b ? a + b : fminf(a, b);
})cuda"},
    {.name = "max_f32", .since_arch = 80, .definition = R"cuda(
__device__ __forceinline__ float max_f32(float a, float b) {
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
})cuda"},
    {.name = "max_f32", .definition = R"cuda(
__device__ __forceinline__ float max_f32(float a, float b) {
  return a != a || b != b ? a + b : fmaxf(a, b);
})cuda"},

    // Exponentials: at most two special-function instructions, and no branch. Each squares the root
    // of its exponential, because the quick instructions flush subnormal results to zero.
    {.name = "quick_exp2", .definition = R"cuda(
__device__ __forceinline__ float quick_exp2(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
})cuda"},
    {.name = "quick_math", .uses = "quick_exp2", .definition = R"cuda(
__device__ __forceinline__ float quick_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
})cuda"},
    {.name = "quick_log2", .definition = R"cuda(
__device__ __forceinline__ float quick_log2(float x) {
  asm("lg2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
})cuda"},
    {.name = "exp_f32", .uses = "quick_math", .definition = R"cuda(
__device__ __forceinline__ float exp_f32(float x) {
  const float root = quick_exp2(0.72134752f * x);
  return __fmul_rn(root, root);
})cuda"},
    {.name = "logistic", .uses = "quick_math", .definition = R"cuda(
// scale / (1 + 4^-t)
__device__ __forceinline__ float logistic(float scale, float t) {
  const float root = quick_exp2(-fabsf(t));
  const float side = t < 0.0f ? root : 1.0f;
  return scale * side * quick_reciprocal(fmaf(root, root, 1.0f)) * side;
})cuda"},
    {.name = "sigmoid_f32", .uses = "logistic", .definition = R"cuda(
__device__ __forceinline__ float sigmoid_f32(float x) { return logistic(1.0f, 0.72134752f * x); })cuda"},
    {.name = "silu_f32", .uses = "logistic", .definition = R"cuda(
__device__ __forceinline__ float silu_f32(float x) { return logistic(x, 0.72134752f * x); })cuda"},
    {.name = "gelu_tanh_f32", .uses = "logistic", .definition = R"cuda(
__device__ __forceinline__ float gelu_tanh_f32(float x) {
  return logistic(x, x * fmaf(x * x, 0.05147162f, 1.1511041f));
})cuda"},
    {.name = "gelu_f32", .uses = "quick_math", .definition = R"cuda(
// The normal distribution's tail is exp(-x^2 / 2) times a polynomial in t, to 3e-7 of its value.
__device__ __forceinline__ float gelu_f32(float x) {
  const float t = quick_reciprocal(fmaf(fabsf(x), 0.3125f, 1.0f));
  float p = fmaf(0.035325702f, t, -0.13579276f);
  p = fmaf(p, t, 0.14034092f);
  p = fmaf(p, t, -0.0045080734f);
  p = fmaf(p, t, 0.10539426f);
  p = fmaf(p, t, 0.1096747f);
  p = fmaf(p, t, 0.124902986f);
  p = fmaf(p, t, 0.12466237f);
  const float root = quick_exp2(x * x * -0.36067376f);
  const float tail = p * t * root * root;
  return x * (x < 0.0f ? tail : 1.0f - tail);
})cuda"},

    // CUDA's own forms of these branch, which keeps a compiler from interleaving the elements of an
    // unrolled loop. Near zero, where the quick instructions would cancel, each is a polynomial.
    {.name = "tanh_f32", .uses = "quick_math", .definition = R"cuda(
__device__ __forceinline__ float tanh_f32(float x) {
  const float z = x * x;
  const float near = x * fmaf(fmaf(0.12876357f, z, -0.3332457f), z, 1.0f);
  const float far = fmaf(quick_reciprocal(quick_exp2(2.88539f * x) + 1.0f), -2.0f, 1.0f);
  return z < 0.0625f ? near : far;
})cuda"},
    {.name = "erf_f32", .uses = "quick_math", .definition = R"cuda(
__device__ __forceinline__ float erf_f32(float x) {
  const float z = x * x, size = fabsf(x);
  const float near =
      x * fmaf(fmaf(fmaf(-0.024389118f, z, 0.11245623f), z, -0.37610734f), z, 1.128379f);
  float p = fmaf(-0.0024695985f, size, 0.027025364f);
  p = fmaf(p, size, -0.14350724f);
  p = fmaf(p, size, -0.92332923f);
  p = fmaf(p, size, -1.6257924f);
  p = fmaf(p, size, -0.0003421867f);
  const float far = copysignf(1.0f - quick_exp2(p), x);
  return z < 0.25f ? near : far;
})cuda"},
    {.name = "log1p_f32", .uses = "quick_log2", .definition = R"cuda(
__device__ __forceinline__ float log1p_f32(float x) {
  float p = fmaf(-0.05231078f, x, 0.13244164f);
  p = fmaf(p, x, -0.15369502f);
  p = fmaf(p, x, 0.14532179f);
  p = fmaf(p, x, -0.16246614f);
  p = fmaf(p, x, 0.19932714f);
  p = fmaf(p, x, -0.25021768f);
  p = fmaf(p, x, 0.33336088f);
  p = fmaf(p, x, -0.49999702f);
  const float near = x * fmaf(p, x, 1.0f);
  const float far = 0.69314718f * quick_log2(1.0f + x);
  return fabsf(x - 0.15f) < 0.57f ? near : far;
})cuda"},

    // Division by a whole constant up to 2^20, without the call that `/` makes for extreme
    // operands.
    // The remainder is exact, and a quotient is either a tie or 2^-21 of a step from one, so one
    // correction rounds it correctly. Only subnormal quotients tie. Their correction is rounded to
    // 2^-22 of a step, which makes it exactly half a step at a tie.
    {.name = "divide_by_whole", .definition = R"cuda(
__device__ __forceinline__ float divide_by_whole(float x, float divisor) {
  const float reciprocal = 1.0f / divisor, up = 4194304.0f;
  const float rough = __fmul_rn(x, reciprocal);
  // The excess of an infinity is NaN, which fminf drops.
  const float excess = fminf(__fmul_rn(fmaf(rough, divisor, -x), reciprocal * up), 3e38f);
  return fmaf(excess, -1.0f / up, rough);
})cuda"},

    // CUDA's sinf and cosf reduce a large argument in local memory, for which the search would drop
    // the kernel, and __sinf has only an absolute accuracy. The polynomials are Taylor's.
    {.name = "turned_sine", .definition = R"cuda(
// sin(size + quarters * pi / 2), for a size that is not negative.
__device__ __forceinline__ float turned_sine(float size, unsigned quarters) {
  float r;
  if (size < 1048576.0f) {
    const float k = rintf(size * 0.636619772f);
    r = fmaf(k, -5.39030253e-15f, fmaf(k, -7.54978942e-8f, fmaf(k, -1.57079625f, size)));
    quarters += (unsigned)k;
  } else {
    // Payne and Hanek's reduction: 96 bits of 2 / pi give the quarter turns, modulo 4.
    static const unsigned two_by_pi[8] = {0,          0xA2F9836E, 0x4E441529, 0xFC2757D1,
                                          0xF534DDC0, 0xDB629599, 0x3C439041, 0xFE5163AB};
    const unsigned bits = __float_as_uint(size), first = (bits >> 23 & 0xFF) - 120;
    const unsigned* words = two_by_pi + first / 32;
    const unsigned long long m = (bits & 0x7FFFFF) | 0x800000;
    const unsigned long long turns = (m * __funnelshift_l(words[1], words[0], first) << 32) +
                                     m * __funnelshift_l(words[2], words[1], first) +
                                     (m * __funnelshift_l(words[3], words[2], first) >> 32);
    r = (float)(long long)(turns << 2) * 8.51530395e-20f + size * 0.0f;
    quarters += (unsigned)((turns + (1ull << 61)) >> 62);
  }
  const float z = r * r;
  const float odd = fmaf(fmaf(fmaf(z, 1.0f / 362880, -1.0f / 5040), z, 1.0f / 120), z, -1.0f / 6);
  const float even = fmaf(fmaf(fmaf(z, 1.0f / 40320, -1.0f / 720), z, 1.0f / 24), z, -0.5f);
  const float value = quarters & 1 ? fmaf(even, z, 1.0f) : fmaf(odd * z, r, r);
  return quarters & 2 ? -value : value;
})cuda"},
    {.name = "sin_f32", .uses = "turned_sine", .definition = R"cuda(
__device__ __forceinline__ float sin_f32(float x) {
  return turned_sine(fabsf(x), __float_as_uint(x) >> 31 << 1);
})cuda"},
    {.name = "cos_f32", .uses = "turned_sine", .definition = R"cuda(
__device__ __forceinline__ float cos_f32(float x) { return turned_sine(fabsf(x), 1); })cuda"},

    // Casts to f32, all exact.
    {.name = "f32_from_f16", .definition = R"cuda(
__device__ __forceinline__ float f32_from_f16(unsigned short bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
})cuda"},
    {.name = "f32_from_bf16", .definition = R"cuda(
__device__ __forceinline__ float f32_from_bf16(unsigned short bits) {
  float x;  // A shift would take two instructions for the upper half of a register.
  asm("mov.b32 %0, {0, %1};" : "=f"(x) : "h"(bits));
  return x;
})cuda"},
    {.name = "f32_from_e5m2", .uses = "f32_from_f16", .definition = R"cuda(
__device__ __forceinline__ float f32_from_e5m2(unsigned char bits) { return f32_from_f16(bits << 8); })cuda"},
    {.name = "f32_from_e4m3", .uses = "f32_from_f16", .definition = R"cuda(
__device__ __forceinline__ float f32_from_e4m3(unsigned char bits) {
  const int magnitude = (bits & 0x7F) == 0x7F ? 0x7FFF : (bits & 0x7F) << 7;
  return 256.0f * f32_from_f16((bits & 0x80) << 8 | magnitude);
})cuda"},

    // Casts to narrow floats.
    {.name = "f16_from_f32", .definition = R"cuda(
__device__ __forceinline__ unsigned short f16_from_f32(float x) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
})cuda"},
    {.name = "bf16_from_f32", .since_arch = 80, .definition = R"cuda(
__device__ __forceinline__ unsigned short bf16_from_f32(float x) {
  unsigned short bits;
  asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
})cuda"},
    {.name = "bf16_from_f32", .definition = R"cuda(
__device__ __forceinline__ unsigned short bf16_from_f32(float x) {
  const unsigned bits = __float_as_uint(x);
  return x != x ? 0x7FFF : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
})cuda"},
    {.name = "round_to_bf16", .since_arch = 80, .definition = R"cuda(
// Converting a pair is quicker than converting one value, and with a zero below it is an f32.
__device__ __forceinline__ float round_to_bf16(float x) {
  unsigned pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(x), "f"(0.0f));
  return __uint_as_float(pair);
})cuda"},
    {.name = "round_to_bf16", .uses = "bf16_from_f32", .definition = R"cuda(
__device__ __forceinline__ float round_to_bf16(float x) {
  return __uint_as_float(unsigned(bf16_from_f32(x)) << 16);
})cuda"},
    {.name = "bf16_from_integer", .uses = "bf16_from_f32", .definition = R"cuda(
// An inexact f32 is made odd, so that rounding it again cannot meet a false tie.
__device__ __forceinline__ unsigned short bf16_from_integer(long long x) {
  const float cut = __ll2float_rz(x);
  return bf16_from_f32(__uint_as_float(__float_as_uint(cut) | (__float2ll_rz(cut) != x)));
})cuda"},
    {.name = "round_to_8_bits", .definition = R"cuda(
template <int Fraction, int Bias>
__device__ __forceinline__ unsigned char round_to_8_bits(float x, float largest) {
  if (x != x) return 0x7F;
  const float size = fminf(fabsf(x), largest);
  const unsigned bits = __float_as_uint(size), dropped = 23 - Fraction;
  const unsigned normal = (bits + (1 << (dropped - 1)) - 1 + (bits >> dropped & 1)) >> dropped;
  const unsigned code = size < 2.0f / (1 << Bias)
                            ? __float2uint_rn(size * (1 << (Bias + Fraction - 1)))
                            : normal - ((127 - Bias) << Fraction);
  return (__float_as_uint(x) >> 24 & 0x80) | code;
})cuda"},
    {.name = "e4m3_from_f32", .since_arch = 89, .definition = R"cuda(
__device__ __forceinline__ unsigned char e4m3_from_f32(float x) {
  unsigned short pair;
  asm("cvt.rn.satfinite.e4m3x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(x));
  return pair;
})cuda"},
    {.name = "e4m3_from_f32", .uses = "round_to_8_bits", .definition = R"cuda(
__device__ __forceinline__ unsigned char e4m3_from_f32(float x) {
  return round_to_8_bits<3, 7>(x, 448.0f);
})cuda"},
    {.name = "e5m2_from_f32", .since_arch = 89, .definition = R"cuda(
__device__ __forceinline__ unsigned char e5m2_from_f32(float x) {
  unsigned short pair;
  asm("cvt.rn.satfinite.e5m2x2.f32 %0, %1, %1;" : "=h"(pair) : "f"(x));
  return pair;
})cuda"},
    {.name = "e5m2_from_f32", .uses = "round_to_8_bits", .definition = R"cuda(
__device__ __forceinline__ unsigned char e5m2_from_f32(float x) {
  return round_to_8_bits<2, 15>(x, 57344.0f);
})cuda"},

    // Casts to integers. The hardware saturates, and takes NaN to 0 unless the result has 64 bits.
    {.name = "i64_from_f32", .definition = R"cuda(
__device__ __forceinline__ long long i64_from_f32(float x) { return x != x ? 0 : __float2ll_rn(x); })cuda"},
    {.name = "i32_from_i64", .definition = R"cuda(
__device__ __forceinline__ int i32_from_i64(long long x) {
  return max(-2147483648LL, min(x, 2147483647LL));
})cuda"},
    {.name = "i8_from_i32", .definition = R"cuda(
__device__ __forceinline__ signed char i8_from_i32(int x) { return max(-128, min(x, 127)); })cuda"},
    {.name = "u8_from_i32", .definition = R"cuda(
__device__ __forceinline__ unsigned char u8_from_i32(int x) { return max(0, min(x, 255)); })cuda"},
});

}  // namespace

std::span<const CudaHelper> numeric_helpers() { return kNumericHelpers; }

}  // namespace tilewright
