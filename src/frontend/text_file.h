// Text, however an editor or a shell saved it.
#pragma once

#include <charconv>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tilewright {

/// Throws InputError if it cannot be read.
std::ifstream open_file(const std::filesystem::path& path);

/// All the bytes of a file. Throws InputError if it cannot be read, or has more than `limit`.
std::string read_bytes(const std::filesystem::path& path, size_t limit = std::string::npos);

/// The stream's next bytes, of which there may be fewer than `count`.
std::string take_up_to(std::istream& bytes, size_t count);

/// The TextLines of those bytes, with `\n` between them. Throws InputError for what is not text.
std::string decode_text(std::string_view bytes);

/// The parts between the separators, empty ones included.
std::vector<std::string_view> split(std::string_view text, char separator);

/// Nothing unless all of `text` is a decimal number that fits the type.
template <typename Number = std::int64_t>
std::optional<Number> parse_number(std::string_view text) {
  Number value{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  return error == std::errc{} && end == text.end() ? std::optional(value) : std::nullopt;
}

/// The words of a text, without its `#` comments. Spaces around `=` and `,` do not end a word.
std::vector<std::string> words_of(std::string_view text);

}  // namespace tilewright
