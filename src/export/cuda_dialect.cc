#include <algorithm>

#include "codegen/cuda.h"
#include "export/dialect.h"
#include "runtime/compile.h"
#include "runtime/map_layout.h"
#include "support/text.h"

namespace tilewright::exporting {
namespace {

// The exported counterparts of Function::launch and of Runner's encoding. They use the CUDA runtime
// alone, so that nothing more has to be linked.
constexpr std::string_view kLaunchHelper = R"cuda(
struct Launch {
  const void* kernel;
  int64_t ctas;
  unsigned threads;
  unsigned shared_bytes;
  bool overlaps_previous;
};

// This also makes the device's context current, as encoding a tensor map needs.
static int prepare(const Launch& launch) {
  return cudaFuncSetAttribute(launch.kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                              (int)launch.shared_bytes);
}

static int enqueue(const Launch& launch, void** parameters, void* stream) {
  cudaLaunchAttribute overlap = {};
  overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  overlap.val.programmaticStreamSerializationAllowed = 1;
  cudaLaunchConfig_t config = {};
  config.gridDim = dim3((unsigned)launch.ctas);
  config.blockDim = dim3(launch.threads);
  config.dynamicSmemBytes = launch.shared_bytes;
  config.stream = (cudaStream_t)stream;
  config.attrs = &overlap;
  config.numAttrs = launch.overlaps_previous ? 1 : 0;
  return cudaLaunchKernelExC(&config, launch.kernel, parameters);
}

static int explain(const Launch& launch, int status) {
  cudaFuncAttributes found;
  const bool is_stand_in =
      cudaFuncGetAttributes(&found, launch.kernel) == cudaSuccess && found.maxThreadsPerBlock == 1;
  return is_stand_in ? kNotBuiltForThisCard : status;
}
)cuda";

constexpr std::string_view kMapHelper = R"cuda(
// The lists run from the innermost axis. A map with `pixels` is an im2col one.
struct MapLayout {
  int type, swizzle, promotion;
  unsigned rank;
  int64_t extents[5], pitches[4], box[5];
  cuuint32_t steps[5], pixels;
  int lower[3], upper[3];
};

static void* driver_function(const char* name) {
  void* function = nullptr;
#if CUDART_VERSION >= 12050
  cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault, nullptr);
#else
  cudaGetDriverEntryPoint(name, &function, cudaEnableDefault, nullptr);
#endif
  return function;
}

static bool encode(CUtensorMap* map, void* address, const MapLayout& layout) {
  static const auto tiled =
      (decltype(&cuTensorMapEncodeTiled))driver_function("cuTensorMapEncodeTiled");
  static const auto im2col =
      (decltype(&cuTensorMapEncodeIm2col))driver_function("cuTensorMapEncodeIm2col");
  if (tiled == nullptr || im2col == nullptr) return false;
  cuuint64_t extents[5], pitches[4];
  cuuint32_t box[5];
  for (int i = 0; i < 5; ++i) extents[i] = layout.extents[i];
  for (int i = 0; i < 4; ++i) pitches[i] = layout.pitches[i];
  for (int i = 0; i < 5; ++i) box[i] = (cuuint32_t)layout.box[i];
  const auto type = (CUtensorMapDataType)layout.type;
  const auto swizzle = (CUtensorMapSwizzle)layout.swizzle;
  const auto promotion = (CUtensorMapL2promotion)layout.promotion;
  if (layout.pixels == 0) {
    return tiled(map, type, layout.rank, address, extents, pitches, box, layout.steps,
                 CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, promotion,
                 CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
  }
  return im2col(map, type, layout.rank, address, extents, pitches, layout.lower, layout.upper,
                box[0], layout.pixels, layout.steps, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
                promotion, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) == CUDA_SUCCESS;
}
)cuda";

constexpr std::string_view kKernelSection = R"cuda(
static constexpr int kArchitectures[] = {{__CUDA_ARCH_LIST__}};
static_assert(kArchitectures[sizeof(kArchitectures) / sizeof(int) - 1] >= {arch}0,
              "build this file with {flag}");

// A kernel may name a value that it turns out not to need.
#pragma nv_diag_suppress declared_but_not_referenced

namespace {{

#if !defined(__CUDA_ARCH__) || {is_suitable}

{library}{kernels}
#else

// Stand-ins for the other architectures that nvcc is asked for. A launch of one is refused.
{types}{stand_ins}
#endif

}}  // namespace
)cuda";

std::string kernel_section(std::span<const kir::Plan> plans) {
  const int arch = plans.front().arch;
  CudaLibrary library(arch);
  CudaLibrary types(arch);
  std::vector<std::string> kernels;
  std::vector<std::string> stand_ins;
  for (const kir::Plan& plan : plans) {
    for (const kir::Kernel& kernel : plan.kernels) {
      const auto [attributes, signature, body] = print_cuda_kernel(plan, kernel, library);
      kernels.push_back(
          fmt::format("static __global__ void {}\n{} {}", attributes, signature, body));
      stand_ins.push_back(fmt::format(
          "static __global__ void __launch_bounds__(1)\n{} {{ __trap(); }}\n", signature));
      if (!kernel.maps.empty()) types.require("TensorMap");
    }
  }
  const bool runs_on_later_cards = runs_on(arch, arch + 1);
  return fmt::format(
      kKernelSection, fmt::arg("arch", arch), fmt::arg("flag", architecture_flag(arch)),
      fmt::arg("is_suitable", runs_on_later_cards
                                  ? fmt::format("__CUDA_ARCH__ >= {}0", arch)
                                  : fmt::format("defined(__CUDA_ARCH_FEAT_SM{}_ALL)", arch)),
      fmt::arg("library", library.text()), fmt::arg("kernels", join(kernels, "\n")),
      fmt::arg("types", types.text()), fmt::arg("stand_ins", join(stand_ins, "\n")));
}

