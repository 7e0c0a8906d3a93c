// NVRTC cannot be interrupted, so under a deadline it runs in processes that can be killed. Each is
// a worker that never opens a device, and lasts for many compiles.
#pragma once

#include <future>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "runtime/compile.h"
#include "search/measure/process.h"

namespace tilewright {

/// Safe to share between threads.
class CompilerPool {
 public:
  /// This process's pool. Its compilers end when the last holder lets go of it.
  static std::shared_ptr<CompilerPool> shared();

  CompilerPool() = default;
  CompilerPool(const CompilerPool&) = delete;
  CompilerPool& operator=(const CompilerPool&) = delete;
  ~CompilerPool();

  /// Starts compilers in the background, until there are so many.
  void warm_up(int count, int arch);
  /// Throws NoCompiler; Error, with the compiler's log; or Interrupted, having killed the compiler.
  Binary compile(const std::string& source, int arch);

 private:
  /// An idle one, or else a new one.
  std::unique_ptr<Process> take();
  void keep(std::unique_ptr<Process> compiler);

  std::mutex mutex_;
  std::vector<std::unique_ptr<Process>> idle_;
  std::future<void> warming_;
};

}  // namespace tilewright
