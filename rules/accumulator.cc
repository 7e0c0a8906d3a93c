#include "rules/accumulator.h"

#include <algorithm>

#include "analysis/dataflow.h"
#include "schedule/queries.h"

namespace tilewright {

std::optional<BlockSite> sole_consumer(const Program& program, const Block& producer) {
  const BufferId result = producer.target.buffer;
  const std::vector<BlockSite> readers = readers_of(program, result);
  const auto is_plain = [&](const Index& index) {
    return iterator_at(producer, index).has_value();
  };
  if (program.buffer(result).role != BufferRole::kTemporary || readers.size() != 1 ||
      !std::ranges::all_of(producer.target.indices, is_plain)) {
    return std::nullopt;
  }
  const bool follows = reads_each_once(program, *readers[0], result);
  return follows && is_unscheduled(program, readers[0]) ? std::optional(readers[0]) : std::nullopt;
}

BlockRef accumulate_in_registers(Schedule& schedule, BlockRef reduction) {
  const auto consumer = sole_consumer(program_of(schedule), *site_of(schedule, reduction));
  if (!consumer) return schedule.cache_write(reduction, Scope::kRegister);
  schedule.set_scope(reduction, kResult, Scope::kRegister);
  return handle_of(schedule, (*consumer)->id);
}

}  // namespace tilewright