std::string array_of(const kir::Plan& plan, const kir::Memory& memory) {
  const auto global = std::ranges::find(plan.globals, memory, &kir::Global::memory);
  ensure(global != plan.globals.end(), "a kernel's global arrays are in its plan");
  return fmt::format("arrays[{}]", global - plan.globals.begin());
}

std::string print_layout(const kir::Plan& plan, const MapLayout& layout) {
  const auto list = [&](const std::vector<kir::Expr>& exprs) {
    return join(exprs, ", ", [&](const kir::Expr& expr) { return host_code(plan, expr); });
  };
  return fmt::format("{{{}, {}, {}, {}, {{{}}}, {{{}}}, {{{}}}, {{{}}}, {}, {{{}}}, {{{}}}}}",
                     layout.type, layout.swizzle, layout.promotion, layout.extents.size(),
                     list(layout.extents), list(layout.pitches), list(layout.box),
                     join(layout.steps, ", "), layout.pixels, join(layout.lower, ", "),
                     join(layout.upper, ", "));
}

std::string print_launch(const kir::Plan& plan, const kir::Kernel& kernel, Refusals& refusals) {
  std::string text = fmt::format(
      "  if (const int64_t ctas = {}) {{\n"
      "    const Launch launch = {{(const void*){}, ctas, {}, {}, {}}};\n"
      "    if (const int status = prepare(launch)) return explain(launch, status);\n",
      host_code(plan, kernel.ctas), kernel.name, kernel.threads, kernel.shared_bytes,
      kernel.dependent_launch);
  std::vector<std::string> parameters;
  if (!kernel.maps.empty()) text += fmt::format("    CUtensorMap maps[{}];\n", kernel.maps.size());
  for (size_t i = 0; i < kernel.maps.size(); ++i) {
    const kir::TensorMapInfo& recipe = *kernel.maps[i];
    text += fmt::format(
        "    const MapLayout layout_{0} = {1};\n"
        "    if (!encode(&maps[{0}], {2}, layout_{0})) return {3};\n",
        i, print_layout(plan, layout_of(recipe)), array_of(plan, recipe.memory),
        refusals.status(fmt::format("the driver has no tensor map for '{}'", recipe.memory->name)));
    parameters.push_back(fmt::format("&maps[{}]", i));
  }
  for (const kir::Memory& memory : kernel.globals)
    parameters.push_back("&" + array_of(plan, memory));
  // The driver copies as many bytes as a parameter has, so an i32 gets the low half.
  for (size_t i = 0; i < plan.sizes.size(); ++i) {
    parameters.push_back(fmt::format("(void*)&sizes[{}]", i));
  }
  return text + fmt::format(
                    "    void* parameters[] = {{{}}};\n"
                    "    if (const int status = enqueue(launch, parameters, stream)) "
                    "return explain(launch, status);\n"
                    "  }}\n",
                    parameters.empty() ? "nullptr" : join(parameters, ", "));
}

}  // namespace

Dialect cuda_dialect(std::span<const kir::Plan> plans, Refusals& refusals) {
  const std::string flag = architecture_flag(plans.front().arch);
  Dialect dialect{
      .extension = ".cu",
      .compiler = "nvcc",
      .flags = {"-O2", flag},
      .building = "Link with the CUDA runtime. --use_fast_math would change the results.",
      .launching =
          "Queues the kernels on `stream`, a cudaStream_t of the current device, and does not\n"
          "wait. A positive status is a cudaError_t.",
      .kernels = kernel_section(plans),
      .copy =
          "  if (const int status = cudaMemcpyAsync({}, {}, {}, cudaMemcpyDefault,\n"
          "                                         (cudaStream_t)stream)) return status;\n",
      .other_error = "cudaGetErrorString((cudaError_t)status)"};
  bool has_kernels = false;
  bool has_maps = false;
  for (const kir::Plan& plan : plans) {
    std::string& preparation = dialect.preparations.emplace_back();
    std::string& run = dialect.runs.emplace_back();
    for (const kir::Kernel& kernel : plan.kernels) {
      (kernel.prepares ? preparation : run) += print_launch(plan, kernel, refusals);
      has_kernels = true;
      has_maps = has_maps || !kernel.maps.empty();
    }
  }
  if (has_kernels) {
    dialect.helpers = fmt::format(
        "\nnamespace {{\n\nconstexpr int kNotBuiltForThisCard = {};\n{}{}\n}}  // namespace\n",
        refusals.status(fmt::format("the kernels are not built for this card; they need {}", flag)),
        kLaunchHelper, has_maps ? kMapHelper : "");
  }
  if (has_maps) dialect.helpers.insert(0, "\n#include <cuda.h>\n");
  return dialect;
}

}  // namespace tilewright::exporting
