#include "rules/contraction/simplify_chain.h"

#include <algorithm>
#include <ranges>

#include "analysis/dataflow.h"
#include "analysis/weights.h"
#include "schedule/queries.h"

namespace tilewright {
namespace {

/// A chain of values that each read the last twice doubles with every link.
constexpr int64_t kLargestChainValue = 400;

/// Whether a primitive applies. If it does not, the schedule is as it was.
bool applies(const std::function<void()>& step) {
  try {
    step();
    return true;
  } catch (const ScheduleError&) {
    return false;
  }
}

/// With `is_eager`, a value of the column is inlined even into several readers.
void inline_values(Schedule& schedule, BlockRef head, bool is_eager) {
  const Chain chain = chain_of(schedule, head);
  for (const ChainBlock& block : chain.later_blocks()) {
    const Program& program = program_of(schedule);
    const BlockSite site = locate<Block>(program, block.site->id);
    const BufferId buffer = site->target.buffer;
    if (site->combine || program.buffer(buffer).role != BufferRole::kTemporary) continue;
    const std::vector<BlockSite> readers = readers_of(program, buffer);
    const auto takes_it = [&](const BlockSite& reader) {
      const int64_t uses = std::ranges::count(loads_of(*reader), buffer, &Access::buffer);
      // A row's value is not computed again for each of the row's elements.
      return chain.contains(reader->id) &&
             (block.column || reads_each_once(program, *reader, buffer)) &&
             reader->value.size() + (uses * site->value.size()) <= kLargestChainValue;
    };
    const bool is_wanted = is_eager ? block.column.has_value() || readers.size() <= 1
                                    : readers.size() <= 1 && !as_weight(site->value);
    if (is_wanted && std::ranges::all_of(readers, takes_it)) {
      schedule.compute_inline(handle_of(schedule, site->id));
    }
  }
}

bool is_maximum(const ChainBlock& block) { return block.site->combine == Op::kMax; }

}  // namespace

Chain chain_of(const Schedule& schedule, BlockRef head) {
  std::optional<Chain> chain = chain_from(program_of(schedule), site_of(schedule, head));
  if (!chain) refuse("block {} heads no chain", site_of(schedule, head)->name);
  return std::move(*chain);
}

void rebase_maxima(Schedule& schedule, BlockRef head) {
  const Chain chain = chain_of(schedule, head);
  for (const ChainBlock& block : chain.blocks | std::views::filter(is_maximum)) {
    const BlockRef maximum = handle_of(schedule, block.site->id);
    applies([&] { schedule.rebase(maximum); });
  }
}

void simplify_chain(Schedule& schedule, BlockRef head) {
  const bool rescales = program_of(schedule).allow.rescale;
  const bool is_eager =
      rescales && std::ranges::any_of(chain_of(schedule, head).blocks, is_maximum);
  inline_values(schedule, head, is_eager);
  if (!rescales) return;
  const Chain chain = chain_of(schedule, head);
  for (const ChainBlock& block : chain.later_blocks()) {
    if (block.site->combine != Op::kAdd || !block.awaits_row) continue;
    const BlockRef sum = handle_of(schedule, block.site->id);
    applies([&] { schedule.hoist_factors(sum); });
  }
  rebase_maxima(schedule, head);
  inline_values(schedule, head, /*is_eager=*/false);
}

}  // namespace tilewright
