// The header and the CMake file that stand for many exports.

#include <algorithm>

#include "export/dialect.h"
#include "export/export.h"
#include "support/text.h"

namespace tilewright {
namespace {

constexpr std::string_view kBundleHeader = R"({banner}
#ifndef TILEWRIGHT_EXPORT_{name}_H
#define TILEWRIGHT_EXPORT_{name}_H
{includes}
#endif
)";

constexpr std::string_view kBundleProject = R"({banner}
# Use add_subdirectory on this folder, link the target {name}, and include {name}.h.
cmake_minimum_required(VERSION 3.18)
project({name} LANGUAGES{languages})

add_library({name} STATIC)
set_target_properties({name} PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_include_directories({name} PUBLIC ${{CMAKE_CURRENT_SOURCE_DIR}})
{dependencies}
function(tilewright_add_export source)
  target_sources({name} PRIVATE ${{source}})
  set_source_files_properties(${{source}} PROPERTIES COMPILE_OPTIONS "${{ARGN}}")
endfunction()

{sources})";

constexpr std::string_view kCDependencies = R"(
find_package(OpenMP REQUIRED COMPONENTS C)
target_link_libraries({0} PRIVATE OpenMP::OpenMP_C m)
)";

constexpr std::string_view kCudaDependencies = R"(
# Each source has its own architecture. A project without the language CUDA can link them too.
find_package(CUDAToolkit REQUIRED)
set_target_properties({0} PROPERTIES CUDA_ARCHITECTURES OFF)
target_link_libraries({0} PUBLIC CUDA::cudart_static)
)";

}  // namespace

std::array<ExportedFile, 2> print_bundle(const std::string& name,
                                         std::span<const BundleMember> members) {
  check_export_name(name);
  std::string includes;
  std::string sources;
  for (const BundleMember& member : members) {
    includes +=
        fmt::format("\n{}#include \"{}\"\n", exporting::comment(member.title), member.header);
    sources +=
        fmt::format("tilewright_add_export({} {})\n", member.source, join(member.flags, " "));
  }
  const auto has_source = [&](std::string_view extension) {
    return std::ranges::any_of(
        members, [&](const BundleMember& member) { return member.source.ends_with(extension); });
  };
  std::string languages;
  std::string dependencies;
  if (has_source(".c")) {
    languages += " C";
    dependencies += fmt::format(kCDependencies, name);
  }
  if (has_source(".cu")) {
    languages += " CXX CUDA";
    dependencies += fmt::format(kCudaDependencies, name);
  }
  return {{{name + ".h", fmt::format(kBundleHeader, fmt::arg("banner", kExportBanner),
                                     fmt::arg("name", name), fmt::arg("includes", includes))},
           {std::string(kBundleProjectFile),
            fmt::format(kBundleProject, fmt::arg("banner", kProjectBanner), fmt::arg("name", name),
                        fmt::arg("languages", languages), fmt::arg("dependencies", dependencies),
                        fmt::arg("sources", sources))}}};
}

}  // namespace tilewright
