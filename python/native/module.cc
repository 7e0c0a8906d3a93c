#include "python/native/bindings.h"
#include "runtime/nvrtc_library.h"
#include "support/version.h"

// NOLINTNEXTLINE(readability-identifier-naming, modernize-*, performance-*)
NB_MODULE(_native, module) {
  using namespace tilewright::python;  // NOLINT(google-build-using-namespace)
  // Kernels that a framework's caches hold outlive the module, and that is no leak.
  nb::set_leak_warnings(false);
  module.def("version", tilewright::version);
  module.def("add_nvrtc_folder", tilewright::add_nvrtc_folder, "folder"_a);
  bind_errors(module);
  bind_workloads(module);
  bind_schedule(module);
  bind_kernel(module);
  bind_tuning(module);
  bind_model(module);
  bind_command(module);
}
