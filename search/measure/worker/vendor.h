#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "search/measure/worker/card.h"
#include "tilewright/workload.h"

namespace tilewright::worker {

/// The vendor's library is missing, or has no call for a workload, or refuses one.
class NoVendor : public Error {
 public:
  using Error::Error;
};

struct Vendor {
  /// The library and its version.
  std::string name;
  /// Each of the ways in which it offers to compute the workload. They may throw NoVendor.
  std::vector<Launch> calls;
};

/// Throws NoVendor.
Vendor find_vendor(const Card& card, const Workload& workload, const std::vector<Placement>& inputs,
                   const std::vector<Placement>& outputs);

/// An epilogue, as cuBLASLt fuses it: `activation(product + residual + bias)`.
struct FusedEpilogue {
  /// A cublasLtEpilogue_t.
  std::uint32_t code = 0;
  /// Positions among the workload's inputs.
  std::optional<size_t> bias;
  std::optional<size_t> residual;
};

/// Throws NoVendor.
FusedEpilogue fuse_for_vendor(const std::vector<std::string>& epilogue);

}  // namespace tilewright::worker
