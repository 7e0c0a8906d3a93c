#pragma once

#include <functional>
#include <iterator>
#include <type_traits>
#include <vector>

namespace tilewright {

/// What `make` gives for each of the `items`, in order.
template <typename Sequence, typename Make>
auto map_to_vector(Sequence&& items, Make make) {
  std::vector<std::remove_cvref_t<decltype(std::invoke(make, *std::begin(items)))>> made;
  made.reserve(std::size(items));
  for (auto&& item : items) made.push_back(std::invoke(make, item));
  return made;
}

}  // namespace tilewright
