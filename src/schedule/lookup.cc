// The steps that leave the program as it is: finding statements, and noting decisions.

#include <algorithm>

#include "schedule/primitives.h"

namespace tilewright {
namespace {

NodeId block_at(Program& program, int64_t position) {
  const std::vector<BlockSite> blocks = blocks_of(program);
  if (position < 0 || position >= std::ssize(blocks)) {
    refuse("there is no block {}: the program has {}", position, blocks.size());
  }
  return blocks[position]->id;
}

std::vector<NodeId> loops_around(Program& program, const BlockSite& block) {
  std::vector<NodeId> ids;
  for (const LoopPtr& loop :
       block.tile ? locate<Tile>(program, block.tile->id).loops : block.loops) {
    ids.push_back(loop->id);
  }
  return ids;
}

NodeId tile_around(Program& /*program*/, const BlockSite& block) {
  if (!block.tile) refuse("block {} is in no tile", block->name);
  return block.tile->id;
}

/// Later steps hold what was chosen as literals, so a replay has nothing to do here.
void note_decision(Program& /*program*/, const std::string& /*name*/,
                   const std::string& /*choice*/) {}

/// `name`, with a number after it if an earlier decision has taken it.
std::string unique_decision_name(const Trace& trace, std::string_view name) {
  const std::vector<Decision> earlier = decisions_of(trace);
  std::string unique(name);
  for (int n = 2; std::ranges::count(earlier, unique, &Decision::name) != 0; ++n) {
    unique = fmt::format("{}#{}", name, n);
  }
  return unique;
}

}  // namespace

constinit const Primitive kGetBlock = declare<block_at>("get_block", {"position"});
constinit const Primitive kGetLoops = declare<loops_around>("get_loops", {"block"});
constinit const Primitive kGetTile = declare<tile_around>("get_tile", {"block"});
constinit const Primitive kSampleCategorical =
    declare<note_decision>("sample_categorical", {"name", "choice"});

BlockRef Schedule::get_block(int64_t position) { return record(*state_, kGetBlock, position); }

std::vector<LoopRef> Schedule::get_loops(BlockRef block) {
  return record(*state_, kGetLoops, block);
}

TileRef Schedule::get_tile(BlockRef block) { return record(*state_, kGetTile, block); }

size_t Schedule::sample_branch(std::string_view name, const std::vector<std::string>& options) {
  if (options.empty()) refuse("no choice of {} fits", name);
  const std::string unique = unique_decision_name(state_->trace, name);
  const size_t chosen = state_->chooser ? state_->chooser(unique, options) : 0;
  record(*state_, kSampleCategorical, unique, options.at(chosen));
  return chosen;
}

int64_t Schedule::sample_categorical(std::string_view name, const std::vector<int64_t>& options) {
  std::vector<std::string> words;
  words.reserve(options.size());
  for (const int64_t option : options) words.push_back(std::to_string(option));
  return options[sample_branch(name, words)];
}

}  // namespace tilewright
