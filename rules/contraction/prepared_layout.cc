#include "rules/contraction/prepared_layout.h"

#include <algorithm>
#include <numeric>

#include "analysis/constants.h"
#include "analysis/strides.h"
#include "intrinsics/intrinsics.h"
#include "ir/value_range.h"
#include "rules/common/loops.h"
#include "schedule/queries.h"

namespace tilewright {
namespace {

constexpr int64_t kCodeBits = 4;
constexpr int64_t kByteBits = 8;

/// `(coordinate / lower) % extent` of the axis with that role, up to the next digit of the layout.
struct LayoutDigit {
  AxisRole role{};
  int64_t lower = 1;
};
/// The digits of each axis of the buffer, outermost first. A role other than the rows and K stands
/// for all the axes that have it, which stay apart.
using PreparedAxes = std::vector<std::vector<LayoutDigit>>;

std::optional<size_t> axis_with(const OperandPart& part, AxisRole role) {
  const auto found = std::ranges::find(part.axes, role, &OperandPart::Axis::role);
  return found == part.axes.end() ? std::nullopt : std::optional(found - part.axes.begin());
}

bool is_whole_along(const OperandPart& part, AxisRole role) {
  const std::optional<size_t> axis = axis_with(part, role);
  return axis && part.axes[*axis].run == 1;
}

/// Whether tensor cores take the operand as a 16-bit float, in one product for each K.
bool is_decoded_for_tensor_cores(const ConstantOperand& operand) {
  return (operand.other == f16 || operand.other == bf16) &&
         (operand.own == operand.other || operand.own == i8 || operand.own == u8) &&
         std::ranges::count(operand.roles, AxisRole::kWindow) == 0;
}

/// The bits of each code, if the part is packed into words; else 0.
int64_t packed_bits(const OperandPart& part, const ConstantOperand& operand, bool is_cpu) {
  if (is_float(part.value.type()) || !is_whole_along(part, AxisRole::kRows) ||
      !is_whole_along(part, AxisRole::kK) ||
      !(is_cpu ? operand.sum == f32 : is_decoded_for_tensor_cores(operand))) {
    return 0;
  }
  const int64_t values = whole_range(part.value).value().count();
  if (values <= 1 << kCodeBits) return kCodeBits;
  return values <= 1 << kByteBits && !is_cpu ? kByteBits : 0;
}

/// In the A of mma.sync and wgmma, a lane holds rows `lane / 4` and 8 below, at the terms
/// `2 (lane % 4)`, one after, and 8 after both. The two halves of a word hold neighbouring terms,
/// so that one mask gives a register's pair. A lane's four words are adjacent, for one 16-byte
/// load.
PreparedAxes fragment_order(int64_t bits) {
  using enum AxisRole;
  if (bits == kCodeBits) {
    return {{{kBatch}},
            {{kRows, kPreparedRows}},
            {{kK, kPreparedTerms}, {kRows, 1}, {kK, 2}, {kK, 16}},
            {{kK, 1}, {kK, 8}, {kRows, 8}}};
  }
  return {{{kBatch}},
          {{kRows, kPreparedRows}},
          {{kK, kPreparedTerms}, {kK, 32}, {kRows, 1}, {kK, 2}, {kK, 16}, {kK, 8}},
          {{kK, 1}, {kRows, 8}}};
}

/// Each lane holds so many neighbours along K.
PreparedAxes panels(int64_t terms) {
  using enum AxisRole;
  PreparedAxes axes{{{kBatch}}, {{kRows, kPreparedRows}}, {{kWindow}}, {{kK, terms}}, {{kRows, 1}}};
  if (terms > 1) axes.push_back({{kK, 1}});
  return axes;
}

bool suits_vnni(const ConstantOperand& operand, const Target& target) {
  const auto is_byte = [](DType type) { return type == i8 || type == u8; };
  return (target.arch == kAvx2Vnni || target.arch == kAvx512Vnni) && operand.sum == i32 &&
         is_byte(operand.own) && is_byte(operand.other);
}

void arrange_digits(Schedule& schedule, BlockRef block, const OperandPart& part,
                    const PreparedAxes& layout) {
  std::vector<LayoutDigit> iterators;
  for (const OperandPart::Axis& axis : part.axes) {
    std::vector<int64_t> lowers;
    for (const std::vector<LayoutDigit>& digits : layout) {
      for (const LayoutDigit& each : digits) {
        if (each.role == axis.role) lowers.push_back(each.lower);
      }
    }
    std::ranges::sort(lowers, std::greater{});
    pad_iterator(schedule, block, iterators.size(), lowers.front());
    for (const int64_t lower : lowers) {
      if (lower > 1) schedule.split_iterator(block, std::ssize(iterators), lower);
      iterators.push_back({axis.role, lower});
    }
  }
  std::vector<std::vector<int64_t>> groups;
  for (const std::vector<LayoutDigit>& digits : layout) {
    for (const LayoutDigit& wanted : digits) {
      for (int64_t i = 0; i < std::ssize(iterators); ++i) {
        if (iterators[i].role != wanted.role || iterators[i].lower != wanted.lower) continue;
        if (&wanted == digits.data()) groups.emplace_back();
        groups.back().push_back(i);
      }
    }
  }
  schedule.transform_block_layout(block, groups);
}

/// Long rows are read much faster from the starts of whole cache lines.
void align_rows(Schedule& schedule, BlockRef block) {
  constexpr int64_t kLine = 128;
  const Buffer& buffer = program_of(schedule).buffer(site_of(schedule, block)->target.buffer);
  if (buffer.shape.size() < 2) return;
  const int64_t element = byte_size(buffer.type);
  const int64_t row = buffer.shape.back().range().max * element;
  const int64_t pitch = round_up(row, row > 16 * kLine ? kLine : kWidestAccessBytes);
  if (pitch != row) schedule.storage_align(block, kResult, (pitch - row) / element);
}

/// Whether TMA and wgmma can take the tensor behind a plain load as it lies.
bool suits_tensor_cores(const Program& program, const Block& copy, const OperandPart& part) {
  const auto* load = copy.value.as<Access>();
  if (load == nullptr) return false;
  const Buffer& source = program.buffer(load->buffer);
  const std::optional<size_t> axis = contiguous_axis(source);
  const auto runs_along = [&](AxisRole role) {
    const std::optional<size_t> own = axis_with(part, role);
    return axis && own && load->indices[*axis].mentions(copy.iterators[*own].var);
  };
  return row_alignment(source) == kWidestAccessBytes &&
         (runs_along(AxisRole::kK) || (runs_along(AxisRole::kRows) && byte_size(source.type) == 2));
}

bool is_prepared(const Program& program, const Access& load) {
  const Buffer& buffer = program.buffer(load.buffer);
  return buffer.is_constant && buffer.role == BufferRole::kTemporary;
}

}  // namespace

int64_t stored_bits(const OperandPart& part, const ConstantOperand& operand, bool is_cpu) {
  const int64_t bits = packed_bits(part, operand, is_cpu);
  return bits != 0 ? bits : kByteBits * byte_size(narrowest_holder(part.value));
}

bool lay_out_part(Schedule& schedule, BlockRef block, const OperandPart& part,
                  const ConstantOperand& operand) {
  using enum AxisRole;
  const bool is_cpu = state_of(schedule).target.is_cpu();
  const int64_t bits = packed_bits(part, operand, is_cpu);
  const bool has_own_rows = is_whole_along(part, kRows);
  if (bits != 0) {
    arrange_digits(schedule, block, part, is_cpu ? panels(kWordBits / bits) : fragment_order(bits));
    schedule.pack_bits(block);
    return true;
  }
  if (!has_own_rows || !axis_with(part, kK)) return false;
  if (is_cpu) {
    const bool has_words =
        suits_vnni(operand, state_of(schedule).target) && is_whole_along(part, kK);
    arrange_digits(schedule, block, part, panels(has_words ? kVnniTerms : 1));
    return true;
  }
  const bool is_whole = is_whole_along(part, kK);
  const bool is_fine = suits_tensor_cores(program_of(schedule), *site_of(schedule, block), part);
  arrange_digits(schedule, block, part,
                 is_whole ? PreparedAxes{{{kBatch}}, {{kRows}}, {{kWindow}}, {{kK}}}
                          : PreparedAxes{{{kBatch}}, {{kWindow}}, {{kK}}, {{kRows}}});
  align_rows(schedule, block);
  return is_whole && !is_fine;
}

bool reads_prepared(const Program& program, const Expr& value) {
  bool found = false;
  for_each_load(value,
                [&](const Access& load, const Guard&) { found |= is_prepared(program, load); });
  return found;
}

bool reads_packed_words(const Program& program, const Expr& value) {
  if (const auto* where = value.as<Where>()) return reads_packed_words(program, where->inside);
  const auto* apply = value.as<Apply>();
  if (apply == nullptr) return false;
  if (apply->op == Op::kShiftRight && reads_prepared(program, apply->operands[0])) return true;
  return std::ranges::any_of(apply->operands,
                             [&](const Expr& part) { return reads_packed_words(program, part); });
}

}  // namespace tilewright
