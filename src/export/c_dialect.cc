#include <algorithm>
#include <cctype>

#include "codegen/c.h"
#include "export/dialect.h"
#include "ir/cpu_entry.h"
#include "runtime/compile.h"
#include "support/text.h"

namespace tilewright::exporting {
namespace {

/// A kernel may name a value that it turns out not to need. And a tile at an edge guards the
/// writing of a register and its reading by the same test, which GCC does not always see.
constexpr std::string_view kWarningsOff = R"(
#pragma GCC diagnostic ignored "-Wunused-function"
#pragma GCC diagnostic ignored "-Wunused-parameter"
#pragma GCC diagnostic ignored "-Wunused-variable"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif

)";

/// The macro by which a compiler shows that it was given the flag; else nothing.
std::string macro_of(std::string flag) {
  if (flag == "-fopenmp") return "_OPENMP";
  if (!flag.starts_with("-m") || flag.find('=') != std::string::npos) return "";
  std::ranges::transform(flag, flag.begin(), [](unsigned char c) { return std::toupper(c); });
  return fmt::format("__{}__", flag.substr(2));
}

/// Without its flags the source might still compile, and be several times slower.
std::string insist_on(const std::vector<std::string>& flags) {
  std::vector<std::string> missing;
  for (const std::string& flag : flags) {
    const std::string macro = macro_of(flag);
    if (!macro.empty()) missing.push_back(fmt::format("!defined({})", macro));
  }
  if (missing.empty()) return "";
  return fmt::format("\n#if {}\n#error \"build this file with {}\"\n#endif\n",
                     join(missing, " || "), join(flags, " "));
}

}  // namespace

Dialect c_dialect(std::span<const kir::Plan> plans) {
  const int arch = plans.front().arch;
  Dialect dialect{
      .extension = ".c",
      .compiler = "cc",
      .launching = "Runs the kernels, and returns when they are done. `stream` is not used.",
      .copy = "  __builtin_memcpy({}, {}, {});\n",
      .other_error = "\"no such status\""};
  CLibrary library;
  std::string functions;
  for (const kir::Plan& plan : plans) {
    const std::string entry = fmt::format("run_kernels_{}", dialect.runs.size());
    functions += "\n" + print_c_functions(plan, entry, true, library);
    // The kernels' sizes are `long long`, which int64_t need not be.
    const auto size = [&](const kir::Size& one) { return host_code(plan, one.variable); };
    const auto call = [&](std::string_view suffix) {
      return fmt::format("  {}{}(arrays, (const long long[]){{{}}});\n", entry, suffix,
                         plan.sizes.empty() ? "0" : join(plan.sizes, ", ", size));
    };
    const bool prepares = std::ranges::any_of(plan.kernels, &kir::Kernel::prepares);
    dialect.preparations.push_back(prepares ? call(kir::kCpuPreparationSuffix) : "");
    dialect.runs.push_back(call(""));
  }
  std::vector<std::string> flags = c_flags(arch);
  const bool is_parallel = functions.find("#pragma omp") != std::string::npos;
  if (is_parallel) flags.emplace_back("-fopenmp");
  dialect.flags = flags;
  dialect.building = fmt::format("Link with {}-lm. -ffast-math would change the results.",
                                 is_parallel ? "-fopenmp " : "");
  dialect.kernels =
      fmt::format("{}{}{}{}", insist_on(flags), kWarningsOff, library.text(), functions);
  return dialect;
}

}  // namespace tilewright::exporting
