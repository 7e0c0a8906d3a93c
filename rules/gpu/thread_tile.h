// What one thread does of a block: a small box of its points, unrolled. An operand that the box
// uses more than once is first copied to registers, or is computed there.
#pragma once

#include <optional>
#include <vector>

#include "ir/program.h"
#include "tilewright/schedule.h"

namespace tilewright {

/// The results that a thread may hold of one block.
inline constexpr int64_t kMostResultsInThread = 64;

class ThreadTile {
 public:
  /// Takes the decisions for a block that is still unscheduled, and adds the copies of its
  /// operands. `box` has an extent for each iterator; those of reducing ones are chosen here.
  ThreadTile(Schedule& schedule, BlockRef block, std::vector<int64_t> box);

  /// For a twin of that tile's block, which takes the same box.
  ThreadTile(const ThreadTile& twin, BlockRef block);

  /// Has the block compute its box in registers, within `loop`. Returns the loops that step from
  /// one box of terms to the next.
  std::vector<LoopRef> compute_at(LoopRef loop);
  /// For a block that stands in `parent`: orders and unrolls its `loops`, one for each iterator,
  /// and moves what feeds it there too. Returns what `compute_at` does.
  std::vector<LoopRef> arrange(LoopRef parent, std::vector<LoopRef> loops);

 private:
  /// A block that writes an operand, and the box of it that one box of ours reads.
  struct Feed {
    BlockRef block{};
    std::vector<int64_t> box;
  };

  int64_t points() const;
  void choose_unrolled_terms();
  std::optional<size_t> find_vector_iterator() const;
  std::optional<std::vector<int64_t>> footprint_in(BufferId buffer,
                                                   const std::vector<int64_t>& box) const;
  bool copies_fit(const std::vector<int64_t>& box) const;
  bool take_producer(BufferId buffer, const std::vector<int64_t>& footprint);
  bool gains_from_copy(BufferId buffer, int64_t elements) const;
  void add_feeds();
  size_t contiguous_run() const;

  Schedule& schedule_;
  BlockRef ref_;
  /// The block as it was before any step.
  Block block_;
  std::vector<int64_t> box_;
  std::optional<size_t> vector_;
  std::vector<Feed> feeds_;
};

}  // namespace tilewright
