#include "rules/gpu/scales.h"

#include <algorithm>
#include <bit>

#include "analysis/padding.h"
#include "schedule/queries.h"

namespace tilewright {
namespace {

/// A scale that moves along both M and N takes too many registers, if its blocks are shorter.
constexpr int64_t kShortestScaleBlock = 16;

std::optional<Scale> as_scale(const Program& program, const Block& sum, MN<size_t> axes,
                              const Access& load) {
  Scale scale{load};
  const Buffer& tensor = program.buffer(load.buffer);
  bool is_fixed_shape = true;
  for (const size_t axis : {kM, kN}) {
    const Var& var = sum.iterators[axes[axis]].var;
    for (size_t i = 0; i < load.indices.size(); ++i) {
      const Index& index = load.indices[i];
      if (!index.mentions(var)) continue;
      const int64_t length = index.terms().front().lower;
      if (scale.block[axis] != 0 || index != var / length) return std::nullopt;
      scale.block[axis] = length;
      scale.spans = scale.spans && spanning_iterator(program, sum, load, i);
      is_fixed_shape = is_fixed_shape && tensor.shape[i].as_constant();
    }
  }
  const bool is_few =
      std::ranges::min(scale.block) == 0 || std::ranges::max(scale.block) >= kShortestScaleBlock;
  // Only the copy of a fixed shape can take over a load's padding afterwards.
  return is_few && (scale.spans || is_fixed_shape) ? std::optional(scale) : std::nullopt;
}

}  // namespace

std::vector<Scale> scales_of(const MatmulForm& form) {
  std::vector<Scale> scales;
  if (!form.group_sum) return scales;
  const Program& program = program_of(form.schedule);
  const BlockSite sum = site_of(form.schedule, form.group_sum->block);
  const std::vector<Access> loads = loads_of(*sum);
  for (const Access& load : loads) {
    if (program.buffer(load.buffer).scope != Scope::kGlobal ||
        std::ranges::count(scales, load, &Scale::load) != 0 ||
        std::ranges::count(loads, load.buffer, &Access::buffer) !=
            std::ranges::count(loads, load)) {
      continue;
    }
    if (auto scale = as_scale(program, *sum, form.group_sum->axes, load)) scales.push_back(*scale);
  }
  return scales;
}

// A block that is no power of two would not be whole digits of the thread's number.
bool is_aligned(const Scale& scale, size_t axis, int64_t extent) {
  const int64_t length = scale.block[axis];
  return length % extent == 0 ||
         (extent % length == 0 && std::has_single_bit(static_cast<uint64_t>(length)));
}

BlockRef copy_scale(const MatmulForm& form, const Scale& scale, Scope scope) {
  const BlockRef sum = form.group_sum->block;
  const std::vector<Access> loads = loads_of(*site_of(form.schedule, sum));
  const auto load = std::ranges::find(loads, scale.load.buffer, &Access::buffer);
  return form.schedule.cache_read(sum, load - loads.begin(), scope);
}

std::vector<BlockRef> copy_spanning_scales(const MatmulForm& form) {
  std::vector<BlockRef> copies;
  for (const Scale& scale : scales_of(form)) {
    if (scale.spans) copies.push_back(copy_scale(form, scale, Scope::kRegister));
  }
  return copies;
}

void load_scales_ahead(const MatmulForm& form, std::vector<BlockRef> copies, MN<int64_t> extents,
                       LoopRef mainloop) {
  for (const Scale& scale : scales_of(form)) {
    if (is_aligned(scale, kM, extents[kM]) && is_aligned(scale, kN, extents[kN])) {
      copies.push_back(copy_scale(form, scale, Scope::kRegister));
    }
  }
  for (const BlockRef copy : copies) {
    form.schedule.compute_at(copy, mainloop);
    form.schedule.multi_buffer(copy, kResult, 2);
  }
}

}  // namespace tilewright
