#pragma once

#include <utility>

#include "tilewright/detail.h"

namespace tilewright::detail {

struct Internals {
  template <typename Public, typename Part>
  static Public make(Part&& part) {
    return Public(std::forward<Part>(part));
  }
  template <typename Public>
  static auto& impl(const Public& object) {
    return *object.impl_;
  }
  template <typename Public>
  static const auto& state(const Public& object) {
    return *object.state_;
  }
};

}  // namespace tilewright::detail
