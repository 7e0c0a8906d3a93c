#include "rules/gpu/warp/tile_structure.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <utility>

#include "support/error.h"

namespace tilewright {

TileStructure::TileStructure(TilingSettings settings) : settings_(std::move(settings)) {
  check_levels();
  check_reuse();
  if (settings_.max_innermost_factor < 1) {
    fail<InputError>("max_innermost_factor must be positive, not {}",
                     settings_.max_innermost_factor);
  }
  const auto is_power_of_two = [](int64_t n) {
    return n > 0 && std::has_single_bit(static_cast<std::uint64_t>(n));
  };
  if (settings_.vector_lengths.empty() ||
      !std::ranges::all_of(settings_.vector_lengths, is_power_of_two)) {
    fail<InputError>("vector_lengths must hold one or more powers of two");
  }
}

void TileStructure::check_levels() const {
  const std::string& structure = settings_.structure;
  const std::vector<Unit>& binds = settings_.binds;
  if (binds.size() < 2 || binds.back() != Unit::kWarp ||
      std::ranges::count(binds, Unit::kGrid) != std::ssize(binds) - 1) {
    fail<InputError>("binds must name the grid, once or more, and then warps");
  }
  if (structure.find_first_not_of("SR") != std::string::npos ||
      structure.find('R') != binds.size() || next_reducing(binds.size()) == levels()) {
    fail<InputError>(
        "the structure '{}' must have an S for each of the {} binds, then an R, then any S and R "
        "with at least one R",
        structure, binds.size());
  }
}

void TileStructure::check_reuse() const {
  const auto check = [](const Reuse& reuse, std::string_view name, size_t first, size_t last) {
    const auto fits = [&](int64_t level) {
      return std::cmp_greater(level, first) && std::cmp_less_equal(level, last + 1);
    };
    const bool is_cached = reuse.need != Reuse::Need::kNo && reuse.scope == Scope::kShared;
    if (is_cached && (reuse.levels.empty() || !std::ranges::all_of(reuse.levels, fits))) {
      fail<InputError>("the levels of {} must be one or more from {} to {}", name, first + 1,
                       last + 1);
    }
    if (reuse.scope == Scope::kCluster) fail<InputError>("{} cannot span a cluster", name);
  };
  // The R level that steps through a cached tile stands inside the cache's.
  size_t deepest = warp_level() + 1;
  while (reduces(deepest + 1) && next_reducing(deepest + 1) < levels()) ++deepest;
  check(settings_.reads, "reads", warp_level() + 1, deepest);
  check(settings_.writes, "writes", warp_level() - 1, warp_level());
  if (settings_.reads.scope == Scope::kGlobal) {
    fail<InputError>("reads are cached in shared memory or in registers");
  }
}

size_t TileStructure::next_reducing(size_t level) const {
  return std::min(settings_.structure.find('R', level + 1), levels());
}

int64_t TileStructure::serial_levels() const {
  return std::ranges::count(settings_.structure, 'S') - std::ssize(settings_.binds);
}

int64_t TileStructure::max_repeats() const {
  if (serial_levels() > 1) return std::numeric_limits<int64_t>::max();
  return serial_levels() == 1 ? settings_.max_innermost_factor : 1;
}

std::vector<int64_t> TileStructure::spread_repeats(int64_t repeats) const {
  std::vector<int64_t> factors(serial_levels(), 1);
  if (factors.empty()) return factors;
  factors.back() = std::min(repeats, settings_.max_innermost_factor);
  while (repeats % factors.back() != 0) --factors.back();
  factors.front() *= repeats / factors.back();
  return factors;
}

std::vector<Scope> scopes_of(const Reuse& reuse) {
  if (reuse.need == Reuse::Need::kNo || reuse.scope == Scope::kRegister) return {Scope::kRegister};
  if (reuse.need == Reuse::Need::kMust) return {reuse.scope};
  return {reuse.scope, Scope::kRegister};
}

}  // namespace tilewright
