#include <algorithm>

#include "analysis/dataflow.h"
#include "rules/rule_list.h"
#include "schedule/queries.h"

namespace tilewright {
namespace {

/// A chain of temporaries that each read the last twice doubles with every link.
constexpr int64_t kLargestInlinedValue = 400;

}  // namespace

void auto_inline(Schedule& schedule, BlockRef block) {
  const Program& program = program_of(schedule);
  const BlockSite producer = site_of(schedule, block);
  const BufferId buffer = producer->target.buffer;
  if (producer->combine || program.buffer(buffer).role != BufferRole::kTemporary) return;
  for (const BlockSite& reader : readers_of(program, buffer)) {
    const int64_t uses = std::ranges::count(loads_of(*reader), buffer, &Access::buffer);
    if (reader->value.size() + uses * producer->value.size() > kLargestInlinedValue) return;
  }
  schedule.compute_inline(block);
}

}  // namespace tilewright
