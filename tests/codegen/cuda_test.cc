// The printed text of kernels: how it reads, and that NVRTC takes it.

#include "codegen/cuda.h"

#include <gmock/gmock.h>

#include "codegen/cuda_helpers.h"
#include "codegen/source_printer.h"
#include "ir/kernel_print.h"
#include "runtime/compile.h"
#include "runtime/device.h"
#include "runtime/run_on_device.h"
#include "tests/support/ring_kernel.h"

namespace tilewright::kir {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::ThrowsMessage;

Binary compiled(const Plan& plan) {
  Binary binary = compile_cuda(print_cuda(plan), plan.arch);
  EXPECT_EQ(binary.slowness, std::nullopt);
  return binary;
}

/// A dynamic size, a shared array, a loop and a branch.
Plan small_plan() {
  PlanBuilder builder(64);
  const Expr n = builder.size("N", {1, 64});
  const Memory in = builder.input("X", f16, {n});
  const Memory out = builder.output("Y", f32, {64});
  const Memory stage = builder.shared("stage", f16, 64);
  const Variable sum = make_variable("sum", f32);
  const Variable i = make_variable("i");
  const Expr thread = builder.thread;
  const Expr term = compute(Op::kCast, f32, {load({stage, i})});
  return builder.with(
      when(less(thread, n), Store{{stage, thread}, load({in, thread})}),
      Barrier{Barrier::Kind::kCta}, Let{sum, Expr(Scalar::of(f32, 0))},
      repeat(i, min(thread + 1, n), Assign{sum, compute(Op::kAdd, f32, {sum, term})}),
      Store{{out, thread}, sum});
}

TEST(PrintCuda, AKernelReadsAsIfWrittenByHand) {
  EXPECT_THAT(print_cuda(small_plan()), ::testing::EndsWith(R"(
extern "C" __global__ void __launch_bounds__(64)
test(
    const unsigned short* __restrict__ X,
    float* __restrict__ Y,
    int N) {
  extern __shared__ __align__(1024) unsigned char shared_memory[];
  auto* const stage = reinterpret_cast<unsigned short*>(shared_memory + 0);

  const int thread = warp_among<2>() * 32 + lane_index();
  if (thread < N) {
    stage[thread] = X[thread];
  }
  __syncthreads();
  float sum = 0.0f;
  for (int i = 0; i < min(thread + 1, N); ++i) {
    sum = sum + f32_from_f16(stage[i]);
  }
  Y[thread] = sum;
}
)"));
}

TEST(PrintCuda, OnlyTheHelpersInUseAreDefined) {
  EXPECT_THAT(print_cuda(small_plan()), AllOf(HasSubstr("float f32_from_f16("),
                                              Not(HasSubstr("mbarrier")), Not(HasSubstr("#inc"))));
}

TEST(PrintCuda, EqualPlansGiveEqualText) {
  EXPECT_EQ(print_cuda(RingKernel(64, 64, 64).plan()), print_cuda(RingKernel(64, 64, 64).plan()));
}

TEST(PrintCuda, ParenthesesKeepTheTree) {
  PlanBuilder builder;
  const Expr a = builder.size("a", {0, 9});
  const Expr b = builder.size("b", {0, 9});
  const Expr x = compute(Op::kCast, f32, {a});
  const auto floats = [](Op op, std::vector<Expr> operands) {
    return compute(op, f32, std::move(operands));
  };
  const Expr either = compute(Op::kOr, DType::kBool, {less(a, b), equal(a, b)});
  const std::vector<std::pair<Expr, std::string>> cases{
      {a - (b - 1), "a - (b - 1)"},
      {a - b - 1, "a - b - 1"},
      {a * (b / 3), "a * (b / 3)"},
      {(a + b) / 8 % 4, "((a + b) >> 3) & 3"},
      {(a % 4 * 2) + (b / 2), "(a & 3) * 2 + (b >> 1)"},
      {equal(a % 2, 0), "(a & 1) == 0"},
      {less(a ^ (b + 1), 4), "(a ^ (b + 1)) < 4"},
      {arithmetic(IntOp::kShiftLeft, 1, a + b), "1 << (a + b)"},
      {a + (int64_t{1} << 40), "(long long)a + 1099511627776LL"},
      {both(either, less(b, 3)), "(a < b || a == b) && b < 3"},
      {select(either, select(less(a, 1), a, b), 2) + 1,
       "(a < b || a == b ? (a < 1 ? a : b) : 2) + 1"},
      {floats(Op::kNeg, {floats(Op::kNeg, {Expr(Scalar::of(f32, -1))})}), "-(-(-1.0f))"},
      {floats(Op::kAdd, {x, floats(Op::kAdd, {x, x})}), "(float)a + ((float)a + (float)a)"},
  };
  for (const auto& [expr, text] : cases) {
    EXPECT_THAT(print_cuda(builder.with(Let{make_variable("value", expr.type()), expr})),
                HasSubstr(" value = " + text + ";\n"));
  }
}

TEST(PrintCuda, LongLinesBreakWhereTheyBindMostLoosely) {
  const std::string name(30, 'x');
  EXPECT_EQ(wrap_statements(fmt::format("  f({0} + 1, g({0}, {0}));\n\n  y = 1;\n", name)),
            fmt::format("  f({0} + 1,\n      g({0}, {0}));\n\n  y = 1;\n", name));
  const std::string comment = fmt::format("  // {0}, {0}, {0}, {0}\n", name);
  EXPECT_EQ(wrap_statements(comment), comment);
  const std::string unbreakable = std::string(150, 'x') + ";\n";
  EXPECT_EQ(wrap_statements(unbreakable), unbreakable);
}

TEST(PrintCuda, AVariableOutOfScopeIsOurBug) {
  const PlanBuilder builder;
  const Variable inner = make_variable("inner");
  const Plan plan = builder.with(when(less(lane_id(), 1), Let{inner, 0}), Assign{inner, 1});
  EXPECT_THAT([&] { print_cuda(plan); },
              ThrowsMessage<Bug>(HasSubstr("only what it has declared")));
}

// ---- Statements ----

TEST(CompileCuda, TheRingKernelNeitherSpillsNorSerialises) {
  const Binary binary = compiled(RingKernel(300, 136, 264).plan());
  EXPECT_EQ(binary.registers, 168);
  for (const char* instruction : {"prefetch.tensormap",
                                  "mbarrier.init",
                                  "fence.mbarrier_init",
                                  "barrier.cluster.wait",
                                  "griddepcontrol.wait",
                                  "setmaxnreg.dec",
                                  "setmaxnreg.inc",
                                  "mbarrier.arrive.expect_tx",
                                  "multicast::cluster",
                                  "mbarrier.try_wait.parity",
                                  "wgmma.fence",
                                  "wgmma.mma_async",
                                  "wgmma.commit_group",
                                  "wgmma.wait_group",
                                  "mbarrier.arrive.shared::cluster",
                                  "bar.sync",
                                  "stmatrix",
                                  "fence.proxy.async",
                                  "bulk_group",
                                  "cp.async.bulk.commit_group",
                                  "cp.async.bulk.wait_group.read"}) {
    EXPECT_THAT(binary.ptx, HasSubstr(instruction));
  }
  // Either would flush the L1 cache in the main loop.
  EXPECT_THAT(binary.ptx,
              AllOf(Not(HasSubstr("arrive.release.cluster")), Not(HasSubstr("acquire.cluster"))));
}

TEST(CompileCuda, SoDoTheStatementsThatTheRingKernelLacks) {
  PlanBuilder builder(32, 2, 2);
  const Memory in = builder.input("in", u8, {4096});
  const Memory out = builder.output("out", u8, {4096});
  const Address mbarrier{builder.shared("mbarrier", DType::kI64, 1), 0};
  const Memory bytes = make_memory("bytes", u8, Scope::kRegister, 16);
  const Memory words = make_memory("words", i32, Scope::kRegister, 2);
  Body moves;
  for (const int64_t count : {2, 4, 8, 16}) {
    const Expr offset = (lane_id() + 32) * count;
    moves.push_back({Move{{bytes, 0}, {in, offset}, count}});
    moves.push_back({Move{{out, offset}, {bytes, 0}, count}});
  }
  const Plan plan = builder.with(
      Declare{bytes}, If{less(cta_id(), Expr(Builtin::kCtas) - 1), moves}, Declare{words},
      Store{{words, 0}, 0}, Store{{words, 1}, 0}, Fence{Fence::Kind::kMma, {words}},
      MbarrierArrive{mbarrier}, MbarrierArrive{mbarrier, 16, 1});
  EXPECT_THAT(compiled(plan).ptx, AllOf(HasSubstr("st.global.v4"), HasSubstr("st.global.v2"),
                                        HasSubstr("mbarrier.arrive.shared::cta"),
                                        HasSubstr("mbarrier.arrive.expect_tx.shared::cluster")));
}

TEST(CompileCuda, NoLoadIsFreeToPassTheWaitForTheKernelBefore) {
  Plan plan = small_plan();
  EXPECT_THAT(compiled(plan).ptx, HasSubstr("ld.global.nc"));
  plan.kernels.front().dependent_launch = true;
  EXPECT_THAT(compiled(plan).ptx, Not(HasSubstr("ld.global.nc")));
}

TEST(RingKernelGpu, IsRight) {
  if (gpu_count() == 0 || resolve_target("cuda").arch != 90) GTEST_SKIP() << "needs a Hopper GPU";
  for (const RingKernel& kernel : {RingKernel(1, 8, 8), RingKernel(300, 136, 264)}) {
    const Plan plan = kernel.plan();
    EXPECT_EQ(run_on_device(plan, compiled(plan), kernel.inputs()), std::vector{kernel.product()});
  }
}

// ---- Users' names ----

/// Tensors and variables with awkward names, beside calls of the functions that they may hide. Each
/// input is added to the output once.
Plan awkward_plan() {
  std::vector<std::string> names{"int",
                                 "float",
                                 "class",
                                 "this",
                                 "true",
                                 "v_int",
                                 "main",
                                 "test",
                                 "threadIdx",
                                 "blockIdx",
                                 "warpSize",
                                 "uint4",
                                 "TensorMap",
                                 "size_t",
                                 "min",
                                 "expf",
                                 "__syncthreads",
                                 "__global__",
                                 "NULL",
                                 "INFINITY",
                                 "linux",
                                 "assert",
                                 "CUDA_VERSION",
                                 "cudaStreamLegacy",
                                 "shared_memory",
                                 "stage_address",
                                 "thread",
                                 "x",
                                 "x",
                                 "x_2",
                                 "",
                                 "_",
                                 "9",
                                 "größe",
                                 "a b",
                                 "*/",
                                 "\"",
                                 "x;\n#error",
                                 "y\\",
                                 std::string(200, 'n')};
  for (const auto helpers : {numeric_helpers(), machine_helpers()}) {
    for (const CudaHelper& helper : helpers) names.emplace_back(helper.name);
  }
  PlanBuilder builder;
  const Address mbarrier{builder.shared("stage", DType::kI64, 1), 0};
  const Variable sum = make_variable("wrapping_add");
  Body terms;
  for (const std::string& name : names) {
    const Memory in = builder.input(name, f16, {32});
    const Variable at = make_variable(name);
    const Expr term = compute(Op::kCast, f32, {load({in, at})});
    terms.push_back({Comment{name}});
    terms.push_back({Let{at, min(lane_id(), cta_id() + 31)}});
    terms.push_back({Assign{sum, compute(Op::kAdd, i32, {sum, compute(Op::kCast, i32, {term})})}});
  }
  const Memory out = builder.output("return", i32, {32});
  return builder.with(Let{sum, 0}, If{less(cta_id(), 1), terms},
                      when(equal(lane_id(), 0), MbarrierInit{mbarrier, 1}),
                      Barrier{Barrier::Kind::kNamed, 1, 32}, Store{{out, lane_id()}, sum});
}

TEST(CompileCuda, UsersNamesAreHarmless) {
  const Plan plan = awkward_plan();
  // A name that hid another, or a comment that swallowed a line, would lose a load.
  const std::string ptx = compiled(plan).ptx;
  size_t loads = 0;
  for (size_t at = 0; (at = ptx.find("ld.global", at)) != std::string::npos; ++at) ++loads;
  EXPECT_EQ(loads, plan.globals.size() - 1);
}

// ---- The neutral text ----

TEST(PrintPlan, ShowsTheLaunchAndTheBody) {
  EXPECT_EQ(to_string(small_plan()), R"(target sm_90
size N in 1..64
input X: f16[N] strides [1] aligned 16
output Y: f32[64] strides [1] aligned 16

kernel test: 1 CTAs of 64 threads, cluster 1, 128 shared bytes {
  shared stage: f16[64] at byte 0
  i32 thread = warp() * 32 + lane();
  if (thread < N) {
    stage[thread] = X[thread];
  }
  barrier cta;
  f32 sum = f32(0);
  for (i32 i = 0; i < min(thread + 1, N); ++i) {
    sum = sum + f32(stage[i]);
  }
  Y[thread] = sum;
}
)");
}

TEST(PrintPlan, ShowsSynchronisationAndOperands) {
  const std::string text = to_string(RingKernel(64, 64, 64).plan());
  for (const char* line :
       {"map A_map of A[64, 64] strides [64, 1] box [128, 64] swizzle 128",
        "init empty[slot] for 4 arrivals;", "arrive full[step % 3] expecting 24576 bytes;",
        "arrive empty[(step - 1) % 3] in rank thread % 128;",
        "wait full[step % 3] parity step / 3 % 2;", "wait mma until 0 pending for sums;",
        "signals full[step % 3] multicast 3;", "wgmma<f16, 64>(sums[0], As[",
        "+ <64 * y + x swizzle 128>", "barrier group of 128 threads;", "fence async_proxy;"}) {
    EXPECT_THAT(text, HasSubstr(line));
  }
}

}  // namespace
}  // namespace tilewright::kir
