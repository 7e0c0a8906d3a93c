#include "support/printable.h"

#include <fmt/format.h>
#include <unistr.h>

#include <cstdint>

namespace tilewright {

std::string printable(std::string_view text) {
  std::string shown;
  shown.reserve(text.size());
  while (!text.empty()) {
    const auto* bytes = reinterpret_cast<const std::uint8_t*>(text.data());
    ucs4_t code = 0;
    const int length = u8_mbtoucr(&code, bytes, text.size());
    if (length < 0) {
      shown += fmt::format("\\x{:02x}", *bytes);
    } else if (code < '\t' || (code >= '\r' && code < ' ') || (code >= 0x7F && code < 0xA0)) {
      shown += fmt::format("\\u{:04x}", code);
    } else {
      shown.append(text, 0, length);
    }
    text.remove_prefix(length < 0 ? 1 : length);
  }
  return shown;
}

}  // namespace tilewright
