// The parts of the module `tilewright._native`, and what they share.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "python/native/casters.h"

namespace tilewright::python {

namespace nb = nanobind;
using nb::literals::operator""_a;

void bind_errors(nb::module_& module);
void bind_workloads(nb::module_& module);
void bind_schedule(nb::module_& module);
void bind_kernel(nb::module_& module);
void bind_tuning(nb::module_& module);
void bind_model(nb::module_& module);
void bind_command(nb::module_& module);

}  // namespace tilewright::python
