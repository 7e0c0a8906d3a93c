// A team of threads for each row of a reduction, and one kernel for all that works on those rows:
//
//   for rows                    on the grid, and on warps if a warp is enough for one
//     for threads, steps, lanes:  copy the row to registers, if several blocks read it
//     for threads, steps, lanes:  reduce into a partial result of each thread
//     for threads:                combine those, leaving the result in every thread
//     ... more reductions, and values of the row or of its elements ...
//     for threads, steps, lanes:  store
//
// It takes an unscheduled reduction of 32 terms or more, such as those of a softmax or a norm. It
// leaves to auto_bind one whose terms are strided and whose results are many.

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>

#include "analysis/dataflow.h"
#include "analysis/resources.h"
#include "rules/common/loops.h"
#include "rules/common/rows.h"
#include "rules/common/vector_access.h"
#include "rules/gpu/row_team.h"
#include "rules/gpu/rules.h"
#include "schedule/queries.h"

namespace tilewright {
namespace {

/// From this length on, a contiguous row is always shared among threads.
constexpr int64_t kLongRow = 256;
/// Terms that are not contiguous cost a team a sector each. That is bearable for this many of them
/// on each SM.
constexpr int64_t kMostScatteredTerms = 2048;
/// The threads that keep an SM's loads going.
constexpr int64_t kBusyThreads = 512;
/// The loads that a thread should have in flight.
constexpr int64_t kFairSteps = 4;
/// However few the rows are, the search keeps this many sizes of team to choose from.
constexpr size_t kFewestTeams = 3;
/// The elements of a row in one thread's registers. Their code is unrolled.
constexpr int64_t kMostKeptElements = 128;

/// For each axis of a load: which row iterator it is, counting the one column as the last row, or
/// -1 for the constant 0. Empty unless it is all of these, and runs over the whole of a row.
std::vector<int64_t> row_pattern(const Program& program, const FusedBlock& block,
                                 const Access& load) {
  std::vector<size_t> positions = block.rows;
  positions.insert(positions.end(), block.columns.begin(), block.columns.end());
  std::vector<int64_t> pattern;
  for (const Index& index : load.indices) {
    const Index& extent = program.buffer(load.buffer).shape[pattern.size()];
    if (reduces_groups(block)) {
      const int64_t length = terms_of(*block.site);
      const Iterator& group = block.column(0);
      if (index == (group.var * length) + block.column(1).var && extent == group.extent * length) {
        pattern.push_back(std::ssize(block.rows));
        continue;
      }
      if (index.mentions(group.var)) return {};
    }
    const auto found = std::ranges::find(positions, iterator_at(*block.site, index));
    if (found == positions.end() && index.range() != Interval{0, 0}) return {};
    if (found != positions.end() && block.site->iterators[*found].extent != extent) return {};
    pattern.push_back(found == positions.end() ? -1 : found - positions.begin());
  }
  return std::ranges::count(pattern, std::ssize(block.rows)) == 1 ? pattern : decltype(pattern){};
}

/// Whether the block loads from the buffer along its row. One that has no columns takes a single
/// element, as a loss does its label's, and can do so from global memory.
bool loads_row_of(const FusedBlock& block, BufferId buffer) {
  return !block.columns.empty() &&
         std::ranges::count(loads_of(*block.site), buffer, &Access::buffer) != 0;
}

/// The buffers from outside the fusion whose row several of its blocks read, all alike.
std::vector<BufferId> rows_read_again(const Program& program, const Fusion& fusion) {
  std::map<BufferId, std::vector<std::vector<int64_t>>> patterns;
  for (const FusedBlock& block : fusion) {
    for (const Access& load : loads_of(*block.site)) {
      if (!block.columns.empty())
        patterns[load.buffer].push_back(row_pattern(program, block, load));
    }
  }
  for (const FusedBlock& block : fusion) patterns.erase(block.site->target.buffer);
  std::vector<BufferId> buffers;
  for (const auto& [buffer, all] : patterns) {
    const auto reads_it = [id = buffer](const FusedBlock& block) {
      return loads_row_of(block, id);
    };
    const bool are_alike = !all[0].empty() && std::ranges::count(all, all[0]) == std::ssize(all);
    if (are_alike && std::ranges::count_if(fusion, reads_it) > 1) buffers.push_back(buffer);
  }
  return buffers;
}

/// The registers' bytes that keeping its rows takes for each column; 0 if there is nothing to keep.
int64_t kept_bytes(const Program& program, const Fusion& fusion) {
  std::vector<BufferId> kept = rows_read_again(program, fusion);
  for (const FusedBlock& block : fusion) {
    const BufferId result = block.site->target.buffer;
    if (is_wide(block) && reads(fusion, result)) kept.push_back(result);
  }
  int64_t bytes = 0;
  for (const BufferId buffer : kept) bytes += byte_size(program.buffer(buffer).type);
  // The compiler keeps a narrow value widened rather than convert it twice.
  return bytes == 0 ? 0 : std::max(bytes, byte_size(DType::kF32));
}

class RowScheduler {
 public:
  RowScheduler(Schedule& schedule, FusedBlock anchor)
      : schedule_(schedule), anchor_(std::move(anchor)), length_(terms_of(*anchor_.site)) {}

