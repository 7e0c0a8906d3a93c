#include "runtime/shared_library.h"

#include <dlfcn.h>

#include "support/error.h"

namespace tilewright {

SharedLibrary::SharedLibrary(std::initializer_list<std::string> files) {
  std::string first_reason;
  for (const std::string& file : files) {
    file_ = file;
    handle_ = dlopen(file.c_str(), RTLD_LAZY | RTLD_LOCAL);
    if (handle_ != nullptr) return;
    if (first_reason.empty()) first_reason = dlerror();
  }
  throw Error(first_reason);
}

void* SharedLibrary::address_of(const char* symbol) const {
  void* address = dlsym(handle_, symbol);
  if (address == nullptr) fail<Error>("{} is too old: it has no {}", file_, symbol);
  return address;
}

}  // namespace tilewright
