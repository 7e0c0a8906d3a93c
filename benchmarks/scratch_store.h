#pragma once

#include <fmt/format.h>
#include <unistd.h>

#include <filesystem>
#include <optional>

#include "database/store.h"

namespace tilewright::benchmarks {

/// An empty database, for trials that nobody wants afterwards.
class ScratchStore {
 public:
  ScratchStore() {
    std::filesystem::create_directory(folder_);
    store_.emplace(folder_ / "trials.db");
  }
  ScratchStore(const ScratchStore&) = delete;
  ScratchStore& operator=(const ScratchStore&) = delete;
  ~ScratchStore() {
    store_.reset();
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

  Store& operator*() { return store_.value(); }

 private:
  static inline int made = 0;
  std::filesystem::path folder_ =
      std::filesystem::temp_directory_path() / fmt::format("search_bench-{}-{}", getpid(), made++);
  std::optional<Store> store_;
};

}  // namespace tilewright::benchmarks
