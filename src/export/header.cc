#include "export/dialect.h"

#include <algorithm>
#include <set>

#include "ir/kernel_printer.h"
#include "runtime/arguments.h"
#include "support/text.h"

namespace tilewright::exporting {
namespace {

constexpr std::string_view kHeaderText = R"({banner}
{about}#ifndef TILEWRIGHT_EXPORT_{name}_H
#define TILEWRIGHT_EXPORT_{name}_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

// The memory that each launch in flight needs for itself, at a multiple of {alignment} bytes and with any
// contents. If this is 0, the workspace may be null.
{workspace_bytes};

{preparing}{launching}//
// Returns 0 on success. Arguments that it cannot serve get a negative status, and nothing is run.
// Any number of threads may call it at once, and it allocates nothing.
//
{arguments}{launch};

// The same, with the tensors and the sizes in that order in two arrays.
{launch_array};

// What a status means, as text that lasts for ever.
{error};

#ifdef __cplusplus
}}
#endif

#endif
)";

constexpr std::string_view kPreparingText =
    R"(// The memory that holds the prepared constants, at a multiple of {alignment} bytes. It serves all sizes.
{prepared_bytes};

// Reads the constants into that memory, in the form that the kernels want. It runs and returns as a
// launch does. Once its work is done, the constants may be freed.
//
{arguments}{prepare};

)";

/// An expression for people, with the sizes under their parameters' names.
std::string shown(const kir::Plan& plan, const Interface& interface, const kir::Expr& expr) {
  std::string text = host_code(plan, expr);
  for (size_t i = 0; i < interface.sizes.size(); ++i) {
    const std::string element = fmt::format("sizes[{}]", i);
    for (size_t at = text.find(element); at != std::string::npos; at = text.find(element)) {
      text.replace(at, element.size(), interface.sizes[i]);
    }
  }
  return text;
}

std::string describe_tensor(const Export& exported, const Interface& interface,
                            const Pointer& pointer) {
  if (!pointer.global) {
    return fmt::format("  {0}: {1}_prepared_bytes() bytes, which {1}_prepare fills\n",
                       pointer.parameter, exported.name);
  }
  const kir::Plan& whole = exported.plans.back();
  const auto show = [&](const kir::Expr& expr) { return shown(whole, interface, expr); };
  const kir::Global& global = whole.globals[*pointer.global];
  std::string text = fmt::format("  {}: ", pointer.parameter);
  if (global.coding) {
    std::vector<kir::Expr> declared = global.shape;
    if (is_packed(global.coding)) declared.back() = declared.back() * 2;
    text += fmt::format("{}[{}]{}, as ", to_string(*global.coding), join(declared, ", ", show),
                        is_packed(global.coding) ? ", two to a byte, the low half first" : "");
  }
  text += fmt::format("{}[{}]", to_string(global.memory->type), join(global.shape, ", ", show));
  if (!global.shape.empty()) {
    text += fmt::format(" with the strides [{}]", join(global.strides, ", ", show));
  }
  text += fmt::format(", at a multiple of {} bytes\n", alignment_in_all(exported, pointer));
  if (global.row_count) {
    const auto count = std::ranges::find(whole.globals, global.row_count, &kir::Global::memory);
    text += fmt::format(
        "    Only its first {} rows are written, as far as they fit\n",
        interface.tensors[interface.position_of(count - whole.globals.begin())].parameter);
  }
  return text;
}

std::string describe_arguments(const Export& exported, const Interface& interface) {
  const auto describe = [&](const Pointer& one) {
    return describe_tensor(exported, interface, one);
  };
  std::string text = join(interface.tensors, "", describe);
  for (size_t i = 0; i < interface.sizes.size(); ++i) {
    const Interval range = exported.plans.back().sizes[i].range;
    text += fmt::format("  {}: from {} to {}\n", interface.sizes[i], range.min, range.max);
  }
  for (const Pointer& input : interface.tensors) {
    for (const Pointer& output : interface.tensors) {
      if (!may_be_in_place(exported, input, output)) continue;
      text += fmt::format("  {} may be the very memory of {}\n", output.parameter, input.parameter);
    }
  }
  return comment(text);
}

