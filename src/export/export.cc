// The exported source: the kernels, then the checks and the dispatch that Kernel does at a launch.
#include "export/export.h"

#include <algorithm>

#include "export/dialect.h"
#include "ir/target.h"
#include "runtime/arguments.h"
#include "support/text.h"

namespace tilewright {
namespace {

using exporting::Dialect;
using exporting::host_code;
using exporting::Interface;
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

/// The function `run_POSITION`, which checks what this plan alone asks for, and runs it.
std::string print_run(const kir::Plan& plan, size_t position, std::string_view statements,
                      Refusals& refusals) {
  std::string text = fmt::format(
      "\nstatic int run_{}(void* const* tensors, const int64_t* bytes, const int64_t* sizes,\n"
      "                 void* workspace, void* stream) {{\n",
      position);
  std::vector<std::string> arrays;
  for (const kir::Global& tensor : tensors_of(plan)) {
    text += refusals.refuse_if(fmt::format("bytes[{0}] != 0 && (uintptr_t)tensors[{0}] % {1} != 0",
                                           arrays.size(), alignment_of(tensor)),
                               fmt::format("this kernel needs '{}' at a multiple of {} bytes",
                                           tensor.memory->name, alignment_of(tensor)));
    arrays.push_back(fmt::format("tensors[{}]", arrays.size()));
  }
  const std::vector<int64_t> offsets = workspace_offsets(plan);
  if (offsets.back() > 0) {
    text += refusals.refuse_if("!workspace", "this kernel needs a workspace");
    text += refusals.refuse_if(
        fmt::format("(uintptr_t)workspace % {} != 0", kWorkspaceAlignment),
        fmt::format("the workspace must be at a multiple of {} bytes", kWorkspaceAlignment));
  }
  for (const int64_t offset : std::span(offsets).first(offsets.size() - 1)) {
    arrays.push_back(offset == 0 ? "workspace" : fmt::format("(char*)workspace + {}", offset));
  }
  return text + fmt::format(
                    "  void* arrays[] = {{{}}};\n"
                    "  (void)arrays, (void)sizes, (void)workspace, (void)stream;\n{}}}\n",
                    join(arrays, ", "), statements);
}

std::string print_overlap_checks(const Export& exported, int64_t workspace, Refusals& refusals) {
  const std::span<const kir::Global> tensors = tensors_of(exported.plans.back());
  std::string text;
  for (size_t second = 0; second < tensors.size(); ++second) {
    const std::string& name = tensors[second].memory->name;
    if (workspace > 0) {
      text += refusals.refuse_if(
          fmt::format("workspace && overlap(tensors[{0}], bytes[{0}], workspace, {1})", second,
                      workspace),
          fmt::format("{} overlaps the workspace", name));
    }
    for (size_t first = 0; tensors[second].role == BufferRole::kOutput && first < second; ++first) {
      std::string condition =
          fmt::format("overlap(tensors[{0}], bytes[{0}], tensors[{1}], bytes[{1}])", first, second);
      std::string message =
          fmt::format("the output {} overlaps {}", name, tensors[first].memory->name);
      if (std::ranges::count(exported.in_place, std::pair(first, second)) > 0) {
        condition.insert(0, fmt::format("tensors[{}] != tensors[{}] && ", first, second));
        message += " in part";
      }
      text += refusals.refuse_if(condition, message);
    }
  }
  return text;
}

/// The checks that every plan shares. They leave the array `bytes`.
std::string print_checks(const Export& exported, int64_t workspace, Refusals& refusals) {
  const kir::Plan& whole = exported.plans.back();
  const std::span<const kir::Global> tensors = tensors_of(whole);
  std::string text = refusals.refuse_if(whole.sizes.empty() ? "!tensors" : "!tensors || !sizes",
                                        "an array of arguments is null");
  for (size_t i = 0; i < whole.sizes.size(); ++i) {
    const auto& [variable, range] = whole.sizes[i];
    text += refusals.refuse_if(
        fmt::format("sizes[{0}] < {1} || sizes[{0}] > {2}", i, range.min, range.max),
        fmt::format("size {} is outside its range {}..{}", variable->name, range.min, range.max));
  }
  text += "  const int64_t bytes[] = {\n";
  for (const kir::Global& tensor : tensors) {
    text += fmt::format("      {},\n", bytes_spanned(whole, tensor));
  }
  text += "  };\n";
  for (size_t i = 0; i < tensors.size(); ++i) {
    text += refusals.refuse_if(fmt::format("bytes[{0}] != 0 && !tensors[{0}]", i),
                               fmt::format("the pointer to '{}' is null", tensors[i].memory->name));
  }
  return text + print_overlap_checks(exported, workspace, refusals);
}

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
  const auto untyped = [](const std::string& name) { return "(void*)" + name; };
  std::string text =
      fmt::format("  void* const tensors[] = {{{}}};\n", join(interface.tensors, ", ", untyped));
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

  int64_t workspace = 0;
  std::string launcher;
  for (size_t i = 0; i < plans.size(); ++i) {
    workspace = std::max(workspace, workspace_bytes(plans[i]));
    launcher += print_run(plans[i], i, dialect.runs[i], refusals);
  }
  const auto define = [&](std::string_view head, std::string_view body) {
    launcher += fmt::format("\n{} {{\n{}}}\n", head, body);
  };
  define(interface.launch_array,
         print_checks(exported, workspace, refusals) + print_dispatch(exported));
  define(interface.launch, print_forwarding(exported, interface));
  define(interface.workspace_bytes, fmt::format("  return {};\n", workspace));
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
          workspace};
}

}  // namespace tilewright
