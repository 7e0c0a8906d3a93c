// Device memory for the examples, so that they build without the CUDA toolkit. A real program uses
// cudaMalloc and cudaMemcpy, or its framework's tensors.
#pragma once

#include <dlfcn.h>

#include <cstddef>
#include <stdexcept>
#include <string>
#include <vector>

/// Calls a function of the CUDA driver by its name.
template <typename... Arguments>
void call_driver(const std::string& name, Arguments... arguments) {
  static void* library = dlopen("libcuda.so.1", RTLD_NOW);
  void* function = library != nullptr ? dlsym(library, name.c_str()) : nullptr;
  if (function == nullptr || reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) != 0) {
    throw std::runtime_error(name + " failed");
  }
}

/// Makes the first GPU's primary context current, as `cudaSetDevice(0)` does.
inline void use_first_gpu() {
  int device = 0;
  void* context = nullptr;
  call_driver("cuInit", 0U);
  call_driver("cuDeviceGet", &device, 0);
  call_driver("cuDevicePrimaryCtxRetain", &context, device);
  call_driver("cuCtxSetCurrent", context);
}

/// Copies an array to the device, where it stays until the process ends.
template <typename T>
T* to_device(const std::vector<T>& values) {
  T* address = nullptr;
  call_driver("cuMemAlloc_v2", &address, values.size() * sizeof(T));
  call_driver("cuMemcpyHtoD_v2", address, values.data(), values.size() * sizeof(T));
  return address;
}

/// Waits for the default stream, and copies an array back.
template <typename T>
std::vector<T> to_host(const T* address, std::size_t count) {
  std::vector<T> values(count);
  call_driver("cuMemcpyDtoH_v2", values.data(), address, count * sizeof(T));
  return values;
}
