#include "rules/accumulator.h"

#include "analysis/dataflow.h"
#include "schedule/queries.h"

namespace tilewright {

BlockRef accumulate_in_registers(Schedule& schedule, BlockRef reduction) {
  const Program& program = program_of(schedule);
  const BufferId sums = site_of(schedule, reduction)->target.buffer;
  const std::vector<BlockSite> readers = readers_of(program, sums);
  const auto can_follow = [&](const BlockSite& reader) {
    const auto iterators = elementwise_read(program, *reader, sums);
    return iterators && iterators->size() == reader->iterators.size() &&
           is_unscheduled(program, reader);
  };
  if (program.buffer(sums).role != BufferRole::kTemporary || readers.size() != 1 ||
      !can_follow(readers[0])) {
    return schedule.cache_write(reduction, Scope::kRegister);
  }
  schedule.set_scope(reduction, kResult, Scope::kRegister);
  return handle_of(schedule, readers[0]->id);
}

}  // namespace tilewright
