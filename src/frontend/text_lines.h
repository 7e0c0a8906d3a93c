#pragma once

#include <cstdint>
#include <istream>
#include <optional>
#include <string>
#include <string_view>

namespace tilewright {

/// Turns bytes into UTF-8, a piece at a time. They may be UTF-8, UTF-16, UTF-32 or Latin-1, with or
/// without a byte-order mark.
class TextDecoder {
 public:
  explicit TextDecoder(std::istream& bytes) : bytes_(&bytes) {}

  /// The next piece; empty at the end. Throws InputError.
  std::string read();

 private:
  std::string read_bytes(size_t count);

  std::istream* bytes_;
  const char* encoding_ = nullptr;
};

/// The lines of a text, however an editor or a shell saved it, in memory that the longest bounds.
///
/// The bytes are what TextDecoder takes, with any line ends. Lines come out as UTF-8,
/// with a plain space for every other kind, and without byte-order marks or terminal colours.
class TextLines {
 public:
  static constexpr size_t kMaxLineBytes = size_t{1} << 20;

  explicit TextLines(std::istream& bytes, size_t max_line_bytes = kMaxLineBytes)
      : decoder_(bytes), max_line_bytes_(max_line_bytes) {}

  /// At most so many bytes from the start of the text, with `\n` for each line end. It must come
  /// before `next`.
  std::string_view peek(size_t bytes);
  /// Lets lines hold control characters, as the progress bars in an application's output do.
  void allow_controls() { refuses_controls_ = false; }

  /// The next line, which lasts until the next call. What follows the last line end is a line too,
  /// even if it is empty. Throws InputError for what is not text.
  std::optional<std::string_view> next();
  /// Has `next` give the same line once more.
  void put_back() { is_put_back_ = true; }
  /// Of the latest line, from 1.
  std::int64_t number() const { return number_; }

 private:
  /// Adds a chunk to `text_`. Returns false at the end.
  bool read_chunk();
  std::string_view cleaned(std::string_view line);

  TextDecoder decoder_;
  size_t max_line_bytes_;
  bool refuses_controls_ = true;
  /// With `\n` for every line end. What lies before `start_` has been given out.
  std::string text_;
  size_t start_ = 0;
  bool follows_return_ = false;

  std::string_view line_;
  std::string cleaned_;
  std::int64_t number_ = 0;
  bool is_put_back_ = false;
  bool is_last_ = false;
};

}  // namespace tilewright
