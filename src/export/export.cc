// The exported source: the kernels, then the checks and the dispatch that Kernel does at a launch.
#include "export/export.h"

#include <algorithm>

#include "export/dialect.h"
#include "ir/target.h"
#include "runtime/arguments.h"
#include "runtime/preparation.h"
#include "support/map_to_vector.h"
#include "support/text.h"

namespace tilewright {
namespace {

using exporting::Dialect;
using exporting::host_code;
using exporting::Interface;
using exporting::Pointer;
using exporting::Refusals;

constexpr size_t kLongestExportName = 128;

constexpr std::string_view kLesser = R"(
static int64_t lesser(int64_t a, int64_t b) { return a < b ? a : b; }
)";

constexpr std::string_view kOverlap = R"(
static int overlap(const void* a, int64_t a_bytes, const void* b, int64_t b_bytes) {
  return a_bytes != 0 && b_bytes != 0 && (uintptr_t)a < (uintptr_t)b + (uintptr_t)b_bytes &&
         (uintptr_t)b < (uintptr_t)a + (uintptr_t)a_bytes;
}
)";

/// As Plan::span, in bytes.
std::string bytes_spanned(const kir::Plan& plan, const kir::Global& global) {
  kir::Expr span = 1;
  std::vector<std::string> emptiness;
  for (size_t axis = 0; axis < global.shape.size(); ++axis) {
    const kir::Expr& extent = global.shape[axis];
    if (extent.as_int() == 0) return "0";
    if (!extent.as_int()) emptiness.push_back(host_code(plan, kir::equal(extent, 0)));
    span = span + ((extent - 1) * global.strides[axis]);
  }
  const std::string bytes = host_code(plan, span * byte_size(global.memory->type));
  return emptiness.empty() ? bytes : fmt::format("{} ? 0 : {}", join(emptiness, " || "), bytes);
}

std::string offset_from(std::string_view memory, int64_t offset) {
  return offset == 0 ? std::string(memory) : fmt::format("(char*){} + {}", memory, offset);
}

std::string declare_tensors(std::span<const Pointer> pointers) {
  const auto untyped = [](const Pointer& pointer) { return "(void*)" + pointer.parameter; };
  return fmt::format("  void* const tensors[] = {{{}}};\n", join(pointers, ", ", untyped));
}

/// Prints the host's functions. Where there are constants, the kernels that prepare run apart from
/// the others. Else a launch runs both, and what they prepare lies in the workspace.
class LauncherPrinter {
 public:
  LauncherPrinter(const Export& exported, const Interface& interface, const Dialect& dialect,
                  Refusals& refusals)
      : exported_(exported),
        interface_(interface),
        dialect_(dialect),
        refusals_(refusals),
        layout_(map_to_vector(exported.plans, [](const kir::Plan& plan) { return &plan; })) {
    for (const kir::Plan& plan : exported.plans) {
      workspace_ = std::max(workspace_, workspace_of(plan));
    }
  }

  int64_t workspace() const { return workspace_; }
  int64_t prepared_bytes() const { return has_constants() ? layout_.bytes : 0; }

  /// The function `run_POSITION`, which checks what that plan alone asks for, and runs it.
  std::string run_function(size_t position) const {
    const kir::Plan& plan = exported_.plans[position];
    std::string text = fmt::format(
        "\nstatic int run_{}(void* const* tensors, const int64_t* bytes, const int64_t* sizes,\n"
        "                 void* workspace, void* stream) {{\n",
        position);
    for (size_t i = 0; i < interface_.tensors.size(); ++i) {
      const std::optional<size_t> global = interface_.tensors[i].global;
      text += check_alignment(i, interface_.tensors[i],
                              global ? alignment_of(plan.globals[*global]) : kWorkspaceAlignment);
    }
    if (workspace_of(plan) > 0) {
      text += refusals_.refuse_if("!workspace", "this kernel needs a workspace");
      text += refusals_.refuse_if(
          fmt::format("(uintptr_t)workspace % {} != 0", kWorkspaceAlignment),
          fmt::format("the workspace must be at a multiple of {} bytes", kWorkspaceAlignment));
    }
    const std::string prepared = fmt::format("tensors[{}]", interface_.position_of(std::nullopt));
    std::vector<std::string> arrays;
    for (size_t i = 0; i < layout_.copies.size(); ++i) {
      if (!plan.globals[i].is_constant) {
        arrays.push_back(fmt::format("tensors[{}]", interface_.position_of(i)));
      } else {
        arrays.push_back(layout_.copies[i] ? offset_from(prepared, layout_.copies[i]->offset)
                                           : "NULL");
      }
    }
    return text + fmt::format(
                      "{}  (void)arrays, (void)sizes, (void)workspace, (void)stream;\n{}{}"
                      "  return 0;\n}}\n",
                      declare_arrays(position, std::move(arrays), prepared, "workspace"),
                      has_constants() ? "" : dialect_.preparations[position],
                      dialect_.runs[position]);
  }

