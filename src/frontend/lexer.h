#pragma once

#include <cstdint>
#include <vector>

#include "frontend/syntax.h"

namespace tilewright::syntax {

struct Token : Word {
  enum class Kind : std::uint8_t { kName, kInteger, kReal, kSymbol, kEnd };

  Kind kind{};
};

/// Drops spaces, line ends and comments. The last token is kEnd. Throws SourceError.
std::vector<Token> tokenize(std::string_view text);

}  // namespace tilewright::syntax
