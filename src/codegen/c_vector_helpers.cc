#include <array>

#include "codegen/c_helpers.h"

namespace tilewright {
namespace {

constexpr auto kCVectorHelpers = std::to_array<CHelper>({
    {.name = "i8", .definition = "typedef signed char i8;"},
    {.name = "u8", .definition = "typedef unsigned char u8;"},
    {.name = "i16", .definition = "typedef short i16;"},
    {.name = "u16", .definition = "typedef unsigned short u16;"},
    {.name = "i32", .definition = "typedef int i32;"},
    {.name = "u32", .definition = "typedef unsigned u32;"},
    {.name = "i64", .definition = "typedef long long i64;"},
    {.name = "u64", .definition = "typedef unsigned long long u64;"},
    {.name = "f32", .definition = "typedef float f32;"},
    {.name = "TYPE$", .definition = R"c(
typedef TYPE TYPE$ __attribute__((vector_size(LANES * sizeof(TYPE)), aligned(1), may_alias));)c"},
    // Twice as wide as a register, so no function takes or returns one: that has no ABI.
    {.name = "doubles_$", .definition = R"c(
typedef double doubles_$ __attribute__((vector_size(LANES * sizeof(double))));)c"},

    {.name = "omp_get_thread_num", .definition = "int omp_get_thread_num(void);"},
    {.name = "omp_get_max_threads", .definition = "int omp_get_max_threads(void);"},
    {.name = "threads_up_to", .definition = R"c(
INLINE int threads_up_to(int n) { return omp_get_max_threads() < n ? omp_get_max_threads() : n; })c"},
    {.name = "min_i64", .definition = R"c(
INLINE i64 min_i64(i64 a, i64 b) { return a < b ? a : b; })c"},
    {.name = "INLINE", .definition = R"c(
#define INLINE static inline __attribute__((always_inline)))c"},

    // Whole vectors.
    {.name = "load_TYPE$", .definition = R"c(
INLINE TYPE$ load_TYPE$(const TYPE* p) { return *(const TYPE$*)p; })c"},
    {.name = "store_TYPE$", .definition = R"c(
INLINE void store_TYPE$(TYPE* p, TYPE$ v) { *(TYPE$*)p = v; })c"},

    // Some of the lanes, given as bits. The memory of the others is not touched.
    {.name = "lanes_between", .definition = R"c(
INLINE u32 lanes_between(i64 begin, i64 end) {
  return begin < end ? (1u << end) - (1u << begin) : 0;
})c"},
    {.name = "is_among_$", .definition = R"c(
INLINE i32$ is_among_$(u32 lanes) {
  static const i32 bits[16] = {0x1,   0x2,   0x4,   0x8,   0x10,   0x20,   0x40,   0x80,
                               0x100, 0x200, 0x400, 0x800, 0x1000, 0x2000, 0x4000, 0x8000};
  return (load_i32$(bits) & (i32)lanes) != 0;
})c"},
    {.name = "load_some_TYPE$", .lanes = 16, .if_defined = "__AVX512VL__", .definition = R"c(
INLINE TYPE$ load_some_TYPE$(const TYPE* p, u16 lanes) {
  TYPE$ v;
  __asm__("vmovdquBITS %1, %0%{%2%}%{z%}" : "=v"(v) : "m"(*(const TYPE$*)p), "Yk"(lanes));
  return v;
})c"},
    {.name = "load_some_TYPE$", .lanes = 8, .bits = 32, .if_defined = "__AVX2__", .definition = R"c(
INLINE TYPE$ load_some_TYPE$(const TYPE* p, u32 lanes) {
  TYPE$ v;
  __asm__("vpmaskmovd %1, %2, %0" : "=x"(v) : "m"(*(const TYPE$*)p), "x"(is_among_$(lanes)));
  return v;
})c"},
    {.name = "load_some_TYPE$", .definition = R"c(
static TYPE$ load_some_TYPE$(const TYPE* p, u32 lanes) {
  TYPE$ v = {0};
  for (int i = 0; i < LANES; ++i) {
    if (lanes >> i & 1) v[i] = p[i];
  }
  return v;
})c"},
    {.name = "store_some_TYPE$", .lanes = 16, .if_defined = "__AVX512VL__", .definition = R"c(
INLINE void store_some_TYPE$(TYPE* p, TYPE$ v, u16 lanes) {
  __asm__("vmovdquBITS %1, %0%{%2%}" : "+m"(*(TYPE$*)p) : "v"(v), "Yk"(lanes));
})c"},
    {.name = "store_some_TYPE$",
     .lanes = 8,
     .bits = 32,
     .if_defined = "__AVX2__",
     .definition = R"c(
INLINE void store_some_TYPE$(TYPE* p, TYPE$ v, u32 lanes) {
  __asm__("vpmaskmovd %1, %2, %0" : "+m"(*(TYPE$*)p) : "x"(v), "x"(is_among_$(lanes)));
})c"},
    {.name = "store_some_TYPE$", .definition = R"c(
static void store_some_TYPE$(TYPE* p, TYPE$ v, u32 lanes) {
  for (int i = 0; i < LANES; ++i) {
    if (lanes >> i & 1) p[i] = v[i];
  }
})c"},
    {.name = "blend_TYPE$", .definition = R"c(
INLINE void blend_TYPE$(TYPE* p, TYPE$ v, u32 lanes) {
  store_TYPE$(p, select_TYPE$(is_among_$(lanes), v, load_TYPE$(p)));
})c"},

    // Narrow elements to i32 and back. GCC converts lane by lane unless the width doubles or
    // halves, and even then takes a vector apart.
    {.name = "widen_TYPE$", .lanes = 1, .definition = R"c(
INLINE i32 widen_TYPE(TYPE x) { return x; })c"},
    {.name = "widen_i8$", .lanes = 16, .if_defined = "__AVX512F__", .definition = R"c(
INLINE i32$ widen_i8$(i8$ v) {
  i32$ wide;
  __asm__("vpmovsxbd %1, %0" : "=v"(wide) : "v"(v));
  return wide;
})c"},
    {.name = "widen_u8$", .lanes = 16, .if_defined = "__AVX512F__", .definition = R"c(
INLINE i32$ widen_u8$(u8$ v) {
  i32$ wide;
  __asm__("vpmovzxbd %1, %0" : "=v"(wide) : "v"(v));
  return wide;
})c"},
    {.name = "widen_u16$", .lanes = 16, .if_defined = "__AVX512F__", .definition = R"c(
INLINE i32$ widen_u16$(u16$ v) {
  i32$ wide;
  __asm__("vpmovzxwd %1, %0" : "=v"(wide) : "v"(v));
  return wide;
})c"},
    {.name = "widen_TYPE$", .bits = 8, .definition = R"c(
INLINE i32$ widen_TYPE$(TYPE$ v) {
  return __builtin_convertvector(__builtin_convertvector(v, i16$), i32$);
})c"},
    {.name = "widen_TYPE$", .definition = R"c(
INLINE i32$ widen_TYPE$(TYPE$ v) { return __builtin_convertvector(v, i32$); })c"},
    {.name = "narrow_TYPE$", .lanes = 1, .definition = R"c(
INLINE TYPE narrow_TYPE(i32 x) { return x; })c"},
    {.name = "narrow_TYPE$", .lanes = 16, .bits = 8, .if_defined = "__AVX512F__", .definition = R"c(
INLINE TYPE$ narrow_TYPE$(i32$ v) {
  return (TYPE$)__builtin_ia32_pmovdb512_mask(v, (char __attribute__((vector_size(16)))){0}, -1);
})c"},
    {.name = "narrow_TYPE$", .bits = 8, .definition = R"c(
INLINE TYPE$ narrow_TYPE$(i32$ v) {
  return __builtin_convertvector(__builtin_convertvector(v, i16$), TYPE$);
})c"},
    {.name = "narrow_TYPE$", .definition = R"c(
INLINE TYPE$ narrow_TYPE$(i32$ v) { return __builtin_convertvector(v, TYPE$); })c"},

    // What has one spelling for scalars and another for vectors.
    {.name = "splat_TYPE$", .lanes = 1, .definition = R"c(
INLINE TYPE splat_TYPE(TYPE x) { return x; })c"},
    {.name = "splat_TYPE$", .definition = R"c(
INLINE TYPE$ splat_TYPE$(TYPE x) { return x - (TYPE$){0}; })c"},
    {.name = "select_TYPE$", .lanes = 1, .definition = R"c(
INLINE TYPE select_TYPE(i32 c, TYPE a, TYPE b) { return c ? a : b; })c"},
    {.name = "select_TYPE$", .bits = 32, .definition = R"c(
INLINE TYPE$ select_TYPE$(i32$ c, TYPE$ a, TYPE$ b) {
  return (TYPE$)((c & (i32$)a) | (~c & (i32$)b));
})c"},
    {.name = "select_TYPE$", .definition = R"c(
INLINE TYPE$ select_TYPE$(i32$ c, TYPE$ a, TYPE$ b) {
  const TYPE$ mask = narrow_TYPE$(c);
  return (mask & a) | (~mask & b);
})c"},
    {.name = "bits_of_f32$", .lanes = 1, .definition = R"c(
INLINE i32 bits_of_f32(f32 x) { return (union { f32 x; i32 bits; }){x}.bits; })c"},
    {.name = "bits_of_f32$", .definition = R"c(
INLINE i32$ bits_of_f32$(f32$ x) { return (i32$)x; })c"},
    {.name = "f32_of_bits_$", .lanes = 1, .definition = R"c(
INLINE f32 f32_of_bits(i32 bits) { return (union { i32 bits; f32 x; }){bits}.x; })c"},
    {.name = "f32_of_bits_$", .definition = R"c(
INLINE f32$ f32_of_bits_$(i32$ bits) { return (f32$)bits; })c"},
    {.name = "f32_from_i32$", .lanes = 1, .definition = R"c(
INLINE f32 f32_from_i32(i32 x) { return x; })c"},
    {.name = "f32_from_i32$", .definition = R"c(
INLINE f32$ f32_from_i32$(i32$ x) { return __builtin_convertvector(x, f32$); })c"},
    {.name = "truncate_f32$", .lanes = 1, .definition = R"c(
INLINE i32 truncate_f32(f32 x) { return x; })c"},
    {.name = "truncate_f32$", .definition = R"c(
INLINE i32$ truncate_f32$(f32$ x) { return __builtin_convertvector(x, i32$); })c"},

    // What vector extensions lack, lane by lane.
    {.name = "sqrt_f32$", .lanes = 1, .definition = R"c(
INLINE f32 sqrt_f32(f32 x) { return __builtin_sqrtf(x); })c"},
    {.name = "sqrt_f32$", .lanes = 16, .if_defined = "__AVX512F__", .definition = R"c(
INLINE f32$ sqrt_f32$(f32$ x) {
  __asm__("vsqrtps %0, %0" : "+v"(x));
  return x;
})c"},
    {.name = "sqrt_f32$", .definition = R"c(
INLINE f32$ sqrt_f32$(f32$ x) {
  for (int i = 0; i < LANES; ++i) x[i] = __builtin_sqrtf(x[i]);
  return x;
})c"},
    {.name = "any_lane_$", .lanes = 16, .if_defined = "__AVX512DQ__", .definition = R"c(
INLINE i32 any_lane_$(i32$ c) { return __builtin_ia32_cvtd2mask512(c) != 0; })c"},
    {.name = "any_lane_$", .lanes = 8, .if_defined = "__AVX__", .definition = R"c(
INLINE i32 any_lane_$(i32$ c) { return __builtin_ia32_movmskps256((f32$)c) != 0; })c"},
    {.name = "any_lane_$", .definition = R"c(
INLINE i32 any_lane_$(i32$ c) {
  i32 any = 0;
  for (int i = 0; i < LANES; ++i) any |= c[i];
  return any != 0;
})c"},
    {.name = "mod_TYPE$", .definition = R"c(
static TYPE$ mod_TYPE$(TYPE$ a, TYPE$ b) {
  for (int i = 0; i < LANES; ++i) a[i] = mod_TYPE(a[i], b[i]);
  return a;
})c"},
});

}  // namespace

std::span<const CHelper> c_vector_helpers() { return kCVectorHelpers; }

}  // namespace tilewright
