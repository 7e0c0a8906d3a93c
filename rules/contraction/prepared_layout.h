// The layouts of a product's prepared operand, for each machine. N stands for the operand's own
// rows, whichever side of the instruction it takes.
//
//   on a CPU           [N / 16, K, N % 16]: panels, in which a vector's lanes are neighbours
//                      integers of 4 bits: eight along K share a word
//                      bytes for VNNI: four along K follow one another
//   for tensor cores   integers of 4 or 8 bits: words that each hold a thread's part of a fragment
//                      scales and the like: [K / group, N]
//   else on a GPU      [N, K], with aligned rows
#pragma once

#include <vector>

#include "ir/program.h"
#include "tilewright/schedule.h"

namespace tilewright {

/// The rows of a panel, and of a warp's fragment.
inline constexpr int64_t kPreparedRows = 16;
/// In fragment order, K is a multiple of this.
inline constexpr int64_t kPreparedTerms = 64;

/// In the order in which a layout has them, by default.
enum class AxisRole : std::uint8_t { kBatch, kRows, kWindow, kK };

struct ConstantOperand {
  /// The types of the product's terms, of this factor and of the other.
  DType sum{};
  DType own{};
  DType other{};
  /// One for each axis.
  std::vector<AxisRole> roles;
};

/// A part of its value that gets a buffer.
struct OperandPart {
  struct Axis {
    AxisRole role{};
    /// How many of the operand's positions along it share an element.
    int64_t run = 1;
  };
  Expr value;
  std::vector<Axis> axes;
  int64_t elements = 1;
};

/// What each element will take.
int64_t stored_bits(const OperandPart& part, const ConstantOperand& operand, bool is_cpu);

/// Arranges the result of the block that `extract` has made of the part. Returns whether kernels
/// will read that better than a plain load of the part's source.
bool lay_out_part(Schedule& schedule, BlockRef block, const OperandPart& part,
                  const ConstantOperand& operand);

/// Whether the value reads a prepared buffer; and whether it takes the bits of one.
bool reads_prepared(const Program& program, const Expr& value);
bool reads_packed_words(const Program& program, const Expr& value);

}  // namespace tilewright
