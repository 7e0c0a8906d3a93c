// A block, as the evaluator runs it: one operation at a time, over all the lanes of a run.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "ir/evaluate_index.h"
#include "ir/program.h"
#include "ir/tensor.h"

namespace tilewright::evaluator {

/// What a buffer holds.
struct Storage {
  std::string_view name;
  Tensor* tensor = nullptr;
  /// A flag for each element. Empty if all count as written.
  std::vector<std::uint8_t> written;

  /// Such as `C[3, 0]`.
  std::string element_name(int64_t position) const;
};

/// Runs statements at some lanes of the current run.
using Action = std::function<void(Lanes)>;

/// The action has the effect of running the lanes one after another, provided that the block does
/// not read its own target or is given one lane at a time.
Action prepare_block(const Block& block, Bindings& bindings, std::span<Storage> memory);

}  // namespace tilewright::evaluator
