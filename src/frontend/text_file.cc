#include "frontend/text_file.h"

#include <array>
#include <cerrno>
#include <sstream>
#include <system_error>

#include "frontend/text_lines.h"
#include "support/error.h"

namespace tilewright {
namespace {

[[noreturn]] void cannot_read(const std::filesystem::path& path) {
  fail<InputError>("cannot read {}: {}", path.string(), std::generic_category().message(errno));
}

}  // namespace

std::ifstream open_file(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  file.peek();  // A folder opens, and fails only when it is read.
  if (file.fail()) cannot_read(path);
  return file;
}

std::string read_bytes(const std::filesystem::path& path, size_t limit) {
  std::ifstream file = open_file(path);
  std::string bytes;
  std::array<char, 1 << 16> chunk{};
  while (file) {
    file.read(chunk.data(), chunk.size());
    bytes.append(chunk.data(), file.gcount());
    if (bytes.size() > limit) fail<InputError>("{} has more than {} bytes", path.string(), limit);
  }
  if (!file.eof()) cannot_read(path);
  return bytes;
}

std::string take_up_to(std::istream& bytes, size_t count) {
  std::string taken(count, '\0');
  taken.resize(bytes.read(taken.data(), std::ssize(taken)).gcount());
  return taken;
}

std::string decode_text(std::string_view bytes) {
  std::istringstream stream{std::string(bytes)};
  TextLines lines(stream, std::string::npos);
  std::string text;
  while (const std::optional<std::string_view> line = lines.next()) text.append(*line) += '\n';
  text.pop_back();
  return text;
}

std::vector<std::string_view> split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  for (size_t end = 0; (end = text.find(separator)) != std::string_view::npos;) {
    parts.push_back(text.substr(0, end));
    text.remove_prefix(end + 1);
  }
  parts.push_back(text);
  return parts;
}

std::vector<std::string> words_of(std::string_view text) {
  const auto is_joiner = [](char c) { return c == '=' || c == ','; };
  std::vector<std::string> words;
  for (const std::string_view line : split(text, '\n')) {
    bool after_space = true;
    for (const char c : line.substr(0, line.find('#'))) {
      if (c == ' ' || (c >= '\t' && c <= '\r')) {
        after_space = true;
        continue;
      }
      if (words.empty() || (after_space && !is_joiner(c) && !is_joiner(words.back().back()))) {
        words.emplace_back();
      }
      words.back() += c;
      after_space = false;
    }
  }
  return words;
}

}  // namespace tilewright
