// How the vendor's libraries are called, as far as that can be seen without a GPU.

#include "frontend/workload.h"
#include "rules/rules.h"
#include "runtime/device.h"
#include "search/measure/check.h"
#include "search/measure/worker/vendor/cublaslt_api.h"
#include "search/measure/worker/vendor/cudnn_graph.h"
#include "search/measure/worker/vendor/libraries.h"
#include "search/measure/worker/vendor/unfused_baseline.h"
#include "tests/runtime/hand_plan.h"

#if __has_include(<cublasLt.h>) && __has_include(<crt/host_defines.h>)
#include <cublasLt.h>
#endif
#if __has_include(<cudnn_graph.h>) && __has_include(<crt/host_defines.h>)
#include <cudnn_graph.h>
#endif

namespace tilewright::test {
namespace {

namespace lt = worker::lt;

TEST(Vendor, FusesWhatCublasLtCan) {
  EXPECT_EQ(worker::fuse_for_cublaslt({}).code, lt::kNoEpilogue);
  const worker::FusedEpilogue fused = worker::fuse_for_cublaslt({"residual", "bias", "relu"});
  EXPECT_EQ(fused.code, lt::kBias | lt::kRelu);
  EXPECT_EQ(fused.residual, 2);
  EXPECT_EQ(fused.bias, 3);
  EXPECT_EQ(worker::fuse_for_cublaslt({"scale", "bias"}).scale, 2);
  EXPECT_THAT([] { worker::fuse_for_cublaslt({"bias", "scale"}); },
              throws_with<worker::NoVendor>("bias,scale"));
  EXPECT_THAT([] { worker::fuse_for_cublaslt({"relu", "bias"}); },
              throws_with<worker::NoVendor>("cannot fuse the epilogue relu,bias"));
  EXPECT_THAT([] { worker::fuse_for_cublaslt({"gelu"}); }, throws_with<worker::NoVendor>("gelu"));
}

/// How a C function passes a value: as a number of so many bytes, or as a pointer.
template <typename T>
constexpr size_t kPassedAs = sizeof(T);
template <typename T>
constexpr size_t kPassedAs<T*> = 0;
template <>
constexpr size_t kPassedAs<void> = 1;

template <typename Result, typename... Parameters>
auto abi_of(Result (* /*function*/)(Parameters...)) {
  return std::vector{kPassedAs<Result>, kPassedAs<Parameters>...};
}

template <typename Ours, typename Theirs>
bool are_called_alike() {
  return abi_of(static_cast<Ours*>(nullptr)) == abi_of(static_cast<Theirs*>(nullptr));
}

TEST(Vendor, OurDeclarationsAgreeWithCublasLts) {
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
      {lt::kAlphaForEachRow, CUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_HOST},
      {lt::kPointerMode.key, CUBLASLT_MATMUL_DESC_POINTER_MODE},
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

TEST(Vendor, OurDeclarationsAgreeWithCudnns) {
#ifdef CUDNN_GRAPH_MAJOR
  using namespace worker::dnn;  // NOLINT(google-build-using-namespace)
  const std::vector<std::pair<int, int>> constants{
      {kF32, CUDNN_DATA_FLOAT},
      {kF16, CUDNN_DATA_HALF},
      {kI8, CUDNN_DATA_INT8},
      {kI32, CUDNN_DATA_INT32},
      {kU8, CUDNN_DATA_UINT8},
      {kBF16, CUDNN_DATA_BFLOAT16},
      {kE4M3, CUDNN_DATA_FP8_E4M3},
      {kE5M2, CUDNN_DATA_FP8_E5M2},
      {kFastF32ForFp8, CUDNN_DATA_FAST_FLOAT_FOR_FP8},
      {kCrossCorrelation, CUDNN_CROSS_CORRELATION},
      {kAdd, CUDNN_POINTWISE_ADD},
      {kMultiply, CUDNN_POINTWISE_MUL},
      {kRelu, CUDNN_POINTWISE_RELU_FWD},
      {kSigmoid, CUDNN_POINTWISE_SIGMOID_FWD},
      {kGelu, CUDNN_POINTWISE_GELU_FWD},
      {kSwish, CUDNN_POINTWISE_SWISH_FWD},
      {kGeluTanh, CUDNN_POINTWISE_GELU_APPROX_TANH_FWD},
      {kModeA, CUDNN_HEUR_MODE_A},
      {kModeB, CUDNN_HEUR_MODE_B},
      {kModeFallback, CUDNN_HEUR_MODE_FALLBACK},
      {kUsesTensorCores, CUDNN_NUMERICAL_NOTE_TENSOR_CORE},
      {kNarrowsInputs, CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS},
      {kCompilesAtRunTime, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION},
      {kAsHandle, CUDNN_TYPE_HANDLE},
      {kAsDataType, CUDNN_TYPE_DATA_TYPE},
      {kAsBool, CUDNN_TYPE_BOOLEAN},
      {kAsInt64, CUDNN_TYPE_INT64},
      {kAsFloat, CUDNN_TYPE_FLOAT},
      {kAsDouble, CUDNN_TYPE_DOUBLE},
      {kAsPointer, CUDNN_TYPE_VOID_PTR},
      {kAsConvolutionMode, CUDNN_TYPE_CONVOLUTION_MODE},
      {kAsHeuristicMode, CUDNN_TYPE_HEUR_MODE},
      {kAsKnobType, CUDNN_TYPE_KNOB_TYPE},
      {kAsNumericalNote, CUDNN_TYPE_NUMERICAL_NOTE},
      {kAsPointwiseMode, CUDNN_TYPE_POINTWISE_MODE},
      {kAsDescriptor, CUDNN_TYPE_BACKEND_DESCRIPTOR},
      {kAsBehaviorNote, CUDNN_TYPE_BEHAVIOR_NOTE},
      {kPointwiseMode.key, CUDNN_ATTR_POINTWISE_MODE},
      {kPointwiseType.key, CUDNN_ATTR_POINTWISE_MATH_PREC},
      {kSwishBeta.key, CUDNN_ATTR_POINTWISE_SWISH_BETA},
      {kSumType.key, CUDNN_ATTR_CONVOLUTION_COMP_TYPE},
      {kConvolutionMode.key, CUDNN_ATTR_CONVOLUTION_CONV_MODE},
      {kDilations.key, CUDNN_ATTR_CONVOLUTION_DILATIONS},
      {kFilterStrides.key, CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES},
      {kPaddingAfter.key, CUDNN_ATTR_CONVOLUTION_POST_PADDINGS},
      {kPaddingBefore.key, CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS},
      {kSpatialAxes.key, CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS},
      {kHeuristicMode.key, CUDNN_ATTR_ENGINEHEUR_MODE},
      {kHeuristicGraph.key, CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH},
      {kHeuristicResults.key, CUDNN_ATTR_ENGINEHEUR_RESULTS},
      {kConfiguredEngine.key, CUDNN_ATTR_ENGINECFG_ENGINE},
      {kKnobChoices.key, CUDNN_ATTR_ENGINECFG_KNOB_CHOICES},
      {kPlanHandle.key, CUDNN_ATTR_EXECUTION_PLAN_HANDLE},
      {kPlanConfiguration.key, CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG},
      {kPlanWorkspaceBytes.key, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE},
      {kKnobType.key, CUDNN_ATTR_KNOB_CHOICE_KNOB_TYPE},
      {kKnobValue.key, CUDNN_ATTR_KNOB_CHOICE_KNOB_VALUE},
      {kAlpha.key, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA},
      {kBeta.key, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
      {kConvolutionOf.key, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC},
      {kFilter.key, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W},
      {kImage.key, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X},
      {kConvolved.key, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y},
      {kPointwiseOf.key, CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR},
      {kFirst.key, CUDNN_ATTR_OPERATION_POINTWISE_XDESC},
      {kSecond.key, CUDNN_ATTR_OPERATION_POINTWISE_BDESC},
      {kPointwiseResult.key, CUDNN_ATTR_OPERATION_POINTWISE_YDESC},
      {kFirstScale.key, CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1},
      {kSecondScale.key, CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2},
      {kGraphHandle.key, CUDNN_ATTR_OPERATIONGRAPH_HANDLE},
      {kOperations.key, CUDNN_ATTR_OPERATIONGRAPH_OPS},
      {kTensorAlignment.key, CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT},
      {kTensorType.key, CUDNN_ATTR_TENSOR_DATA_TYPE},
      {kTensorShape.key, CUDNN_ATTR_TENSOR_DIMENSIONS},
      {kTensorStrides.key, CUDNN_ATTR_TENSOR_STRIDES},
      {kTensorId.key, CUDNN_ATTR_TENSOR_UNIQUE_ID},
      {kTensorIsVirtual.key, CUDNN_ATTR_TENSOR_IS_VIRTUAL},
      {kPackIds.key, CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS},
      {kPackPointers.key, CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS},
      {kPackWorkspace.key, CUDNN_ATTR_VARIANT_PACK_WORKSPACE},
      {kEngineIndex.key, CUDNN_ATTR_ENGINE_GLOBAL_INDEX},
      {kNumericalNotes.key, CUDNN_ATTR_ENGINE_NUMERICAL_NOTE},
      {kBehaviorNotes.key, CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE}};
  for (const auto& [ours, theirs] : constants) EXPECT_EQ(ours, theirs);
  const std::vector<std::pair<Kind, int>> kinds{
      {Kind::kPointwise, CUDNN_BACKEND_POINTWISE_DESCRIPTOR},
      {Kind::kConvolution, CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR},
      {Kind::kEngine, CUDNN_BACKEND_ENGINE_DESCRIPTOR},
      {Kind::kConfiguration, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR},
      {Kind::kHeuristic, CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR},
      {Kind::kPlan, CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR},
      {Kind::kKnobChoice, CUDNN_BACKEND_KNOB_CHOICE_DESCRIPTOR},
      {Kind::kConvolutionOperation, CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR},
      {Kind::kPointwiseOperation, CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR},
      {Kind::kGraph, CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR},
      {Kind::kPointerPack, CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR},
      {Kind::kTensor, CUDNN_BACKEND_TENSOR_DESCRIPTOR}};
  for (const auto& [ours, theirs] : kinds) EXPECT_EQ(static_cast<int>(ours), theirs);
  if (CUDNN_VERSION / 100 == 914) {  // Each version adds to these.
    EXPECT_EQ(kKnobKinds, CUDNN_KNOB_TYPE_COUNTS);
    EXPECT_EQ(kNumericalNoteKinds, CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
    EXPECT_EQ(kBehaviorNoteKinds, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
  }

  EXPECT_TRUE((are_called_alike<GetVersion, decltype(cudnnGetVersion)>()));
  EXPECT_TRUE((are_called_alike<DescribeStatus, decltype(cudnnGetErrorString)>()));
  EXPECT_TRUE((are_called_alike<CreateHandle, decltype(cudnnCreate)>()));
  EXPECT_TRUE((are_called_alike<SetStream, decltype(cudnnSetStream)>()));
  EXPECT_TRUE((are_called_alike<Create, decltype(cudnnBackendCreateDescriptor)>()));
  EXPECT_TRUE((are_called_alike<Treat, decltype(cudnnBackendFinalize)>()));
  EXPECT_TRUE((are_called_alike<Set, decltype(cudnnBackendSetAttribute)>()));
  EXPECT_TRUE((are_called_alike<Get, decltype(cudnnBackendGetAttribute)>()));
  EXPECT_TRUE((are_called_alike<Execute, decltype(cudnnBackendExecute)>()));
  EXPECT_TRUE((are_called_alike<GetLastError, decltype(cudnnGetLastErrorString)>()));
#else
  GTEST_SKIP() << "cudnn_graph.h is not installed";
#endif
}

/// cuDNN checks each operation's shapes against its padding, strides and dilation.
std::vector<worker::dnn::Operations> described(const std::string& keys, int64_t extra_rows = 0) {
  const Workload workload = parse("conv2d n=2 h=9 w=12 c=8 k=16 r=3 s=2 " + keys);
  const kir::Plan plan = make_candidate(reference_schedule(workload, resolve_target("sm_90"))).plan;
  const Conv2d& conv = impl_of(workload).conv2d.value();
  worker::VendorProblem problem{Placement::of(plan, BufferRole::kInput, {}),
                                Placement::of(plan, BufferRole::kOutput, {}).at(0), conv.epilogue};
  problem.output.shape[2] += extra_rows;
  return worker::dnn::describe_convolution(conv, problem);
}

TEST(Vendor, CudnnAcceptsOurDescriptions) {
  try {
    worker::dnn::api();
  } catch (const worker::NoVendor& error) {
    GTEST_SKIP() << error.what();
  }
  using testing::ElementsAre;
  for (const char* keys : {"", "layout=nchw stride=2x1 pad=0x1x2x3", "dilation=2x3 groups=4 pad=2",
                           "dtype=i8 groups=8 layout=nchw"}) {
    EXPECT_THAT(described(keys).at(0).arguments, ElementsAre(2, 0, 1)) << keys;
  }
  EXPECT_EQ(described("epilogue=scale,gelu,silu,sigmoid,gelu_tanh").at(0).steps.size(), 6);
  EXPECT_THAT(described("epilogue=bias,residual,relu").at(0).arguments, ElementsAre(0, 1, 3, 2, 4));
  EXPECT_THAT(described("epilogue=bias,relu").at(1).arguments, ElementsAre(0, 1, 3, 2, 3));
  EXPECT_THAT([] { described("", 1); },
              throws_with<worker::NoVendor>(
                  "cudnnBackendFinalize (descriptor type 10) failed: CUDNN_STATUS_BAD_PARAM"));
}

TEST(Vendor, TheUnfusedEpilogueIsRightAndMovesWholeVectors) {
  const auto build = [](DType sums, const Placement& output, size_t channel_axis) {
    Candidate kernel = worker::unfused_epilogue({"scale", "bias", "residual", "silu"}, sums, output,
                                                channel_axis, resolve_target("sm_90"));
    EXPECT_EQ(check_in_simulator(kernel.schedule.workload(), kernel.plan, {}, 0), std::nullopt);
    return kernel.binary.ptx;
  };
  EXPECT_THAT(build(bf16, {"C", bf16, {70, 48}, {48, 1}}, 1),
              testing::AllOf(testing::ContainsRegex(R"(st\.global\.v4)"),
                             testing::Not(testing::ContainsRegex(R"(ld\.global(\.nc)?\.[ub]16)"))));
  build(f16, {"C", f16, {5, 91}, {93, 1}}, 1);
  build(i32, {"Y", i8, {2, 3, 7, 7}, {147, 49, 7, 1}}, 1);
}

}  // namespace
}  // namespace tilewright::test
