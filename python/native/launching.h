#pragma once

#include <dlpack/dlpack.h>

#include "python/native/bindings.h"
#include "tilewright/kernel.h"

namespace tilewright::python {

/// That of a DLPack capsule, or of an array whose class has DLPack's C exchange API.
DLTensor view_of(nb::handle array, std::string_view name);

/// Adds the methods that take arrays.
void bind_launching(nb::module_& module, nb::class_<Kernel>& kernel);

}  // namespace tilewright::python
