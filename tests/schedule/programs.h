// Small programs of the kinds that schedules meet. Their results are exact on small integers.
#pragma once

#include <array>

#include "tilewright/error.h"
#include "tilewright/schedule.h"

namespace tilewright::testing {

/// Blocks: C, D.
inline constexpr const char* kBiasedProduct = R"(
  allow f16_sums
  input A: f16[6, 10]
  input B: f16[4, 10]
  input bias: f16[4]
  let C: f32[i: 6, j: 4] = sum(k: 10) A[i, k] * B[j, k]
  output D: f16[i: 6, j: 4] = relu(C[i, j] + bias[j]))";

/// Blocks: C_sum, C. Its rows and its terms are ranged.
inline constexpr const char* kRangedProduct = R"(
  size M in 1..7
  size K in 1..9
  input A: i8[M, K]
  input B: i8[K, 4]
  output C: i32[i: M, j: 4] = sum(k: K) A[i, k] * B[k, j])";

/// Blocks: S, Y. Two groups of channels.
inline constexpr const char* kGroupedConvolution = R"(
  input X: f16[1, 6, 4]
  input W: f16[4, 3, 2]
  let S: f32[n: 1, x: 3, o: 4] = sum(r: 3, c: 2) pad(X[n, 2 * x + r - 1, o / 2 * 2 + c], 0) * W[o, r, c]
  output Y: f32[n: 1, x: 3, o: 4] = S[n, x, o] + x)";

/// Blocks: S, Y. Its results take two taps and one in turn.
inline constexpr const char* kTransposedConvolution = R"(
  input X: f16[3, 2]
  input W: f16[3, 2]
  let S: f32[x: 6] = sum(r: 3, c: 2) select((x + 1 - r) % 2 == 0, pad(X[(x + 1 - r) / 2, c], 0) * W[r, c], 0)
  output Y: f32[x: 6] = S[x] + x)";

/// Blocks: Top, E, Total, Y, as in a softmax.
inline constexpr const char* kRowStatistics = R"(
  input X: f32[3, 10]
  let Top: f32[i: 3] = amax(j: 10) X[i, j]
  let E: f32[i: 3, j: 10] = X[i, j] - Top[i]
  let Total: f32[i: 3] = sum(j: 10) E[i, j]
  output Y: f32[i: 3, j: 10] = E[i, j] * Total[i])";

/// Blocks: G, U, Y.
inline constexpr const char* kGatedProducts = R"(
  input X: i8[4, 6]
  input Gate: e4m3[3, 6]
  input Up: f16[3, 6]
  let G: f32[i: 4, j: 3] = sum(k: 6) X[i, k] * Gate[j, k]
  let U: f32[i: 4, j: 3] = sum(k: 6) X[i, k] * Up[j, k]
  output Y: f32[i: 4, j: 3] = relu(G[i, j]) * U[i, j])";

/// Blocks: P, Q, R, Least_amin, Least. Reads overlap and cross, and an output is read again.
inline constexpr const char* kStencil = R"(
  input X: f32[4, 6]
  let P: f32[i: 4, j: 6] = X[i, j] + i
  let Q: f32[i: 4, j: 4] = P[i, j] - P[i, j + 2] + pad(P[j - 1, i], 1)
  output R: f32[j: 4, i: 4] = 2 * Q[i, j]
  output Least: f32[] = amin(a: 4, b: 4) R[a, b])";

/// Blocks: Next, P, S, Y. A table is computed, and a temporary is gathered.
inline constexpr const char* kLookups = R"(
  input X: f32[4, 6]
  input Place: i32[6]
  let Next: i32[i: 6] = Place[i] + 1
  let P: f32[i: 4, j: 6] = X[i, j] + i
  let S: f32[i: 6] = sum(j: 6) select(j <= Place[i], pad(P[Next[i], j], 1), 0)
  output Y: f32[i: 6] = S[i] + Next[i] + pad(X[0, Next[i]], 0))";

/// Blocks: G, U, Y. Each row picks its weights, and some pick none.
inline constexpr const char* kRoutedProducts = R"(
  input E: i32[3, 2]
  input X: f16[3, 4]
  input Gate: f16[3, 2, 4]
  input Up: f16[3, 2, 4]
  let G: f32[t: 3, s: 2, j: 2] = sum(k: 4) X[t, k] * pad(Gate[E[t, s], j, k], 0)
  let U: f32[t: 3, s: 2, j: 2] = sum(k: 4) X[t, k] * pad(Up[E[t, s], j, k], 1)
  output Y: f32[t: 3, s: 2, j: 2] = relu(G[t, s, j]) * U[t, s, j])";

inline constexpr std::array kSmallPrograms{
    kBiasedProduct, kRangedProduct, kGroupedConvolution, kTransposedConvolution,
    kRowStatistics, kGatedProducts, kRoutedProducts,     kStencil};

inline Schedule unscheduled(const char* program) { return {parse(program), "sm_90"}; }

inline constexpr const char* kCodedWeights = R"(
  input X: f32[3, 20]
  constant C: u4[2, 20]
  constant S: f32[3]
  let W: f32[j: 2, k: 20] = (C[j, k] - 8) * S[k / 8]
  let P: f32[i: 3, j: 2] = sum(k: 20) X[i, k] * W[j, k]
  output Y: f32[i: 3, j: 2] = P[i, j] + 1)";

}  // namespace tilewright::testing
