#pragma once

#include <string>
#include <string_view>

namespace tilewright {

/// Breaks each line of printed statements that is longer than 100 columns, where it binds most
/// loosely. Only white space changes. The statements must hold no string literal.
std::string wrap_statements(std::string_view lines);

}  // namespace tilewright
