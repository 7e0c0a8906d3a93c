#include "runtime/driver.h"

#include <string>

namespace tilewright {

void fail_in_driver(const SharedLibrary& library, const char* symbol, CUresult result) {
  const auto text_from = [&](const char* function) {
    const char* text = nullptr;
    library.find<decltype(cuGetErrorString)>(function)(result, &text);
    return text != nullptr ? std::string(text) : fmt::format("error {}", static_cast<int>(result));
  };
  fail<Error>("{} failed: {} ({})", symbol, text_from("cuGetErrorString"),
              text_from("cuGetErrorName"));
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
