// RapidJSON tells Unicode's forms apart, and libunistring converts. Both are exact, where detectors
// that go by letter frequencies, as ICU's and uchardet do, take a short file for another encoding.

#include "frontend/text_lines.h"

#include <rapidjson/encodedstream.h>
#include <uniconv.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <memory>
#include <system_error>

#include "support/error.h"

namespace tilewright {
namespace {

constexpr size_t kPieceBytes = size_t{1} << 16;
constexpr size_t kMaxPieceBytes = size_t{1} << 21;

/// libunistring's name for each rapidjson::UTFType. The first covers UTF-8 and Latin-1.
constexpr std::array kEncodings{"autodetect_utf8", "UTF-16LE", "UTF-16BE", "UTF-32LE", "UTF-32BE"};

/// In each of those, no character goes on past a word of 4 bytes whose last two are below 128.
bool may_end_within_character(std::string_view piece) {
  return ((piece[piece.size() - 2] | piece.back()) & 0x80) != 0;
}

}  // namespace

std::string TextDecoder::read_bytes(size_t count) {
  std::string bytes(count, '\0');
  bytes.resize(bytes_->read(bytes.data(), std::ssize(bytes)).gcount());
  if (bytes_->bad()) fail<InputError>("cannot read on: {}", std::generic_category().message(errno));
  return bytes;
}

std::string TextDecoder::read() {
  std::string piece = read_bytes(kPieceBytes);
  while (*bytes_ && may_end_within_character(piece) && piece.size() < kMaxPieceBytes) {
    piece += read_bytes(4);
  }
  if (piece.empty()) return piece;
  if (encoding_ == nullptr) {
    rapidjson::MemoryStream start(piece.data(), piece.size());
    encoding_ = kEncodings.at(
        rapidjson::AutoUTFInputStream<unsigned, rapidjson::MemoryStream>(start).GetType());
  }
  size_t size = 0;
  const std::unique_ptr<std::uint8_t, void (*)(void*)> text(
      u8_conv_from_encoding(encoding_, iconveh_error, piece.data(), piece.size(), nullptr, nullptr,
                            &size),
      std::free);
  if (!text) fail<InputError>("this starts as {}, but is damaged", encoding_);
  return {reinterpret_cast<const char*>(text.get()), size};
}

}  // namespace tilewright
