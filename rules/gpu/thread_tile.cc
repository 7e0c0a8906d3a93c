#include "rules/gpu/thread_tile.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "analysis/dataflow.h"
#include "analysis/lookups.h"
#include "rules/common/fusion.h"
#include "rules/common/loops.h"
#include "rules/common/vector_access.h"
#include "schedule/queries.h"
#include "support/map_to_vector.h"

namespace tilewright {
namespace {

/// Limits on the code of one box: its terms, and its points.
constexpr int64_t kMostUnrolledTerms = 49;
constexpr int64_t kMostUnrolledPoints = 1024;
/// It may have more points if each of its operands is loaded once, to registers.
constexpr int64_t kMostPointsOnCopies = kMostUnrolledTerms * kMostResultsInThread;
/// The registers that the copies of one block's operands may take.
constexpr int64_t kMostCopiedBytes = int64_t{4} * 144;
/// A producer is computed by its reader's threads only if each value is computed at most so often.
constexpr double kMostRecomputations = 16;

int64_t volume_of(const std::vector<int64_t>& box) {
  return std::accumulate(box.begin(), box.end(), int64_t{1}, checked_mul);
}

}  // namespace

ThreadTile::ThreadTile(Schedule& schedule, BlockRef block, std::vector<int64_t> box)
    : schedule_(schedule), ref_(block), block_(*site_of(schedule, block)), box_(std::move(box)) {
  if (block_.combine) choose_unrolled_terms();
  vector_ = find_vector_iterator();
  add_feeds();
}

ThreadTile::ThreadTile(const ThreadTile& twin, BlockRef block)
    : schedule_(twin.schedule_),
      ref_(block),
      block_(*site_of(schedule_, block)),
      box_(twin.box_),
      vector_(find_vector_iterator()) {
  add_feeds();
}

int64_t ThreadTile::points() const { return volume_of(box_); }

/// The last reducing iterators are unrolled whole, or else a part of the very last.
void ThreadTile::choose_unrolled_terms() {
  std::vector<std::vector<int64_t>> boxes{box_};
  const int64_t results = points();
  const int64_t most = std::min(kMostUnrolledTerms, kMostPointsOnCopies / results);
  for (size_t i = box_.size(); i-- > 0;) {
    const Iterator& iterator = block_.iterators[i];
    if (!iterator.reduces || iterator.extent == 1) continue;
    const auto offer = [&](int64_t extent) { boxes.emplace_back(boxes.back())[i] = extent; };
    const int64_t terms = volume_of(boxes.back()) / results;
    const std::optional<int64_t> extent = iterator.extent.as_constant();
    if (extent && terms * *extent <= most) {
      offer(*extent);
      continue;
    }
    for (int64_t part = 4; terms == 1 && part <= std::min<int64_t>(most, 16); part *= 2) {
      offer(part);
    }
    break;
  }
  std::erase_if(boxes, [&](const std::vector<int64_t>& box) {
    return volume_of(box) > kMostUnrolledPoints && !copies_fit(box);
  });
  std::ranges::reverse(boxes);
  const auto terms_in = [&](const auto& box) { return std::to_string(volume_of(box) / results); };
  if (boxes.size() == 1) return;
  box_ = boxes[schedule_.sample_branch("unrolled_terms", map_to_vector(boxes, terms_in))];
}

bool ThreadTile::copies_fit(const std::vector<int64_t>& box) const {
  const Program& program = program_of(schedule_);
  int64_t bytes = 0;
  for (const Access& load : loads_of(block_)) {
    const Buffer& buffer = program.buffer(load.buffer);
    if (buffer.scope != Scope::kGlobal) continue;
    const std::optional<std::vector<int64_t>> footprint = footprint_in(load.buffer, box);
    if (!footprint) return false;
    bytes += volume_of(*footprint) * byte_size(buffer.type);
  }
  return bytes <= kMostCopiedBytes;
}

/// The iterator of the box along which a global result is contiguous, or else most operands are.
std::optional<size_t> ThreadTile::find_vector_iterator() const {
  const Program& program = program_of(schedule_);
  const std::vector<Access> accesses = global_accesses(program, block_);
  std::optional<size_t> best;
  size_t most_votes = 0;
  for (size_t i = 0; i < box_.size(); ++i) {
    size_t votes = 0;
    for (const Access& access : accesses) {
      if (box_[i] == 1 || !runs_along_memory(program, access, block_.iterators[i])) continue;
      votes += access == block_.target ? accesses.size() : 1;
    }
    if (votes <= most_votes) continue;
    most_votes = votes;
    best = i;
  }
  return best;
}

/// The extents of the part of a buffer that a box reads, if that lies alike in every box. Only then
/// are the registers that hold it known when the kernel is compiled.
std::optional<std::vector<int64_t>> ThreadTile::footprint_in(
    BufferId buffer, const std::vector<int64_t>& box) const {
  Substitution to_box;
  std::vector<Var> within;
  for (size_t i = 0; i < box.size(); ++i) {
    const Var& var = block_.iterators[i].var;
    to_box.set(var, var * box[i] + within.emplace_back(Var::below(var.name(), box[i])));
  }
  const auto is_within = [&](const Var& var) { return std::ranges::count(within, var) != 0; };

  std::vector<Index> origin;
  std::vector<Interval> reach;
  for (const Access& load : loads_of(block_)) {
    for (size_t axis = 0; load.buffer == buffer && axis < load.indices.size(); ++axis) {
      const auto is_linear = [](const Term& term) {
        return term.var() && term.lower == 1 && term.extent == Term::kUnbounded;
      };
      if (!std::ranges::all_of(load.indices[axis].terms(), is_linear)) return std::nullopt;
      const Separated parts = separate(to_box(load.indices[axis]), is_within);
      if (axis == origin.size()) {
        origin.push_back(parts.outer);
        reach.push_back(parts.inner.range());
      }
      const std::optional<int64_t> shift = (parts.outer - origin[axis]).as_constant();
      if (!shift) return std::nullopt;
      const Interval range = (parts.inner + *shift).range();
      reach[axis] = {std::min(reach[axis].min, range.min), std::max(reach[axis].max, range.max)};
    }
  }
  return map_to_vector(reach, &Interval::count);
}

/// Decides where an operand that is not inlined is computed: here, or by a kernel of its own.
bool ThreadTile::take_producer(BufferId buffer, const std::vector<int64_t>& footprint) {
  const Program& program = program_of(schedule_);
  if (program.buffer(buffer).role != BufferRole::kTemporary || is_table(program, buffer))
    return false;
  const BlockSite producer = writers_of(program, buffer).at(0);
  auto computed = static_cast<double>(volume_of(footprint));
  if (computed > kMostResultsInThread || terms_of(*producer) > kMostUnrolledTerms ||
      !is_unscheduled(program, producer) || readers_of(program, buffer).size() != 1) {
    return false;
  }
  for (size_t i = 0; i < box_.size(); ++i) {
    computed *= static_cast<double>(ceil_div(block_.iterators[i].extent.range().max, box_[i]));
  }
  if (computed > kMostRecomputations * static_cast<double>(results_of(*producer))) return false;

  std::vector<int64_t> box(producer->iterators.size(), 1);
  for (size_t axis = 0; axis < footprint.size(); ++axis) {
    const std::optional<size_t> position = iterator_at(*producer, producer->target.indices[axis]);
    if (!position) return false;
    box[*position] = footprint[axis];
  }
  const std::string decision = "compute_" + program.buffer(buffer).name;
  if (schedule_.sample_branch(decision, {"own_kernel", "in_thread"}) == 0) return false;
  const BlockRef block = handle_of(schedule_, producer->id);
  schedule_.set_scope(block, kResult, Scope::kRegister);
  feeds_.push_back({block, std::move(box)});
  return true;
}

/// A copy pays if it saves loads, or if it can be loaded in vectors where the operand cannot.
bool ThreadTile::gains_from_copy(BufferId buffer, int64_t elements) const {
  std::set<std::vector<Index>> places;
  bool lies_across = false;
  for (const Access& load : loads_of(block_)) {
    if (load.buffer != buffer) continue;
    places.insert(load.indices);
    for (size_t i = 0; i < box_.size(); ++i) {
      lies_across |= box_[i] > 1 && i != vector_ &&
                     runs_along_memory(program_of(schedule_), load, block_.iterators[i]);
    }
  }
  const int64_t uses = points() * std::ssize(places);
  return elements < uses || (elements == uses && lies_across);
}

void ThreadTile::add_feeds() {
  const std::vector<Access> loads = loads_of(block_);
  std::set<BufferId> seen;
  int64_t room = kMostCopiedBytes;
  for (int64_t operand = 0; operand < std::ssize(loads); ++operand) {
    const BufferId id = loads[operand].buffer;
    const Buffer buffer = program_of(schedule_).buffer(id);
    if (buffer.scope != Scope::kGlobal || !seen.insert(id).second) continue;
    const std::optional<std::vector<int64_t>> footprint = footprint_in(id, box_);
    if (!footprint) continue;
    const int64_t bytes = volume_of(*footprint) * byte_size(buffer.type);
    if (bytes > room) continue;
    if (take_producer(id, *footprint)) {
      room -= bytes;
    } else if (!footprint->empty() && gains_from_copy(id, volume_of(*footprint))) {
      room -= bytes;
      feeds_.push_back({schedule_.cache_read(ref_, operand, Scope::kRegister), *footprint});
    }
  }
}

/// For a plain copy: how many of the last iterators make one run in memory, because the box has the
/// whole of all but the first of them. Else 0.
size_t ThreadTile::contiguous_run() const {
  const auto* load = block_.value.as<Access>();
  if (load == nullptr || block_.combine || load->indices.size() != box_.size()) return 0;
  const Buffer& source = program_of(schedule_).buffer(load->buffer);
  if (source.scope != Scope::kGlobal || !source.strides.empty()) return 0;
  size_t run = 0;
  for (size_t i = box_.size(); i-- > 0;) {
    const Iterator& iterator = block_.iterators[i];
    if (load->indices[i] != iterator.var || !iterator.extent.as_constant()) break;
    ++run;
    if (source.shape[i] != box_[i]) break;
  }
  return run;
}

std::vector<LoopRef> ThreadTile::compute_at(LoopRef loop) {
  schedule_.compute_at(ref_, loop);
  return arrange(loop, own_loops(schedule_, ref_));
}

std::vector<LoopRef> ThreadTile::arrange(LoopRef parent, std::vector<LoopRef> loops) {
  std::vector<LoopRef> rounds;
  std::vector<LoopRef> terms;
  std::vector<LoopRef> results;
  std::vector<LoopRef> lanes;
  if (const size_t run = contiguous_run(); vector_ && *vector_ + run > box_.size()) {
    lanes = {schedule_.fuse({loops.end() - static_cast<ptrdiff_t>(run), loops.end()})};
    loops.resize(loops.size() - run);
  }
  for (size_t i = 0; i < loops.size(); ++i) {
    const Iterator& iterator = block_.iterators[i];
    if (iterator.reduces && iterator.extent != box_[i]) {
      if (box_[i] == 1) {
        rounds.push_back(loops[i]);
        continue;
      }
      const std::vector<LoopRef> parts = schedule_.split(loops[i], {kRest, box_[i]});
      rounds.push_back(parts[0]);
      loops[i] = parts[1];
    }
    const bool is_vector = i == vector_ && is_fixed(schedule_, loops[i]);
    (is_vector ? lanes : iterator.reduces ? terms : results).push_back(loops[i]);
  }
  put_in_order(schedule_, {rounds, terms, results, lanes});
  unroll_all(schedule_, chain({terms, results}));
  if (!lanes.empty()) vectorize_aligned(schedule_, ref_, lanes[0]);

  for (const Feed& feed : feeds_) {
    ThreadTile(schedule_, feed.block, feed.box).compute_at(rounds.empty() ? parent : rounds.back());
  }
  return rounds;
}

}  // namespace tilewright
