// `db export`, `import`, `merge` and `prune`.

#include <algorithm>
#include <array>
#include <iostream>
#include <map>

#include "cli/options.h"
#include "cli/output.h"
#include "cli/request.h"
#include "database/record_lines.h"
#include "frontend/text_file.h"
#include "frontend/text_lines.h"
#include "search/records/queries.h"
#include "search/records/validate_import.h"
#include "support/file.h"
#include "support/log.h"
#include "support/map_to_vector.h"
#include "support/termination.h"

namespace tilewright::cli {
namespace {

/// A line holds a trace, and the workload twice.
constexpr size_t kMaxRecordBytes = size_t{1} << 26;

std::vector<RecordSet> read_records(std::istream& bytes) {
  if (bytes.peek() == 'S') {
    const bool is_database = take_up_to(bytes, kSqliteMark.size()) == kSqliteMark;
    fail<InputError>(
        "{}", is_database ? "it is a database, which `db merge` takes" : "line 1: it is not JSON");
  }
  TextLines lines(bytes, kMaxRecordBytes);
  RecordReader reader;
  while (const std::optional<std::string_view> line = lines.next()) {
    try {
      reader.read(*line);
    } catch (const InputError& error) {
      fail<InputError>("line {}: {}", lines.number(), error.what());
    }
  }
  return std::move(reader).finish();
}

/// Gives those that `--target` names, vetted. An InputError names the file.
std::vector<RecordSet> validated(const Options& options, const std::string& path,
                                 const std::function<std::vector<RecordSet>()>& read) {
  try {
    std::vector<RecordSet> record_sets = read();
    if (record_sets.empty()) log(LogLevel::kWarning, "{} holds no record", path);
    std::erase_if(record_sets,
                  [&](const RecordSet& one) { return !is_selected(options, one.subject); });
    std::ranges::for_each(record_sets, validate_import);
    return record_sets;
  } catch (const InputError& error) {
    fail<InputError>("{}: {}", path, error.what());
  }
}

std::vector<RecordSet> from_record_file(const Options& options, const std::string& path) {
  if (path == "-")
    return validated(options, "standard input", [] { return read_records(std::cin); });
  std::ifstream file = open_file(path);
  return validated(options, path, [&] { return read_records(file); });
}

std::vector<RecordSet> from_database(const Options& options, const std::string& path) {
  const Store store = open_existing(path);
  return validated(options, path, [&] {
    return map_to_vector(store.subjects(), [&](auto& one) { return store.record_set(one); });
  });
}

/// `change` is "added" or "removed".
void print_changes(const Options& options, const Store& store, std::span<const Subject> subjects,
                   std::span<const int64_t> counts, const char* change) {
  int64_t total = 0;
  for (size_t i = 0; i < subjects.size(); ++i) {
    total += counts[i];
    if (!options.json) continue;
    const Workload workload = workload_of(subjects[i]);
    print_result(Object(workload)
                     .set_standing(subjects[i], store.counts(subjects[i]),
                                   standing_winner(subjects[i], workload, store))
                     .set(change, counts[i])
                     .line());
  }
  if (options.json) return;
  print_result(fmt::format("{} {}, in {}", change, counted(total, "trial"),
                           counted(std::ssize(subjects), "workload")));
}

/// Reads and vets every file before the database is touched.
Exit take_in(const Options& options, decltype(from_database) read) {
  check_target_name(options);
  Store store(options.database);
  std::vector<RecordSet> record_sets;
  for (const std::string& path : options.sources) {
    std::ranges::move(read(options, path), std::back_inserter(record_sets));
  }
  const std::vector<int64_t> added = [&] {
    const DeferredTermination rolls_back;
    return store.absorb(record_sets);
  }();

  // Several files, or several spellings, may give one subject.
  std::vector<Subject> subjects;
  std::vector<int64_t> counts;
  std::map<std::array<std::string_view, 3>, size_t> positions;
  for (size_t i = 0; i < record_sets.size(); ++i) {
    const Subject& subject = record_sets[i].subject;
    const auto [place, is_new] = positions.try_emplace(
        {subject.canonical, subject.architecture, subject.card}, subjects.size());
    if (is_new) subjects.push_back(subject);
    counts.resize(subjects.size());
    counts[place->second] += added[i];
  }
  print_changes(options, store, subjects, counts, "added");
  return Exit::kDone;
}

}  // namespace

Exit db_export_command(const Options& options) {
  if (options.destination) refuse_to_replace_database(*options.destination);
  const Store store = open_existing(options.database);
  const std::vector<Subject> subjects = selected_subjects(options, store);
  const auto write_all = [&](const std::function<void(const std::string&)>& write) {
    for (const Subject& subject : subjects) write_records(store.record_set(subject), write);
  };
  if (options.destination) {
    replace_file(*options.destination, [&](std::ostream& file) {
      write_all([&](const std::string& line) { file << line << '\n'; });
    });
  } else {
    write_all([](const std::string& line) { print_result(line); });
  }
  log(LogLevel::kInfo, "exported {}", counted(std::ssize(subjects), "workload"));
  return Exit::kDone;
}

Exit db_import_command(const Options& options) { return take_in(options, from_record_file); }

Exit db_merge_command(const Options& options) { return take_in(options, from_database); }

Exit db_prune_command(const Options& options) {
  Store store = open_existing(options.database);
  const std::vector<Subject> subjects = selected_subjects(options, store);
  const DeferredTermination rolls_back;
  print_changes(options, store, subjects, store.prune(subjects), "removed");
  if (!subjects.empty()) store.compact();
  return Exit::kDone;
}

}  // namespace tilewright::cli
