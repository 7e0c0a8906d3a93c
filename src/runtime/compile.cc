#include "runtime/compile.h"

#include <nvrtc.h>

#include <algorithm>
#include <charconv>
#include <memory>
#include <string_view>
#include <type_traits>
#include <vector>

#include "ir/target.h"
#include "runtime/nvrtc_library.h"
#include "support/text.h"

namespace tilewright {
namespace {

/// wgmma and setmaxnreg exist only in sm_90a, which no later card runs.
bool is_card_specific(int arch) { return arch == 90; }

// NOLINTBEGIN(bugprone-macro-parentheses, readability-identifier-naming)
#define TILEWRIGHT_NVRTC_FUNCTION(name) \
  decltype(::name)* name = nvrtc_library().library.find<decltype(::name)>(#name)

struct Nvrtc {
  TILEWRIGHT_NVRTC_FUNCTION(nvrtcCompileProgram);
  TILEWRIGHT_NVRTC_FUNCTION(nvrtcCreateProgram);
  TILEWRIGHT_NVRTC_FUNCTION(nvrtcDestroyProgram);
  TILEWRIGHT_NVRTC_FUNCTION(nvrtcGetCUBIN);
  TILEWRIGHT_NVRTC_FUNCTION(nvrtcGetCUBINSize);
  TILEWRIGHT_NVRTC_FUNCTION(nvrtcGetErrorString);
  TILEWRIGHT_NVRTC_FUNCTION(nvrtcGetNumSupportedArchs);
  TILEWRIGHT_NVRTC_FUNCTION(nvrtcGetPTX);
  TILEWRIGHT_NVRTC_FUNCTION(nvrtcGetPTXSize);
  TILEWRIGHT_NVRTC_FUNCTION(nvrtcGetProgramLog);
  TILEWRIGHT_NVRTC_FUNCTION(nvrtcGetProgramLogSize);
  TILEWRIGHT_NVRTC_FUNCTION(nvrtcGetSupportedArchs);
};

#undef TILEWRIGHT_NVRTC_FUNCTION
// NOLINTEND(bugprone-macro-parentheses, readability-identifier-naming)

const Nvrtc& nvrtc() {
  static const Nvrtc kFunctions;
  return kFunctions;
}

void check_nvrtc(nvrtcResult result) {
  if (result != NVRTC_SUCCESS) fail<Error>("NVRTC failed: {}", nvrtc().nvrtcGetErrorString(result));
}

struct DestroyProgram {
  void operator()(nvrtcProgram program) const { nvrtc().nvrtcDestroyProgram(&program); }
};
using NvrtcProgram = std::unique_ptr<std::remove_pointer_t<nvrtcProgram>, DestroyProgram>;

std::string fetch(nvrtcProgram program, nvrtcResult (*get_size)(nvrtcProgram, size_t*),
                  nvrtcResult (*get)(nvrtcProgram, char*)) {
  size_t size = 0;
  check_nvrtc(get_size(program, &size));
  std::string bytes(size, '\0');
  check_nvrtc(get(program, bytes.data()));
  return bytes;
}

std::string without_terminator(std::string text) {
  if (text.ends_with('\0')) text.pop_back();
  return text;
}

/// `arch`; or, if NVRTC does not know it, the latest before it that it knows.
int compilable_arch(int arch) {
  int count = 0;
  check_nvrtc(nvrtc().nvrtcGetNumSupportedArchs(&count));
  std::vector<int> known(count);
  check_nvrtc(nvrtc().nvrtcGetSupportedArchs(known.data()));
  std::erase_if(known, [&](int other) { return other > arch; });
  return known.empty() ? arch : std::ranges::max(known);
}

std::vector<std::string> nvrtc_flags(int arch) {
  const int known = compilable_arch(arch);
  std::vector<std::string> flags{
      known == arch ? architecture_flag(arch) : fmt::format("-arch=sm_{}", known), "-std=c++17",
      "--minimal", "-Xptxas=-v"};
  // From 12.9, NVRTC keeps its results in the driver's cache on disk. Candidates seldom repeat, and
  // we judge each by what ptxas says while it runs.
  if (nvrtc_library().version >= NvrtcVersion{12, 9}) flags.emplace_back("--no-cache");
  return flags;
}

/// The largest of the numbers that stand just before `unit` in the log.
int64_t largest_figure(std::string_view log, std::string_view unit) {
  int64_t largest = 0;
  for (size_t end = log.find(unit); end != std::string_view::npos; end = log.find(unit, end + 1)) {
    const size_t begin = log.find_last_not_of("0123456789", end - 1) + 1;
    int64_t figure = 0;
    std::from_chars(&log[begin], &log[end], figure);
    largest = std::max(largest, figure);
  }
  return largest;
}

std::optional<std::string> slowness_in(std::string_view log) {
  if (largest_figure(log, " bytes spill stores") > 0) return "the kernel spills registers";
  if (largest_figure(log, " bytes stack frame") > 0) return "the kernel uses local memory";

  // ptxas says this when it serialises wgmma, and when it ignores setmaxnreg.
  constexpr std::string_view kLoss = "Performance Loss: ";
  if (const size_t found = log.find(kLoss); found != std::string_view::npos) {
    const std::string_view rest = log.substr(found + kLoss.size());
    return fmt::format("ptxas: {}", rest.substr(0, rest.find('\n')));
  }
  return std::nullopt;
}

}  // namespace

Binary compile_cuda(const std::string& source, int arch) {
  const Nvrtc& api = nvrtc();
  nvrtcProgram created = nullptr;
  check_nvrtc(api.nvrtcCreateProgram(&created, source.c_str(), "kernel.cu", 0, nullptr, nullptr));
  const NvrtcProgram program(created);

  const std::vector<std::string> words = nvrtc_flags(arch);
  std::vector<const char*> flags(words.size());
  std::ranges::transform(words, flags.begin(), [](const auto& word) { return word.c_str(); });
  const nvrtcResult result =
      api.nvrtcCompileProgram(program.get(), static_cast<int>(flags.size()), flags.data());

  const std::string log =
      without_terminator(fetch(program.get(), api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog));
  if (result == NVRTC_ERROR_COMPILATION) fail<Bug>("generated source does not compile:\n{}", log);
  if (result != NVRTC_SUCCESS) {
    fail<Error>("NVRTC failed for {}: {}\n{}", architecture_flag(arch),
                api.nvrtcGetErrorString(result), log);
  }

  const std::string ptx =
      without_terminator(fetch(program.get(), api.nvrtcGetPTXSize, api.nvrtcGetPTX));
  return {.image = compilable_arch(arch) == arch
                       ? fetch(program.get(), api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN)
                       : ptx,
          .ptx = ptx,
          .registers = largest_figure(log, " registers"),
          .arch = arch,
          .slowness = slowness_in(log)};
}

Binary compile_source(const std::string& source, int arch) {
  return is_cpu(arch) ? compile_c(source, arch) : compile_cuda(source, arch);
}

std::string compiler_of(int arch) {
  if (is_cpu(arch)) return c_compiler_of(arch);
  const auto [major, minor] = nvrtc_library().version;
  return fmt::format("NVRTC {}.{} {}", major, minor, join(nvrtc_flags(arch), " "));
}

std::string architecture_flag(int arch) {
  return fmt::format("-arch=sm_{}{}", arch, is_card_specific(arch) ? "a" : "");
}

bool runs_on(int arch, int capability) {
  return is_card_specific(arch) ? capability == arch : capability >= arch;
}

bool takes_cubin(int arch, int capability) {
  // A cubin runs on the later cards of its major version, unless they are Tegra's.
  const auto is_tegra = [](int card) { return card == 87 || card == 88 || card == 101; };
  return arch == capability || (runs_on(arch, capability) && arch / 10 == capability / 10 &&
                                !is_tegra(arch) && !is_tegra(capability));
}

}  // namespace tilewright
