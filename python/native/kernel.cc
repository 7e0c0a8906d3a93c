// What a Kernel says of itself, and its pickle.

#include "search/api/kernel.h"

#include <nanobind/stl/tuple.h>

#include <algorithm>

#include "python/native/crossing.h"
#include "python/native/launching.h"
#include "runtime/dlpack.h"
#include "search/api/load.h"
#include "support/error.h"

namespace tilewright::python {
namespace {

using Ends = std::pair<int64_t, int64_t>;

/// As tilewright/torch/_operator.py knows them.
const char* operator_name(kir::IntOp op) {
  switch (op) {
    case kir::IntOp::kAdd:
      return "+";
    case kir::IntOp::kSub:
      return "-";
    case kir::IntOp::kMul:
      return "*";
    case kir::IntOp::kDiv:
      return "//";
    case kir::IntOp::kMod:
      return "%";
    case kir::IntOp::kMin:
      return "min";
    default:
      bug("an extent or a stride has only the arithmetic of sizes");
  }
}

/// A number, ("size", its position), or (an operator, two such formulas).
nb::object formula_of(const kir::Plan& plan, const kir::Expr& expr) {
  if (const std::optional<int64_t> constant = expr.as_int()) return nb::int_(*constant);
  if (const auto* variable = expr.as<kir::Variable>()) {
    const auto size = std::ranges::find(plan.sizes, *variable, &kir::Size::variable);
    return nb::make_tuple("size", size - plan.sizes.begin());
  }
  const auto* arithmetic = expr.as<kir::Arithmetic>();
  ensure(arithmetic != nullptr, "a plan's expressions are arithmetic");
  nb::object first = formula_of(plan, arithmetic->operands[0]);
  if (arithmetic->op == kir::IntOp::kResize) return first;
  return nb::make_tuple(operator_name(arithmetic->op), first,
                        formula_of(plan, arithmetic->operands[1]));
}

/// As `Declared` in tilewright/_kernel.py.
using DeclaredTensor = std::tuple<std::string, bool, std::string_view, std::vector<nb::object>,
                                  std::vector<nb::object>, std::optional<std::string>, bool,
                                  std::optional<std::string_view>>;

std::vector<DeclaredTensor> declared_tensors(const Kernel& kernel) {
  const kir::Plan& plan = plan_of(kernel);
  const auto formulas_of = [&](const std::vector<kir::Expr>& exprs) {
    std::vector<nb::object> formulas(exprs.size());
    std::ranges::transform(exprs, formulas.begin(),
                           [&](const kir::Expr& expr) { return formula_of(plan, expr); });
    return formulas;
  };
  std::vector<DeclaredTensor> tensors;
  for (const kir::Global& global : tensors_of(plan)) {
    tensors.emplace_back(
        global.memory->name, global.role == BufferRole::kOutput, to_string(global.memory->type),
        formulas_of(global.shape), formulas_of(global.strides),
        global.row_count ? std::optional(global.row_count->name) : std::nullopt, global.is_constant,
        global.coding ? std::optional(to_string(*global.coding)) : std::nullopt);
  }
  return tensors;
}

std::vector<Ends> ranges_of_sizes(const Kernel& kernel) {
  std::vector<Ends> ranges;
  for (const auto& [variable, range] : plan_of(kernel).sizes) {
    ranges.emplace_back(range.min, range.max);
  }
  return ranges;
}

/// Each SizeSource of a launch that is given the first `count` tensors.
std::vector<std::tuple<size_t, size_t, size_t>> size_sources(const Kernel& kernel, size_t count) {
  const kir::Plan& plan = plan_of(kernel);
  std::vector<int64_t> sizes(plan.sizes.size());
  std::ranges::transform(ranges_of_sizes(kernel), sizes.begin(), &Ends::second);
  std::vector<std::vector<int64_t>> shapes(std::min(count, plan.globals.size()));
  std::vector<detail::Described> largest(shapes.size());
  std::vector<const detail::Described*> pointers(shapes.size());
  for (size_t i = 0; i < shapes.size(); ++i) {
    for (const kir::Expr& extent : plan.globals[i].shape) {
      shapes[i].push_back(plan.evaluate(extent, sizes));
    }
    largest[i] = {.rank = static_cast<int>(shapes[i].size()), .shape = shapes[i].data()};
    pointers[i] = &largest[i];
  }
  std::vector<SizeSource> sources;
  read_sizes(plan, pointers, sizes, &sources);
  std::vector<std::tuple<size_t, size_t, size_t>> tuples(sources.size());
  std::ranges::transform(sources, tuples.begin(), [](const SizeSource& source) {
    return std::tuple(source.size, source.tensor, source.axis);
  });
  return tuples;
}

/// A SavedKernel.
using Pickle = std::tuple<std::vector<std::pair<std::string, std::vector<Ends>>>, size_t, Origin>;

Pickle pickled(const Kernel& kernel) {
  const SavedKernel saved = save_kernel(kernel);
  Pickle pickle{{}, saved.axis, saved.origin};
  for (const SavedKernel::Part& part : saved.parts) {
    auto& serves = std::get<0>(pickle).emplace_back(part.trace, std::vector<Ends>()).second;
    for (const Interval& sizes : part.serves) serves.emplace_back(sizes.min, sizes.max);
  }
  return pickle;
}

Kernel unpickled(const Pickle& pickle) {
  const auto& [parts, axis, origin] = pickle;
  SavedKernel saved{.axis = axis, .origin = origin};
  for (const auto& [trace, serves] : parts) {
    saved.parts.push_back({trace});
    for (const auto& [least, largest] : serves)
      saved.parts.back().serves.push_back({least, largest});
  }
  return call_library([&] { return restore_kernel(saved); });
}

}  // namespace

void bind_kernel(nb::module_& module) {
  nb::enum_<Origin>(module, "Origin", "Where a kernel's schedule came from.")
      .value("TUNED", Origin::kTuned)
      .value("OTHER_CARD", Origin::kOtherCard)
      .value("DEFAULT", Origin::kDefault)
      .value("GIVEN", Origin::kGiven);

  nb::class_<Kernel> kernel(module, "Kernel");
  bind_launching(module, kernel);
  kernel.def("origin", &Kernel::origin)
      .def("schedule", &Kernel::schedule, "sizes"_a, nb::rv_policy::copy)
      .def("source", &Kernel::source, "sizes"_a)
      .def("tensors", declared_tensors)
      .def("ranges", ranges_of_sizes)
      .def("size_sources", size_sources, "tensors"_a)
      .def("__getstate__", pickled)
      .def("__setstate__",
           [](Kernel& self, const Pickle& pickle) { new (&self) Kernel(unpickled(pickle)); })
      .def(
          "check",
          [](const Kernel& self, bool simulate, const std::vector<int64_t>& sizes) {
            CheckResult result = call_library([&] { return check(self, {simulate, sizes}); });
            return std::pair(std::move(result.failure), result.microseconds);
          },
          "simulate"_a, "sizes"_a);

  module.def(
      "build",
      [](Schedule schedule) { return call_library([&] { return build(std::move(schedule)); }); },
      "schedule"_a);
  module.def(
      "has_gpu", [] { return call_library(has_gpu); },
      "Whether this machine has a CUDA driver and a GPU.");
}

}  // namespace tilewright::python
