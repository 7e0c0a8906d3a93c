#include "rules/gpu/staged_operands.h"

#include <algorithm>
#include <numeric>

#include "analysis/lookups.h"
#include "rules/common/decisions.h"
#include "rules/common/loops.h"
#include "rules/common/vector_access.h"
#include "schedule/queries.h"

namespace tilewright {
namespace {

constexpr int64_t kMostStagedBytes = int64_t{16} * 1024;
/// A slab of fewer elements would leave most of each cache line of the other operands unused.
constexpr int64_t kNarrowestSlab = 32;
constexpr int64_t kWholeLineSlab = 64;
constexpr size_t kMostSlabs = 3;
/// An operand must serve so many rows to be worth its copy.
constexpr int64_t kLeastUses = 64;
/// The loads that a thread has in flight.
constexpr int64_t kStagingLoads = 8;

}  // namespace

StagedOperands::StagedOperands(Schedule& schedule, const std::vector<KernelBlock>& blocks,
                               int64_t vector)
    : schedule_(schedule) {
  for (const KernelBlock& own : blocks) find_in(own);
  if (operands_.empty()) return;
  const auto owner = std::ranges::find(blocks, operands_[0].reader, &KernelBlock::block);
  const Index length = site_of(schedule, owner->block)->iterators[owner->rows.back()].extent;
  std::vector<int64_t> options = slabs(*length.as_constant(), vector);
  options.push_back(0);
  slab_ = sample_if_several(schedule, "slab", options);
  if (slab_ == 0) operands_.clear();
  for (Operand& operand : operands_) {
    operand.copy = schedule.cache_read(operand.reader, operand.position, Scope::kShared);
  }
}

void StagedOperands::find_in(const KernelBlock& own) {
  const Program& program = program_of(schedule_);
  const BlockSite block = site_of(schedule_, own.block);
  if (!block->combine || own.rows.empty() || has_lookup(block->value)) return;
  const Iterator& lanes = block->iterators[own.rows.back()];
  if (!lanes.extent.as_constant() || results_of(*block) < kLeastUses * lanes.extent.range().max) {
    return;
  }
  const auto is_other_row = [&](const Var& var) {
    const auto iterator = std::ranges::find(block->iterators, var, &Iterator::var);
    return var != lanes.var && (iterator == block->iterators.end() || !iterator->reduces);
  };
  const std::vector<Access> loads = loads_of(*block);
  for (int64_t position = 0; position < std::ssize(loads); ++position) {
    const Access& load = loads[position];
    const Buffer& buffer = program.buffer(load.buffer);
    const auto axis = std::ranges::find(load.indices, Index(lanes.var));
    const bool is_across =
        buffer.scope == Scope::kGlobal && axis != load.indices.end() &&
        axes_following(load, lanes.var) == 1 && !runs_along_memory(program, load, lanes) &&
        std::ranges::count(loads, load.buffer, &Access::buffer) == 1 &&
        std::ranges::none_of(load.indices,
                             [&](const Index& i) { return i.mentions(is_other_row); }) &&
        std::ranges::all_of(buffer.shape,
                            [](const Index& n) { return n.as_constant().has_value(); });
    if (!is_across) continue;
    Operand operand{own.block, position, static_cast<size_t>(axis - load.indices.begin()),
                    byte_size(buffer.type)};
    for (size_t i = 0; i < buffer.shape.size(); ++i) {
      if (i != operand.axis) operand.bytes *= buffer.shape[i].range().max;
    }
    operands_.push_back(operand);
  }
}

/// Narrowest first, but those that are whole cache lines, or the whole axis, before the others.
std::vector<int64_t> StagedOperands::slabs(int64_t length, int64_t vector) const {
  int64_t bytes = 0;
  for (const Operand& operand : operands_) bytes += operand.bytes;
  std::vector<int64_t> options;
  for (int64_t slab = vector; slab <= std::min(length, kMostStagedBytes / bytes); slab += vector) {
    if (length % slab == 0 && (slab >= kNarrowestSlab || slab == length)) options.push_back(slab);
  }
  std::ranges::stable_partition(
      options, [&](int64_t slab) { return slab % kWholeLineSlab == 0 || slab == length; });
  options.resize(std::min(options.size(), kMostSlabs));
  return options;
}

void StagedOperands::attach(LoopRef loop, int64_t threads) const {
  for (const Operand& operand : operands_) {
    schedule_.compute_at(operand.copy, loop);
    const std::vector<LoopRef> loops = own_loops(schedule_, operand.copy);
    schedule_.transform_layout(operand.copy, kResult, order_ending_in(loops.size(), {operand.axis}),
                               0);
    const DType type = site_of(schedule_, operand.copy)->value.type();
    const int64_t widest = kWidestAccessBytes / byte_size(type);
    // Neighbouring threads write a column, which the padding spreads over the banks.
    schedule_.storage_align(operand.copy, kResult, widest);
    const LoopRef all = schedule_.fuse(loops);
    const int64_t vector = std::gcd(extent_of(schedule_, all), widest);
    const int64_t rounds = ceil_div(extent_of(schedule_, all), threads * vector);
    const std::vector<LoopRef> parts = schedule_.split(
        all, {kRest, ceil_div(rounds, ceil_div(rounds, kStagingLoads)), threads, vector});
    schedule_.reorder({parts[2], parts[0], parts[1]});
    schedule_.bind(parts[2], Unit::kThread);
    schedule_.unroll(parts[1]);
    vectorize_aligned(schedule_, operand.copy, parts[3]);
  }
}

}  // namespace tilewright
