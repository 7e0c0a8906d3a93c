// A and B on a CPU: read where they lie, or packed into scratch memory.

#include <algorithm>

#include "analysis/cases.h"
#include "analysis/contraction.h"
#include "analysis/strides.h"
#include "analysis/tile_match.h"
#include "rules/common/decisions.h"
#include "rules/common/loops.h"
#include "rules/common/vector_access.h"
#include "rules/contraction/prepared_layout.h"
#include "rules/cpu/cpu_tiling.h"
#include "rules/cpu/rules.h"
#include "schedule/queries.h"

namespace tilewright::cpu {
namespace {

/// Panels that more register tiles read are always worth packing.
constexpr int64_t kMostTilesInPlace = 4;
constexpr int64_t kCacheLineBytes = 64;
/// Rows that are a multiple of this many bytes apart crowd into few of L1's sets.
constexpr int64_t kCrowdingPitch = 512;

/// Whether each step of `var` moves the access equally far.
bool is_linear_in(const Access& access, const Var& var) {
  return std::ranges::all_of(access.indices, [&](const Index& index) {
    return std::ranges::all_of(index.terms(), [&](const Term& term) {
      const bool is_whole = term.var() && term.lower == 1 && term.extent == Term::kUnbounded;
      return is_whole || !Index({term}).mentions(var);
    });
  });
}

/// Whether the load is one run of memory along the iterator.
bool is_run_along(const State& s, const Access& load, const Iterator& iterator) {
  return runs_along_memory(program_of(s.schedule), load, iterator) &&
         is_linear_in(load, iterator.var) && axes_following(load, iterator.var) == 1;
}

/// Whether B was prepared in panels along N, with the instruction's terms side by side.
bool lies_in_panels(const State& s, const Expr& value) {
  const BlockSite product = s.site();
  std::vector<Index> last{Index(product->iterators[s.axes[kN]].var) % kPreparedRows};
  if (s.instruction_k > 1) last.push_back(Index(product->iterators[s.k].var) % s.instruction_k);
  bool has_panels = false;
  for_each_load(value, [&](const Access& load, const Guard&) {
    has_panels |= load.indices.size() >= last.size() &&
                  std::equal(last.rbegin(), last.rend(), load.indices.rbegin());
  });
  return has_panels && reads_prepared(program_of(s.schedule), value);
}

/// Copies the tensor that A loads as it lies, with the zeros around it.
BlockRef copy_with_border(Schedule& schedule, const State& s) {
  const std::vector<Access> loads = loads_of(*site_of(schedule, s.products[0]));
  return schedule.cache_read(s.products[0], s.factors[kM] == 0 ? 0 : std::ssize(loads) - 1,
                             Scope::kShared);
}

/// Whether A is then a plain load, and the copy's only one.
bool border_takes_guard(const State& s) {
  Schedule trial = s.schedule;
  const BufferId copy = site_of(trial, copy_with_border(trial, s))->target.buffer;
  const BlockSite product = site_of(trial, s.products[0]);
  return factors_of(*product)->at(s.factors[kM]).as<Access>() != nullptr &&
         std::ranges::count(loads_of(*product), copy, &Access::buffer) == 1;
}

void add_packing_of_a(State& s) {
  const BlockSite product = s.site();
  const Iterator& k = product->iterators[s.k];
  const std::optional<ZeroPaddedLoad> load = as_zero_padded_load(operand_value(s, s.products, kM));
  std::vector<std::string> options;
  // VNNI broadcasts four neighbours along K as one word.
  if (load && !s.pads_k &&
      (s.instruction_k > 1 ? is_run_along(s, load->access, k)
                           : is_linear_in(load->access, k.var))) {
    if (load->guard.empty() && !needs_cast(s, kM)) {
      options.emplace_back("in_place");
    } else if (std::ranges::count_if(product->iterators, &Iterator::reduces) > 1 &&
               border_takes_guard(s)) {
      // Packing a window would copy each element once for every place that it has in one.
      options.emplace_back("bordered");
    }
  }
  options.emplace_back("packed");
  const std::string choice = sample_if_several(s.schedule, "rows", options);
  if (choice == "in_place") return;

  Packing& packing = s.packings[kM].emplace();
  options = {"task"};
  if (choice == "packed") {
    packing.copy = copy_operand(s, s.products, kM, Scope::kShared);
    options.insert(options.begin(), "tile");
  } else {
    packing.copy.block = copy_with_border(s.schedule, s);
  }
  if (needs_cast(s, kM)) s.schedule.hoist_cast(s.products[0], s.factors[kM]);
  const bool is_read_by_several_tasks =
      s.problem.extents[kN] > s.tile.blocks * s.tile.panels * s.tile.n;
  if ((is_read_by_several_tasks && !has_grouped_rows(s)) || choice == "bordered")
    options.emplace_back("once");
  const std::string level = sample_if_several(s.schedule, "rows_for", options);
  packing.level = level == "tile"   ? &PackingLevels::m_tile
                  : level == "task" ? &PackingLevels::task
                                    : &PackingLevels::once;
}

/// Whether B's copy is whole squares of words, with nothing to convert or to fill in.
bool can_transpose(const State& s, const OperandCopy& copy) {
  const BlockSite block = site_of(s.schedule, copy.block);
  const Var across = block->iterators[copy.axes[0]].var;
  const auto is_plain = [&](const Case& each) {
    const auto* load = each.value.as<Access>();
    if (load == nullptr) return false;
    const Buffer& source = program_of(s.schedule).buffer(load->buffer);
    const auto is_constant = [](const Stride& stride) { return stride.as_constant().has_value(); };
    return source.scope == Scope::kGlobal && std::ranges::all_of(strides_of(source), is_constant) &&
           is_linear_in(*load, across);
  };
  const std::vector<Case> cases = cases_of(block->value);
  const int64_t lanes = s.target().lanes();
  const int64_t run = lanes * s.instruction_k;
  const Iterator& along = block->iterators.back();
  return copy.is_k_major && std::ranges::all_of(cases, is_plain) &&
         along.extent.divisor() % run == 0 && seamless_run(cases, along.var, run) == run &&
         seamless_run(cases, across, lanes) == lanes;
}

void attach_packing_of_b(const State& s, const Packing& packing) {
  Schedule& schedule = s.schedule;
  const BlockRef copy = packing.copy.block;
  schedule.compute_at(copy, s.levels.*packing.level);
  std::vector<LoopRef> outer = own_loops(schedule, copy);
  const auto take_last = [&] {
    const LoopRef last = outer.back();
    outer.pop_back();
    return last;
  };
  std::vector<LoopRef> word;
  if (s.instruction_k > 1) word = {take_last()};
  LoopRef n = take_last();
  const int64_t lanes = s.target().lanes();
  const auto panel = outer.begin() + static_cast<ptrdiff_t>(packing.copy.axes[0]);
  // The source is read in long runs: whole rows of it, or else a vector's worth of rows at a time.
  if (packing.is_n_major) {
    std::rotate(panel, panel + 1, outer.end());
  } else {
    const std::vector<LoopRef> parts = schedule.split(n, {kRest, lanes});
    outer.insert(panel + 1, parts[0]);
    n = parts[1];
  }
  put_in_order(schedule, {outer, {n}, word});

  if (packing.transposes) {
    const std::vector<LoopRef> steps = schedule.split(take_last(), {kRest, lanes});
    outer.push_back(steps[0]);
    const DType type = site_of(schedule, copy)->value.type();
    schedule.annotate(schedule.blockize(steps[1]), {"transpose", {type}, {lanes}});
  } else if (word.empty()) {
    schedule.vectorize(n);
  } else {
    if (!packing.is_n_major) schedule.unroll(n);
    schedule.vectorize(word[0]);
  }
  if (s.has_tasks && packing.level == &PackingLevels::once) run_in_parallel(schedule, outer);
}

void attach_packing_of_a(const State& s, const Packing& packing) {
  Schedule& schedule = s.schedule;
  const BlockRef copy = packing.copy.block;
  schedule.compute_at(copy, s.levels.*packing.level);
  const std::vector<LoopRef> loops = own_loops(schedule, copy);
  const int64_t element = byte_size(site_of(schedule, copy)->value.type());
  if (extent_of(schedule, loops.back()) * element % kCrowdingPitch == 0 && loops.size() <= 3) {
    schedule.storage_align(copy, kResult, kCacheLineBytes / element);
  }
  vectorize_in_steps(schedule, copy, loops.back());
  if (s.has_tasks && packing.level == &PackingLevels::once && loops.size() > 1) {
    run_in_parallel(schedule, {loops.begin(), loops.end() - 1});
  }
}

}  // namespace

bool needs_cast(const State& s, size_t axis) {
  return s.instruction_k == 1 && s.types[axis] != s.site()->value.type();
}

void add_packing_of_b(State& s) {
  const BlockSite product = s.site();
  const Expr value = operand_value(s, s.products, kN);
  bool is_n_major = false;
  bool is_k_major = false;
  for_each_load(value, [&](const Access& load, const Guard&) {
    is_n_major |= is_run_along(s, load, product->iterators[s.axes[kN]]);
    is_k_major |= is_run_along(s, load, product->iterators[s.k]);
  });
  const auto* load = value.as<Access>();
  std::vector<std::string> options{"packed"};
  if (s.tile.m_tasks > 1 && !has_grouped_rows(s)) options.emplace_back("packed_once");
  if (load != nullptr && is_n_major && s.instruction_k == 1 && !s.pads_k &&
      s.tile.m_tiles <= kMostTilesInPlace && is_linear_in(*load, product->iterators[s.k].var)) {
    options.insert(options.begin(), "in_place");
  }
  if (lies_in_panels(s, value)) {
    is_n_major = true;
    // Whatever is computed of an element is computed again for each register tile that reads it.
    const bool is_ready = load != nullptr && !needs_cast(s, kN);
    // An instruction's operand can be neither computed nor guarded.
    const bool fits =
        s.instruction_k > 1
            ? is_ready && product->iterators[s.axes[kN]].extent.divisor() % s.tile.n == 0
            : is_ready || s.tile.m_tiles <= kMostTilesInPlace;
    if (!s.pads_k && fits) {
      options = is_ready ? std::vector<std::string>{"in_place"}
                         : std::vector<std::string>{"in_place", "packed"};
    }
  }
  const std::string choice = sample_if_several(s.schedule, "columns", options);
  if (choice == "in_place") return;
  s.packings[kN] = {copy_operand(s, s.products, kN, Scope::kShared),
                    choice == "packed_once" ? &PackingLevels::once : &PackingLevels::block,
                    is_n_major};
  s.packings[kN]->copy.is_k_major = is_k_major;
  if (needs_cast(s, kN)) s.schedule.hoist_cast(s.products[0], s.factors[kN]);
}

void add_block_packing_of_a(State& s) {
  const BlockSite product = s.site();
  const Expr value = operand_value(s, s.products, kM);
  const auto* load = value.as<Access>();
  if (load != nullptr && !needs_cast(s, kM) && is_linear_in(*load, product->iterators[s.k].var) &&
      s.schedule.sample_branch("rows", {"in_place", "packed"}) == 0) {
    return;
  }
  const OperandCopy copy = copy_operand(s, s.products, kM, Scope::kShared);
  s.packings[kM] = {copy, &PackingLevels::m_tile};
  if (needs_cast(s, kM)) s.schedule.hoist_cast(s.products[0], s.factors[kM]);
  bool is_m_major = false;
  for_each_load(value, [&](const Access& each, const Guard&) {
    is_m_major |= is_run_along(s, each, product->iterators[s.axes[kM]]);
  });
  if (!is_m_major) return;
  const size_t rank = site_of(s.schedule, copy.block)->iterators.size();
  permute_iterators(s.schedule, copy.block, order_ending_in(rank, {copy.axes[0]}));
}

void add_packings(State& s) {
  add_packing_of_b(s);
  add_packing_of_a(s);
}

/// The copy's axes become: any batch, panels, any window, steps along K, the panel's N, and a
/// step's K if that is more than one.
void lay_out_panels(State& s) {
  if (!s.packings[kN]) return;
  const OperandCopy& copy = s.packings[kN]->copy;
  s.packings[kN]->transposes = can_transpose(s, copy);
  const auto [n, k] = copy.axes;
  std::vector<size_t> inner{n + 1};
  if (s.instruction_k > 1) {
    s.schedule.split_iterator(copy.block, static_cast<int64_t>(k), s.instruction_k);
    inner.push_back(k + 2);
  }
  s.schedule.split_iterator(copy.block, static_cast<int64_t>(n), s.tile.n);
  permute_iterators(s.schedule, copy.block, order_ending_in(k + 1 + inner.size(), inner));
}

void attach_packings(const State& s) {
  if (s.packings[kN]) attach_packing_of_b(s, *s.packings[kN]);
  if (s.packings[kM]) attach_packing_of_a(s, *s.packings[kM]);
}

}  // namespace tilewright::cpu
