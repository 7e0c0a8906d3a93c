// The parts of the worker that need no GPU.

#include "search/measure/worker/array_kernels.h"
#include "search/measure/worker/cublaslt_api.h"
#include "search/measure/worker/timing.h"
#include "search/measure/worker/vendor.h"
#include "tests/runtime/hand_plan.h"

#if __has_include(<cublasLt.h>) && __has_include(<crt/host_defines.h>)
#include <cublasLt.h>
#endif

namespace tilewright::test {
namespace {

namespace lt = worker::lt;
using worker::Replayable;

TEST(ArrayKernels, CompileForTheOldestAndTheNewestArchitecture) {
  for (const int arch : {75, 90}) {
    EXPECT_THAT(compile_cuda(worker::ArrayKernels::source(), arch).ptx,
                testing::HasSubstr(".entry cross_off"));
  }
}

/// A graph of ten launches whose replays take these times, and then the last for ever. Each replay
/// adds `name` to `order`.
Replayable scripted(std::vector<double> times, std::string& order, char name = 'a') {
  return {10, [times = std::move(times), &order, name] {
            const auto done = static_cast<size_t>(std::ranges::count(order, name));
            order += name;
            return times[std::min(done, times.size() - 1)];
          }};
}

TEST(Replays, HoldWholeTurnsThroughTheOperands) {
  EXPECT_EQ(worker::launches_per_replay(5, 200, worker::kSoloReplay), 200);
  EXPECT_EQ(worker::launches_per_replay(190, 2, worker::kRaceReplay), 10);
  EXPECT_EQ(worker::launches_per_replay(100, 3, worker::kRaceReplay), 12);
  EXPECT_EQ(worker::launches_per_replay(1e6, 200, worker::kSoloReplay), 1);
}

TEST(Replays, TheFirstAndAnOutlierDoNotCount) {
  std::string order;
  const Timing timing = worker::time_alone(scripted({900, 500, 4000, 500}, order), std::nullopt);
  EXPECT_EQ(timing.microseconds, 50);
  EXPECT_EQ(timing.spread, 0);
}

TEST(Replays, AreFewerTheClearerALoserIs) {
  const auto replays = [](double to_beat) {
    std::string order;
    EXPECT_EQ(worker::time_alone(scripted({1000}, order), to_beat).microseconds, 100);
    return order.size();
  };
  EXPECT_EQ(replays(40), 1);
  EXPECT_EQ(replays(80), 4);
  EXPECT_EQ(replays(99), 15);
}

TEST(Replays, ARaceWarmsUpAndThenRotatesWhoStarts) {
  std::string order;
  const std::array graphs{scripted({999, 90, 100, 110}, order, 'a'), scripted({200}, order, 'b'),
                          scripted({300}, order, 'c')};
  const std::vector<Timing> timings = worker::time_in_turn(graphs, 0);
  EXPECT_EQ(order, "abcabcbcacab");
  EXPECT_EQ(timings.at(0).microseconds, 10);
  EXPECT_DOUBLE_EQ(timings.at(0).spread, 0.05);
  EXPECT_EQ(timings.at(2).microseconds, 30);
}

TEST(Vendor, FusesWhatCublasLtCan) {
  EXPECT_EQ(worker::fuse_for_vendor({}).code, lt::kNoEpilogue);
  const worker::FusedEpilogue fused = worker::fuse_for_vendor({"residual", "bias", "relu"});
  EXPECT_EQ(fused.code, lt::kBias | lt::kRelu);
  EXPECT_EQ(fused.residual, 2);
  EXPECT_EQ(fused.bias, 3);
  EXPECT_THAT([] { worker::fuse_for_vendor({"relu", "bias"}); },
              throws_with<worker::NoVendor>("cannot fuse the epilogue relu,bias"));
  EXPECT_THAT([] { worker::fuse_for_vendor({"gelu"}); }, throws_with<worker::NoVendor>("gelu"));
}

/// How a C function passes a value: as a number of so many bytes, or as a pointer.
template <typename T>
constexpr size_t kPassedAs = sizeof(T);
template <typename T>
constexpr size_t kPassedAs<T*> = 0;

template <typename Result, typename... Parameters>
auto abi_of(Result (* /*function*/)(Parameters...)) {
  return std::vector{kPassedAs<Result>, kPassedAs<Parameters>...};
}

template <typename Ours, typename Theirs>
bool are_called_alike() {
  return abi_of(static_cast<Ours*>(nullptr)) == abi_of(static_cast<Theirs*>(nullptr));
}

TEST(Vendor, OurDeclarationsAgreeWithItsHeader) {
#ifdef CUBLAS_VER_MAJOR
  using Theirs = cublasLtMatmulHeuristicResult_t;
  EXPECT_EQ(sizeof(lt::HeuristicResult), sizeof(Theirs));
  EXPECT_EQ(sizeof(lt::Algorithm), sizeof(cublasLtMatmulAlgo_t));
  EXPECT_EQ(offsetof(lt::HeuristicResult, state), offsetof(Theirs, state));

  const std::vector<std::pair<int64_t, int64_t>> constants{
      {lt::kF32, CUDA_R_32F},
      {lt::kF16, CUDA_R_16F},
      {lt::kI8, CUDA_R_8I},
      {lt::kU8, CUDA_R_8U},
      {lt::kI32, CUDA_R_32I},
      {lt::kBF16, CUDA_R_16BF},
      {lt::kE4M3, CUDA_R_8F_E4M3},
      {lt::kE5M2, CUDA_R_8F_E5M2},
      {lt::kSumInF16, CUBLAS_COMPUTE_16F},
      {lt::kSumInF32, CUBLAS_COMPUTE_32F},
      {lt::kSumInI32, CUBLAS_COMPUTE_32I},
      {lt::kSumTf32InF32, CUBLAS_COMPUTE_32F_FAST_TF32},
      {lt::kNoEpilogue, CUBLASLT_EPILOGUE_DEFAULT},
      {lt::kRelu | lt::kBias, CUBLASLT_EPILOGUE_RELU_BIAS},
      {lt::kBias, CUBLASLT_EPILOGUE_BIAS},
      {lt::kGeluTanh, CUBLASLT_EPILOGUE_GELU},
      {1, CUBLAS_OP_T},
      {lt::kBatchCount.key, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT},
      {lt::kBatchStride.key, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET},
      {lt::kTransposeFirst.key, CUBLASLT_MATMUL_DESC_TRANSA},
      {lt::kTransposeSecond.key, CUBLASLT_MATMUL_DESC_TRANSB},
      {lt::kEpilogue.key, CUBLASLT_MATMUL_DESC_EPILOGUE},
      {lt::kBiasPointer.key, CUBLASLT_MATMUL_DESC_BIAS_POINTER},
      {lt::kFastSums.key, CUBLASLT_MATMUL_DESC_FAST_ACCUM},
      {lt::kBiasType.key, CUBLASLT_MATMUL_DESC_BIAS_DATA_TYPE},
      {lt::kMostWorkspace.key, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES}};
  for (const auto& [ours, theirs] : constants) EXPECT_EQ(ours, theirs);

  EXPECT_TRUE((are_called_alike<lt::CreateOperation, decltype(cublasLtMatmulDescCreate)>()));
  EXPECT_TRUE((are_called_alike<lt::CreateLayout, decltype(cublasLtMatrixLayoutCreate)>()));
  EXPECT_TRUE((are_called_alike<lt::SetAttribute, decltype(cublasLtMatmulDescSetAttribute)>()));
  EXPECT_TRUE((are_called_alike<lt::GetHeuristic, decltype(cublasLtMatmulAlgoGetHeuristic)>()));
  EXPECT_TRUE((are_called_alike<lt::Multiply, decltype(cublasLtMatmul)>()));
#else
  GTEST_SKIP() << "cublasLt.h is not installed";
#endif
}

}  // namespace
}  // namespace tilewright::test