  /// The checks that every plan's launch shares. They leave the array `bytes`.
  std::string launch_checks() const {
    const std::vector<kir::Size>& sizes = exported_.plans.back().sizes;
    std::string text = refusals_.refuse_if(sizes.empty() ? "!tensors" : "!tensors || !sizes",
                                           "an array of arguments is null");
    for (size_t i = 0; i < sizes.size(); ++i) {
      const auto& [variable, range] = sizes[i];
      text += refusals_.refuse_if(
          fmt::format("sizes[{0}] < {1} || sizes[{0}] > {2}", i, range.min, range.max),
          fmt::format("size {} is outside its range {}..{}", variable->name, range.min, range.max));
    }
    return text + check_pointers(interface_.tensors, workspace_);
  }

  /// As Kernel::prepare.
  std::string prepare_body() const {
    const std::vector<Pointer>& pointers = interface_.constants;
    std::string text = declare_tensors(pointers) + check_pointers(pointers, 0);
    for (size_t i = 0; i < pointers.size(); ++i) {
      text += check_alignment(i, pointers[i], alignment_in_all(exported_, pointers[i]));
    }
    std::vector<std::string> arrays(layout_.copies.size(), "NULL");
    for (size_t i = 0; i + 1 < pointers.size(); ++i) {
      const size_t global = pointers[i].global.value();
      arrays[global] = fmt::format("tensors[{}]", i);
      if (const auto& copy = layout_.copies[global]; copy && copy->bytes > 0) {
        text += fmt::format(fmt::runtime(dialect_.copy), offset_from("prepared", copy->offset),
                            arrays[global], copy->bytes);
      }
    }
    const std::vector<kir::Size>& sizes = exported_.plans.back().sizes;
    const auto least = [](const kir::Size& size) { return size.range.min; };
    text += fmt::format("  const int64_t sizes[] = {{{}}};\n  (void)sizes, (void)stream;\n",
                        sizes.empty() ? "0" : join(sizes, ", ", least));
    for (size_t i = 0; i < layout_.regions.size(); ++i) {
      if (!layout_.regions[i].is_own) continue;
      text += fmt::format("  {{\n{}{}  }}\n", declare_arrays(i, arrays, "prepared", ""),
                          dialect_.preparations[i]);
    }
    return text + "  return 0;\n";
  }

 private:
  bool has_constants() const { return !interface_.constants.empty(); }

  int64_t workspace_of(const kir::Plan& plan) const {
    return has_constants() ? launch_workspace_bytes(plan) : workspace_bytes(plan);
  }

  std::string name_of(const Pointer& pointer) const {
    if (!pointer.global) return pointer.parameter;
    return exported_.plans.back().globals[*pointer.global].memory->name;
  }

  /// `arrays` has the addresses of the plan's tensors, and its temporaries follow. With no
  /// `workspace`, those that would lie there are null.
  std::string declare_arrays(size_t position, std::vector<std::string> arrays,
                             std::string_view prepared, std::string_view workspace) const {
    const kir::Plan& plan = exported_.plans[position];
    const std::vector<int64_t> offsets = workspace_offsets(plan);
    const int64_t shift = layout_.regions[position].offset - launch_workspace_bytes(plan);
    for (const int64_t offset : std::span(offsets).first(offsets.size() - 1)) {
      if (has_constants() && plan.globals[arrays.size()].is_constant) {
        arrays.push_back(offset_from(prepared, offset + shift));
      } else {
        arrays.push_back(workspace.empty() ? "NULL" : offset_from(workspace, offset));
      }
    }
    return fmt::format("  void* arrays[] = {{{}}};\n", join(arrays, ", "));
  }

  std::string check_alignment(size_t i, const Pointer& pointer, int64_t alignment) const {
    return refusals_.refuse_if(
        fmt::format("bytes[{0}] != 0 && (uintptr_t)tensors[{0}] % {1} != 0", i, alignment),
        fmt::format("this kernel needs '{}' at a multiple of {} bytes", name_of(pointer),
                    alignment));
  }

  /// Of the array `tensors`, for null and for overlap. It leaves the array `bytes`.
  std::string check_pointers(std::span<const Pointer> pointers, int64_t workspace) const {
    const kir::Plan& whole = exported_.plans.back();
    std::string text = "  const int64_t bytes[] = {\n";
    for (const Pointer& pointer : pointers) {
      text += fmt::format("      {},\n", pointer.global
                                             ? bytes_spanned(whole, whole.globals[*pointer.global])
                                             : std::to_string(layout_.bytes));
    }
    text += "  };\n";
    for (size_t i = 0; i < pointers.size(); ++i) {
      text += refusals_.refuse_if(fmt::format("bytes[{0}] != 0 && !tensors[{0}]", i),
                                  fmt::format("the pointer to '{}' is null", name_of(pointers[i])));
    }
    for (size_t second = 0; second < pointers.size(); ++second) {
      const std::string name = name_of(pointers[second]);
      if (workspace > 0) {
        text += refusals_.refuse_if(
            fmt::format("workspace && overlap(tensors[{0}], bytes[{0}], workspace, {1})", second,
                        workspace),
            fmt::format("{} overlaps the workspace", name));
      }
      for (size_t first = 0; pointers[second].is_written && first < second; ++first) {
        std::string condition = fmt::format(
            "overlap(tensors[{0}], bytes[{0}], tensors[{1}], bytes[{1}])", first, second);
        std::string message =
            fmt::format("the output {} overlaps {}", name, name_of(pointers[first]));
        if (may_be_in_place(exported_, pointers[first], pointers[second])) {
          condition.insert(0, fmt::format("tensors[{}] != tensors[{}] && ", first, second));
          message += " in part";
        }
        text += refusals_.refuse_if(condition, message);
      }
    }
    return text;
  }

