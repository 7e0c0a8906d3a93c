// Seeded property tests. RC_PARAMS="seed=7 max_success=100000" explores further.
#pragma once

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <cstdint>
#include <cstdlib>
#include <utility>

namespace tilewright {

/// Fails the current test, with a shrunk counterexample, unless `property` holds on every draw.
template <typename Property>
void check_property(Property property) {
  setenv("RC_PARAMS", "seed=1 max_success=1000", /*replace=*/0);
  EXPECT_TRUE(rc::check(std::move(property)));
}

/// Within a property: a number in [low, high], which shrinks towards `low`.
inline std::int64_t draw(std::int64_t low, std::int64_t high) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high + 1));
}

}  // namespace tilewright
