// What multi-level tiling needs to know of a group, read off the records of its intrinsics.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "rules/contraction/matmul_form.h"
#include "rules/gpu/warp/tile_structure.h"

namespace tilewright {

struct MmaTraits {
  IntrinsicGroup parts;
  /// Null for plain multiplying and adding, which takes any types.
  IntrinsicPtr compute;
  /// The extents of one instruction.
  MN<int64_t> instruction{1, 1};
  int64_t instruction_k = 1;
  /// If each thread has an instruction of its own, how a warp's lanes lie; else ones.
  MN<int64_t> lanes{1, 1};
  /// Where the operands may be copied to first, and where the sums may go from their registers.
  std::vector<Scope> read_scopes;
  std::vector<Scope> write_scopes;

  bool is_per_thread() const { return lanes[kM] > 1; }
  /// Whether it is known which lane holds each element of a warp's fragment, as for mma.sync.
  bool has_open_fragments() const { return !is_per_thread() && !fragment_of(1).opaque; }
  const std::optional<IntrinsicName>& load(size_t axis) const {
    return axis == kM ? parts.load_a : parts.load_b;
  }
  /// Whether the shared tile of A or B is contiguous along K.
  bool is_k_major(size_t axis) const { return axis == kM ? !parts.trans_a : parts.trans_b; }
  /// Of an operand of `compute`: the sums, A, or B.
  DType type_of(size_t operand) const { return compute->meaning.buffers[operand]->type; }
  /// The type in which it multiplies A or B of a product.
  DType operand_type(const Block& product, size_t axis) const;
  const Fragment& fragment_of(size_t operand) const {
    return std::get<Fragment>(compute->operands[operand]);
  }
};

/// Throws InputError for a group that lacks a part, names an unknown intrinsic, has parts that do
/// not fit together, or cannot work with the settings.
MmaTraits traits_of(const IntrinsicGroup& group, const TileStructure& structure);
/// The group of no intrinsics.
MmaTraits plain_traits(const TileStructure& structure);

/// Whether its instruction takes the factors of a sum of products, as they are or widened.
bool takes_types(const MmaTraits& group, const Block& product);
/// Why the group's instruction cannot compute a sum of products; nothing if it can.
std::optional<std::string> why_not_computed(const MmaTraits& group, const Program& program,
                                            const Block& product);

}  // namespace tilewright
