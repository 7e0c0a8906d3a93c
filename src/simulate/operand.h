// The operands of a call: where each element of a tile lies, and how it gets there and back.
#pragma once

#include <memory>
#include <optional>
#include <span>

#include "ir/intrinsic.h"
#include "simulate/expressions.h"
#include "simulate/meaning.h"

namespace tilewright::simulator {

/// One issue of an instruction.
struct Issue {
  /// These lanes of each of these warps issue it.
  std::span<Warp* const> warps;
  Mask lanes = 0;
  /// The CTA whose shared memory it reaches.
  Cta* cta = nullptr;
  /// Set if it is asynchronous. If not, the issuing threads share its accesses.
  std::optional<Accessor> unit;
};

class TileOperand {
 public:
  TileOperand() = default;
  TileOperand(const TileOperand&) = delete;
  TileOperand& operator=(const TileOperand&) = delete;
  virtual ~TileOperand() = default;

  virtual DenseTile gather(const Issue& issue) = 0;
  virtual void scatter(const Issue& issue, const DenseTile& tile) = 0;
};

/// The operand at `position`, whose tile has this shape.
std::shared_ptr<TileOperand> prepare_operand(const kir::Call& call, size_t position,
                                             const std::vector<int64_t>& shape, Symbols& symbols);

}  // namespace tilewright::simulator
