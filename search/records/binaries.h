// The winners' machine code in the database, so that loading compiles nothing.
#pragma once

#include "database/store.h"
#include "search/space/design_space.h"

namespace tilewright {

/// Whose stored machine code may be run.
enum class Trust : std::uint8_t {
  /// Only what this user's tuning stored: the file may have come with a cloned folder.
  kOwnCode,
  /// Anybody's: the user has named the file.
  kAnyCode,
};

/// As StoredBinary::recipe.
std::string recipe_of(const Candidate& candidate);

/// The same space, but for compiling only what the store has no intact and trusted binary of. The
/// store must outlive it, and have no other user meanwhile. Where there is no C compiler, any
/// compiler's binary serves.
DesignSpace with_stored_binaries(DesignSpace space, const Store& store, Trust trust);

/// Stores a candidate that has just won, which saves compiling it again. That signs its code as
/// this user's own, so it must not have been loaded with Trust::kAnyCode.
void keep_binary(const DesignSpace& space, Store& store, const Candidate& candidate);

}  // namespace tilewright
