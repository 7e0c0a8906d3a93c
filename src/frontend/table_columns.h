// What the titles of a table's columns mean (docs/files.md).
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

namespace tilewright {

/// The keys that may be given by a column for each axis, as `stride_h` and `stride_w`.
inline constexpr std::array<std::string_view, 3> kKeysByAxis{"stride", "pad", "dilation"};

/// The key that a title stands for, however it is spelled. Any other title comes back in lower
/// case, with `_` between its words.
std::string column_name(std::string_view title);

/// Whether a name is `op`, `count`, or a key of some preset, whole or for one axis.
bool is_read_column(std::string_view name);

/// The keys that a column which is not read could be meant as, by its name and its cell. It leaves
/// out those whose defaults say the same as the cell.
std::vector<std::string_view> keys_resembling(std::string_view name, std::string_view cell);

}  // namespace tilewright
