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
  std::vector<Index> element;

  int64_t registers() const { return reg.range().count(); }
};

/// An operand in memory, reached by its address.
struct Addressed {
  Scope scope{};
};
/// An operand in global memory, reached through a tensor map, which absorbs its bounds.
struct Mapped {};
using OperandKind = std::variant<Fragment, Addressed, Mapped>;

/// How the issuer learns that an instruction is done. All but the first access shared memory
/// through the asynchronous proxy.
enum class Completion : std::uint8_t { kImmediate, kMmaGroup, kBulkGroup, kMbarrier };

/// What is known of an addressed operand before the kernel runs.
struct TilePlacement {
  /// The offset of its first element in its array, which starts on a whole swizzle pattern.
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
  /// For the cost model: the cycles for which one issue occupies a processor's matrix units.
  double matrix_cycles = 0;

  /// Throws ScheduleError unless the instruction can reach its operands. It gets a placement for
  /// each: for a mapped operand, the layout of its dense box; for a fragment, an empty one.
  std::function<void(std::span<const TilePlacement>)> check;
  std::function<Emission(const kir::Call&)> emit;

  bool runs_on(const Target& target) const {
    return target.arch >= archs.min && target.arch <= archs.max;
  }
};

}  // namespace tilewright
