// The steps that all tilings of a chain (chain.h) share, in the order in which they take them.
// Between them, a tiling takes its own steps (tiling_steps.h) for each of the chain's products:
//
//   to_chain_form                      the chain's values in registers, and its rows fused into M
//   split_columns                      if rows are few: parts of the column, as more rows
//   first_product, second_product      each one's matmul form; then its copies and its padding
//   attach_chain                       once the head is tiled: the other blocks, under its loops
#pragma once

#include <optional>
#include <vector>

#include "rules/contraction/chain.h"
#include "rules/contraction/matmul_form.h"

namespace tilewright {

struct ChainForm {
  Schedule& schedule;
  BlockRef head{};
  /// Which of the chain's rows is M.
  size_t m = 0;

  /// As the program is now.
  Chain chain() const;
  BlockRef handle(const ChainBlock& block) const;
};

/// Why no row of the chain can be the M of its products; nothing if one can.
std::optional<std::string> why_no_rows(const Chain& chain);
/// The same for a tiling whose first product has no window.
std::optional<std::string> why_no_plain_rows(const Chain& chain);

/// How many rows, at most, read the same B in both products.
int64_t rows_sharing_operands(const Chain& chain);

/// Takes a chain that `simplify_chain` has left. Each result that is needed outside it gets a block
/// that stores it. It may decide `fused_rows`.
ChainForm to_chain_form(Schedule& schedule, BlockRef head);

/// Cuts the column of a streamable chain into parts of that length. Each part gets partial results
/// in the workspace. Returns the unscheduled blocks that combine those and finish the rows. They
/// pass their values in registers, so they must become one kernel.
std::vector<ChainBlock> split_columns(ChainForm& form, int64_t length);

/// In both, A is the factor that has the rows. The column is the first's N and the second's K.
MatmulForm first_product(const ChainForm& form);
std::optional<MatmulForm> second_product(const ChainForm& form);

/// The last block that stores a tile of results when a row is complete, if there is one: along the
/// width, or along the column if `has_whole_rows`.
std::optional<TiledBlock> tile_store(const ChainForm& form, bool has_whole_rows);

/// Moves the blocks that have the column under `columns`, the head's loop over its tiles, and the
/// others but `kept` under `rows`. If one tile has all the columns, the two are one loop.
void attach_chain(const ChainForm& form, LoopRef columns, LoopRef rows,
                  std::optional<BlockRef> kept);

}  // namespace tilewright
