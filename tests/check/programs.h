// Programs as people write them, at sizes that a simulator gets through quickly.
#pragma once

#include <fmt/format.h>

#include <string>
#include <vector>

namespace tilewright::testing {

inline std::string attention(int64_t heads, int64_t tokens, int64_t width,
                             const std::string& score = "Dot[h, i, j] * rsqrt(D)") {
  return fmt::format(R"(size H = {} size S = {} size D = {}
input Q: bf16[H, S, D] input K: bf16[H, S, D] input V: bf16[H, S, D]
let Dot: f32[h: H, i: S, j: S] = sum(d: D) Q[h, i, d] * K[h, j, d]
let Score: f32[h: H, i: S, j: S] = {}
let Top: f32[h: H, i: S] = amax(j: S) Score[h, i, j]
let E: f32[h: H, i: S, j: S] = exp(Score[h, i, j] - Top[h, i])
let Total: f32[h: H, i: S] = sum(j: S) E[h, i, j]
let P: bf16[h: H, i: S, j: S] = E[h, i, j] / Total[h, i]
output Out: bf16[h: H, i: S, d: D] = sum(j: S) P[h, i, j] * V[h, j, d])",
                     heads, tokens, width, score);
}

inline std::string cross_entropy(int64_t rows, int64_t columns, const std::string& one = "1") {
  return fmt::format(R"(size M = {} size N = {} input P: f32[M, N] input Y: f32[M, N]
output L: f32[i: M] = sum(j: N) (-Y[i, j] * log(P[i, j]) - ({} - Y[i, j]) * log(1 - P[i, j])))",
                     rows, columns, one);
}

/// Two layers and a softmax, whose result is multiplied by `factor`.
inline std::string classifier(int64_t rows, int64_t width, const std::string& factor = "1") {
  return fmt::format(R"(size M = {} size N = {}
input X: bf16[M, N] input U: bf16[N, N] input W: bf16[N, N]
let A: bf16[i: M, j: N] = sum(k: N) X[i, k] * U[j, k]
let H: bf16[i: M, j: N] = gelu(A[i, j])
let Z: bf16[i: M, j: N] = sum(k: N) H[i, k] * W[j, k]
let Top: f32[i: M] = amax(j: N) Z[i, j]
let E: f32[i: M, j: N] = exp(Z[i, j] - Top[i])
let Total: f32[i: M] = sum(j: N) E[i, j]
output Y: bf16[i: M, j: N] = E[i, j] / Total[i] * {})",
                     rows, width, factor);
}

inline std::string distances(int64_t points, int64_t width) {
  return fmt::format(R"(size M = {} size K = {} input X: f32[M, K]
let S: f32[i: M, k: K] = X[i, k] * 0.1
let A: f32[i: M] = sum(k: K) S[i, k] * S[i, k]
let P: f32[i: M, j: M] = sum(k: K) S[i, k] * S[j, k]
output D: f32[i: M, j: M] = sqrt(max(A[i] + A[j] - 2 * P[i, j], 0)))",
                     points, width);
}

/// Products in a row, each of the one before and weights of its own.
inline std::string chain(int layers, int64_t width, const std::string& type) {
  std::string text = fmt::format("size N = {} input T0: {}[N, N]\n", width, type);
  for (int i = 1; i <= layers; ++i) {
    text += fmt::format("input W{0}: {1}[N, N]\n{2} T{0}: {1}[i: N, j: N] = ", i, type,
                        i == layers ? "output" : "let");
    text += fmt::format("sum(k: N) T{}[i, k] * W{}[j, k]\n", i - 1, i);
  }
  return text;
}

