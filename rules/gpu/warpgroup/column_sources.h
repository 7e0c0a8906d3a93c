// The sources of a chain's column: tensors with an element for each row and column, such as a bias
// on the scores. The producer can load their tiles by TMA, each in a pipeline of its own:
//
//   for i, j:                          ->    for once, pipelined
//     X[i, j] = S[i, j] + Bias[i, j]           producer: load the tile of Bias
//                                              for i, j: X[i, j] = S[i, j] + Bias_shared[i, j]
#pragma once

#include <vector>

#include "rules/contraction/chain_steps.h"

namespace tilewright::warpgroup {

struct ColumnSource {
  NodeId reader{};
  Access load;
  /// The reader's iterators along M and N.
  MN<size_t> axes{};
  /// Once they are made: the copy to shared memory, and the loop that is to be pipelined for it.
  TiledBlock copy;
  LoopRef loop{};
};

/// Those that TMA can load. `m` is as in ChainForm.
std::vector<ColumnSource> column_sources_of(const Program& program, const Chain& chain, size_t m);
/// Gives each its copy. It comes before the padding.
std::vector<ColumnSource> copy_column_sources(const ChainForm& form);
/// Puts the copy beside its reader, which is under the head's loops by now.
void attach_column_source(Schedule& schedule, ColumnSource& source, MN<int64_t> tile);

}  // namespace tilewright::warpgroup
