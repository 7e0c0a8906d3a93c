#include "search/cost/cpu_counts.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "analysis/cases.h"
#include "analysis/constants.h"
#include "analysis/contraction.h"
#include "analysis/dataflow.h"
#include "analysis/lookups.h"
#include "analysis/program_facts.h"
#include "analysis/strides.h"
#include "ir/dtype.h"
#include "ir/intrinsic.h"
#include "ir/tree.h"
#include "support/random.h"

namespace tilewright {
namespace {

constexpr double kCpuLineBytes = 64;
/// The share of a cache that a working set can fill before its lines displace one another.
constexpr double kUsableShareOfCache = 0.65;
/// Writing a line that other cores hold costs as much as reading so many from L3.
constexpr double kCostOfOwnership = 4;
/// Lines this many bytes apart fall into one set of L1, whose ways are a page each.
constexpr int64_t kWayBytes = 4096;
/// At so many points of the loops around it, a trimmed loop's guard is tried.
constexpr int64_t kGuardSamples = 512;

double operations_of(Op op) {
  // These must keep NaN.
  if (op == Op::kMin || op == Op::kMax) return 3;
  if (op == Op::kDiv || op == Op::kSqrt || op == Op::kRsqrt) return 8;
  if (op == Op::kFloor) return 8;
  if (op == Op::kQuickExp2) return 8;
  // These compute in double, in two vectors for each.
  if (op == Op::kSin || op == Op::kCos) return 40;
  if (op == Op::kPow) return 100;
  return is_unary_function(op) ? 20 : 1;
}

/// The vector operations that one evaluation takes, without those that no `varying` iterator
/// affects, which the compiler moves out of the loop.
double operations_in(const Expr& expr, const std::function<bool(const Var&)>& varying) {
  if (const auto* where = expr.as<Where>()) return operations_in(where->inside, varying);
  const auto* apply = expr.as<Apply>();
  if (apply == nullptr || !mentions(expr, varying)) return 0;
  double count = operations_of(apply->op);
  for (const Expr& operand : apply->operands) count += operations_in(operand, varying);
  return count;
}

/// An access in terms of the loops around its block.
struct LoopAccess {
  const Buffer* buffer = nullptr;
  BufferId id{};
  std::vector<Index> indices;
  Guard guard;
  bool is_store = false;
  bool is_shared_by_threads = false;
  /// For each of those loops, whether it reaches other memory at each iteration.
  std::vector<bool> moves;
  /// The bytes that the loops from each depth inward touch, in whole lines.
  std::vector<double> footprints;
};

class CpuWorkCounter {
 public:
  CpuWorkCounter(const Program& program, const Target& target, std::span<const int64_t> sizes)
      : program_(program), target_(target), sizes_(sizes), blocks_(blocks_of(program)) {
    std::erase_if(blocks_, [&](const BlockSite& block) { return prepares(program, block.nest); });
    for (BlockSite& block : blocks_) {
      const BlockPtr whole = block.node;
      block = with_last_case(block);
      if (block.node != whole) joining_.insert(block->id);
      std::vector<double>& iterations = iterations_[block->id];
      for (const LoopPtr& loop : block.loops) {
        iterations.push_back(iterations_of(*loop, *block));
        if (!loop->guard.empty() && std::holds_alternative<Serial>(loop->mode)) {
          const auto [share, is_new] = shares_run_.try_emplace(loop->id);
          if (is_new) share->second = share_run(block, iterations.size() - 1);
          iterations.back() *= share->second;
        }
      }
      std::vector<LoopAccess>& accesses = accesses_.emplace_back();
      accesses.push_back(describe(block, block->target, block->guard));
      accesses.back().is_store = true;
      for_each_load(block->value, [&](const Access& load, const Guard& guard) {
        accesses.push_back(describe(block, load, guard));
      });
    }
  }

  std::vector<CpuCounts> count() const {
    std::vector<CpuCounts> all;
    for (size_t i = 0; i < blocks_.size(); ++i) {
      const BlockSite& block = blocks_[i];
      const size_t straight = straight_code_of(block);
      CpuCounts& counts = all.emplace_back(CpuCounts{pass_of(block, accesses_[i], straight)});
      counts.passes = trips(block, 0, straight);
      counts.starts = trips(block, 0, std::max<size_t>(straight, 1) - 1);
      for (size_t depth = 0; depth < block.loops.size(); ++depth) {
        if (!std::holds_alternative<Parallel>(block.loops[depth]->mode)) continue;
        counts.tasks = std::max(1.0, trips(block, depth, depth + 1));
        const bool shares_fork = i > 0 && blocks_[i - 1].is_under(block.loops[depth]->id);
        counts.forks = shares_fork ? 0 : trips(block, 0, depth);
      }
      add_misses(counts, i, straight);
    }
    return all;
  }

