// The levels of a multi-level tiling, and which of them takes each factor of a tile.
#pragma once

#include <vector>

#include "tilewright/tiling.h"

namespace tilewright {

/// Settings that have been checked. Levels count from 0 here.
class TileStructure {
 public:
  /// Throws InputError, naming the setting that is malformed.
  explicit TileStructure(TilingSettings settings);

  const TilingSettings& settings() const { return settings_; }
  size_t levels() const { return settings_.structure.size(); }
  bool reduces(size_t level) const { return settings_.structure[level] == 'R'; }
  /// It follows the grid's levels.
  size_t warp_level() const { return settings_.binds.size() - 1; }
  /// The first R level inside `level`, or `levels()` if there is none.
  size_t next_reducing(size_t level) const;

  /// The most instructions that a warp can repeat along M or N.
  int64_t max_repeats() const;
  /// Those repeats, as a factor for each S level that is not bound.
  std::vector<int64_t> spread_repeats(int64_t repeats) const;

 private:
  void check_levels() const;
  void check_reuse() const;
  int64_t serial_levels() const;

  TilingSettings settings_;
};

/// Where tiles may go: to the cache's scope, or else straight to or from registers.
std::vector<Scope> scopes_of(const Reuse& reuse);

}  // namespace tilewright
