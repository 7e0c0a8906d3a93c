// Expected text, kept in tests/golden. TILEWRIGHT_UPDATE_GOLDEN=1 rewrites the files.
#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <iterator>
#include <string>

#include "tests/support/source_tree.h"

namespace tilewright::testing {

inline void expect_golden(const std::string& name, const std::string& actual) {
  const std::string path = in_source_tree("tests/golden/" + name);
  if (std::getenv("TILEWRIGHT_UPDATE_GOLDEN") != nullptr) std::ofstream(path) << actual;
  std::ifstream file(path);
  EXPECT_EQ(actual, std::string(std::istreambuf_iterator<char>(file), {})) << path;
}

}  // namespace tilewright::testing
