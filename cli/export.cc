#include "export/export.h"

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <set>

#include "cli/options.h"
#include "cli/output.h"
#include "cli/request.h"
#include "frontend/text_file.h"
#include "frontend/workload.h"
#include "ir/kernel_printer.h"
#include "runtime/device.h"
#include "search/api/aliasing.h"
#include "search/records/queries.h"
#include "support/file.h"
#include "support/log.h"
#include "support/map_to_vector.h"
#include "support/text.h"

namespace tilewright::cli {
namespace {

constexpr std::string_view kDefaultBundleName = "kernels";

/// What a program's export is called after: its file, or its first node.
std::string stem_for_program(const DesignSpace& space, const Options& options, const Store& store) {
  if (options.workload.empty()) {
    const std::string name = store.label(subject_of(space)).value_or(Label()).name;
    const std::string stem = name.substr(0, name.find(' '));
    if (stem.empty()) return "program";
    return stem.ends_with(".tw") ? std::filesystem::path(stem).stem().string() : stem;
  }
  const bool is_one_file = std::ranges::count_if(options.workload, [](const std::string& word) {
                             return word.find('=') == std::string::npos;
                           }) == 1;
  return is_one_file ? std::filesystem::path(options.workload.front()).stem() : "program";
}

/// Such as `matmul_m1to4096_n768_k1024`.
std::string stem_for_preset(const Workload::Impl& preset) {
  std::string stem = preset.op;
  for (std::string word : words_of(preset.text)) {
    const size_t equals = word.find('=');
    if (equals == std::string::npos || word.find_first_of("0123456789") != equals + 1) continue;
    word.erase(equals, 1);
    if (const size_t dots = word.find(".."); dots != std::string::npos) word.replace(dots, 2, "to");
    stem += "_" + word;
  }
  return stem;
}

/// One for each of the request's workloads. Each ends in a hash, and depends on no other workload;
/// but where there are several architectures, they follow it.
std::vector<std::string> export_names(Request& request, const Options& options) {
  const std::vector<DesignSpace>& spaces = request.spaces();
  if (options.name && !options.workload.empty() && spaces.size() == 1) return {*options.name};
  const bool is_mixed = std::ranges::any_of(spaces, [&](const DesignSpace& space) {
    return space.target.arch != spaces.front().target.arch;
  });
  return map_to_vector(spaces, [&](const DesignSpace& space) {
    const Workload::Impl& impl = impl_of(space.workload);
    const std::string stem =
        impl.op.empty() ? stem_for_program(space, options, request.store()) : stem_for_preset(impl);
    return fmt::format("{}{}_{:08x}{}", options.name ? *options.name + "_" : "",
                       kir::identifier_from(stem), stable_hash(impl.canonical) >> 32,
                       is_mixed ? "_" + kir::identifier_from(space.target.arch_name()) : "");
  });
}

/// Each workload that has a winner, once for each architecture.
std::vector<DesignSpace> spaces_with_winners(const Options& options) {
  if (options.trace || options.sample) fail<InputError>("--trace and --sample need a workload");
  const Store store = open_existing(options.database);
  const Target asked = resolve_target(options.tuning.target);
  std::vector<DesignSpace> spaces;
  std::set<std::pair<std::string, int>> taken;
  for (const Subject& subject : selected_subjects(options, store)) {
    const Workload workload = workload_of(subject);
    const std::optional<Target> target =
        asked.takes_schedules_of(subject.architecture) ? asked : architecture(subject.architecture);
    if (!target) fail<InputError>("the architecture '{}' is unknown", subject.architecture);
    if (standing_winner(subject, workload, store) &&
        taken.emplace(impl_of(workload).canonical, target->arch).second) {
      spaces.push_back(design_space(workload, *target, options.tuning.intrinsics));
    }
  }
  if (spaces.empty()) {
    fail<Error>("{} has no winner for the target {}", options.database, options.tuning.target);
  }
  return spaces;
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
void check_replaceable(const std::filesystem::path& path, std::string_view banner) {
  std::error_code error;
  if (!std::filesystem::is_regular_file(path, error)) return;
  std::ifstream file(path);
  if (take_up_to(file, banner.size()) == banner) return;
  fail<InputError>("{} is not an earlier export; remove it, or give another --name or --to",
                   path.string());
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
  const bool takes_all = options.workload.empty();
  Request request = takes_all ? Request(options, spaces_with_winners(options)) : Request(options);
  const std::filesystem::path folder = options.destination.value();
  const std::string bundle = options.name.value_or(std::string(kDefaultBundleName));
  check_export_name(bundle);
  const std::vector<std::string> names = export_names(request, options);
  for (const std::string& name : names) {
    check_export_name(name);
    for (const char* extension : {".h", ".c", ".cu"})
      check_replaceable(folder / (name + extension), kExportBanner);
  }
  if (takes_all) {
    check_replaceable(folder / (bundle + ".h"), kExportBanner);
    check_replaceable(folder / kBundleProjectFile, kProjectBanner);
  }

  std::vector<BundleMember> members;
  const Exit exit = request.for_each_space([&](const DesignSpace& space) {
    const Chosen chosen = choose_for_export(request, space, request.store());
    if (chosen.kernels.origin == Origin::kDefault) {
      if (takes_all) throw Error("its winner cannot be served; tune it again");
      refuse_if_tuned_elsewhere(space, request.store());
    }
    const std::string& name = names[&space - request.spaces().data()];
    const ExportedFiles files = print_export(as_export(name, space, chosen));
    const std::string source = save_in(folder, files.source);
    const std::string header = save_in(folder, files.header);
    members.push_back(
        {title_of(space.workload), files.header.name, files.source.name, files.flags});
    print_result(options.json
                     ? Object(space.workload)
                           .set("target", space.target.arch_name())
                           .set("origin", chosen.origin)
                           .set("name", name)
                           .set("header", header)
                           .set("source", source)
                           .set("workspace_bytes", files.workspace_bytes)
                           .set("prepared_bytes", files.prepared_bytes)
                           .line()
                     : fmt::format("{}\n  {}\n  {}", title_of(space.workload), header, source));
    return Exit::kDone;
  });
  if (takes_all && !members.empty()) {
    for (const ExportedFile& file : print_bundle(bundle, members)) {
      const std::string path = save_in(folder, file);
      log(LogLevel::kInfo, "wrote {}, for {}", path, counted(std::ssize(members), "export"));
    }
  }
  return exit;
}

}  // namespace tilewright::cli