std::string describe_preparing(const Export& exported, const Interface& interface) {
  if (interface.constants.empty()) return "";
  const auto describe = [&](const Pointer& one) {
    return describe_tensor(exported, interface, one);
  };
  return fmt::format(kPreparingText, fmt::arg("alignment", kWorkspaceAlignment),
                     fmt::arg("prepared_bytes", interface.prepared_bytes),
                     fmt::arg("arguments", comment(join(interface.constants, "", describe))),
                     fmt::arg("prepare", interface.prepare));
}

std::string declare_pointers(std::span<const Pointer> pointers) {
  return join(pointers, "", [](const Pointer& pointer) {
    return fmt::format("\n    {}void* {},", pointer.is_written ? "" : "const ", pointer.parameter);
  });
}

}  // namespace

int64_t alignment_in_all(const Export& exported, const Pointer& pointer) {
  if (!pointer.global) return kWorkspaceAlignment;
  int64_t alignment = 1;
  for (const kir::Plan& plan : exported.plans) {
    alignment = std::max(alignment, alignment_of(plan.globals[*pointer.global]));
  }
  return alignment;
}

bool may_be_in_place(const Export& exported, const Pointer& input, const Pointer& output) {
  return input.global && output.global &&
         std::ranges::count(exported.in_place, std::pair(*input.global, *output.global)) > 0;
}

Interface::Interface(const Export& exported) {
  // With its prefix, no name of a user's is a keyword or a macro.
  std::set<std::string> taken;
  const auto parameter = [&](std::string_view prefix, std::string_view hint) {
    const std::string stem = fmt::format("{}_{}", prefix, kir::identifier_from(hint));
    std::string name = stem;
    for (int copy = 2; !taken.insert(name).second; ++copy) name = fmt::format("{}_{}", stem, copy);
    return name;
  };
  const std::span<const kir::Global> globals = tensors_of(exported.plans.back());
  for (size_t i = 0; i < globals.size(); ++i) {
    const bool is_output = globals[i].role == BufferRole::kOutput;
    (globals[i].is_constant ? constants : tensors)
        .push_back({parameter(is_output ? "out" : "in", globals[i].memory->name), i, is_output});
  }
  if (!constants.empty()) {
    tensors.insert(std::ranges::find_if(tensors, &Pointer::is_written), {.parameter = "prepared"});
    constants.push_back({.parameter = "prepared", .is_written = true});
  }
  std::string parameters = declare_pointers(tensors);
  for (const kir::Size& size : exported.plans.back().sizes) {
    sizes.push_back(parameter("dim", size.variable->name));
    parameters += fmt::format("\n    int64_t {},", sizes.back());
  }

  const std::string& name = exported.name;
  constexpr std::string_view kLast = "void* workspace, void* stream";
  workspace_bytes = fmt::format("size_t {}_workspace_bytes(void)", name);
  prepared_bytes = fmt::format("size_t {}_prepared_bytes(void)", name);
  prepare = fmt::format("int {}_prepare({}\n    void* stream)", name, declare_pointers(constants));
  launch = fmt::format("int {}_launch({}\n    {})", name, parameters, kLast);
  launch_array = fmt::format(
      "int {}_launch_array(\n    void* const* tensors, const int64_t* sizes, {})", name, kLast);
  error = fmt::format("const char* {}_error(int status)", name);
}

size_t Interface::position_of(std::optional<size_t> global) const {
  return std::ranges::find(tensors, global, &Pointer::global) - tensors.begin();
}

std::string print_header(const Export& exported, const Interface& interface,
                         const Dialect& dialect) {
  const std::string about =
      fmt::format("\n{}\n\nBuild with: {} {} -c {}{}\n{}", exported.description, dialect.compiler,
                  join(dialect.flags, " "), exported.name, dialect.extension, dialect.building);
  return fmt::format(
      kHeaderText, fmt::arg("banner", kExportBanner), fmt::arg("about", comment(about)),
      fmt::arg("name", exported.name), fmt::arg("alignment", kWorkspaceAlignment),
      fmt::arg("workspace_bytes", interface.workspace_bytes),
      fmt::arg("preparing", describe_preparing(exported, interface)),
      fmt::arg("launching", comment(dialect.launching)),
      fmt::arg("arguments", describe_arguments(exported, interface)),
      fmt::arg("launch", interface.launch), fmt::arg("launch_array", interface.launch_array),
      fmt::arg("error", interface.error));
}

}  // namespace tilewright::exporting