inline std::vector<std::string> realistic_programs() {
  return {
      "matmul m=24 n=40 k=72 dtype=bf16 layout=nt",
      "matmul m=17 n=24 k=64 epilogue=scale,bias,gelu",
      "matmul m=16 n=16 k=160 dtype=e4m3 layout=nt",
      "matmul m=16 n=24 k=64 dtype=u8,i8 layout=nt",
      "matmul m=16 n=24 k=40 dtype=f32 allow=tf32 epilogue=residual",
      "conv2d n=1 h=6 w=7 c=8 k=8 r=3 s=3 pad=1 epilogue=bias,relu",
      attention(2, 24, 16),
      attention(1, 32, 16, "select(j <= i and i - j < 9, 30 * tanh(Dot[h, i, j] / 120), -inf)"),
      cross_entropy(12, 100),
      classifier(12, 32),
      distances(24, 16),
      chain(6, 16, "bf16"),
      R"(input X: bf16[24, 16]
         let Angle: f32[i: 24, j: 16] = (i + 90000) * pow(10000, -(j % 8) / 8)
         output Y: bf16[i: 24, j: 16] = X[i, j] * cos(Angle[i, j]) + X[i, (j + 8) % 16] * sin(Angle[i, j]))",
      R"(input X: f32[300] input Keep: bool[300]
         output Y: f32[i: 300] = select(Keep[i] and X[i] == X[i], log1p(exp2(X[i])), expm1(X[i] - floor(X[i]))))",
      R"(input X: bf16[24, 48] input W: bf16[32, 48] input Skip: bf16[24, 32] input G: bf16[32]
         let P: f32[i: 24, j: 32] = sum(k: 48) X[i, k] * W[j, k]
         let H: f32[i: 24, j: 32] = P[i, j] + Skip[i, j]
         let Total: f32[i: 24] = sum(j: 32) H[i, j]
         let C: f32[i: 24, j: 32] = H[i, j] - Total[i] / 32
         let Squares: f32[i: 24] = sum(j: 32) C[i, j] * C[i, j]
         output Y: bf16[i: 24, j: 32] = C[i, j] * rsqrt(Squares[i] / 32 + 0.00001) * G[j])",
      R"(input X: bf16[40, 256] input G: bf16[256]
         let Squares: f32[i: 40] = sum(j: 256) X[i, j] * X[i, j]
         output Y: bf16[i: 40, j: 256] = X[i, j] * rsqrt(Squares[i] / 256 + 1e-6) * G[j])",
      R"(input X: bf16[16, 32] input Gate: bf16[24, 32] input Up: bf16[24, 32]
         let G: f32[i: 16, j: 24] = sum(k: 32) X[i, k] * Gate[j, k]
         let U: f32[i: 16, j: 24] = sum(k: 32) X[i, k] * Up[j, k]
         output Y: bf16[i: 16, j: 24] = silu(G[i, j]) * U[i, j])",
      R"(input A: f16[16, 32] input B: f16[32, 24] input C: f16[16, 24]
         input alpha: f32[] input beta: f32[]
         let P: f32[i: 16, j: 24] = sum(k: 32) A[i, k] * B[k, j]
         output D: f16[i: 16, j: 24] = alpha[] * P[i, j] + select(beta[] == 0, 0, beta[] * C[i, j]))",
      R"(input X: i8[16, 64] input W: i8[24, 64] input bias: i32[24] input scale: f32[24]
         let S: i32[i: 16, j: 24] = sum(k: 64) X[i, k] * W[j, k]
         output Y: i8[i: 16, j: 24] = relu(S[i, j] + bias[j]) * scale[j])",
      R"(input X: f16[16, 64] input Codes: u8[24, 32] input Scale: f16[24]
         let Code: i32[j: 24, k: 64] = select(k % 2 == 0, Codes[j, k / 2] % 16,
                                              i32((Codes[j, k / 2] - Codes[j, k / 2] % 16) / 16))
         let W: f16[j: 24, k: 64] = (Code[j, k] - 8) * Scale[j]
         output Y: f16[i: 16, j: 24] = sum(k: 64) X[i, k] * W[j, k])",
      R"(input X: f16[24, 32] input W: f16[24, 32]
         let P: f32[i: 24, j: 24] = sum(k: 32) X[i, k] * W[j, k]
         output Y: f16[i: 24, j: 24] = P[i, j] * min(max(P[i, j] + 3, 0), 6) / 6)",
      R"(input X: f32[900] output Y: f32[i: 900] = select(X[i] > 20, X[i], select(X[i] < -2.5, 0.01 * X[i], 7)))",
      R"(input X: f16[12, 12, 8]
         output Y: f16[y: 6, x: 6, c: 8] = amax(r: 3, s: 3) pad(X[2 * y + r - 1, 2 * x + s - 1, c], -inf))",
  };
}

}  // namespace tilewright::testing
