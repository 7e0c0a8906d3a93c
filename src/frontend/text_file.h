// Text, however an editor or a shell saved it.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace tilewright {

/// All the bytes of a file. Throws InputError if it cannot be read, or has more than `limit`.
std::string read_bytes(const std::filesystem::path& path, size_t limit = std::string::npos);

/// UTF-8 with no byte-order mark, `\n` for every line end and a plain space for every other kind,
/// from UTF-8, UTF-16 or Latin-1. Throws InputError for what is not text.
std::string decode_text(std::string_view bytes);

/// The parts between the separators, empty ones included.
std::vector<std::string_view> split(std::string_view text, char separator);

/// The words of a text, without its `#` comments. Spaces around `=` and `,` do not end a word.
std::vector<std::string> words_of(std::string_view text);

}  // namespace tilewright
