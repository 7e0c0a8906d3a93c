// A CUDA driver for machines that have none.
#pragma once

#include <cstdlib>
#include <string>
#include <string_view>

#include "frontend/text_file.h"
#include "tests/support/scratch_folder.h"

namespace tilewright {

/// With those below, all that we may ask of a driver: each is in CUDA 12.0, by cudaTypedefs.h.
inline constexpr std::string_view kIdleDriverFunctions =
    "cuDevicePrimaryCtxRetain cuCtxGetCurrent cuCtxPopCurrent_v2 cuCtxPushCurrent_v2 "
    "cuMemAlloc_v2 cuMemFree_v2 cuMemcpyDtoDAsync_v2 cuMemcpyDtoHAsync_v2 cuMemcpyHtoDAsync_v2 "
    "cuMemsetD8Async cuStreamBeginCapture_v2 cuStreamCreate cuStreamDestroy_v2 cuStreamEndCapture "
    "cuStreamSynchronize cuStreamGetCaptureInfo_v2 cuThreadExchangeStreamCaptureMode "
    "cuEventCreate cuEventDestroy_v2 cuEventElapsedTime cuEventRecord cuEventSynchronize "
    "cuGraphDestroy cuGraphExecDestroy cuGraphInstantiateWithFlags cuGraphLaunch cuGraphUpload "
    "cuGraphRetainUserObject cuUserObjectCreate cuKernelGetFunction cuKernelSetAttribute "
    "cuLaunchKernelEx cuLibraryGetKernel cuLibraryUnload cuTensorMapEncodeIm2col "
    "cuTensorMapEncodeTiled";

/// It has one card, which reports no clocks.
inline constexpr std::string_view kStandInDriver = R"c(
#include <string.h>
static const char* problem = "it has a problem";
int cuInit(unsigned flags) { return STATUS; }
int cuDriverGetVersion(int* version) { *version = 12000; return 0; }
int cuGetErrorString(int error, const char** text) { *text = problem; return 0; }
int cuGetErrorName(int error, const char** text) { *text = "CUDA_ERROR"; return 0; }
int cuDeviceGetCount(int* count) { *count = 1; return 0; }
int cuDeviceGet(int* device, int ordinal) { *device = 0; return 0; }
int cuCtxGetDevice(int* device) { return 201; }
int cuDeviceGetName(char* name, int size, int device) { strcpy(name, "Stand-in"); return 0; }
int cuDeviceGetAttribute(int* value, int which, int device) {
  switch (which) {
    case 75: *value = CAPABILITY / 10; break;
    case 76: *value = CAPABILITY % 10; break;
    case 16: *value = 20; break;
    case 13: case 36: *value = 0; break;
    default: *value = 1 << 20;
  }
  return 0;
}
)c";

/// Refuses all code, with an error that says its kind.
inline constexpr std::string_view kRefusingLoader = R"c(
int cuLibraryLoadData(void* library, const char* code) {
  problem = memcmp(code, "\177ELF", 4) == 0 ? "given machine code" : "given PTX";
  return 200;
}
)c";

/// Makes `libcuda.so.1` in the folder. `status` is what cuInit returns. `functions` is C that
/// defines cuLibraryLoadData, and any that are not to be idle.
inline void build_stand_in_driver(const ScratchFolder& folder, int capability, int status = 0,
                                  std::string_view lacking = "",
                                  std::string_view functions = kRefusingLoader) {
  std::string source = fmt::format("#define CAPABILITY {}\n#define STATUS {}\n{}{}", capability,
                                   status, kStandInDriver, functions);
  for (const std::string_view name : split(kIdleDriverFunctions, ' ')) {
    if (name == lacking || functions.find(std::string(name) + "(") != functions.npos) continue;
    source += fmt::format("int {}(void) {{ return 0; }}\n", name);
  }
  folder.write("driver.c", source);
  const std::string command =
      fmt::format("cc -shared -fPIC -Wl,-soname,libcuda.so.1 -o '{0}/libcuda.so.1' '{0}/driver.c'",
                  folder.path().string());
  ensure(std::system(command.c_str()) == 0, "the stand-in driver compiles");
}

}  // namespace tilewright