  void run() {
    choose_team();
    const std::vector<BufferId> copied =
        keeps_ ? rows_read_again(program(), fusion_) : std::vector<BufferId>{};
    const KernelBlocks kernel = keep_in_registers(schedule_, fusion_);
    std::vector<BlockRef> inner;
    inner.reserve(copied.size() + kernel.inner.size());
    for (const BufferId buffer : copied) inner.push_back(copy_to_registers(buffer));
    for (const KernelBlock& own : kernel.inner) inner.push_back(own.block);
    for (const BlockRef block : inner) {
      if (reduces_row(block)) {
        pad_to_whole_steps(schedule_, block, unrolled_ * threads_ * lanes_);
      }
    }

    bind_rows(kernel.stores);
    for (const BlockRef block : std::views::reverse(inner)) {
      reduces_row(block) ? attach_reduction(schedule_, block, per_row_, team())
                         : attach_values(block);
    }
  }

 private:
  const Program& program() const { return program_of(schedule_); }
  int64_t steps_for(int64_t threads) const { return ceil_div(length_, threads * lanes_); }

  bool reduces_row(BlockRef block) const {
    const BlockSite site = site_of(schedule_, block);
    return site->combine && std::ranges::none_of(fusion_, [&](const FusedBlock& own) {
             return own.site->id == site->id && reduces_groups(own);
           });
  }

  /// Whether each reduction over groups reads a row in registers, whose layout then tells each
  /// thread its terms.
  bool are_groups_in_registers() const {
    std::vector<BufferId> kept = rows_read_again(program(), fusion_);
    for (const FusedBlock& block : fusion_ | std::views::filter(is_wide)) {
      kept.push_back(block.site->target.buffer);
    }
    return std::ranges::all_of(fusion_, [&](const FusedBlock& block) {
      return !reduces_groups(block) ||
             std::ranges::any_of(kept, [&](BufferId id) { return reads(*block.site, id); });
    });
  }

  void choose_lanes() {
    int64_t widest = 1;
    for (const FusedBlock& block : fusion_) {
      if (block.columns.empty()) continue;
      const Iterator& last = block.column(block.columns.size() - 1);
      widest = std::max(widest, widest_vector(program(), *block.site, last));
    }
    int64_t divisor = 1;
    for (size_t i = 0; i < anchor_.columns.size(); ++i) {
      divisor *= anchor_.column(i).extent.divisor();
    }
    widest = std::gcd(widest, divisor);
    while (widest * kWarpThreads >= 2 * length_) widest /= 2;
    if (const int64_t group = group_lengths(fusion_).max) {
      // A group lies within a warp, and the warps' steps fill the row.
      const int64_t least = ceil_div(group, kWarpThreads);
      widest = std::max(std::gcd(widest, length_ / kWarpThreads), least);
      lanes_ =
          widest == least ? least : schedule_.sample_categorical("vector", {widest, widest / 2});
      return;
    }
    lanes_ = widest == 1 ? 1 : schedule_.sample_categorical("vector", {widest, widest / 2});
  }

  /// The teams that the row can occupy, and whose registers hold `bytes` for each of its columns.
  std::vector<int64_t> teams_holding(int64_t bytes) const {
    std::vector<int64_t> teams;
    for (int64_t threads = kWarpThreads; threads <= Target::kThreadsPerCta; threads *= 2) {
      const int64_t elements = steps_for(threads) * lanes_;
      const int64_t room = ThreadRoles{.consumers = threads}.budget(1).consumer - kWorkingRegisters;
      const bool fits =
          bytes == 0 || (elements <= kMostKeptElements && elements * bytes <= 4 * room);
      const bool fills = group_lengths(fusion_).max == 0 || length_ % (threads * lanes_) == 0;
      if (fits && fills && threads * lanes_ < 2 * length_ && has_short_runs(fusion_, threads)) {
        teams.push_back(threads);
      }
    }
    // A small team takes many steps in turn, which only many rows can make up for.
    while (teams.size() > kFewestTeams && steps_for(teams[0]) > kFairSteps &&
           results_of(*anchor_.site) * teams[0] <
               kBusyThreads * state_of(schedule_).target.processors) {
      teams.erase(teams.begin());
    }
    const auto fair = std::ranges::find_if(
        teams, [&](int64_t threads) { return steps_for(threads) <= kFairSteps; });
    if (fair == teams.end()) {
      std::ranges::reverse(teams);
    } else {
      std::rotate(teams.begin(), fair, fair + 1);
    }
    return teams;
  }

