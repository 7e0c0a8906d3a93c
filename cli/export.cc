#include "export/export.h"

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "cli/options.h"
#include "cli/output.h"
#include "cli/request.h"
#include "frontend/text_file.h"
#include "frontend/workload.h"
#include "ir/kernel_printer.h"
#include "search/api/aliasing.h"
#include "support/file.h"
#include "support/text.h"

namespace tilewright::cli {
namespace {

/// Such as `matmul_m1to4096_n768_k1024_5d41402a`. It depends on no other workload of a list.
std::string default_export_name(const Workload& workload, const Options& options) {
  const Workload::Impl& impl = impl_of(workload);
  std::string stem = impl.op;
  if (stem.empty()) {
    const bool is_one_file = std::ranges::count_if(options.workload, [](const std::string& word) {
                               return word.find('=') == std::string::npos;
                             }) == 1;
    stem = is_one_file ? std::filesystem::path(options.workload.front()).stem() : "program";
  } else {
    for (std::string word : words_of(impl.text)) {
      const size_t equals = word.find('=');
      if (equals == std::string::npos || word.find_first_of("0123456789") != equals + 1) continue;
      word.erase(equals, 1);
      if (const size_t dots = word.find(".."); dots != std::string::npos)
        word.replace(dots, 2, "to");
      stem += "_" + word;
    }
  }
  return fmt::format("{}_{:08x}", kir::identifier_from(stem), stable_hash(impl.canonical) >> 32);
}

std::string export_name(const Request& request, const DesignSpace& space, const Options& options) {
  if (options.name && request.spaces().size() == 1) return *options.name;
  return (options.name ? *options.name + "_" : "") + default_export_name(space.workload, options);
}

/// The default schedule would then most likely be shipped by mistake, from a machine without the
/// card that was tuned for.
void refuse_if_tuned_elsewhere(const DesignSpace& space, const Store& store) {
  const std::string own = space.target.arch_name();
  for (const std::string& architecture : tuned_architectures(space.workload, store)) {
    if (architecture == own) continue;
    fail<Error>("it is tuned for {0}, but not for {1}; export with --target {0}, or tune for {1}",
                architecture, own);
  }
}

/// A CPU's source holds its number of threads, which must be the record's and not this process's.
/// Its machine code is not needed, so neither is a C compiler.
Chosen choose_for_export(const Request& request, DesignSpace space, const Store& store) {
  if (!space.target.is_cpu()) return request.choose(space);
  space.compile = [](Candidate&) {};
  Chosen chosen = request.choose(space);
  if (chosen.kernels.origin == Origin::kOtherCard) {
    space.target.card = chosen.kernels.card;
    space.target.processors = chosen.kernels.processors;
    chosen.kernels = load_best(space, store);
  }
  return chosen;
}

std::string describe_origin(const DesignSpace& space, const Chosen& chosen) {
  const std::string architecture = space.target.arch_name();
  if (chosen.kernels.origin == Origin::kGiven) return "A given schedule, for " + architecture + ".";
  if (chosen.kernels.origin == Origin::kDefault) {
    return "The default schedule for " + architecture + ". It has not been measured.";
  }
  return "Tuned on " + name_of_target(chosen.kernels.card, architecture) + ".";
}

Export as_export(std::string name, const DesignSpace& space, const Chosen& chosen) {
  std::string text = space.workload.text();
  text.erase(text.find_last_not_of('\n') + 1);
  Export exported{.name = std::move(name),
                  .description = text + "\n\n" + describe_origin(space, chosen),
                  .axis = chosen.kernels.axis,
                  .in_place = AliasingRule(space.workload).in_place()};
  for (const auto& [candidate, serves] : chosen.kernels.parts) {
    exported.plans.push_back(candidate.plan);
    exported.serves.push_back(serves);
  }
  return exported;
}

/// A name such as `main` must not cost the user a file of their own.
void check_replaceable(const std::filesystem::path& path) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error)) return;
  std::ifstream file(path);
  if (take_up_to(file, kExportBanner.size()) == kExportBanner) return;
  fail<InputError>("{} is not an earlier export; remove it, or give another --name", path.string());
}

std::string save_in(const std::filesystem::path& folder, const ExportedFile& file) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) fail<InputError>("cannot make the folder '{}': {}", folder.string(), error.message());
  replace_file(folder / file.name, [&](std::ostream& out) { out << file.text; });
  return folder / file.name;
}

}  // namespace

Exit export_command(const Options& options) {
  Request request(options);
  const std::filesystem::path folder = options.destination.value();
  if (options.name) check_export_name(*options.name);
  for (const DesignSpace& space : request.spaces()) {
    const std::string name = export_name(request, space, options);
    check_export_name(name);
    for (const char* extension : {".h", ".c", ".cu"})
      check_replaceable(folder / (name + extension));
  }
  return request.for_each_space([&](const DesignSpace& space) {
    const Chosen chosen = choose_for_export(request, space, request.store());
    if (chosen.kernels.origin == Origin::kDefault)
      refuse_if_tuned_elsewhere(space, request.store());
    const std::string name = export_name(request, space, options);
    const ExportedFiles files = print_export(as_export(name, space, chosen));
    const std::string source = save_in(folder, files.source);
    const std::string header = save_in(folder, files.header);
    print_result(options.json
                     ? Object(space.workload)
                           .set("target", space.target.arch_name())
                           .set("origin", chosen.origin)
                           .set("name", name)
                           .set("header", header)
                           .set("source", source)
                           .set("workspace_bytes", files.workspace_bytes)
                           .line()
                     : fmt::format("{}\n  {}\n  {}", title_of(space.workload), header, source));
    return Exit::kDone;
  });
}

}  // namespace tilewright::cli
