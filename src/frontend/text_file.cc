#include "frontend/text_file.h"

#include <array>
#include <bit>
#include <cerrno>
#include <fstream>
#include <optional>
#include <system_error>

#include "support/error.h"

namespace tilewright {
namespace {

constexpr char32_t kByteOrderMark = 0xFEFF;

char32_t byte_at(std::string_view bytes, size_t offset) {
  return static_cast<unsigned char>(bytes[offset]);
}

/// Empty if the bytes are not UTF-8.
std::optional<std::u32string> from_utf8(std::string_view bytes) {
  static constexpr std::array<char32_t, 5> kLeast{0, 0, 0x80, 0x800, 0x10000};
  std::u32string text;
  for (size_t at = 0; at < bytes.size();) {
    const size_t length = std::countl_one(static_cast<unsigned char>(bytes[at]));
    if (length == 1 || length > 4 || at + length > bytes.size()) return std::nullopt;
    char32_t code = byte_at(bytes, at++) & (0x7FU >> length);
    for (size_t i = 1; i < length; ++i) {
      if ((byte_at(bytes, at) & 0xC0) != 0x80) return std::nullopt;
      code = (code << 6) | (byte_at(bytes, at++) & 0x3F);
    }
    if (code < kLeast.at(length) || code > 0x10FFFF) return std::nullopt;
    text += code;
  }
  return text;
}

std::u32string from_utf16(std::string_view bytes, bool is_big_endian) {
  if (bytes.size() % 2 != 0) fail<InputError>("the text is UTF-16, but is cut short");
  const size_t high = is_big_endian ? 0 : 1;
  std::u32string text;
  for (size_t at = 0; at < bytes.size(); at += 2) {
    const char32_t unit = (byte_at(bytes, at + high) << 8) | byte_at(bytes, at + 1 - high);
    if ((unit & 0xFC00) == 0xDC00 && !text.empty() && (text.back() & ~0x3FFU) == 0xD800) {
      text.back() = 0x10000 + ((text.back() & 0x3FF) << 10) + (unit & 0x3FF);
    } else {
      text += unit;
    }
  }
  return text;
}

std::u32string characters_of(std::string_view bytes) {
  // Without a mark, UTF-16 shows by the zero half of its first character.
  if (bytes.size() >= 2) {
    if (bytes.starts_with("\xFF\xFE") || bytes[1] == 0) return from_utf16(bytes, false);
    if (bytes.starts_with("\xFE\xFF") || bytes[0] == 0) return from_utf16(bytes, true);
  }
  if (std::optional<std::u32string> text = from_utf8(bytes)) return *std::move(text);
  std::u32string latin1;
  for (size_t at = 0; at < bytes.size(); ++at) latin1 += byte_at(bytes, at);
  return latin1;
}

void append_utf8(std::string& text, char32_t code) {
  if (code < 0x80) {
    text += static_cast<char>(code);
    return;
  }
  if (code >= 0xD800 && code <= 0xDFFF) code = 0xFFFD;  // Half of a pair is no character.
  int later = 1;
  while (code >= char32_t{0x40} << (5 * later)) ++later;
  text += static_cast<char>((0xFF80U >> later) | (code >> (6 * later)));
  while (later-- > 0) text += static_cast<char>(0x80 | ((code >> (6 * later)) & 0x3F));
}

bool is_wide_space(char32_t code) {
  return code == 0xA0 || (code >= 0x2000 && code <= 0x200A) || code == 0x202F || code == 0x3000;
}

}  // namespace

std::string read_bytes(const std::filesystem::path& path, size_t limit) {
  std::ifstream file(path, std::ios::binary);
  std::string bytes;
  std::array<char, 1 << 16> chunk{};
  while (file) {
    file.read(chunk.data(), chunk.size());
    bytes.append(chunk.data(), file.gcount());
    if (bytes.size() > limit) fail<InputError>("{} has more than {} bytes", path.string(), limit);
  }
  if (!file.eof()) {
    fail<InputError>("cannot read {}: {}", path.string(), std::generic_category().message(errno));
  }
  return bytes;
}

std::string decode_text(std::string_view bytes) {
  constexpr char32_t kDosEndOfFile = 0x1A;
  constexpr char32_t kZeroWidthSpace = 0x200B;
  std::u32string characters = characters_of(bytes);
  if (characters.ends_with(kDosEndOfFile)) characters.pop_back();
  std::string text;
  for (size_t i = 0; i < characters.size(); ++i) {
    const char32_t code = characters[i];
    if (code < ' ' && (code < '\t' || code > '\r')) {
      fail<InputError>("this is not text: it holds the control character {}",
                       static_cast<unsigned>(code));
    }
    if (code == '\r') {
      if (characters[i + 1] != '\n') text += '\n';
    } else if (code != kByteOrderMark && code != kZeroWidthSpace) {
      append_utf8(text, is_wide_space(code) ? U' ' : code);
    }
  }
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
