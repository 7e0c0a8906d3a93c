#include <cmath>
#include <map>
#include <set>

#include "ir/tree.h"
#include "support/text.h"
#include "tests/frontend/workloads.h"

namespace tilewright {
namespace {

using testing::ElementsAre;

TEST(MatmulPreset, EveryLayoutAndBatchMultiplies) {
  constexpr int64_t kM = 3;
  constexpr int64_t kN = 4;
  constexpr int64_t kK = 5;
  for (const std::string layout : {"nn", "nt", "tn", "tt"}) {
    for (const int64_t batch : {1, 2}) {
      Matmul keys{.m = Range{1, 8}, .n = kN, .k = kK, .layout = layout};
      if (batch > 1) keys.batch = batch;
      const Workload workload = matmul(keys);
      const std::vector<Tensor> inputs = small_inputs(impl_of(workload).program, {{kM}});
      const std::vector<double> a = numbers_in(inputs[0]);
      const std::vector<double> b = numbers_in(inputs[1]);
      std::vector<double> c(batch * kM * kN);
      for (int64_t at = 0; at < std::ssize(c); ++at) {
        const int64_t item = at / (kM * kN);
        const int64_t i = at / kN % kM;
        const int64_t j = at % kN;
        for (int64_t k = 0; k < kK; ++k) {
          c[at] += a[item * kM * kK + (layout[0] == 'n' ? i * kK + k : k * kM + i)] *
                   b[item * kK * kN + (layout[1] == 'n' ? k * kN + j : j * kK + k)];
        }
      }
      EXPECT_EQ(output_of(workload, inputs, {kM}), c) << workload.text();
    }
  }
}

TEST(MatmulPreset, AShiftIsAddedInF32) {
  const Workload workload = parse("matmul m=1 n=1 k=1 epilogue=shift");
  const std::vector inputs{tensor_of(f16, {1, 1}, {4096}), tensor_of(f16, {1, 1}, {32}),
                           tensor_of(f32, {1}, {-131071})};
  EXPECT_THAT(output_of(workload, inputs), testing::ElementsAre(1));
}

TEST(MatmulPreset, EpiloguesApplyInOrder) {
  // The product is [[1, -2], [2, -4]].
  const std::map<std::string, Tensor> tensors{{"A", tensor_of(f32, {2, 1}, {1, 2})},
                                              {"B", tensor_of(f32, {1, 2}, {1, -2})},
                                              {"scale", tensor_of(f32, {2}, {2, 3})},
                                              {"bias", tensor_of(f32, {2}, {10, 3})},
                                              {"residual", tensor_of(f32, {2, 2}, {1, 2, 3, 4})}};
  const auto with = [&](const std::string& epilogue) {
    const Workload workload = parse("matmul m=2 n=2 k=1 dtype=f32 epilogue=" + epilogue);
    const Program& program = impl_of(workload).program;
    EXPECT_EQ(blocks_of(program).size(), 2);
    std::vector<Tensor> inputs;
    for (const BufferId id : program.with_role(BufferRole::kInput)) {
      inputs.push_back(tensors.at(program.buffer(id).name));
    }
    return output_of(workload, inputs);
  };
  EXPECT_THAT(with("scale,bias"), ElementsAre(12, -3, 14, -9));
  EXPECT_THAT(with("bias,scale"), ElementsAre(22, 3, 24, -3));
  EXPECT_THAT(with("bias,relu,residual"), ElementsAre(12, 3, 15, 4));
  EXPECT_THAT(with("bias,bias"), ElementsAre(21, 4, 22, 2));
  EXPECT_NEAR(with("gelu")[1], -1 - std::erf(-std::sqrt(2)), 1e-7);
  EXPECT_NEAR(with("gelu_tanh")[1], -1 - std::tanh(0.7978845608 * (-2 - 0.044715 * 8)), 1e-7);
  EXPECT_NEAR(with("silu")[1], -2 / (1 + std::exp(2)), 1e-7);
  EXPECT_NEAR(with("sigmoid")[1], 1 / (1 + std::exp(2)), 1e-7);
}

TEST(MatmulPreset, RoundsOnceAfterTheEpilogue) {
  // 2049 is a tie in f16, so rounding the sum first would give 2048.
  EXPECT_THAT(output_of(parse("matmul m=1 n=1 k=2 epilogue=bias"),
                        {tensor_of(f16, {1, 2}, {2048, 1}), tensor_of(f16, {2, 1}, {1, 1}),
                         tensor_of(f16, {1}, {1})}),
              ElementsAre(2050));
}

TEST(MatmulPreset, TakesEmptySizes) {
  EXPECT_THAT(output_of(parse("matmul m=2 n=2 k=0 epilogue=bias"),
                        {Tensor::zeros(f16, {2, 0}), Tensor::zeros(f16, {0, 2}),
                         tensor_of(f16, {2}, {5, 6})}),
              ElementsAre(5, 6, 5, 6));
  EXPECT_THAT(output_of(parse("matmul m=0 n=2 k=1"),
                        {Tensor::zeros(f16, {0, 1}), Tensor::zeros(f16, {1, 2})}),
              ElementsAre());
}

TEST(MatmulPreset, IsASumOfWidenedProductsAndOneMoreBlock) {
  const Program program = impl_of(parse("matmul m=3 n=4 k=5 batch=2 dtype=bf16")).program;
  const std::vector<BlockSite> blocks = blocks_of(program);
  ASSERT_EQ(blocks.size(), 2);
  EXPECT_EQ(program.body.size(), 2);
  EXPECT_EQ(blocks[0].loops.size(), 4);
  EXPECT_EQ(blocks[0]->combine, Op::kAdd);
  const std::vector<Access> loads = loads_of(*blocks[0]);
  EXPECT_TRUE(blocks[0]->value ==
              Expr::apply(Op::kMul, {Expr::cast(f32, program.load(loads.at(0))),
                                     Expr::cast(f32, program.load(loads.at(1)))}));
}

TEST(MatmulPreset, KeysDecideTheTensors) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "A: f16[3, 5]; B: f16[5, 4]; C: f16[3, 4]"},
      {"layout=tt batch=1..2", "A: f16[Batch, 5, 3]; B: f16[Batch, 4, 5]; C: f16[Batch, 3, 4]"},
      {"dtype=u8,i8", "A: u8[3, 5]; B: i8[5, 4]; C: i32[3, 4]"},
      {"dtype=e4m3,e5m2", "A: e4m3[3, 5]; B: e5m2[5, 4]; C: bf16[3, 4]"},
      {"dtype=i8,f16", "A: i8[3, 5]; B: f16[5, 4]; C: f16[3, 4]"},
      {"dtype=i8,e4m3", "A: i8[3, 5]; B: e4m3[5, 4]; C: bf16[3, 4]"},
      {"dtype=bf16,f32", "A: bf16[3, 5]; B: f32[5, 4]; C: f32[3, 4]"},
      {"epilogue=bias,scale out_dtype=bf16",
       "A: f16[3, 5]; B: f16[5, 4]; bias: bf16[4]; scale: f32[4]; C: bf16[3, 4]"},
      {"epilogue=bias out_dtype=e4m3", "A: f16[3, 5]; B: f16[5, 4]; bias: f32[4]; C: e4m3[3, 4]"},
      {"lda=8 ldb=4 ldc=16 epilogue=residual",
       "A: f16[3, 5] by [8, 1]; B: f16[5, 4]; residual: f16[3, 4] by [16, 1]; "
       "C: f16[3, 4] by [16, 1]"},
      {"layout=tn lda=8 batch=2",
       "A: f16[2, 5, 3] by [40, 8, 1]; B: f16[2, 5, 4]; C: f16[2, 3, 4]"},
  };
  for (const auto& [keys, signature] : cases) {
    EXPECT_EQ(signature_of("matmul m=3 n=4 k=5 " + keys), signature);
  }
}