  void choose_team() {
    const bool can_keep = can_keep_rows(anchor_);
    fusion_ = row_fusion_around(program(), anchor_, can_keep);
    choose_lanes();
    const int64_t bytes = can_keep ? kept_bytes(program(), fusion_) : 0;
    keeps_ = bytes != 0 && are_groups_in_registers() && !teams_holding(bytes).empty() &&
             schedule_.sample_branch("row", {"registers", "reread"}) == 0;
    if (!keeps_) fusion_ = row_fusion_around(program(), anchor_, /*keeps=*/false);

    threads_ = schedule_.sample_categorical("row_threads", teams_holding(keeps_ ? bytes : 0));
    unrolled_ = steps_for(threads_);
    if (!keeps_ && unrolled_ > kFairSteps) {
      unrolled_ = schedule_.sample_categorical("unrolled_steps", {kFairSteps, 2, 8});
    }
  }

  BlockRef copy_to_registers(BufferId buffer) {
    std::vector<BlockRef> readers;
    for (const FusedBlock& own : fusion_) {
      if (loads_row_of(own, buffer)) readers.push_back(handle_of(schedule_, own.site->id));
    }
    const std::vector<Access> loads = loads_of(*site_of(schedule_, readers[0]));
    const int64_t operand = std::ranges::find(loads, buffer, &Access::buffer) - loads.begin();
    return schedule_.cache_read(readers, operand, Scope::kRegister);
  }

  void bind_rows(const std::vector<KernelBlock>& stores) {
    std::vector<int64_t> warps;
    if (threads_ == kWarpThreads && !anchor_.rows.empty()) {
      warps = {schedule_.sample_categorical("rows_in_cta", {4, 8, 2})};
    }
    std::vector<std::vector<LoopRef>> nests;
    for (const KernelBlock& store : stores) {
      const auto [rows, others] = put_rows_first(schedule_, store);
      nests.push_back(fuse_and_split(schedule_, rows, warps));
      spread_columns(store.block, others);
    }
    per_row_ = merge_into_grid(schedule_, nests, warps.size()).back();
    if (!warps.empty()) schedule_.bind(per_row_, Unit::kWarp);
  }

  void attach_values(BlockRef block) {
    schedule_.compute_at(block, per_row_);
    const std::vector<LoopRef> loops = own_loops(schedule_, block);
    if (site_of(schedule_, block)->combine) {
      schedule_.decompose_reduction(block, loops.front());
    } else {
      spread_columns(block, loops);
    }
  }

  /// Spreads over the team the columns of a block that does not reduce. `loops` are all that it has
  /// within a row. If it has no columns, every thread runs it. If it has one for each group,
  /// lowering gives that to the threads that hold the group.
  void spread_columns(BlockRef block, const std::vector<LoopRef>& loops) {
    const std::vector<LoopRef> columns = put_columns_last(schedule_, loops);
    if (columns.empty() || (keeps_ && extent_of(schedule_, columns[0]) < length_)) return;
    const std::vector<LoopRef> parts =
        fuse_and_split(schedule_, columns, {unrolled_, threads_, lanes_});
    bind_steps(schedule_, block, {parts[2], parts[0], parts[1], parts[3]}, team());
  }

  RowTeam team() const { return {threads_, unrolled_, lanes_}; }

  Schedule& schedule_;
  FusedBlock anchor_;
  int64_t length_;
  Fusion fusion_;
  /// Whether a row stays in registers between the blocks that read it.
  bool keeps_ = false;
  /// A round of the team covers `unrolled_` steps, in which each thread takes `lanes_` neighbours.
  int64_t threads_ = 0;
  int64_t unrolled_ = 0;
  int64_t lanes_ = 0;
  LoopRef per_row_{};
};

}  // namespace

int64_t most_row_threads(const Schedule& schedule, BlockRef block) {
  const BlockSite reduction = site_of(schedule, block);
  if (!has_long_rows(FusedBlock::by_results(reduction))) return 1;
  const int64_t results = results_of(*reduction);
  const int64_t bearable = kMostScatteredTerms * state_of(schedule).target.processors;
  const bool is_wasteful = !reduces_along_memory(program_of(schedule), *reduction) &&
                           results >= kWarpThreads && results * terms_of(*reduction) > bearable;
  return is_wasteful ? 1 : Target::kThreadsPerCta;
}

void fuse_rows(Schedule& schedule, BlockRef block) {
  take_column_groups(schedule, block, fuse_rows);
  if (!is_unscheduled(program_of(schedule), site_of(schedule, block))) return;
  if (most_row_threads(schedule, block) == 1) return;
  const FusedBlock anchor = FusedBlock::by_results(site_of(schedule, block));
  const Block& reduction = *anchor.site;
  const bool is_evident =
      !has_short_runs(reduction) ||
      (terms_of(reduction) >= kLongRow && reduces_along_memory(program_of(schedule), reduction));
  if (is_evident || schedule.sample_branch("reduce", {"across_threads", "in_thread"}) == 0) {
    RowScheduler(schedule, anchor).run();
  }
}

}  // namespace tilewright
