// The epilogue's sources: the tensors that it reads beside the sums, such as a bias or a residual.
// Read in place, each chunk of the epilogue waits for its own loads. Instead, the consumers can
// fetch a tile's part by cp.async, which lowering starts before the mainloop and awaits after it:
//
//   mainloop                                   mainloop
//   for m, n:                            ->    for thread, round: shared = X     by cp.async
//     Y[m, n] = f(S[m, n], X[m, n])            for m, n: Y[m, n] = f(S[m, n], shared[m, n])
//
// A load stays in place if it is padded, or has no aligned runs of 4 bytes along M or N.

#include <algorithm>
#include <bit>
#include <numeric>

#include "analysis/loop_modes.h"
#include "analysis/padding.h"
#include "rules/common/decisions.h"
#include "rules/common/loops.h"
#include "rules/common/vector_access.h"
#include "rules/gpu/warpgroup/guarded_loads.h"
#include "rules/gpu/warpgroup/wgmma_tiling.h"
#include "schedule/queries.h"

namespace tilewright::warpgroup {
namespace {

constexpr int64_t kLeastFetchBytes = 4;

/// What divides the length of each run of the iterator in which only its lowest digit moves.
int64_t run_divisor(const Access& load, const Iterator& iterator) {
  int64_t run = iterator.extent.divisor();
  for (const Index& index : load.indices) {
    for (const Term& term : index.terms()) {
      if (term.var() == iterator.var && term.lower != 1) run = std::gcd(run, term.lower);
    }
  }
  return run;
}

/// How the epilogue's load can be fetched, if it can.
std::optional<Source> as_source(const State& s, const TiledBlock& reader, const Access& load) {
  const Block epilogue = *site_of(s.schedule, reader.block);
  const Program& program = program_of(s.schedule);
  if (program.buffer(load.buffer).scope != Scope::kGlobal || is_ever_guarded(epilogue, load)) {
    return std::nullopt;
  }
  Block copy = epilogue;
  copy.target = s.site()->target;
  copy.value = program.load(load);
  for (const size_t along : {kN, kM}) {
    const size_t position = reader.axes[along];
    const size_t other = reader.axes[1 - along];
    // Padding adds rows to a lone one, and those must be aligned too.
    int64_t vector = longest_vector(program,
                                    epilogue.iterators[other].extent == 1
                                        ? with_larger_extents(program, copy, {{other, 2}})
                                        : copy,
                                    position);
    for (const int64_t run : {run_divisor(load, epilogue.iterators[position]), s.tile.extent(along),
                              along == kN ? s.tile.granule : 0}) {
      vector = std::gcd(vector, run);
    }
    const int64_t element = byte_size(copy.value.type());
    if (vector == 1 || vector * element < kLeastFetchBytes) continue;

    Source source{.reader = reader.block, .load = load, .along = along, .vector = vector};
    source.row = position_in_copy(epilogue, copy.value, position);
    int64_t rows = 1;
    if (mentions(copy.value, epilogue.iterators[other].var)) {
      source.across = position_in_copy(epilogue, copy.value, other);
      rows = s.tile.extent(1 - along);
      // A warp reads a piece of each of several rows. These lie in different banks if a row is an
      // odd number of pieces.
      const int64_t piece =
          std::max(kWidestAccessBytes / element, along == kN ? kAccumulatorSquare : 1);
      const int64_t length = s.tile.extent(along);
      source.padding = ((ceil_div(length, piece) | 1) * piece) - length;
    }
    source.bytes =
        s.tile.ping_pong *
        round_up(rows * (s.tile.extent(along) + source.padding) * element, kBoxAlignment);
    return source;
  }
  return std::nullopt;
}

/// Neighbouring threads take neighbouring vectors of a row, and each keeps its place in the row
/// from round to round, so that its addresses differ by constants. Returns the loop in a vector.
LoopRef spread_fetch(const State& s, const Source& source) {
  Schedule& schedule = s.schedule;
  const int64_t threads = s.tile.warpgroups * kWarpgroupThreads;
  if (!source.across) {
    const LoopRef row = move_inward(schedule, source.block, {source.row})[source.row];
    const std::vector<LoopRef> parts = schedule.split(row, {kRest, threads, source.vector});
    schedule.reorder({parts[1], parts[0]});
    schedule.bind(parts[1], Unit::kThread);
    unroll_all(schedule, {parts[0]});
    return parts[2];
  }
  const std::vector<LoopRef> loops =
      move_inward(schedule, source.block, {*source.across, source.row});
  const int64_t vectors = std::min(s.tile.extent(source.along) / source.vector, kWarpThreads);
  const auto lanes = static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(vectors)));
  const auto rows = schedule.split(loops[*source.across], {kRest, threads / lanes});
  const auto row = schedule.split(loops[source.row], {kRest, lanes, source.vector});
  schedule.reorder({rows[1], row[1], rows[0], row[0]});
  schedule.bind(schedule.fuse({rows[1], row[1]}), Unit::kThread);
  unroll_all(schedule, {rows[0], row[0]});
  return row[2];
}