 private:
  double value_of(const Index& extent) const {
    return static_cast<double>(value_at(extent, program_, sizes_));
  }

  /// A loop that was cut for a range's largest size ends early at a smaller one. Straight code
  /// runs whole.
  double iterations_of(const Loop& loop, const Block& block) const {
    double count = value_of(loop.extent);
    if (!std::holds_alternative<Serial>(loop.mode)) return count;
    for (const Iterator& iterator : block.iterators) {
      if (iterator.extent.as_constant()) continue;
      for (const Term& term : iterator.binding.terms()) {
        if (term.var() != loop.var || term.scale <= 0 || term.extent != Term::kUnbounded) continue;
        const double steps = std::ceil(value_of(iterator.extent) / static_cast<double>(term.scale));
        count = std::min(count, steps * static_cast<double>(term.lower));
      }
    }
    return count;
  }

  /// Grouped rows are each stored once, so the size of their result tells how full a tile is.
  Index with_mean_rows(const Index& condition) const {
    return replace_lookups(condition, [&](const Lookup& lookup, Interval range) {
      for (const BlockSite& store : readers_of(program_, table_of(lookup))) {
        if (!has_lookup(store->guard) || store->combine) continue;
        auto rows = static_cast<double>(range.max);
        for (const Index& extent : program_.buffer(store->target.buffer).shape) {
          rows *= value_of(extent);
        }
        for (const Iterator& each : store->iterators) rows /= std::max(value_of(each.extent), 1.0);
        return Index(std::llround(std::ceil(rows)));
      }
      return look_up(lookup, range);
    });
  }

  /// The share of a loop's iterations that its guard lets run, where those around it let it start.
  double share_run(const BlockSite& block, size_t depth) const {
    std::map<int64_t, int64_t> values;
    for (size_t i = 0; i < sizes_.size(); ++i) values[program_.sizes[i].id()] = sizes_[i];
    const auto value = [&](const Var& var) { return values.at(var.id()); };
    const auto holds = [&](const Index& condition) { return evaluate(condition, value) >= 0; };
    std::vector<std::vector<Index>> guards(depth + 1);
    for (size_t level = 0; level <= depth; ++level) {
      for (const Index& condition : block.loops[level]->guard.conditions()) {
        guards[level].push_back(at_full_lengths(with_mean_rows(condition)));
      }
    }
    Random random(1);
    double started = 1;
    double run = 1;
    for (int64_t sample = 0; sample < kGuardSamples; ++sample) {
      for (size_t level = 0; level <= depth; ++level) {
        const Loop& loop = *block.loops[level];
        values[loop.var.id()] = random.below(std::max<int64_t>(evaluate(loop.extent, value), 1));
        if (level == depth) ++started;
        if (!std::ranges::all_of(guards[level], holds)) break;
        if (level == depth) ++run;
      }
    }
    return run / started;
  }

  /// The iterations of the loops from depth `first` to just before `end`; with an access, only of
  /// those that move it.
  double trips(const BlockSite& block, size_t first, size_t end,
               const LoopAccess* access = nullptr) const {
    const std::vector<double>& iterations = iterations_.at(block->id);
    double product = 1;
    for (size_t depth = first; depth < end; ++depth) {
      if (access == nullptr || access->moves[depth]) product *= iterations[depth];
    }
    return product;
  }

  LoopAccess describe(const BlockSite& block, const Access& access, const Guard& guard) const {
    const Substitution bindings = bindings_of(*block);
    LoopAccess made{&program_.buffer(access.buffer), access.buffer, bindings(access.indices),
                    guard.substituted(bindings)};
    // Every iteration of the loops around a local buffer uses the same memory.
    const size_t home =
        made.buffer->scope == Scope::kGlobal ? 0 : common_loops(blocks_, access.buffer).size();
    for (const LoopPtr& loop : block.loops) {
      made.is_shared_by_threads |= made.buffer->scope == Scope::kShared &&
                                   made.moves.size() >= home &&
                                   std::holds_alternative<Parallel>(loop->mode);
      const auto follows = [&](const Index& index) { return index.mentions(loop->var); };
      made.moves.push_back(made.moves.size() >= home && std::ranges::any_of(made.indices, follows));
    }
    made.footprints.resize(block.loops.size() + 1);
    for (size_t depth = made.footprints.size();
         made.buffer->scope != Scope::kRegister && depth-- > 0;) {
      const bool grows =
          depth == block.loops.size() || (made.moves[depth] && block.loops[depth]->extent != 1);
      made.footprints[depth] = grows ? footprint(block, made, depth) : made.footprints[depth + 1];
    }
    return made;
  }

