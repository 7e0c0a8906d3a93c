// Whether a tensor map can move a tile of a global buffer, and how it must see the buffer for that.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "analysis/strides.h"
#include "index/guard.h"

namespace tilewright {

/// The pixels that an im2col map walks, for each axis between the images and the channels.
struct PixelWalk {
  /// The first position, and how far the last lies beyond the tensor's last.
  std::vector<int64_t> lower;
  std::vector<int64_t> upper;
  std::vector<int64_t> steps;

  bool operator==(const PixelWalk&) const = default;
};

/// A buffer's axes by falling stride. Those that one fused iterator walks may have been joined.
struct MapView {
  std::vector<Index> extents;
  std::vector<Stride> strides;
  std::optional<PixelWalk> im2col;
};

struct MappedAccess {
  MapView view;
  /// One for each axis of the view. For im2col they give the pixel on the walk, and are followed by
  /// the offset from it along each walked axis.
  std::vector<Index> indices;
};

/// A tile's access of a global buffer.
struct GlobalTile {
  /// In terms of the block's iterators, which `bindings` takes to the loops.
  Access access;
  Substitution bindings;
  /// The tile's loops. For im2col: the pixels, then the channels.
  std::vector<Var> coordinates;
  /// In terms of the loops: outside it a load gives zero, and a store is skipped.
  Guard guard;
  bool writes = false;
};

/// The access as a tiled or an im2col map makes it, or else why none can. The alignment of the
/// buffer's address is not judged here.
std::variant<MappedAccess, std::string> map_tile(const Program& program, const GlobalTile& tile,
                                                 bool im2col);

}  // namespace tilewright