/// `loop`, unless the reader has a loop on the cluster inside it.
LoopRef loop_of_cta(const State& s, BlockRef reader, LoopRef loop) {
  const std::vector<LoopPtr> inner =
      site_of(s.schedule, reader).loops_inside(loop_site(s.schedule, loop)->id);
  if (inner.empty() || unit_of(*inner.front()) != Unit::kCluster) return loop;
  return s.schedule.get_loops(reader).end()[-std::ssize(inner)];
}

}  // namespace

int64_t source_bytes(const State& s) {
  int64_t bytes = 0;
  for (const Source& source : s.sources) bytes += source.bytes;
  return bytes;
}

void choose_sources(State& s) { choose_sources(s, {s.epilogue}, /*fetches_first=*/false); }

void choose_sources(State& s, const std::vector<TiledBlock>& readers, bool fetches_first) {
  // With split-K, the epilogue runs where the parts are added, and its loads are coalesced there.
  if (s.split_k > 1) return;
  Schedule& schedule = s.schedule;
  for (const TiledBlock& reader : readers) {
    for (const Access& load : loads_of(*site_of(schedule, reader.block))) {
      if (std::ranges::count(s.sources, load, &Source::load) != 0) continue;
      if (auto source = as_source(s, reader, load)) s.sources.push_back(std::move(*source));
    }
  }
  const auto is_vector = [](const Source& source) { return !source.across; };
  const auto vectors = std::ranges::count_if(s.sources, is_vector);
  std::vector<std::string> options{"none"};
  if (!s.sources.empty() && two_stages_fit(s, s.tile.k, s.tile.ctas_per_sm)) {
    options.emplace(fetches_first ? options.begin() : options.end(), "all");
    if (vectors != 0 && vectors != std::ssize(s.sources)) options.emplace_back("tiles");
  }
  const std::string fetched = sample_if_several(schedule, "fetched", options);
  if (fetched == "none") s.sources.clear();
  if (fetched == "tiles") std::erase_if(s.sources, is_vector);
  for (Source& source : s.sources) {
    const std::vector<Access> loads = loads_of(*site_of(schedule, source.reader));
    source.block = schedule.reindex(
        source.reader, std::ranges::find(loads, source.load) - loads.begin(), Scope::kShared);
  }
}

void attach_sources(const State& s, LoopRef loop) {
  Schedule& schedule = s.schedule;
  for (const Source& source : s.sources) {
    schedule.compute_at(source.block, loop_of_cta(s, source.reader, loop));
    if (source.across) lay_out_rows(schedule, source.block, *source.across, source.row);
    if (source.padding != 0) schedule.storage_align(source.block, kResult, source.padding);
    const size_t axes = site_of(schedule, source.block)->iterators.size();
    if (!source.across && source.row + 1 != axes) {
      schedule.transform_layout(source.block, kResult, order_ending_in(axes, {source.row}), 0);
    }
    const DType type = site_of(schedule, source.block)->value.type();
    assume_aligned_loads(schedule, source.block, source.vector * byte_size(type));
    schedule.annotate(schedule.blockize(spread_fetch(s, source)),
                      {"cp_async", {type}, {source.vector}});
  }
}

}  // namespace tilewright::warpgroup
