#include <fmt/format.h>

#include "frontend/preset.h"
#include "frontend/spelling.h"
#include "frontend/workload.h"
#include "frontend/workload_file.h"
#include "python/native/bindings.h"
#include "support/error.h"

namespace tilewright::python {

DType type_of(nb::handle name) {
  if (name.ptr() == reinterpret_cast<PyObject*>(&PyFloat_Type) ||
      name.ptr() == reinterpret_cast<PyObject*>(&PyLong_Type)) {
    fail<InputError>("Python's float and int name no one type; say which, as in \"f32\"");
  }
  // NumPy's and JAX's scalar types are classes; all else prints as its name.
  const nb::object spelling = name.is_type() ? name.attr("__name__") : nb::borrow(name);
  const auto text = nb::cast<std::string>(nb::str(spelling));
  const std::string_view bare = std::string_view(text).substr(text.rfind('.') + 1);
  const std::optional<DType> type = parse_dtype(own_type_name(lower_case(bare)));
  if (!type) fail<InputError>("Tilewright has no type '{}'", text);
  return *type;
}

void bind_workloads(nb::module_& module) {
  nb::class_<Workload>(module, "Workload", "A computation to be tuned. Immutable.")
      .def_prop_ro("text", &Workload::text,
                   "The canonical preset line, or the program's text. `parse` reads it back.")
      .def("__str__", &Workload::text)
      .def("__repr__",
           [](const Workload& self) { return fmt::format("<Workload {}>", title_of(self)); })
      .def("__hash__",
           [](const Workload& self) { return std::hash<std::string>()(impl_of(self).canonical); })
      .def(
          "__eq__",
          [](const Workload& self, nb::handle other) {
            return nb::isinstance<Workload>(other) &&
                   impl_of(self).canonical == impl_of(nb::cast<const Workload&>(other)).canonical;
          },
          "other"_a.none())
      .def("__getstate__", &Workload::text)
      .def("__setstate__",
           [](Workload& self, std::string_view text) { new (&self) Workload(parse(text)); });

  using Words = std::vector<std::string>;
  module.def(
      "parse",
      [](std::string_view text, const Words& sizes) {
        return parse(text, parse_named_sizes(sizes));
      },
      "text"_a, "sizes"_a = nb::tuple());
  module.def(
      "read",
      [](const std::filesystem::path& path, const Words& sizes) {
        return read(path, parse_named_sizes(sizes));
      },
      "path"_a, "sizes"_a);
  module.def(
      "list_entry",
      [](const Workload& workload, int64_t count) {
        return list_entry(workload, count == 1 ? "" : fmt::format("{}  ", count));
      },
      "workload"_a, "count"_a = 1);
  module.def("preset", [](const Words& words) { return parse_preset(words); }, "words"_a);
  module.def("title_of", &title_of, "workload"_a);
  module.def("type_name", [](nb::handle type) { return to_string(type_of(type)); }, "type"_a);
}

}  // namespace tilewright::python