  double footprint(const BlockSite& block, const LoopAccess& access, size_t depth) const {
    const std::vector<LoopPtr> inner(block.loops.begin() + static_cast<ptrdiff_t>(depth),
                                     block.loops.end());
    double box = 1;
    // The elements that are neighbours: the last axis, and more if it is whole.
    double run = 1;
    bool is_whole = true;
    for (size_t axis = access.indices.size(); axis-- > 0;) {
      double length = value_of(access.buffer->shape[axis]);
      // The last case stands for the tensors of the others too, which lie at negative indices.
      if (joining_.contains(block->id)) {
        length -= static_cast<double>(std::min<int64_t>(access.indices[axis].constant(), 0));
      }
      const Index varying = separate(access.indices[axis], is_index_of(inner)).inner;
      const double extent = std::min(length, static_cast<double>(varying.range().count()));
      box *= extent;
      if (is_whole) run *= extent;
      is_whole = is_whole && extent == length;
    }
    const double elements = std::min(box, trips(block, depth, block.loops.size(), &access));
    const auto bytes = static_cast<double>(byte_size(access.buffer->type));
    if (elements == 0) return 0;
    return elements / run * std::max(run * bytes, kCpuLineBytes);
  }

  /// The depth from which the loops around a block become straight code.
  static size_t straight_code_of(const BlockSite& block) {
    const auto is_straight = [&](const Loop& loop) {
      return std::holds_alternative<Unrolled>(loop.mode) ||
             std::holds_alternative<Vectorized>(loop.mode) || loop.extent == 1 ||
             (block.tile && contains(block.tile->body[0], loop.id));
    };
    size_t depth = block.loops.size();
    while (depth > 0 && is_straight(*block.loops[depth - 1])) --depth;
    return depth;
  }

  /// The elements between the places that successive values of `var` reach, if that is one number.
  static std::optional<int64_t> stride_along(const LoopAccess& access, const Var& var) {
    const std::vector<Stride> strides = strides_of(*access.buffer);
    Index offset;
    for (size_t axis = 0; axis < strides.size(); ++axis) {
      if (!access.indices[axis].mentions(var)) continue;
      offset += access.indices[axis] * strides[axis].as_constant().value_or(kWayBytes + 1);
    }
    return (Substitution(var, 1)(offset) - Substitution(var, 0)(offset)).as_constant();
  }

  CpuPass pass_of(const BlockSite& block, const std::vector<LoopAccess>& accesses,
                  size_t straight) const {
    const size_t end = block.loops.size();
    const Intrinsic* intrinsic = block.tile ? block.tile->intrinsic.get() : nullptr;
    const bool is_vector = end > 0 && std::holds_alternative<Vectorized>(block.loops.back()->mode);
    // One instruction, or one for each vector, covers the loops from here inward.
    const size_t unit = end - (intrinsic != nullptr ? blocks_of(intrinsic->meaning)[0].loops.size()
                               : is_vector          ? 1
                                                    : 0);
    const auto vectors_of = [&](double bytes) {
      return std::ceil(bytes / static_cast<double>(target_.vector_bytes));
    };
    const double units = trips(block, straight, unit);
    const double vectors = intrinsic != nullptr ? 1 : vectors_of(4 * trips(block, unit, end));

    CpuPass pass;
    if (intrinsic != nullptr) {
      pass.arithmetic = units * 2 * intrinsic->matrix_cycles;
    } else {
      const bool is_fused = factors_of(*block) && is_float(block->value.type());
      const auto varies = [&](const Var& var) {
        const auto iterator = std::ranges::find(block->iterators, var, &Iterator::var);
        return iterator != block->iterators.end() && end > 0 &&
               (!is_vector || iterator->binding.mentions(block.loops.back()->var));
      };
      const double combining = block->combine && !is_fused ? operations_of(*block->combine) : 0;
      pass.arithmetic = units * vectors * (operations_in(block->value, varies) + combining);
    }
    if (block->combine) pass.chain = units / trips(block, straight, unit, accesses.data());
    for (const LoopAccess& access : accesses) {
      const double elements = trips(block, unit, end, &access);
      const bool is_run = !is_vector || elements == 1 ||
                          stride_along(access, block.loops.back()->var) == 1 ||
                          (access.is_store && access.buffer->scope != Scope::kGlobal);
      const double each =
          is_run ? vectors_of(elements * static_cast<double>(byte_size(access.buffer->type)))
                 : elements;
      const double count = trips(block, straight, unit, &access) * each;
      if (!is_run) pass.arithmetic += count;
      if (access.buffer->scope == Scope::kRegister) {
        pass.registers += count;
        continue;
      }
      if (access.is_store && block->combine && is_vector && straight > 0 &&
          access.buffer->scope == Scope::kShared && !access.moves[straight - 1]) {
        // Lowering promotes these accumulators to registers for the innermost loop.
        const double joined = count / std::max(trips(block, straight - 1, straight), 1.0);
        pass.registers += count;
        pass.arithmetic += joined;
        pass.loads += joined;
        pass.stores += joined;
        continue;
      }
      (access.is_store ? pass.stores : pass.loads) += count;
      if (access.is_store && block->combine) pass.loads += count;
      pass.index_steps += index_steps_of(block, access, straight) * (is_run ? count / each : count);
    }
    return pass;
  }

