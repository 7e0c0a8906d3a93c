// What the bindings of the vendor's libraries share.
#pragma once

#include <string>
#include <vector>

#include "ir/program.h"
#include "runtime/shared_library.h"
#include "search/measure/worker/vendor.h"

namespace tilewright::worker {

/// A preset at the sizes of one call.
struct VendorProblem {
  /// The two operands, then the epilogue's tensors in the order of their first use.
  std::vector<Placement> inputs;
  Placement output;
  /// The steps to fuse. If there are none, a launch gets the operands and the output alone.
  std::vector<std::string> epilogue;
  Allowances allow;
};

/// It keeps its name, for the message when it fails.
template <typename Signature>
struct LibraryFunction {
  LibraryFunction(const SharedLibrary& library, const char* symbol)
      : name(symbol), address(library.find<Signature>(symbol)) {}

  const char* name;
  Signature* address;
};

/// Loads the library at the first call. Throws NoVendor.
template <typename Api>
const Api& loaded_api() {
  try {
    static const Api kLoaded;
    return kLoaded;
  } catch (const Error& error) {
    fail<NoVendor>("{} cannot be loaded: {}", Api::kName, error.what());
  }
}

/// Such as "cuDNN 9.14.0".
template <typename Api>
std::string name_and_version(const Api& api) {
  const size_t version = api.version.address();
  return fmt::format("{} {}.{}.{}", Api::kName, version / 10000, version / 100 % 100,
                     version % 100);
}

}  // namespace tilewright::worker
