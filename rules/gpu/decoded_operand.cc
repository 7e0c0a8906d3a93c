#include "rules/gpu/decoded_operand.h"

#include <algorithm>
#include <set>

#include "analysis/constants.h"
#include "rules/common/loops.h"
#include "rules/contraction/prepared_layout.h"
#include "schedule/queries.h"

namespace tilewright {
namespace {

constexpr int64_t kWordsInLoad = 4;

struct StagedLoad {
  int64_t operand = 0;
  bool has_words = false;
};

/// The first load of each prepared buffer that has elements for single rows, and along K. The
/// others are so few that each thread reads them in place.
std::vector<StagedLoad> staged_loads(const Program& program, const Block& decode,
                                     std::array<size_t, 2> axes) {
  const std::vector<Access> loads = loads_of(decode);
  std::vector<StagedLoad> staged;
  std::set<BufferId> seen;
  for (int64_t i = 0; i < std::ssize(loads); ++i) {
    const Access& load = loads[i];
    const Expr value = program.load(load);
    const Var& k = decode.iterators[axes[1]].var;
    if (reads_prepared(program, value) && run_of(value, decode.iterators[axes[0]].var) == 1 &&
        run_of(value, k) != 0 && seen.insert(load.buffer).second) {
      staged.push_back({i, load.indices.back().mentions(k)});
    }
  }
  return staged;
}

}  // namespace

bool put_packed_operand_first(MatmulForm& form) {
  const auto is_packed_along = [&](size_t axis) {
    return std::ranges::all_of(form.products, [&](BlockRef product) {
      const BlockSite site = site_of(form.schedule, product);
      const Expr value = operand_value(form, {product}, axis);
      return reads_packed_words(program_of(form.schedule), value) &&
             site->iterators[form.axes[axis]].extent.as_constant();
    });
  };
  if (byte_size(form.types[kM]) != 2) return false;
  if (is_packed_along(kM)) return true;
  if (!is_packed_along(kN)) return false;
  swap_operands(form);
  return true;
}

DecodedOperand add_decoding(const MatmulForm& form, const std::vector<BlockRef>& readers) {
  DecodedOperand operand{copy_operand(form, readers, kM, Scope::kRegister)};
  const Program& program = program_of(form.schedule);
  const BlockSite decode = site_of(form.schedule, operand.decode.block);
  const auto [m, k] = operand.decode.axes;
  const auto elements = static_cast<double>(decode->iterators[m].extent.range().max *
                                            decode->iterators[k].extent.range().max);
  for (const StagedLoad& load : staged_loads(program, *decode, operand.decode.axes)) {
    const Buffer& buffer = program.buffer(loads_of(*decode)[load.operand].buffer);
    const auto bytes =
        static_cast<double>(buffer.shape.end()[-2].range().max * buffer.shape.back().range().max *
                            byte_size(buffer.type));
    operand.stage_bytes += bytes / elements;
  }
  return operand;
}

void add_fetches(Schedule& schedule, DecodedOperand& operand) {
  const BlockRef decode = operand.decode.block;
  for (const StagedLoad& load :
       staged_loads(program_of(schedule), *site_of(schedule, decode), operand.decode.axes)) {
    operand.fetches.push_back(schedule.cache_read(decode, load.operand, Scope::kShared));
    if (load.has_words) {
      operand.words.push_back(schedule.cache_read(decode, load.operand, Scope::kRegister));
    }
  }
}

void attach_decoding(Schedule& schedule, const DecodedOperand& operand, LoopRef loop,
                     LoopRef words_loop) {
  schedule.compute_at(operand.decode.block, loop);
  move_inward(schedule, operand.decode.block, {operand.decode.axes[0], operand.decode.axes[1]});
  for (const BlockRef words : operand.words) {
    schedule.compute_at(words, words_loop);
    schedule.vectorize(schedule.split(own_loops(schedule, words).back(), {kRest, kWordsInLoad})[1]);
  }
}

}  // namespace tilewright
