// The steps that leave the program as it is: finding statements, and noting decisions.

#include <algorithm>

#include "schedule/primitives.h"

namespace tilewright {
namespace {

/// Counts blocks in `passed`, up to the one at `position`.
std::optional<NodeId> find_block(const Body& body, int64_t position, int64_t& passed) {
  for (const Stmt& stmt : body) {
    if (std::holds_alternative<BlockPtr>(stmt) && passed++ == position) return id_of(stmt);
    if (const auto found = find_block(children_of(stmt), position, passed)) return found;
  }
  return std::nullopt;
}

NodeId block_at(Program& program, int64_t position) {
  int64_t passed = 0;
  const std::optional<NodeId> found = find_block(program.body, position, passed);
  if (!found) refuse("there is no block {}: the program has {}", position, passed);
  return *found;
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

/// In rising order.
std::vector<int64_t> divisors_of(int64_t number) {
  std::vector<int64_t> divisors;
  for (int64_t low = 1; low * low <= number; ++low) {
    if (number % low != 0) continue;
    divisors.push_back(low);
    if (low * low != number) divisors.push_back(number / low);
  }
  std::ranges::sort(divisors);
  return divisors;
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

std::vector<int64_t> Schedule::sample_perfect_tile(std::string_view name, LoopRef loop,
                                                   int64_t count, int64_t max_innermost) {
  LoopSite site;
  decode(*state_, encode(loop), site);
  int64_t rest = site->extent.as_constant().value_or(0);
  if (rest < 1) {
    refuse("sample_perfect_tile: loop {} has the extent {}, which has no divisors to choose from",
           site->var.name(), to_string(site->extent));
  }
  if (count < 2 || max_innermost < 1) {
    refuse("sample_perfect_tile: it takes two factors or more, and a positive limit");
  }
  std::vector<int64_t> factors(count);
  for (int64_t level = count - 1; level > 0; --level) {
    std::vector<int64_t> options = divisors_of(rest);
    if (level == count - 1) {
      std::erase_if(options, [&](int64_t option) { return option > max_innermost; });
      std::ranges::reverse(options);
    }
    factors[level] = sample_categorical(fmt::format("{}.{}", name, level), options);
    rest /= factors[level];
  }
  factors[0] = rest;
  return factors;
}

}  // namespace tilewright
