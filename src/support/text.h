#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace tilewright {

/// The items of a sequence, each passed through `show`, with `separator` between them.
template <typename Sequence, typename Show = std::identity>
std::string join(const Sequence& items, std::string_view separator, Show show = {}) {
  std::string text;
  bool first = true;
  for (const auto& item : items) {
    if (!first) text += separator;
    text += fmt::format("{}", std::invoke(show, item));
    first = false;
  }
  return text;
}

/// A 64-bit hash (FNV-1a) that is the same on every machine and in every version.
constexpr std::uint64_t stable_hash(std::string_view text) {
  std::uint64_t hash = 0xCBF29CE484222325;
  for (const char c : text) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001B3;
  return hash;
}

}  // namespace tilewright