TEST(MatmulPreset, HasOneLineHoweverItIsWritten) {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"matmul k=5 n=04 m = 3..3 ldb=4 out_dtype=f16 epilogue=",
       "matmul m=3 n=4 k=5 dtype=f16 layout=nn"},
      {"matmul allow=atomics,tf32,tf32 epilogue=bias, relu ldc=8 out_dtype=f32 dtype=u8,i8 "
       "layout=nt batch=2 k=5 n=4 m=3  # all",
       "matmul m=3 n=4 k=5 batch=2 dtype=u8,i8 out_dtype=f32 layout=nt ldc=8 epilogue=bias,relu "
       "allow=tf32,atomics"},
      {"matmul m=1..4096 n=4 k=1..64 lda=64 dtype=bf16,bf16",
       "matmul m=1..4096 n=4 k=1..64 dtype=bf16 layout=nn lda=64"},
  };
  for (const auto& [written, line] : cases) {
    EXPECT_EQ(parse(written).text(), line);
    EXPECT_EQ(parse(line).text(), line);
    EXPECT_EQ(key_of(written), key_of(line));
  }
}

TEST(MatmulPreset, FillsInEveryDefault) {
  const Workload workload = matmul({.m = Range{1, 8}, .n = 4, .k = 5, .layout = "nt"});
  EXPECT_EQ(join(impl_of(workload).keys, " ", &PresetKey::name),
            "m n k batch dtype out_dtype layout lda ldb ldc epilogue allow");
  EXPECT_EQ(std::get<std::string>(impl_of(workload).keys[0].value), "1..8");
  EXPECT_EQ(std::get<int64_t>(impl_of(workload).keys[8].value), 5);
  const Matmul& full = impl_of(workload).matmul.value();
  EXPECT_EQ(full.out_dtype, f16);
  EXPECT_THAT((std::vector{full.lda, full.ldb, full.ldc}), ElementsAre(5, 5, 4));
}

