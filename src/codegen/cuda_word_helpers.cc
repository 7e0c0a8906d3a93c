#include <array>

#include "codegen/cuda_helpers.h"

namespace tilewright {
namespace {

constexpr auto kWordHelpers = std::to_array<CudaHelper>({
    // Bits.
    {.name = "wrapping_add_i64", .definition = R"cuda(
__device__ __forceinline__ long long wrapping_add_i64(long long a, long long b) { return 0ull + a + b; })cuda"},
    {.name = "wrapping_mul_i64", .definition = R"cuda(
__device__ __forceinline__ long long wrapping_mul_i64(long long a, long long b) { return 1ull * a * b; })cuda"},
    {.name = "count_bits", .definition = R"cuda(
__device__ __forceinline__ int count_bits(int x) { return __popc(x); })cuda"},
    {.name = "mask_and_set", .definition = R"cuda(
__device__ __forceinline__ int mask_and_set(int x, int mask, int bits) {
  asm("lop3.b32 %0, %0, %1, %2, (0xF0 & 0xCC) | 0xAA;" : "+r"(x) : "r"(mask), "r"(bits));
  return x;
})cuda"},
    {.name = "bits_of_f32", .definition = R"cuda(
__device__ __forceinline__ int bits_of_f32(float x) { return __float_as_int(x); })cuda"},
    {.name = "f32_of_bits", .definition = R"cuda(
__device__ __forceinline__ float f32_of_bits(int x) { return __int_as_float(x); })cuda"},

    // Codes.
    {.name = "from_e2m1_i32", .definition = R"cuda(
__device__ __forceinline__ float from_e2m1_i32(int code) {
  return __uint_as_float((code & 8u) << 28 | (code & 7u) << 22) * 8.50705917e37f;  // 2^126
})cuda"},
    {.name = "from_e8m0_i32", .definition = R"cuda(
__device__ __forceinline__ float from_e8m0_i32(int code) {
  return __int_as_float(code << 23 | (code == 0 || code == 255 ? 0x400000 : 0));
})cuda"},
    {.name = "to_e2m1_f32", .definition = R"cuda(
__device__ __forceinline__ int to_e2m1_f32(float x) {
  const float size = fabsf(x);
  return (size > 0.25f) + (size >= 0.75f) + (size > 1.25f) + (size >= 1.75f) + (size > 2.5f) +
         (size >= 3.5f) + (size > 5.0f) + (x < -0.25f ? 8 : 0);
})cuda"},
    {.name = "to_e8m0_f32", .definition = R"cuda(
__device__ __forceinline__ int to_e8m0_f32(float x) {
  const int bits = __float_as_int(x);
  if (x != x) return 255;
  return bits <= 0x600000 ? 0 : min((bits + 0x3FFFFF + (bits >> 23 & 1)) >> 23, 254);
})cuda"},

    // Pairs of 16-bit floats. Before sm_90, bf16 has only the fused multiply-add.
    {.name = "low_half", .definition = R"cuda(
__device__ __forceinline__ unsigned short low_half(int pair) {
  unsigned short low, high;
  asm("mov.b32 {%0, %1}, %2;" : "=h"(low), "=h"(high) : "r"(pair));
  return low;
})cuda"},
    {.name = "high_half", .definition = R"cuda(
__device__ __forceinline__ unsigned short high_half(int pair) {
  unsigned short low, high;
  asm("mov.b32 {%0, %1}, %2;" : "=h"(low), "=h"(high) : "r"(pair));
  return high;
})cuda"},
    {.name = "add_f16x2", .definition = R"cuda(
__device__ __forceinline__ int add_f16x2(int a, int b) {
  asm("add.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
})cuda"},
    {.name = "mul_f16x2", .definition = R"cuda(
__device__ __forceinline__ int mul_f16x2(int a, int b) {
  asm("mul.rn.f16x2 %0, %0, %1;" : "+r"(a) : "r"(b));
  return a;
})cuda"},
    {.name = "add_bf16x2", .definition = R"cuda(
__device__ __forceinline__ int add_bf16x2(int a, int b) {
  asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(0x3F803F80u), "r"(b));
  return a;
})cuda"},
    {.name = "mul_bf16x2", .definition = R"cuda(
__device__ __forceinline__ int mul_bf16x2(int a, int b) {
  asm("fma.rn.bf16x2 %0, %0, %1, %2;" : "+r"(a) : "r"(b), "r"(0x80008000u));
  return a;
})cuda"},

    // Lanes.
    {.name = "shuffle", .definition = R"cuda(
template <typename Value>
__device__ __forceinline__ Value shuffle(Value value, int lane) {
  return __shfl_sync(~0u, value, lane);
})cuda"},
    {.name = "vote", .definition = R"cuda(
__device__ __forceinline__ int vote(bool condition) { return __ballot_sync(~0u, condition); })cuda"},

    // Atomics. Each is named after the element's type, and returns what the element held.
    {.name = "atomic_add_f32", .definition = R"cuda(
__device__ __forceinline__ float atomic_add_f32(float* at, float x) { return atomicAdd(at, x); })cuda"},
    {.name = "atomic_add_i32", .definition = R"cuda(
__device__ __forceinline__ int atomic_add_i32(int* at, int x) { return atomicAdd(at, x); })cuda"},
    {.name = "atomic_min_i32", .definition = R"cuda(
__device__ __forceinline__ int atomic_min_i32(int* at, int x) { return atomicMin(at, x); })cuda"},
    {.name = "atomic_max_i32", .definition = R"cuda(
__device__ __forceinline__ int atomic_max_i32(int* at, int x) { return atomicMax(at, x); })cuda"},
    {.name = "atomic_replace_zero_i32", .definition = R"cuda(
__device__ __forceinline__ int atomic_replace_zero_i32(int* at, int x) { return atomicCAS(at, 0, x); })cuda"},
    {.name = "atomic_add_i64", .definition = R"cuda(
__device__ __forceinline__ long long atomic_add_i64(long long* at, long long x) {
  return atomicAdd(reinterpret_cast<unsigned long long*>(at), x);
})cuda"},
    {.name = "atomic_min_i64", .definition = R"cuda(
__device__ __forceinline__ long long atomic_min_i64(long long* at, long long x) { return atomicMin(at, x); })cuda"},
    {.name = "atomic_max_i64", .definition = R"cuda(
__device__ __forceinline__ long long atomic_max_i64(long long* at, long long x) { return atomicMax(at, x); })cuda"},
    {.name = "atomic_replace_zero_i64", .definition = R"cuda(
__device__ __forceinline__ long long atomic_replace_zero_i64(long long* at, long long x) {
  return atomicCAS(reinterpret_cast<unsigned long long*>(at), 0, x);
})cuda"},
    {.name = "synchronising_add", .definition = R"cuda(
__device__ __forceinline__ int synchronising_add(int* at, int x) {
  asm volatile("atom.acq_rel.gpu.add.s32 %0, [%1], %0;" : "+r"(x) : "l"(at) : "memory");
  return x;
})cuda"},
});

}  // namespace

std::span<const CudaHelper> word_helpers() { return kWordHelpers; }

}  // namespace tilewright
