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

{launching}//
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

std::string describe_arguments(const Export& exported, const Interface& interface) {
  const kir::Plan& whole = exported.plans.back();
  const auto show = [&](const kir::Expr& expr) { return shown(whole, interface, expr); };
  std::string text;
  for (size_t i = 0; i < interface.tensors.size(); ++i) {
    int64_t alignment = 1;
    for (const kir::Plan& plan : exported.plans) {
      alignment = std::max(alignment, alignment_of(plan.globals[i]));
    }
    const kir::Global& global = whole.globals[i];
    text += fmt::format("  {}: {}[{}]", interface.tensors[i], to_string(global.memory->type),
                        join(global.shape, ", ", show));
    if (!global.shape.empty()) {
      text += fmt::format(" with the strides [{}]", join(global.strides, ", ", show));
    }
    text += fmt::format(", at a multiple of {} bytes\n", alignment);
    if (global.row_count) {
      const auto count = std::ranges::find(whole.globals, global.row_count, &kir::Global::memory);
      text += fmt::format("    Only its first {} rows are written, as far as they fit\n",
                          interface.tensors.at(count - whole.globals.begin()));
    }
  }
  for (size_t i = 0; i < interface.sizes.size(); ++i) {
    const Interval range = whole.sizes[i].range;
    text += fmt::format("  {}: from {} to {}\n", interface.sizes[i], range.min, range.max);
  }
  for (const auto& [input, output] : exported.in_place) {
    text += fmt::format("  {} may be the very memory of {}\n", interface.tensors[output],
                        interface.tensors[input]);
  }
  return comment(text);
}

}  // namespace

Interface::Interface(const Export& exported) {
  // With its prefix, no name of a user's is a keyword or a macro.
  std::set<std::string> taken;
  const auto parameter = [&](std::string_view prefix, std::string_view hint) {
    const std::string stem = fmt::format("{}_{}", prefix, kir::identifier_from(hint));
    std::string name = stem;
    for (int copy = 2; !taken.insert(name).second; ++copy) name = fmt::format("{}_{}", stem, copy);
    return name;
  };
  std::string parameters;
  for (const kir::Global& global : tensors_of(exported.plans.back())) {
    const bool is_input = global.role == BufferRole::kInput;
    tensors.push_back(parameter(is_input ? "in" : "out", global.memory->name));
    parameters += fmt::format("\n    {}void* {},", is_input ? "const " : "", tensors.back());
  }
  for (const kir::Size& size : exported.plans.back().sizes) {
    sizes.push_back(parameter("dim", size.variable->name));
    parameters += fmt::format("\n    int64_t {},", sizes.back());
  }

  const std::string& name = exported.name;
  constexpr std::string_view kLast = "void* workspace, void* stream";
  workspace_bytes = fmt::format("size_t {}_workspace_bytes(void)", name);
  launch = fmt::format("int {}_launch({}\n    {})", name, parameters, kLast);
  launch_array = fmt::format(
      "int {}_launch_array(\n    void* const* tensors, const int64_t* sizes, {})", name, kLast);
  error = fmt::format("const char* {}_error(int status)", name);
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
      fmt::arg("launching", comment(dialect.launching)),
      fmt::arg("arguments", describe_arguments(exported, interface)),
      fmt::arg("launch", interface.launch), fmt::arg("launch_array", interface.launch_array),
      fmt::arg("error", interface.error));
}

}  // namespace tilewright::exporting
