#pragma once

#include <atomic>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "database/store.h"
#include "search/measure/measurer.h"

namespace tilewright::remote {

/// One device of a Ray cluster. It searches the slices that it is sent in a database of its own,
/// where the winners of earlier slices give it warm starts.
class Member {
 public:
  /// Throws NoCompiler if this machine can compile nothing for `target`.
  Member(Target target, std::unique_ptr<Measurer> measurer, int threads,
         const std::filesystem::path& scratch_database);

  std::string greeting() const;
  /// A search that fails is an answer too. It throws only if the member is unfit for any slice.
  std::string answer(std::string_view slice_text);
  /// Ends this search and each later one early. It may be called from any thread.
  void interrupt() { is_interrupted_ = true; }

 private:
  Target target_;
  std::unique_ptr<Measurer> measurer_;
  int threads_;
  Store store_;
  std::atomic<bool> is_interrupted_ = false;
};

}  // namespace tilewright::remote
