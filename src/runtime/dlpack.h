// Tensors that describe themselves. None of this needs a GPU.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "ir/plan.h"
#include "tilewright/argument.h"

namespace tilewright {

/// The flags of a DLManagedTensorVersioned, which headers before DLPack 1.0 lack.
inline constexpr std::uint64_t kDlpackReadOnly = 1;
inline constexpr std::uint64_t kDlpackCopied = 2;

/// For each of a launch's tensors, its description; or null for a bare address.
using Descriptions = std::span<const detail::Described* const>;

/// The extent off which a size is read. It is linear in that size, given those read before.
struct SizeSource {
  size_t size = 0;
  size_t tensor = 0;
  size_t axis = 0;
};

/// Reads the ranged sizes off the tensors' shapes, into `sizes`, and lists their `sources` in that
/// order. Throws InputError for one that no shape gives away.
void read_sizes(const kir::Plan& plan, Descriptions tensors, std::span<int64_t> sizes,
                std::vector<SizeSource>* sources = nullptr);

/// Throws InputError, naming the tensor, unless each has the plan's type, shape and strides at
/// these sizes, and can be reached from the GPU of that ordinal; or, with none, from the CPU. An
/// output must be neither read-only nor a copy.
void check_descriptions(const kir::Plan& plan, Descriptions tensors, std::span<const int64_t> sizes,
                        std::optional<int> gpu);

}  // namespace tilewright