  /// What the compiler cannot move out of the innermost loop: guards, and divisions.
  static double index_steps_of(const BlockSite& block, const LoopAccess& access, size_t straight) {
    const std::vector<LoopPtr> inner(
        block.loops.begin() + static_cast<ptrdiff_t>(std::max<size_t>(straight, 1) - 1),
        block.loops.end());
    const auto divides = [&](const Term& term) {
      const bool is_digit = !term.var() || term.lower != 1 || term.extent != Term::kUnbounded;
      return is_digit &&
             term.mentions([&](const Var& var) { return !inner.empty() && var == inner[0]->var; });
    };
    auto steps = static_cast<double>(access.guard.conditions().size());
    if (access.buffer->scope != Scope::kGlobal) return steps;
    for (const Index& index : access.indices)
      steps += 2.0 * static_cast<double>(std::ranges::count_if(index.terms(), divides));
    return steps;
  }

  /// The bytes that one iteration of a loop touches, in all its blocks.
  double working_set(const Loop& loop, size_t depth) const {
    std::map<BufferId, double> buffers;
    for (size_t i = 0; i < blocks_.size(); ++i) {
      if (blocks_[i].loops.size() <= depth || blocks_[i].loops[depth]->id != loop.id) continue;
      for (const LoopAccess& access : accesses_[i]) {
        buffers[access.id] = std::max(buffers[access.id], access.footprints[depth + 1]);
      }
    }
    double bytes = 0;
    for (const auto& [id, own] : buffers) bytes += own;
    return bytes;
  }

  /// The lines of a pass that share a set of L1.
  double crowded_lines(const BlockSite& block, const LoopAccess& access, size_t straight) const {
    double lines = 1;
    for (size_t depth = straight; depth < block.loops.size(); ++depth) {
      if (!access.moves[depth] || access.buffer->scope != Scope::kGlobal) continue;
      const int64_t stride = stride_along(access, block.loops[depth]->var).value_or(1);
      if (stride * byte_size(access.buffer->type) % kWayBytes == 0)
        lines *= trips(block, depth, depth + 1);
    }
    return lines;
  }

  /// A cache serves each iteration of a loop from the one before, if one iteration fits it. So what
  /// the outermost such loop touches is fetched once each time that loop runs.
  void add_misses(CpuCounts& counts, size_t position, size_t straight) const {
    const BlockSite& block = blocks_[position];
    const std::array capacities{target_.l1_bytes, target_.l2_bytes, target_.l3_bytes};
    size_t depth = block.loops.size();
    for (size_t level = 0; level < capacities.size(); ++level) {
      const double room = kUsableShareOfCache * static_cast<double>(capacities.at(level));
      while (depth > 0 && working_set(*block.loops[depth - 1], depth - 1) <= room) --depth;
      for (const LoopAccess& access : accesses_[position]) {
        // What fits a cache as a whole stays there from one call to the next.
        const bool stays = depth == 0 && access.footprints[0] <= room / 2;
        if (!stays) counts.missed.at(level) += trips(block, 0, depth) * access.footprints[depth];
      }
    }
    for (const LoopAccess& access : accesses_[position]) {
      // Scratch that all threads share passes through L3, and each line is taken from its readers.
      if (access.is_shared_by_threads) {
        counts.missed[1] +=
            (access.is_store ? kCostOfOwnership : static_cast<double>(target_.processors)) *
            access.footprints[0];
      }
      const double lines = crowded_lines(block, access, straight);
      if (lines * kWayBytes >= static_cast<double>(target_.l1_bytes) &&
          !(block.tile && !block->combine)) {
        counts.missed[0] += counts.passes * lines * kCpuLineBytes;
      }
    }
  }

  const Program& program_;
  const Target& target_;
  std::span<const int64_t> sizes_;
  std::vector<BlockSite> blocks_;
  /// Those that have several cases.
  std::set<NodeId> joining_;
  /// Of each loop around each block.
  std::map<NodeId, std::vector<double>> iterations_;
  /// Of each trimmed loop.
  std::map<NodeId, double> shares_run_;
  /// For each block: its store, then its loads.
  std::vector<std::vector<LoopAccess>> accesses_;
};

}  // namespace

std::vector<CpuCounts> cpu_counts_of(const Program& program, const Target& target,
                                     std::span<const int64_t> sizes) {
  return CpuWorkCounter(program, target, sizes).count();
}

}  // namespace tilewright
