#include "frontend/text_lines.h"

#include <algorithm>
#include <utility>

#include "support/error.h"

namespace tilewright {
namespace {

bool is_plain_ascii(std::string_view line) {
  unsigned char others = 0;  // Leaving early would keep the loop from being vectorised.
  for (const unsigned char c : line) others |= (c < ' ' && c != '\t') || c > '~' ? 1 : 0;
  return others == 0;
}

/// The bytes of what starts `text` and is to be dropped: a mark that has no width, DOS's end of
/// file, or a terminal's control sequence.
size_t invisible_bytes(std::string_view text) {
  if (text.starts_with("\uFEFF") || text.starts_with("\u200B")) return 3;
  if (text == "\x1A") return 1;
  if (!text.starts_with("\x1B[")) return 0;
  return std::min(text.find_first_not_of("0123456789;?", 2), text.size() - 1) + 1;
}

size_t wide_space_bytes(std::string_view text) {
  if (text.starts_with("\u00A0")) return 2;
  const std::string_view three = text.substr(0, 3);
  const bool is_typographic = three >= "\u2000" && three <= "\u200A";
  return is_typographic || three == "\u202F" || three == "\u3000" ? 3 : 0;
}

}  // namespace

bool TextLines::read_chunk() {
  const std::string chunk = decoder_.read();
  const bool is_end = chunk.empty();
  if (!follows_return_ && chunk.find('\r') == std::string::npos) {
    text_ += chunk;
    return !is_end;
  }
  for (const char c : chunk) {
    if (c != '\n' || !follows_return_) text_ += c == '\r' ? '\n' : c;
    follows_return_ = c == '\r';
  }
  return !is_end;
}

std::string_view TextLines::cleaned(std::string_view line) {
  if (is_plain_ascii(line)) return line;
  cleaned_.clear();
  for (std::string_view rest = line; !rest.empty();) {
    if (const size_t dropped = invisible_bytes(rest); dropped > 0) {
      rest.remove_prefix(dropped);
      continue;
    }
    const auto code = static_cast<unsigned char>(rest.front());
    if (refuses_controls_ && (code < '\t' || (code > '\r' && code < ' '))) {
      fail<InputError>(
          "this is not text: it holds the control character {}. Unpack an archive first, and save "
          "a spreadsheet as CSV",
          code);
    }
    const size_t space = wide_space_bytes(rest);
    cleaned_ += space > 0 ? ' ' : rest.front();
    rest.remove_prefix(std::max<size_t>(space, 1));
  }
  return cleaned_;
}

std::string_view TextLines::peek(size_t bytes) {
  for (bool has_more = true; has_more && text_.size() < bytes;) has_more = read_chunk();
  return std::string_view(text_).substr(0, bytes);
}

std::optional<std::string_view> TextLines::next() {
  if (std::exchange(is_put_back_, false)) return line_;
  if (is_last_) return std::nullopt;
  ++number_;
  size_t end = text_.find('\n', start_);
  while (end == std::string::npos) {
    text_.erase(0, std::exchange(start_, 0));
    const size_t searched = text_.size();
    is_last_ = searched > max_line_bytes_ || !read_chunk();
    end = is_last_ ? searched : text_.find('\n', searched);
  }
  if (end - start_ > max_line_bytes_) {
    fail<InputError>("a line has at most {} bytes", max_line_bytes_);
  }
  line_ = cleaned(std::string_view(text_).substr(start_, end - start_));
  start_ = end + 1;
  return line_;
}

}  // namespace tilewright
