#include "rules/epilogue.h"

#include <algorithm>

#include "analysis/dataflow.h"
#include "rules/accumulator.h"
#include "schedule/queries.h"

namespace tilewright {
namespace {

/// A thread holds this many neighbouring columns of a fragment, and 8 columns are the least that
/// all threads have a part in.
constexpr int64_t kColumnsPerThread = 2;
constexpr int64_t kFragmentColumns = 8;
constexpr int64_t kRowsPerWarp = 16;

size_t axis_of(const Access& access, const Iterator& iterator) {
  return std::ranges::find(access.indices, Index(iterator.var)) - access.indices.begin();
}

}  // namespace

Epilogue::Epilogue(Schedule& schedule, BlockRef reduction, size_t rows, size_t columns,
                   const TileChoice& tile)
    : schedule_(schedule), tile_(tile), finish_(accumulate_in_registers(schedule, reduction)) {
  const BlockSite sums = site_of(schedule, reduction);
  const BlockSite finish = site_of(schedule, finish_);
  const std::vector<size_t> reads =
      *elementwise_read(program_of(schedule), *finish, sums->target.buffer);
  in_finish_ = {reads[axis_of(sums->target, sums->iterators[rows])],
                reads[axis_of(sums->target, sums->iterators[columns])]};
  const Iterator& row = finish->iterators[in_finish_.rows];
  const Iterator& column = finish->iterators[in_finish_.columns];
  in_result_ = {axis_of(finish->target, row), axis_of(finish->target, column)};
  type_ = finish->value.type();
  rows_are_contiguous_ =
      is_contiguous_along(program_of(schedule), finish->target, row.var, column.var);

  TileShape shape{in_finish_.rows, in_finish_.columns, tile.unit_rows, tile.width};
  if (rows_are_contiguous_) shape = {shape.along, shape.across, shape.row_length, shape.rows};
  is_mapped_ = can_map(program_of(schedule), *finish, shape);
  if (schedule.sample_branch("store", {is_mapped_ ? "tma" : "coalesced", "direct"}) == 1) return;
  store_ = schedule.cache_write(finish_, Scope::kShared);
  if (byte_size(type_) == 2) stage_ = schedule.cache_write(finish_, Scope::kRegister);
}

TileShape Epilogue::staged_shape(int64_t chunk) const {
  if (rows_are_contiguous_) return {in_result_.columns, in_result_.rows, chunk, tile_.unit_rows};
  return {in_result_.rows, in_result_.columns, tile_.unit_rows, chunk};
}

/// The columns that are staged at a time: the three best divisors of the width, nearest 64 first.
int64_t Epilogue::choose_chunk(int64_t spare_bytes) {
  const int64_t column_bytes = tile_.warpgroups * tile_.unit_rows * byte_size(type_);
  std::vector<int64_t> chunks;
  for (int64_t chunk = kFragmentColumns; chunk <= tile_.width; chunk += kFragmentColumns) {
    const bool has_whole_units = staged_shape(chunk).row_length * byte_size(type_) % 16 == 0;
    if (tile_.width % chunk == 0 && chunk * column_bytes <= spare_bytes &&
        (has_whole_units || !is_mapped_)) {
      chunks.push_back(chunk);
    }
  }
  std::ranges::stable_sort(chunks, {}, [](int64_t chunk) {
    return std::max(chunk * 1000 / 64, int64_t{64} * 1000 / chunk);
  });
  chunks.resize(std::min<size_t>(chunks.size(), 3));
  return schedule_.sample_categorical("chunk", chunks);
}

void Epilogue::attach(LoopRef loop, int64_t spare_bytes) {
  schedule_.reverse_compute_at(finish_, loop);
  assume_vector_alignment(schedule_, finish_, kColumnsPerThread);
  const std::vector<LoopRef> loops = own_loops(schedule_, finish_);
  move_inward(schedule_, loops, {in_finish_.rows, in_finish_.columns});
  const std::vector<LoopRef> rows =
      schedule_.split(loops[in_finish_.rows], {tile_.warpgroups, tile_.repeats, tile_.unit_rows});
  schedule_.bind(rows[0], Unit::kWarpgroup);
  if (!store_) return;

  const int64_t chunk = choose_chunk(spare_bytes);
  const std::vector<LoopRef> columns = schedule_.split(loops[in_finish_.columns], {kRest, chunk});
  schedule_.reorder({columns[0], rows[2]});
  if (stage_) {
    schedule_.reverse_compute_at(*stage_, columns[0]);
    stage_by_matrices(*stage_, chunk);
  }
  schedule_.reverse_compute_at(*store_, columns[0]);
  Transfer transfer(schedule_, *store_, staged_shape(chunk));
  if (!is_mapped_) {
    transfer.by_threads(kWarpgroupThreads);
    return;
  }
  transfer.by_tensor_map();
  const int64_t bytes = tile_.warpgroups * tile_.unit_rows * chunk * byte_size(type_);
  const int64_t copies = sample_fitting(schedule_, "staging_copies", {2, 1},
                                        [&](int64_t n) { return n * bytes <= spare_bytes; });
  if (copies > 1) schedule_.multi_buffer(*store_, 0, copies);
}

void Epilogue::stage_by_matrices(BlockRef stage, int64_t chunk) {
  const std::vector<LoopRef> loops = own_loops(schedule_, stage);
  move_inward(schedule_, loops, {in_result_.rows, in_result_.columns});
  const int64_t width = chunk % 16 == 0 ? 16 : kFragmentColumns;
  const std::vector<LoopRef> rows = schedule_.split(loops[in_result_.rows], {kRest, kRowsPerWarp});
  const std::vector<LoopRef> columns = schedule_.split(loops[in_result_.columns], {kRest, width});
  schedule_.reorder({columns[0], rows[1]});
  schedule_.bind(rows[0], Unit::kWarp);
  schedule_.annotate(schedule_.blockize(rows[1]), {"stmatrix", {type_}, {width}});
}

}  // namespace tilewright
