#pragma once

#include "python/native/bindings.h"
#include "tilewright/kernel.h"

namespace tilewright::python {

/// Adds the methods that take arrays.
void bind_launching(nb::module_& module, nb::class_<Kernel>& kernel);

}  // namespace tilewright::python