TEST(MatmulPreset, NamesWhatIsWrong) {
  EXPECT_THAT([] { parse("matmul n=3"); }, rejected_with("matmul needs the keys m, k"));
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "matmul needs the key m"},
      {"m=3 q=1", "unknown key 'q'; matmul takes m, n, k, batch"},
      {"m=3 m=3", "m is given twice"},
      {"m=3 fast", "expected key=value, not 'fast'"},
      {"m=-3", "m cannot be negative"},
      {"m=0x10", "m must be a decimal number or a range"},
      {"m=1,024", "not '1,024'"},
      {"m=1..", "not '1..'"},
      {"m=8..2", "the range 8..2 of m is empty"},
      {"m=2147483648", "m=2147483648 is too large"},
      {"m=99999999999999999999", "overflows 64 bits"},
      {"m=2000000000 batch=1000", "A is too large"},
      {"m=2000000000 batch=2 lda=2000000000", "A is too large"},
      {"m=3 layout=row", "layout cannot be 'row'; it takes nn, nt, tn, tt"},
      {"m=3 dtype=fp8", "dtype cannot be 'fp8'; it takes f16, bf16, f32, e4m3, e5m2"},
      {"m=3 dtype=i32", "dtype cannot be 'i32'"},
      {"m=3 dtype=f16,f16,f16", "one for each operand"},
      {"m=3 out_dtype=bool", "out_dtype cannot be 'bool'"},
      {"m=3 lda=4", "lda=4 is shorter than a row, which has 5 elements"},
      {"m=3 ldb=-1", "ldb cannot be negative"},
      {"m=3 ldc=4..8", "ldc must be a decimal number"},
      {"m=1..3 batch=2 lda=8", "lda and batch need a fixed number of rows"},
      {"m=3 epilogue=bias,tanh", "unknown epilogue 'tanh'"},
      {"m=3 allow=speed", "unknown allowance 'speed'"},
  };
  for (const auto& [keys, message] : cases) {
    const std::string line = "matmul n=4 k=5 " + keys;
    EXPECT_THAT([&] { parse(line); }, rejected_with(message)) << line;
  }
  EXPECT_THAT([] { parse("matmul m=2000000 n=2000000 k=1"); }, rejected_with("C is too large"));
  EXPECT_THAT([] { parse("gemm m=1"); }, rejected_with("unknown preset 'gemm'"));
  static_assert(!std::is_default_constructible_v<Size>, "a size that is left out does not compile");
}