  const Export& exported_;
  const Interface& interface_;
  const Dialect& dialect_;
  Refusals& refusals_;
  PreparedLayout layout_;
  int64_t workspace_ = 0;
};

std::string print_dispatch(const Export& exported) {
  const auto run = [](size_t position) {
    return fmt::format("return run_{}(tensors, bytes, sizes, workspace, stream);\n", position);
  };
  const auto holds = [&](const Interval& sizes) {
    return fmt::format("(sizes[{0}] >= {1} && sizes[{0}] <= {2})", exported.axis, sizes.min,
                       sizes.max);
  };
  const size_t last = exported.plans.size() - 1;
  std::string text;
  for (size_t i = 0; i < last; ++i) {
    text += fmt::format("  if ({})\n    {}", join(exported.serves.at(i), " || ", holds), run(i));
  }
  return text + "  " + run(last);
}

std::string print_forwarding(const Export& exported, const Interface& interface) {
  std::string text = declare_tensors(interface.tensors);
  if (!interface.sizes.empty()) {
    text += fmt::format("  const int64_t sizes[] = {{{}}};\n", join(interface.sizes, ", "));
  }
  return text + fmt::format("  return {}_launch_array(tensors, {}, workspace, stream);\n",
                            exported.name, interface.sizes.empty() ? "NULL" : "sizes");
}

/// With kernels named after the export, which is what a profiler shows.
std::vector<kir::Plan> renamed_plans(const Export& exported) {
  std::vector<kir::Plan> plans = exported.plans;
  int count = 0;
  for (kir::Plan& plan : plans) {
    for (kir::Kernel& kernel : plan.kernels) {
      kernel.name = fmt::format("{}_kernel_{}", exported.name, count++);
    }
  }
  return plans;
}

}  // namespace

void check_export_name(std::string_view name) {
  const auto is_letter = [](char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); };
  const auto is_part = [&](char c) { return is_letter(c) || (c >= '0' && c <= '9') || c == '_'; };
  if (name.empty() || name.size() > kLongestExportName || !is_letter(name.front()) ||
      !std::ranges::all_of(name, is_part)) {
    fail<InputError>(
        "an export's name is a letter and then letters, digits and underscores, at most {} in all; "
        "'{}' is not",
        kLongestExportName, name);
  }
}

ExportedFiles print_export(const Export& exported) {
  check_export_name(exported.name);
  const std::vector<kir::Plan> plans = renamed_plans(exported);
  Refusals refusals;
  const Dialect dialect = is_cpu(plans.front().arch) ? exporting::c_dialect(plans)
                                                     : exporting::cuda_dialect(plans, refusals);
  const Interface interface(exported);
  const LauncherPrinter printer(exported, interface, dialect, refusals);

  std::string launcher;
  for (size_t i = 0; i < plans.size(); ++i) launcher += printer.run_function(i);
  const auto define = [&](std::string_view head, std::string_view body) {
    launcher += fmt::format("\n{} {{\n{}}}\n", head, body);
  };
  define(interface.launch_array, printer.launch_checks() + print_dispatch(exported));
  define(interface.launch, print_forwarding(exported, interface));
  define(interface.workspace_bytes, fmt::format("  return {};\n", printer.workspace()));
  if (!interface.constants.empty()) {
    define(interface.prepared_bytes, fmt::format("  return {};\n", printer.prepared_bytes()));
    define(interface.prepare, printer.prepare_body());
  }
  define(interface.error, fmt::format("{}  return {};\n", refusals.cases(), dialect.other_error));

  const auto if_called = [&](std::string_view call, std::string_view definition) {
    return launcher.find(call) != std::string::npos ? definition : "";
  };
  // The kernels come before any header, whose macros might be their variables' names.
  const std::string header = exported.name + ".h";
  std::string source = fmt::format(
      "{6} {0} says how to build and call it.\n{1}\n#include \"{0}\"\n"
      "{2}{3}{4}{5}",
      header, dialect.kernels, dialect.helpers, if_called("lesser(", kLesser),
      if_called("overlap(", kOverlap), launcher, kExportBanner);
  return {{header, exporting::print_header(exported, interface, dialect)},
          {exported.name + dialect.extension, std::move(source)},
          dialect.flags,
          printer.workspace(),
          printer.prepared_bytes()};
}

}  // namespace tilewright
