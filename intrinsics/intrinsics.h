// The instruction families. Each is one function from parameters to a record.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/intrinsic.h"

namespace tilewright {

/// The record for a name. Throws ScheduleError for an unknown family, or parameters that it lacks.
IntrinsicPtr find_intrinsic(const IntrinsicName& name);

using IntrinsicFamily = std::function<Intrinsic(const IntrinsicName&)>;
/// Adds a family for the rest of the process. Throws InputError if one has that name.
void add_intrinsic_family(const std::string& name, IntrinsicFamily make);
bool has_intrinsic_family(std::string_view name);

// A product means `C[i, j] += S(A[i, k]) * S(B[j, k])`, where S is i32 for integers and else f32.
// Its factors `a[, b]` are f16, bf16, f32 (taken as tf32, which the program must allow), or any
// pair of i8 and u8, or of e4m3 and e5m2; `b` may be left out if it is `a`. A factor is
// "transposed" if its i or its j is contiguous in memory, rather than its k.

// ---- Copies ----

/// `cp_async<type, elements>`: one thread copies 4, 8 or 16 contiguous, aligned bytes from global
/// to shared memory, or writes zeros. From sm_80.
Intrinsic make_cp_async(const IntrinsicName& name);
/// `tma_load_im2col<type, pixels, channels>`: a run of an image's pixels, as kir::Im2col describes,
/// from global to shared memory.
Intrinsic make_tma_load_im2col(const IntrinsicName& name);
/// `tma_load<type, extents...>`: a box from global to shared memory.
Intrinsic make_tma_load(const IntrinsicName& name);
/// `tma_store<type, extents...>`: a box from shared to global memory.
Intrinsic make_tma_store(const IntrinsicName& name);
/// `st_async<type>`: one register of 4 bytes to the shared memory of CTAs in the cluster. Lowering
/// issues it for a reduction across those.
Intrinsic make_st_async(const IntrinsicName& name);
/// `stmatrix<type, columns>`: 16 rows of 8 or 16 columns, from registers to shared memory.
Intrinsic make_stmatrix(const IntrinsicName& name);

// ---- Products of a warpgroup, and of a thread ----

/// `wgmma<a[, b], n>`: 64 x n x 32 bytes of terms. A and B are in swizzled shared memory, and only
/// 16-bit ones may be transposed.
Intrinsic make_wgmma(const IntrinsicName& name);
/// `wgmma_rs<a, n>`: the same for 16-bit types with A in registers, laid out as 16 columns of sums.
Intrinsic make_wgmma_rs(const IntrinsicName& name);
/// The values of n that it has for sums of that type, ascending.
std::vector<int64_t> wgmma_widths(DType sum);
/// `dp4a<a[, b]>`: `C[] += i32(A[k]) * i32(B[k])` over 4 terms of i8 or u8, all in registers.
Intrinsic make_dp4a(const IntrinsicName& name);

// ---- mma.sync: products of a warp, with every operand in registers ----

/// `mma<a[, b], n, k>`: 16 x n x k, where n is 8 or 16 and the k terms fill 16 or 32 bytes. sm_75
/// has 16 bytes of f16 or integers. 8-bit floats need 32 bytes and sm_89; the rest, sm_80.
Intrinsic make_mma(const IntrinsicName& name);
/// `ldmatrix_a<type, k>`: copies `[i, k]`, 16 x k, from shared memory to the A of an mma. The tile
/// lies in aligned lines of 16 bytes, swizzled or not. Only a 16-bit one may be transposed.
Intrinsic make_ldmatrix_a(const IntrinsicName& name);
/// `ldmatrix_b<type, n, k>`: likewise `[j, k]`, n x k, to its B.
Intrinsic make_ldmatrix_b(const IntrinsicName& name);

// ---- WMMA: 16 x 16 x 16 products of a warp, on opaque fragments ----
//
// A tile in memory is not swizzled, and its rows are a multiple of 16 bytes apart. It starts at a
// multiple of 32 bytes, or of 16 for 8-bit types. Flags are 0 or 1. bf16 needs sm_80.

/// `wmma_fill<sum>`: `C[i, j] = 0`, for f32, f16 or i32.
Intrinsic make_wmma_fill(const IntrinsicName& name);
/// `wmma_load_a<type, transposed>`: copies `[i, k]` from shared memory, for f16, bf16, i8 or u8.
Intrinsic make_wmma_load_a(const IntrinsicName& name);
/// `wmma_load_b<type, transposed>`: likewise `[j, k]`. A B that is stored `[k, j]` is transposed.
Intrinsic make_wmma_load_b(const IntrinsicName& name);
/// `wmma_mma<type, sum, a_transposed, b_transposed>`, with the flags of the loads that feed it.
/// `wmma_mma<f16, f16, ...>` needs `f16_sums`. Its C is f16, and it means
/// `C[i, j] += f16(f32(A[i, k]) * f32(B[j, k]))`.
Intrinsic make_wmma_mma(const IntrinsicName& name);
/// `wmma_store<sum, to_global>`: copies `[i, j]` to shared or global memory; i or j is contiguous.
Intrinsic make_wmma_store(const IntrinsicName& name);

// ---- A CPU's vectors ----

/// The terms that a lane of `vnni` adds at once.
inline constexpr int64_t kVnniTerms = 4;
/// Its last size is the sum of the flags of those operands that are in global memory.
inline constexpr int64_t kVnniGlobalA = 1;
inline constexpr int64_t kVnniGlobalB = 2;
/// `vnni<a, b, lanes, flags>`: `C[j] += i32(A[k]) * i32(B[j, k])` for 8 or 16 lanes j, over 4 terms
/// of i8 or u8. C is in registers, and A and B in scratch or global memory. Each is dense.
/// 8 lanes need avx2_vnni, and 16 avx512_vnni.
Intrinsic make_vnni(const IntrinsicName& name);
/// `transpose<type, lanes>`: copies `[k, j, g]` from global memory to scratch, where k and j count
/// `lanes` words of 4 bytes, and g the elements in a word. The source's words are neighbours along
/// k, and the copy's along j.
Intrinsic make_transpose(const IntrinsicName& name);

}  // namespace tilewright
