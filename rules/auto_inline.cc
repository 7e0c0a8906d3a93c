// Folds an elementwise temporary into its readers, so that it takes no kernel and no memory:
//
//   T[i] = exp(X[i]);  Y[i] = T[i] + T[i + 1]   ->   Y[i] = exp(X[i]) + exp(X[i + 1])
//
// It leaves reductions, outputs, tables, values that would grow too large, and an epilogue whose
// readers cannot join its kernel. Where inlining repeats work, it is a decision.

#include <algorithm>

#include "analysis/cases.h"
#include "analysis/dataflow.h"
#include "analysis/lookups.h"
#include "index/weight.h"
#include "rules/common/fusion.h"
#include "rules/contraction/group_sums.h"
#include "rules/rules.h"
#include "schedule/queries.h"

namespace tilewright {
namespace {

/// A chain of temporaries that each read the last twice doubles with every link.
constexpr int64_t kLargestInlinedValue = 400;
/// So does one that reads the last at an index with two quotients.
constexpr int64_t kHeaviestInlinedIndex = 64;
/// The elements in the narrowest swizzled row of 8-bit values.
constexpr int64_t kLeastSeamlessRun = 32;

int64_t heaviest_index(const Block& block) {
  int64_t heaviest = 0;
  for (const Access& load : loads_of(block)) {
    for (const Index& index : load.indices) heaviest = std::max(heaviest, weight_of(index));
  }
  return heaviest;
}

/// Whether the value is one load, perhaps padded. Inlining it only changes an address.
bool is_mere_load(const Expr& value) {
  const auto* where = value.as<Where>();
  return where != nullptr ? is_mere_load(where->inside) : value.as<Apply>() == nullptr;
}

/// Whether the block only lays tensors side by side, and no wide access would cross a seam.
bool is_mere_join(const Block& block) {
  const std::vector<Case> cases = cases_of(block.value);
  const auto is_seamless = [&](const Iterator& iterator) {
    return seamless_run(cases, iterator.var, kLeastSeamlessRun) == kLeastSeamlessRun;
  };
  return std::ranges::all_of(cases, is_mere_load, &Case::value) &&
         std::ranges::all_of(block.iterators, is_seamless);
}

/// Whether the block alone finishes a reduction's results, so that it can run in that kernel.
bool is_epilogue(const Program& program, const Block& block) {
  return std::ranges::any_of(sole_sources(program, block), [&](const BlockSite& source) {
    return source->combine || is_epilogue(program, *source);
  });
}

/// Whether inlining could lose to storing: it repeats work for many terms of a reduction, or costly
/// work in several blocks.
bool repeats_work(const Block& producer, const std::vector<BlockSite>& readers) {
  // Only a block of its own keeps a gathered row in registers for several readers.
  if (readers.size() > 1 && has_lookup(producer.value)) return true;
  if (is_mere_load(producer.value) || is_mere_join(producer)) return false;
  if (readers.size() > 1 && is_costly(producer.value)) return true;
  return std::ranges::any_of(readers, [&](const BlockSite& reader) {
    return reader->combine && results_of(*reader) * terms_of(*reader) > results_of(producer);
  });
}

}  // namespace

void auto_inline(Schedule& schedule, BlockRef block) {
  const Program& program = program_of(schedule);
  const BlockSite producer = site_of(schedule, block);
  const BufferId buffer = producer->target.buffer;
  if (producer->combine || program.buffer(buffer).role != BufferRole::kTemporary) return;
  if (is_table(program, buffer)) return;
  const std::vector<BlockSite> readers = readers_of(program, buffer);
  for (const BlockSite& reader : readers) {
    const int64_t uses = std::ranges::count(loads_of(*reader), buffer, &Access::buffer);
    const int64_t size = reader->value.size() + uses * producer->value.size();
    if (reader.tile || size > kLargestInlinedValue) return;
    if (heaviest_index(*reader) * heaviest_index(*producer) > kHeaviestInlinedIndex) return;
  }
  // An epilogue costs nothing where it is, unless its reader can join it there.
  const auto follows = [&](const BlockSite& reader) {
    return reads_each_once(program, *reader, buffer) || is_group_sum(program, *reader);
  };
  if (!std::ranges::all_of(readers, follows) && is_epilogue(program, *producer)) return;

  const std::string decision = "inline_" + program.buffer(buffer).name;
  if (repeats_work(*producer, readers) && schedule.sample_branch(decision, {"no", "yes"}) == 0) {
    return;
  }
  schedule.compute_inline(block);
}

}  // namespace tilewright
