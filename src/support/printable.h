#pragma once

#include <string>
#include <string_view>

namespace tilewright {

/// The text with nothing that a terminal would obey. A control character, but for white space,
/// becomes an escape such as `\u001b`, which JSON reads too. A byte that is no UTF-8 becomes
/// `\x9b`.
std::string printable(std::string_view text);

}  // namespace tilewright
