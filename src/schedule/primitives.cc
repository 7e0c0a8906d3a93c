#include "schedule/primitives.h"

#include "analysis/contraction.h"
#include "analysis/dataflow.h"
#include "schedule/queries.h"

namespace tilewright {

void require_serial(const Loop& loop) {
  if (!std::holds_alternative<Serial>(loop.mode)) {
    refuse("loop {} has been given a mode already", loop.var.name());
  }
}

void require_free_standing(const Program& program, const BlockSite& block) {
  require_untiled(block);
  if (!is_unattached(program, block)) refuse("block {} shares its loops with another", block->name);
  if (writers_of(program, block->target.buffer).size() != 1) {
    refuse("block {} is part of a decomposed reduction", block->name);
  }
}

void require_unscheduled(const Program& program, const BlockSite& block) {
  require_free_standing(program, block);
  if (!is_unscheduled(program, block))
    refuse("the loops of block {} have been changed", block->name);
}

void require_plain_target(const Block& block) {
  if (!has_plain_target(block)) {
    refuse("the iterators of block {} are not the axes of its result", block.name);
  }
}

void require_one_kind(const Loop& loop, const Block& block) {
  if (feeds_result(loop, block) && feeds_reduction(loop, block)) {
    refuse("loop {} would run over both spatial and reducing iterators of block {}",
           loop.var.name(), block.name);
  }
}

Expr require_factor(const Block& block, int64_t which) {
  const auto factors = factors_of(block);
  if (!factors) refuse("block {} is no sum of products", block.name);
  if (which != 0 && which != 1) refuse("a product has the factors 0 and 1, not {}", which);
  return (*factors)[which];
}

void require_untiled(const BlockSite& block) {
  if (block.tile) refuse("block {} is part of a tile", block->name);
}

void require_directly_nested(const std::vector<LoopSite>& loops) {
  if (loops.empty()) refuse("no loop was given");
  for (size_t i = 1; i < loops.size(); ++i) {
    const Loop& outer = *loops[i - 1];
    if (outer.body.size() != 1 || id_of(outer.body[0]) != loops[i]->id) {
      refuse("loop {} is not the whole body of loop {}", loops[i]->var.name(), outer.var.name());
    }
  }
}

}  // namespace tilewright
