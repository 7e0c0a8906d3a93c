#pragma once

#include <initializer_list>
#include <string>

namespace tilewright {

/// A library that is opened at run time, so that Tilewright starts where it is missing. It is never
/// closed: the vendor's libraries leave threads and exit handlers behind.
class SharedLibrary {
 public:
  /// Opens the first of these files that is there. Throws Error if none is.
  SharedLibrary(std::initializer_list<std::string> files);

  /// Throws Error if the library lacks it.
  template <typename Function>
  Function* find(const char* symbol) const {
    return reinterpret_cast<Function*>(address_of(symbol));
  }

 private:
  void* address_of(const char* symbol) const;

  std::string file_;
  void* handle_ = nullptr;
};

}  // namespace tilewright
