// What the guards inside a nest say about the nest as a whole.
#pragma once

#include <optional>
#include <span>

#include "lower/nest.h"

namespace tilewright::lowering {

/// A guard outside which the nodes do nothing. It includes the guard of a lone leaf or branch.
Guard needed_by(std::span<const Node> nodes);

/// Whether the node is compiled as straight-line code: an unrolled or a vectorized loop.
bool is_tile(const Node& node);

/// The condition for a whole tile: where it and `known` hold, so does every guard in the nodes that
/// can hold in all their iterations.
Guard whole_in(std::span<const Node> nodes, const Guard& known);

/// The `s` of `s * var + rest`, where the rest does not mention the variable; if the index is such.
std::optional<int64_t> slope_in(const Index& index, const Var& var);

}  // namespace tilewright::lowering
