// The device functions that printed kernels call.
#pragma once

#include <map>
#include <string>
#include <string_view>

namespace tilewright {

/// Collects the definitions that one source file needs, each once, in order of first use.
class CudaLibrary {
 public:
  explicit CudaLibrary(int arch) : arch_(arch) {}

  /// Adds the library's own definition of `name`, after those that it uses. Any other name is taken
  /// for one that CUDA declares.
  void require(std::string_view name);
  void define(std::string_view name, std::string_view definition);
  const std::string& text() const { return text_; }

 private:
  int arch_;
  std::map<std::string, std::string, std::less<>> definitions_;
  std::string text_;
};

}  // namespace tilewright
