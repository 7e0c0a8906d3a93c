// An instruction, described as data: its meaning, its constraints and its text.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "ir/kernel.h"
#include "ir/program.h"
#include "ir/target.h"
#include "tilewright/intrinsic_name.h"

namespace tilewright {

/// Such as `wgmma<f16, 256>`.
std::string to_string(const IntrinsicName& name);

/// Which element of a tile each register of each issuing thread holds.
struct Fragment {
  /// The thread's place in the issuing unit.
  Var thread;
  Var reg;
  /// One coordinate for each axis of the operand: a sum of digits of `thread` and `reg`.
  /// Registers that differ only in digits of `reg` that are left out hold the same element.
  std::vector<Index> element;
  /// If set, the hardware keeps the true map to itself, so only intrinsics may touch the registers.
  /// `element` is then nominal: equal for two operands if one may take what the other has made.
  bool opaque = false;

  int64_t registers() const { return reg.range().count(); }
};

/// An operand in memory, reached by its address.
struct Addressed {
  /// kShared or kGlobal.
  Scope scope{};
  /// Whether a call may have a predicate, which absorbs a guard that is the same for the whole
  /// tile.
  bool zero_fills = false;
  /// The bytes that must divide the address of its first element. `check` sees to it.
  int64_t alignment = 1;
};
/// An operand in global memory, reached through a tensor map, which absorbs its bounds.
struct Mapped {
  /// Whether the map is a kir::Im2col, and the operand its pixels by its channels.
  bool im2col = false;
};
using OperandKind = std::variant<Fragment, Addressed, Mapped>;

/// How the issuer learns that an instruction is done. The last three access shared memory through
/// the asynchronous proxy.
enum class Completion : std::uint8_t { kImmediate, kCopyGroup, kMmaGroup, kBulkGroup, kMbarrier };

/// What is known of an addressed operand before the kernel runs.
struct TilePlacement {
  /// The offset of its first element in its array, which starts on a whole swizzle pattern. For
  /// a global operand only its divisor counts: that many elements' bytes divide the address.
  Index origin;
  kir::TileLayout layout;
};

/// One call of an intrinsic in CUDA C++: `function(arguments...)`.
struct Emission {
  /// A shared address is passed as its 32-bit offset in the shared window, any other as a pointer
  /// to its element type, and a tensor map as `const TensorMap&`.
  using Argument = std::variant<kir::Expr, kir::Address, kir::TensorMap>;

  std::string function;
  /// The function's definition. Emissions with one name have one definition.
  std::string definition;
  std::vector<Argument> arguments;
};

struct Intrinsic {
  IntrinsicName name;
  /// One block in a plain nest, with no init. Buffer 0 is its result and the others its sources.
  Program meaning;
  /// One for each buffer of `meaning`.
  std::vector<OperandKind> operands;
  /// kThread, kWarp or kWarpgroup.
  Unit issuer = Unit::kThread;
  Completion completion = Completion::kImmediate;
  /// The values of Target::arch that have it.
  Interval archs;
  /// What a program must allow to use it.
  Allowances needs;
  /// Tensor cores ignore the last 13 bits of an f32 factor, which would bias every product toward
  /// zero. If set, the intrinsic's text first rounds to nearest, ties away from zero. If it needs
  /// tf32 and this is not set, lowering rounds its factors as they enter shared memory.
  bool rounds_to_tf32 = false;
  /// If not zero, its sums are narrower than their type: unless the program allows `fp8_sums`, at
  /// most this many terms may be added into its result before that is added to a true sum.
  int64_t exact_terms = 0;
  /// Whether a call may start its sums from zero, by kir::Call::accumulates.
  bool can_overwrite = false;
  /// For the cost model: the cycles for which one issue occupies a processor's matrix units.
  double matrix_cycles = 0;

  /// Throws ScheduleError unless the instruction can reach its operands. It gets a placement for
  /// each: for a mapped operand, the layout of its dense box; for a fragment, an empty one.
  std::function<void(std::span<const TilePlacement>)> check;
  std::function<Emission(const kir::Call&)> emit;
  /// If set, gives the narrowest instruction that computes the first `columns` along the result's
  /// last axis, from the same operands and into the same registers.
  std::function<IntrinsicPtr(int64_t columns)> narrowed;

  bool runs_on(const Target& target) const {
    return target.arch >= archs.min && target.arch <= archs.max;
  }
  /// The name of an allowance that it needs and `allow` lacks, if there is one.
  std::optional<std::string_view> missing_allowance(const Allowances& allow) const {
    if (needs.tf32 && !allow.tf32) return "tf32";
    if (needs.f16_sums && !allow.f16_sums) return "f16_sums";
    return std::nullopt;
  }
};

}  // namespace tilewright
