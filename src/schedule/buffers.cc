// The primitives that say where and how a buffer is stored. No block changes.
//
// What each makes of a declaration such as `global T: f32[4, 8]`:
//
//   set_scope         shared T: f32[4, 8]
//   transform_layout  shared T: f32[4, 8] layout [axis1 / 4, axis0, axis1 % 4]
//   swizzle           shared T: f32[4, 8] swizzle 32
//   storage_align     shared T: f32[4, 8] padding 1
//   multi_buffer      shared T: f32[4, 8] copies 2
//   assume_aligned    input X: f32[4, 8] align 16
//   cache_hint        input X: f32[4, 8] evict_first

#include <algorithm>
#include <bit>
#include <numeric>

#include "analysis/lookups.h"
#include "schedule/placing.h"
#include "schedule/primitives.h"

namespace tilewright {
namespace {

/// Has `edit` change the buffer that is an operand of a block.
void edit_buffer(Program& program, const Block& block, int64_t operand,
                 const std::function<void(Buffer&)>& edit) {
  const BufferId id = operand_buffer(block, operand);
  Buffer buffer = program.buffer(id);
  edit(buffer);
  program.replace(id, std::move(buffer));
}

Layout& layout_of(Buffer& buffer) {
  if (buffer.scope != Scope::kShared && buffer.scope != Scope::kCluster) {
    refuse("{} is not in shared memory", buffer.name);
  }
  return buffer.layout;
}

void move_buffer(Program& program, const BlockSite& block, int64_t operand, Scope scope) {
  if (scope != Scope::kGlobal) require_no_table(program, operand_buffer(*block, operand));
  edit_buffer(program, *block, operand, [&](Buffer& buffer) {
    if (buffer.role != BufferRole::kTemporary) refuse("{} is the caller's memory", buffer.name);
    buffer.scope = scope;
    buffer.layout = {};
    buffer.strides.clear();
    buffer.eviction = Eviction::kNormal;
  });
}

void arrange_buffer(Program& program, const BlockSite& block, int64_t operand,
                    const std::vector<int64_t>& order, int64_t panel) {
  edit_buffer(program, *block, operand, [&](Buffer& buffer) {
    std::vector<int64_t> all(buffer.shape.size());
    std::iota(all.begin(), all.end(), 0);
    if (order.empty() || !std::ranges::is_permutation(order, all)) {
      refuse("the order must name each of the {} axes of {} once", all.size(), buffer.name);
    }
    if (panel < 0) refuse("a panel cannot be {} wide", panel);
    std::vector<AxisDigit>& axes = layout_of(buffer).axes;
    axes.clear();
    if (panel != 0) axes.push_back({static_cast<int>(order.back()), panel});
    for (const int64_t axis : order) axes.push_back({static_cast<int>(axis)});
    axes.back().extent = panel;
  });
}

void swizzle_buffer(Program& program, const BlockSite& block, int64_t operand, int64_t bytes) {
  if (bytes != 32 && bytes != 64 && bytes != 128) {
    refuse("a swizzle spans 32, 64 or 128 bytes, not {}", bytes);
  }
  edit_buffer(program, *block, operand, [&](Buffer& buffer) {
    if (layout_of(buffer).row_padding != 0) refuse("the rows of {} are padded", buffer.name);
    buffer.layout.swizzle = bytes;
  });
}

/// Row-major, with `padding` elements after each row.
std::vector<int64_t> padded_strides(const Buffer& buffer, int64_t padding) {
  std::vector<int64_t> strides(buffer.shape.size(), 1);
  for (size_t axis = strides.size(); axis-- > 1;) {
    const std::optional<int64_t> extent = buffer.shape[axis].as_constant();
    if (!extent) refuse("axis {} of {} has a dynamic extent", axis, buffer.name);
    strides[axis - 1] = checked_mul(strides[axis], *extent + std::exchange(padding, 0));
  }
  return strides;
}

void pad_rows(Program& program, const BlockSite& block, int64_t operand, int64_t padding) {
  if (padding < 0) refuse("a row cannot be padded by {}", padding);
  edit_buffer(program, *block, operand, [&](Buffer& buffer) {
    if (buffer.scope == Scope::kGlobal && buffer.role == BufferRole::kTemporary) {
      buffer.strides = padded_strides(buffer, padding);
      return;
    }
    if (layout_of(buffer).swizzle != 0) refuse("the rows of {} are swizzled", buffer.name);
    buffer.layout.row_padding = padding;
  });
}

void repeat_buffer(Program& program, const BlockSite& block, int64_t operand, int64_t copies) {
  if (copies < 1) refuse("a buffer cannot have {} copies", copies);
  edit_buffer(program, *block, operand, [&](Buffer& buffer) {
    const bool is_register = buffer.scope == Scope::kRegister;
    if (is_register && copies > 2) refuse("registers have at most 2 copies, not {}", copies);
    (is_register ? buffer.layout : layout_of(buffer)).copies = copies;
  });
}

void align_buffer(Program& program, const BlockSite& block, int64_t operand, int64_t bytes) {
  if (bytes < 1 || bytes > 256 || !std::has_single_bit(static_cast<std::uint64_t>(bytes))) {
    refuse("an alignment is a power of two up to 256, not {}", bytes);
  }
  edit_buffer(program, *block, operand, [&](Buffer& buffer) {
    if (buffer.scope != Scope::kGlobal) refuse("{} is not in global memory", buffer.name);
    buffer.alignment = std::max(buffer.alignment, bytes);
  });
}

void hint_buffer(Program& program, const BlockSite& block, int64_t operand, Eviction eviction) {
  edit_buffer(program, *block, operand, [&](Buffer& buffer) {
    if (buffer.scope != Scope::kGlobal) refuse("{} is not in global memory", buffer.name);
    buffer.eviction = eviction;
  });
}

}  // namespace

constinit const Primitive kSetScope =
    declare<move_buffer>("set_scope", {"block", "operand", "scope"});
constinit const Primitive kTransformLayout =
    declare<arrange_buffer>("transform_layout", {"block", "operand", "order", "panel"});
constinit const Primitive kSwizzle =
    declare<swizzle_buffer>("swizzle", {"block", "operand", "bytes"});
constinit const Primitive kStorageAlign =
    declare<pad_rows>("storage_align", {"block", "operand", "padding"});
constinit const Primitive kMultiBuffer =
    declare<repeat_buffer>("multi_buffer", {"block", "operand", "copies"});
constinit const Primitive kAssumeAligned =
    declare<align_buffer>("assume_aligned", {"block", "operand", "bytes"});
constinit const Primitive kCacheHint =
    declare<hint_buffer>("cache_hint", {"block", "operand", "eviction"});

void Schedule::set_scope(BlockRef block, int64_t operand, Scope scope) {
  record(*state_, kSetScope, block, operand, scope);
}

void Schedule::transform_layout(BlockRef block, int64_t operand, const std::vector<int64_t>& order,
                                int64_t panel) {
  record(*state_, kTransformLayout, block, operand, order, panel);
}

void Schedule::swizzle(BlockRef block, int64_t operand, int64_t bytes) {
  record(*state_, kSwizzle, block, operand, bytes);
}

void Schedule::storage_align(BlockRef block, int64_t operand, int64_t padding) {
  record(*state_, kStorageAlign, block, operand, padding);
}

void Schedule::multi_buffer(BlockRef block, int64_t operand, int64_t copies) {
  record(*state_, kMultiBuffer, block, operand, copies);
}

void Schedule::assume_aligned(BlockRef block, int64_t operand, int64_t bytes) {
  record(*state_, kAssumeAligned, block, operand, bytes);
}

void Schedule::cache_hint(BlockRef block, int64_t operand, Eviction eviction) {
  record(*state_, kCacheHint, block, operand, eviction);
}

}  // namespace tilewright
