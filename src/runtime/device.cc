#include "runtime/device.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "runtime/compile.h"
#include "runtime/cpu_device.h"
#include "runtime/driver.h"
#include "runtime/gpu_device.h"
#include "runtime/processor.h"
#include "support/log.h"

namespace tilewright {
namespace {

/// The latest architecture whose code runs on a card.
std::optional<Target> architecture_for(int capability) {
  std::optional<Target> latest;
  for (const Target& target : architectures()) {
    if (!target.is_cpu() && runs_on(target.arch, capability)) latest = target;
  }
  return latest;
}

Target describe_card(int ordinal) {
  const CUdevice device = driver().device(ordinal);
  const auto attribute = [&](CUdevice_attribute which) -> int64_t {
    return driver().attribute(device, which);
  };
  std::array<char, 256> name{};
  driver().cuDeviceGetName(name.data(), static_cast<int>(name.size()) - 1, device);
  const int capability = driver().capability(device);
  const std::optional<Target> typical = architecture_for(capability);
  if (!typical) {
    fail<InputError>("cuda:{} ({}) is sm_{}, and sm_75 is the oldest that Tilewright supports",
                     ordinal, name.data(), capability);
  }

  Target target = *typical;
  target.card = name.data();
  target.device = ordinal;
  target.processors = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  target.l2_bytes = attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
  // A GPU that shares the CPU's memory may report no clock, and then keeps the typical rate.
  const auto rate = [](double& value, double reported) { value = reported > 0 ? reported : value; };
  rate(target.clock_hz, 1e3 * static_cast<double>(attribute(CU_DEVICE_ATTRIBUTE_CLOCK_RATE)));
  // The clock is in kilohertz, the bus in bits, and data moves twice a cycle.
  rate(target.dram_bytes_per_second,
       2e3 / 8 *
           static_cast<double>(attribute(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE) *
                               attribute(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH)));

  // A trace must replay from its architecture alone, so a later card's larger limits go unused.
  const auto limit = [&](int64_t& value, CUdevice_attribute which) {
    value = std::min(value, attribute(which));
  };
  limit(target.shared_bytes_per_cta, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  limit(target.shared_bytes_per_processor,
        CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
  limit(target.threads_per_processor, CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR);
  return target;
}

/// The N of `cuda:N`.
std::optional<int> parse_ordinal(std::string_view name) {
  if (name == "cuda") return 0;
  constexpr std::string_view kPrefix = "cuda:";
  if (!name.starts_with(kPrefix)) return std::nullopt;
  int ordinal = 0;
  const char* end = name.data() + name.size();
  const auto [stop, error] = std::from_chars(name.data() + kPrefix.size(), end, ordinal);
  if (error != std::errc{} || stop != end || ordinal < 0) return std::nullopt;
  return ordinal;
}

struct Census {
  int gpus = 0;
  std::string summary;
  /// Whether a driver is installed, and fails for another reason than the want of a GPU.
  bool is_broken = false;
};

Census take_census() {
  try {
    int gpus = 0;
    driver().cuDeviceGetCount(&gpus);
    return {gpus, fmt::format("this machine has {} GPU{}", gpus, gpus == 1 ? "" : "s")};
  } catch (const NoGpu& error) {
    log(LogLevel::kDebug, "no GPU: {}", error.what());
    return {0, fmt::format("this machine has no usable GPU ({})", error.what())};
  } catch (const Error& error) {
    return {0, fmt::format("this machine's CUDA driver cannot be used ({})", error.what()), true};
  }
}

const Census& census() {
  static const Census kTaken = take_census();
  return kTaken;
}

}  // namespace

int gpu_count() { return census().gpus; }

std::optional<int> current_gpu() {
  CUdevice current = 0;
  if (gpu_count() == 0 || !driver().cuCtxGetDevice.attempt(&current)) return std::nullopt;
  for (int ordinal = 0; ordinal < gpu_count(); ++ordinal) {
    if (driver().device(ordinal) == current) return ordinal;
  }
  return std::nullopt;
}

Target resolve_target(std::string_view name) {
  if (name == "auto") {
    if (census().is_broken) {
      fail<InputError>("{}; mend it, or name the target cpu", census().summary);
    }
    return gpu_count() > 0 ? describe_card(current_gpu().value_or(0)) : this_cpu();
  }
  if (name == "cpu") return this_cpu();
  if (const std::optional<Target> named = architecture(name)) {
    return cpu_runs(named->arch) ? with_architecture(this_cpu(), named->arch) : *named;
  }
  const std::optional<int> ordinal = parse_ordinal(name);
  if (!ordinal) {
    fail<InputError>("unknown target '{}': use auto, cuda, cuda:N, cpu, {}", name,
                     architecture_names());
  }
  if (*ordinal >= gpu_count()) fail<InputError>("no target '{}': {}", name, census().summary);
  return describe_card(*ordinal);
}

std::string device_name(const Target& device) {
  return device.is_cpu() ? "cpu" : fmt::format("cuda:{}", device.device.value());
}

std::optional<Target> find_device(const Target& target) {
  if (target.device) return target;
  if (cpu_runs(target.arch)) return with_architecture(this_cpu(), target.arch);
  std::optional<Target> found;
  // Of equal cards, the current one: loading code on another would make a context there.
  const int first = current_gpu().value_or(0);
  for (int step = 0; step < gpu_count(); ++step) {
    Target gpu = describe_card((first + step) % gpu_count());
    if (!gpu.takes_schedules_of(target.arch_name())) continue;
    if (gpu.card == target.card) return gpu;
    if (!found || (found->arch != target.arch && gpu.arch == target.arch)) found = std::move(gpu);
  }
  return found;
}

std::unique_ptr<Device> open_device(const Target& device) {
  if (device.is_cpu()) return std::make_unique<CpuDevice>(device);
  return std::make_unique<GpuDevice>(device);
}

}  // namespace tilewright
