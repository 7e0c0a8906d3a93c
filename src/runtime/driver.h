// The CUDA driver's functions, found at run time. Only this folder's sources include it.
#pragma once

#include <cuda.h>

#include "runtime/shared_library.h"
#include "support/error.h"

namespace tilewright {

/// No driver is installed, or it sees no GPU.
class NoGpu : public Error {
 public:
  using Error::Error;
};

/// Opens the driver and starts it. Throws NoGpu; or Error, if it is there and cannot be used.
SharedLibrary start_driver();

/// Throws Error, with the driver's description of `result`.
[[noreturn]] void fail_in_driver(const SharedLibrary& library, const char* symbol, CUresult result);

/// Runs `call`, and adds to its Error what was asked for: the driver says only "invalid argument".
template <typename Call, typename... Args>
void explained(Call call, fmt::format_string<Args...> request, Args&&... args) {
  try {
    call();
  } catch (const Error& error) {
    fail<Error>("{}, for {}", error.what(), fmt::format(request, std::forward<Args>(args)...));
  }
}

template <typename Signature>
class DriverFunction;

/// Calling it throws Error if the driver reports one.
template <typename... Parameters>
class DriverFunction<CUresult(Parameters...)> {
 public:
  DriverFunction(const SharedLibrary& library, const char* symbol)
      : library_(&library),
        symbol_(symbol),
        function_(library.find<CUresult(Parameters...)>(symbol)) {}

  void operator()(Parameters... arguments) const {
    const CUresult result = function_(arguments...);
    if (result != CUDA_SUCCESS) fail_in_driver(*library_, symbol_, result);
  }

  /// For cleaning up: after a fault or at exit every call fails, and nothing is left to do.
  bool attempt(Parameters... arguments) const noexcept {
    return function_(arguments...) == CUDA_SUCCESS;
  }

 private:
  const SharedLibrary* library_;
  const char* symbol_;
  CUresult (*function_)(Parameters...);
};

// cuda.h defines many names as macros, such as cuMemAlloc for cuMemAlloc_v2. Expanding the name
// before quoting it makes the symbol agree with the signature. Every symbol must be one that a
// driver of CUDA 12.0 has, so where a later header maps a name to a newer one, name the older.
// NOLINTBEGIN(bugprone-macro-parentheses, readability-identifier-naming)
#define TILEWRIGHT_QUOTE(symbol) #symbol
#define TILEWRIGHT_DRIVER_FUNCTION(name) \
  DriverFunction<decltype(::name)> name { library, TILEWRIGHT_QUOTE(name) }

struct Driver {
  SharedLibrary library = start_driver();

  TILEWRIGHT_DRIVER_FUNCTION(cuDriverGetVersion);
  TILEWRIGHT_DRIVER_FUNCTION(cuDeviceGet);
  TILEWRIGHT_DRIVER_FUNCTION(cuDeviceGetAttribute);
  TILEWRIGHT_DRIVER_FUNCTION(cuDeviceGetCount);
  TILEWRIGHT_DRIVER_FUNCTION(cuDeviceGetName);

  TILEWRIGHT_DRIVER_FUNCTION(cuDevicePrimaryCtxRetain);
  TILEWRIGHT_DRIVER_FUNCTION(cuCtxGetCurrent);
  TILEWRIGHT_DRIVER_FUNCTION(cuCtxGetDevice);
  TILEWRIGHT_DRIVER_FUNCTION(cuCtxPopCurrent);
  TILEWRIGHT_DRIVER_FUNCTION(cuCtxPushCurrent);

  TILEWRIGHT_DRIVER_FUNCTION(cuMemAlloc);
  TILEWRIGHT_DRIVER_FUNCTION(cuMemFree);
  TILEWRIGHT_DRIVER_FUNCTION(cuMemcpyDtoDAsync);
  TILEWRIGHT_DRIVER_FUNCTION(cuMemcpyDtoHAsync);
  TILEWRIGHT_DRIVER_FUNCTION(cuMemcpyHtoDAsync);
  TILEWRIGHT_DRIVER_FUNCTION(cuMemsetD8Async);

  TILEWRIGHT_DRIVER_FUNCTION(cuStreamBeginCapture);
  TILEWRIGHT_DRIVER_FUNCTION(cuStreamCreate);
  TILEWRIGHT_DRIVER_FUNCTION(cuStreamDestroy);
  TILEWRIGHT_DRIVER_FUNCTION(cuStreamEndCapture);
  TILEWRIGHT_DRIVER_FUNCTION(cuStreamSynchronize);
  TILEWRIGHT_DRIVER_FUNCTION(cuThreadExchangeStreamCaptureMode);
  // CUDA 13's header declares only the next version, which drivers before 12.3 lack.
  DriverFunction<CUresult(CUstream, CUstreamCaptureStatus*, cuuint64_t*, CUgraph*,
                          const CUgraphNode**, size_t*)>
      get_capture_info{library, "cuStreamGetCaptureInfo_v2"};

  TILEWRIGHT_DRIVER_FUNCTION(cuEventCreate);
  TILEWRIGHT_DRIVER_FUNCTION(cuEventDestroy);
  // CUDA 13's header means cuEventElapsedTime_v2, which drivers before 12.8 lack.
  DriverFunction<decltype(::cuEventElapsedTime)> cuEventElapsedTime{library, "cuEventElapsedTime"};
  TILEWRIGHT_DRIVER_FUNCTION(cuEventRecord);
  TILEWRIGHT_DRIVER_FUNCTION(cuEventSynchronize);

  TILEWRIGHT_DRIVER_FUNCTION(cuGraphDestroy);
  TILEWRIGHT_DRIVER_FUNCTION(cuGraphExecDestroy);
  TILEWRIGHT_DRIVER_FUNCTION(cuGraphInstantiate);
  TILEWRIGHT_DRIVER_FUNCTION(cuGraphLaunch);
  TILEWRIGHT_DRIVER_FUNCTION(cuGraphRetainUserObject);
  TILEWRIGHT_DRIVER_FUNCTION(cuGraphUpload);
  TILEWRIGHT_DRIVER_FUNCTION(cuUserObjectCreate);

  TILEWRIGHT_DRIVER_FUNCTION(cuKernelGetFunction);
  TILEWRIGHT_DRIVER_FUNCTION(cuKernelSetAttribute);
  TILEWRIGHT_DRIVER_FUNCTION(cuLaunchKernelEx);
  TILEWRIGHT_DRIVER_FUNCTION(cuLibraryGetKernel);
  TILEWRIGHT_DRIVER_FUNCTION(cuLibraryLoadData);
  TILEWRIGHT_DRIVER_FUNCTION(cuLibraryUnload);
  TILEWRIGHT_DRIVER_FUNCTION(cuTensorMapEncodeIm2col);
  TILEWRIGHT_DRIVER_FUNCTION(cuTensorMapEncodeTiled);
  // NOLINTEND(bugprone-macro-parentheses, readability-identifier-naming)

  Driver() = default;
  Driver(const Driver&) = delete;
  Driver& operator=(const Driver&) = delete;

  CUdevice device(int ordinal) const;
  int attribute(CUdevice device, CUdevice_attribute which) const;
  /// The compute capability, times ten.
  int capability(CUdevice device) const;
};

#undef TILEWRIGHT_DRIVER_FUNCTION
#undef TILEWRIGHT_QUOTE

/// Loads and starts the driver at the first call. Throws as `start_driver` does.
const Driver& driver();

}  // namespace tilewright