TEST(WorkloadKey, DiffersWithAnythingThatIsComputedOrStored) {
  std::set<std::string> keys;
  for (const char* more : {"",
                           "batch=1",
                           "batch=1..2",
                           "batch=1..3",
                           "dtype=bf16",
                           "dtype=f16,bf16",
                           "out_dtype=f32",
                           "layout=nt",
                           "layout=tn",
                           "layout=tt",
                           "lda=16",
                           "lda=32",
                           "ldb=16",
                           "ldc=16",
                           "epilogue=bias",
                           "epilogue=scale",
                           "epilogue=residual",
                           "epilogue=bias,relu",
                           "epilogue=relu,bias",
                           "epilogue=gelu",
                           "epilogue=gelu_tanh",
                           "allow=tf32",
                           "allow=f16_sums",
                           "allow=fp8_sums",
                           "allow=atomics"}) {
    EXPECT_TRUE(keys.insert(key_of(fmt::format("matmul m=8 n=8 k=8 {}", more))).second) << more;
  }
  for (const char* value :
       {"X[i]", "X[7 - i]", "X[i / 2]", "X[i % 2]", "f16(X[i])", "pad(X[i - 1], 0)",
        "pad(X[i - 1], -0.0)", "pad(X[i + 1], 0)", "X[i] - 1", "1 - X[i]", "-X[i]", "i",
        "sum(k: 8) X[k]", "sum(k: 7) X[k]", "sum(k: 8) X[i]", "amax(k: 8) X[k]"}) {
    const std::string text = fmt::format("input X: f32[8] output Y: f32[i: 8] = {}", value);
    EXPECT_TRUE(keys.insert(key_of(text)).second) << value;
  }
}

TEST(WorkloadKey, IgnoresNamesSpacingAndShorthand) {
  const std::string preset = key_of("matmul m=1..64 n=4 k=8 layout=nt epilogue=bias");
  EXPECT_EQ(preset, key_of(R"(
      size Rows in 1..64   # tokens
      input x: f16[Rows, 8] strides [8, 1]
      input weight: f16[4, 2 * 4]
      let p: f32[t: Rows, o: 4] = sum(c: 8) x[t, c] * weight[o, c + 0]
      let unused: f32[] = 1
      input shift: f16[4]
      output y: f16[a: Rows, b: 4] = (p[a,b]+shift[b]))"));
  EXPECT_EQ(key_of("input X: f32[9] output Y: f32[a: 4, b: 4] = pad(X[a + 3 * b - 1], 0)"),
            key_of("input Z: f32[9] output X: f32[b: 4, a: 4] = pad(Z[3 * a - 1 + b], 0)"));
}

// Saved databases are found by this text. If it must change, so must the version in it.
TEST(WorkloadKey, IsStable) {
  EXPECT_EQ(key_of("matmul m=1..64 n=4 k=8 lda=16 epilogue=relu allow=tf32"),
            R"(tilewright workload 1
size s0 1 64
in0 f16 [s0 8] [16 1]
in1 f16 [8 4] []
out0 f16 [s0 4] []
let0 f32 [s0 4] []
let0 = reduce + [8] (* (f32 in0[i0 i2]) (f32 in1[i2 i1]))
out0 = (f16 (max let0[i0 i1] f32:0))
allow tf32
)");
}

}  // namespace
}  // namespace tilewright
