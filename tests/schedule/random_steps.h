// Steps with random arguments, near enough to legal that many apply.
#pragma once

#include <algorithm>
#include <functional>
#include <vector>

#include "schedule/queries.h"
#include "support/random.h"

namespace tilewright::testing {

class RandomSteps {
 public:
  RandomSteps(Schedule& schedule, std::uint64_t seed) : s_(schedule), random_(seed) {}

  /// Tries one step, which may throw ScheduleError. Many steps need unscheduled blocks, so the
  /// kinds come into play in the order in which a rule would use them, as `progress` goes to 1.
  void take(double progress) {
    const double kind = progress + random_.uniform() - 0.5;
    if (kind < 0.25) return change_blocks();
    if (kind < 0.95) return change_loops();
    annotate();
  }

 private:
  void one_of(std::initializer_list<std::function<void()>> steps) { random_.pick(steps)(); }

  void change_blocks() {
    const BlockRef b = block();
    const Scope scope = random_.pick(std::array{Scope::kGlobal, Scope::kShared, Scope::kRegister});
    const int64_t which = random_.below(2);
    const auto iterators = std::ssize(site_of(s_, b)->iterators);
    one_of({
        [&] { s_.reindex(b, which, scope); },
        [&] { s_.cache_read(b, which, scope); },
        [&] { s_.cache_read({b, block()}, which, scope); },
        [&] { s_.cache_write(b, scope); },
        [&] { s_.cache_write(b, scope, {block()}); },
        [&] { s_.set_scope(b, kResult, scope); },
        [&] { s_.compute_inline(b); },
        [&] { s_.reverse_compute_inline(b); },
        [&] { s_.pad(b, numbers(iterators, 4)); },
        [&] { s_.pad(b, numbers(iterators, 2)); },
        [&] { s_.transform_block_layout(b, groups(iterators)); },
        [&] { s_.split_iterator(b, random_.below(iterators + 1), 1 + which); },
        [&] { s_.skip_terms(b, random_.below(iterators + 1)); },
        [&] { s_.group_rows({b}, 1, 2 + which); },
        [&] { s_.convert_factor(b, which, f16); },
        [&] { s_.narrow_sums(b); },
        [&] { s_.hoist_cast(b, which); },
    });
  }

  void change_loops() {
    const BlockRef other = block();
    const std::vector<LoopRef> loops = s_.get_loops(block());
    if (loops.empty()) return;
    const int64_t depth = random_.below(std::ssize(loops));
    const LoopRef loop = loops[depth];
    const std::vector<LoopRef> others = s_.get_loops(other);
    one_of({
        [&] { s_.split(loop, {kRest, random_.between(1, 4)}); },
        [&] { s_.split(loop, {random_.between(2, 3), kRest}); },
        [&] { s_.split(loop, s_.sample_perfect_tile("tile", loop, 3, 3)); },
        [&] { s_.fuse({loops[std::max<int64_t>(depth - 1, 0)], loop}); },
        [&] { s_.reorder({loop, random_.pick(loops)}); },
        [&] { s_.reorder(shuffled(loops)); },
        [&] { s_.merge({loop, depth < std::ssize(others) ? others[depth] : loop}); },
        [&] { s_.compute_at(other, loop); },
        [&] { s_.compute_at(before(loops), loop); },
        [&] { s_.reverse_compute_at(other, loop); },
        [&] { s_.reverse_compute_at(after(loops), loop); },
        [&] { s_.rfactor(loop); },
        [&] { s_.reverse_compute_at(s_.rfactor(loop), random_.pick(loops)); },
        [&] { s_.decompose_reduction(other, loop); },
    });
  }

  void annotate() {
    const BlockRef b = block();
    const std::vector<LoopRef> loops = s_.get_loops(b);
    if (loops.empty()) return;
    const LoopRef loop = random_.pick(loops);
    const int64_t operand = random_.between(kResult, 1);
    const auto unit = static_cast<Unit>(random_.below(5));
    const IntrinsicName copy{"stmatrix", {f16}, {16}};
    one_of({
        [&] { s_.bind(loop, unit); },
        [&] { s_.parallel(loop); },
        [&] { s_.trim(loop); },
        [&] { s_.unroll(loop); },
        [&] { s_.vectorize(loop); },
        [&] { s_.distribute({loop}, 2, 1); },
        [&] { s_.bind(loops[0], Unit::kCluster), s_.multicast(loop, loops[0]); },
        [&] { s_.pipeline(loop, {b}, 2); },
        [&] { s_.dependent_launch(); },
        [&] { s_.transform_layout(b, operand, {1, 0}, 2); },
        [&] { s_.swizzle(b, operand, 32); },
        [&] { s_.storage_align(b, operand, 8); },
        [&] { s_.multi_buffer(b, operand, 2); },
        [&] { s_.assume_aligned(b, operand, 16); },
        [&] { s_.blockize(loop); },
        [&] { s_.annotate(s_.blockize(loop), copy), s_.unannotate(s_.get_tile(b)); },
        [&] { s_.annotate_init(s_.blockize(loop), copy); },
        [&] { s_.tensorize(s_.blockize(loop), copy); },
    });
  }

  BlockRef block() { return handle_of(s_, random_.pick(blocks_of(program_of(s_)))->id); }

  /// The last block before the nest of `loops`, or the first one after it: a likely neighbour.
  BlockRef before(const std::vector<LoopRef>& loops) { return neighbour(loops[0], -1); }
  BlockRef after(const std::vector<LoopRef>& loops) { return neighbour(loops[0], 1); }
  BlockRef neighbour(LoopRef loop, int step) {
    const Program& program = program_of(s_);
    const size_t nest = locate<Loop>(program, state_of(s_).node(loop)).nest + step;
    const std::vector<BlockSite> blocks = blocks_of(program);
    const auto found = std::ranges::find(blocks, nest, &BlockSite::nest);
    return found == blocks.end() ? block() : handle_of(s_, (*found)->id);
  }

  std::vector<int64_t> numbers(int64_t count, int64_t largest) {
    std::vector<int64_t> drawn(count);
    for (int64_t& number : drawn) number = random_.between(1, largest);
    return drawn;
  }

  template <typename Item>
  std::vector<Item> shuffled(std::vector<Item> items) {
    for (int64_t i = 1; i < std::ssize(items); ++i)
      std::swap(items[i], items[random_.below(i + 1)]);
    return items;
  }

  std::vector<std::vector<int64_t>> groups(int64_t iterators) {
    std::vector<std::vector<int64_t>> all(1);
    for (int64_t position = 0; position < iterators; ++position) {
      all.back().push_back(position);
      if (random_.chance(0.6)) all.emplace_back();
    }
    for (std::vector<int64_t>& group : all) group = shuffled(group);
    return shuffled(all);
  }

  Schedule& s_;
  Random random_;
};

}  // namespace tilewright::testing
