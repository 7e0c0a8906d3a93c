#pragma once

#include <istream>
#include <string>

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

}  // namespace tilewright
