#include "runtime/driver.h"

#include <string>
#include <string_view>

namespace tilewright {
namespace {

constexpr std::string_view kDriverFile = "libcuda.so.1";

SharedLibrary open_driver() {
  try {
    return {std::string(kDriverFile)};
  } catch (const Error& error) {
    // The loader names a file that it found, and could not load, by its whole path.
    if (std::string_view(error.what()).starts_with(kDriverFile)) throw NoGpu(error.what());
    throw;
  }
}

std::string driver_failure(const SharedLibrary& library, const char* symbol, CUresult result) {
  const auto text_from = [&](const char* function) {
    const char* text = nullptr;
    library.find<decltype(cuGetErrorString)>(function)(result, &text);
    return text != nullptr ? std::string(text) : fmt::format("error {}", static_cast<int>(result));
  };
  std::string failure = fmt::format("{} failed: {} ({})", symbol, text_from("cuGetErrorString"),
                                    text_from("cuGetErrorName"));
  if (result == CUDA_ERROR_INVALID_IMAGE || result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION) {
    int version = 0;
    library.find<decltype(cuDriverGetVersion)>("cuDriverGetVersion")(&version);
    failure += fmt::format("; this driver loads what an NVRTC of up to CUDA {}.{} compiles",
                           version / 1000, version % 1000 / 10);
  }
  return failure;
}

}  // namespace

SharedLibrary start_driver() {
  SharedLibrary library = open_driver();
  const CUresult result = library.find<decltype(cuInit)>("cuInit")(0);
  // A toolkit's stub is there to be linked against, and is no driver.
  if (result == CUDA_ERROR_NO_DEVICE || result == CUDA_ERROR_STUB_LIBRARY) {
    throw NoGpu(driver_failure(library, "cuInit", result));
  }
  if (result != CUDA_SUCCESS) fail_in_driver(library, "cuInit", result);
  return library;
}

void fail_in_driver(const SharedLibrary& library, const char* symbol, CUresult result) {
  throw Error(driver_failure(library, symbol, result));
}

CUdevice Driver::device(int ordinal) const {
  CUdevice found = 0;
  cuDeviceGet(&found, ordinal);
  return found;
}

int Driver::attribute(CUdevice device, CUdevice_attribute which) const {
  int value = 0;
  cuDeviceGetAttribute(&value, which, device);
  return value;
}

int Driver::capability(CUdevice device) const {
  return (10 * attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)) +
         attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

const Driver& driver() {
  // Never destroyed, so that a user's static Kernel can still unload itself at exit.
  static const Driver& loaded = *new Driver;
  return loaded;
}

}  // namespace tilewright
