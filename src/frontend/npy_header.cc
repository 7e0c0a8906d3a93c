#include "frontend/npy_header.h"

#include <algorithm>
#include <array>

#include "frontend/text_file.h"
#include "support/math.h"
#include "support/text.h"

namespace tilewright {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";

/// Plain numbers of any rank need a small part of this.
constexpr size_t kMaxNpyHeaderBytes = size_t{1} << 20;
/// NumPy's own limit.
constexpr size_t kMaxNpyRank = 64;

std::string take_header_bytes(std::istream& bytes, size_t count) {
  std::string taken = take_up_to(bytes, count);
  if (taken.size() < count) fail<InputError>("the file is cut short within its header");
  return taken;
}

/// The dictionary, with no spaces and one kind of quote.
std::string take_dictionary(std::istream& bytes) {
  const std::string magic = take_up_to(bytes, kNpyMagic.size());
  if (magic.starts_with("PK")) fail<InputError>("this is a zip archive (.npz), not a .npy file");
  if (magic != kNpyMagic) fail<InputError>("this is not a .npy file");
  const int version = static_cast<unsigned char>(take_header_bytes(bytes, 2)[0]);
  if (version < 1 || version > 3) {
    fail<InputError>("it has .npy version {}, but only 1 to 3 are known", version);
  }
  size_t length = 0;
  int shift = 0;
  for (const char byte : take_header_bytes(bytes, version == 1 ? 2 : 4)) {
    length |= size_t{static_cast<unsigned char>(byte)} << shift;
    shift += 8;
  }
  if (length > kMaxNpyHeaderBytes) {
    fail<InputError>("its header has {} bytes, but the limit is {}", length, kMaxNpyHeaderBytes);
  }
  std::string dictionary = take_header_bytes(bytes, length);
  std::erase_if(dictionary, [](char c) { return c <= ' ' || c > '~'; });
  std::ranges::replace(dictionary, '"', '\'');
  return dictionary;
}

/// All that follows a key and its colon.
std::string_view after_key(std::string_view dictionary, std::string_view key) {
  const std::string label = fmt::format("'{}':", key);
  const size_t at = dictionary.find(label);
  if (at == std::string_view::npos) fail<InputError>("its header has no '{}'", key);
  return dictionary.substr(at + label.size());
}

NpyElement parse_descr(std::string_view text) {
  static constexpr std::array<std::string_view, 12> kKnown{"b1", "i1", "i2", "i4", "i8", "u1",
                                                           "u2", "u4", "u8", "f2", "f4", "f8"};
  if (!text.starts_with('\'')) fail<InputError>("it holds records, not plain numbers");
  const std::string_view descr = split(text, '\'')[1];
  const std::string_view code = descr.substr(descr.find_first_of("<>|=") == 0 ? 1 : 0);
  if (std::ranges::find(kKnown, code) == kKnown.end()) {
    fail<InputError>(
        "it holds the NumPy type '{}', but only bools, integers and floats of up to "
        "64 bits can be read; save bf16 and 8-bit floats as float32",
        descr);
  }
  return {code[0], code[1] - '0', descr[0] == '>'};
}

bool parse_order(std::string_view text) {
  if (text.starts_with("True")) return true;
  if (text.starts_with("False")) return false;
  fail<InputError>("its header has a malformed 'fortran_order'");
}

std::vector<int64_t> parse_npy_shape(std::string_view text) {
  const auto malformed = [] { fail<InputError>("its header has a malformed 'shape'"); };
  const size_t close = text.find(')');
  if (!text.starts_with('(') || close == std::string_view::npos) malformed();
  std::vector<std::string_view> items = split(text.substr(1, close - 1), ',');
  if (items.back().empty()) items.pop_back();
  if (items.size() > kMaxNpyRank) {
    fail<InputError>("it has {} axes, but the limit is {}", items.size(), kMaxNpyRank);
  }
  std::vector<int64_t> shape;
  for (std::string_view item : items) {
    if (item.ends_with('L')) item.remove_suffix(1);  // Python 2 marks a long so.
    if (shape.emplace_back(parse_number(item).value_or(-1)) < 0) malformed();
  }
  return shape;
}

}  // namespace

std::string to_string(const NpyElement& element) {
  if (element.kind == 'b') return "bool";
  const char* integer = element.kind == 'u' ? "uint" : "int";
  return fmt::format("{}{}", element.kind == 'f' ? "float" : integer, 8 * element.bytes);
}

NpyHeader take_npy_header(std::istream& bytes) {
  const std::string dictionary = take_dictionary(bytes);
  return {parse_descr(after_key(dictionary, "descr")),
          parse_order(after_key(dictionary, "fortran_order")),
          parse_npy_shape(after_key(dictionary, "shape"))};
}

std::string npy_header_bytes(const NpyElement& element, const std::vector<int64_t>& shape) {
  constexpr int64_t kPrefixBytes = kNpyMagic.size() + 4;
  constexpr int64_t kDataAlignment = 64;
  const std::string dictionary =
      fmt::format("{{'descr': '{}{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
                  element.bytes == 1 ? '|' : '<', element.kind, element.bytes, join(shape, ", "),
                  shape.size() == 1 ? "," : "");
  const int64_t length =
      round_up(kPrefixBytes + std::ssize(dictionary) + 1, kDataAlignment) - kPrefixBytes;
  const std::string version_and_length{1, 0, static_cast<char>(length & 0xFF),
                                       static_cast<char>(length >> 8)};
  return fmt::format("{}{}{:<{}}\n", kNpyMagic, version_and_length, dictionary, length - 1);
}

}  // namespace tilewright
