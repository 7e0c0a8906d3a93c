#include "frontend/workload_file.h"

#include <filesystem>
#include <map>

#include "frontend/preset.h"
#include "frontend/program_text.h"
#include "frontend/text_file.h"
#include "support/text.h"

namespace tilewright {
namespace {

constexpr size_t kMaxWorkloadFileBytes = size_t{1} << 28;

/// Reads one preset a line, in the order of first appearance.
std::vector<Task> read_list(std::string_view text) {
  std::vector<Task> tasks;
  std::map<std::string, size_t> positions;
  int number = 0;
  for (const std::string_view line : split(text, '\n')) {
    ++number;
    const std::vector<std::string> words = words_of(line);
    if (words.empty()) continue;
    try {
      const Workload workload = parse_preset(words);
      const auto [entry, is_new] = positions.try_emplace(workload.text(), tasks.size());
      if (is_new) tasks.push_back({workload, 0});
      ++tasks[entry->second].count;
    } catch (const InputError& error) {
      fail<InputError>("line {}: {}", number, error.what());
    }
  }
  if (tasks.empty()) fail<InputError>("there is no workload in it");
  return tasks;
}

std::vector<Task> read_workload_file(const std::filesystem::path& path,
                                     std::span<const std::string> overrides) {
  const std::string bytes = read_bytes(path, kMaxWorkloadFileBytes);
  try {
    std::string text = decode_text(bytes);
    if (path.extension() == ".tw" || is_program(text)) {
      return {{parse_program(std::move(text), overrides)}};
    }
    if (!overrides.empty()) {
      fail<InputError>("'{}' cannot follow a list; only a program's sizes can be overridden",
                       overrides[0]);
    }
    return read_list(text);
  } catch (const InputError& error) {
    fail<InputError>("{}: {}", path.string(), error.what());
  }
}

}  // namespace

std::vector<Task> read_workloads(std::span<const std::string> words) {
  if (words.empty()) fail<InputError>("no workload is given: name a preset or a file");
  const std::string& first = words[0];
  std::error_code ignored;
  // A preset's name wins over a file's. A whole workload may also come quoted, as one word.
  const bool looks_like_path = first.find_first_of("./") != std::string::npos &&
                               first.find_first_of("=[") == std::string::npos;
  if (is_preset(first) || !(looks_like_path || std::filesystem::exists(first, ignored))) {
    return {{parse(join(words, " "))}};
  }
  return read_workload_file(first, words_of(decode_text(join(words.subspan(1), " "))));
}

}  // namespace tilewright
