#include "rules/cpu_tile.h"

#include <algorithm>

#include "rules/decisions.h"
#include "schedule/state.h"

namespace tilewright {
namespace {

/// More rows than this have more addresses than there are registers for, and gain nothing.
constexpr int64_t kMostTileRows = 16;
/// More tasks than this for each core only repeat the packing.
constexpr int64_t kMostTasksPerCore = 8;
/// A block of terms is a multiple of this, so that it is whole vectors of any type.
constexpr int64_t kBlockTermsMultiple = 64;
/// With fewer steps in a block, adding its sums to the earlier ones takes too large a share.
constexpr int64_t kFewestBlockSteps = 128;

/// Moves the first option that is at least `fair`, or else the last, to the front.
std::vector<int64_t> with_first(std::vector<int64_t> ascending, int64_t fair) {
  const auto first = std::min(std::ranges::lower_bound(ascending, fair), ascending.end() - 1);
  std::rotate(ascending.begin(), first, first + 1);
  return ascending;
}

class CpuTileChooser {
 public:
  CpuTileChooser(Schedule& schedule, const CpuProblem& problem)
      : schedule_(schedule), problem_(problem), target_(state_of(schedule).target) {}

  CpuTile choose() {
    choose_registers();
    choose_terms();
    const int64_t column_tiles = ceil_div(problem_.columns, tile_.columns);
    const int64_t row_tiles = ceil_div(problem_.rows, tile_.rows);
    const int64_t column_tasks = choose_tasks("column_tasks", column_tiles, problem_.batch);
    const int64_t row_tasks = choose_tasks("row_tasks", row_tiles, problem_.batch * column_tasks);
    tile_.row_tiles = ceil_div(row_tiles, row_tasks);
    tile_.row_tasks = ceil_div(row_tiles, tile_.row_tiles);
    choose_panels(ceil_div(column_tiles, column_tasks));
    return tile_;
  }

 private:
  /// Beside the sums stand one step's vectors of the columns' factor, and a value of the rows'.
  int64_t most_rows(int64_t vectors) const {
    const int64_t operands = (vectors + 1) * problem_.registers_per_vector;
    return std::min(
        {(target_.vector_registers - operands) / vectors, kMostTileRows, problem_.rows});
  }

  void choose_registers() {
    std::vector<int64_t> options{1, 2, 3, 4, 6, 8};
    std::erase_if(options, [&](int64_t n) {
      return n > 1 && (n > ceil_div(problem_.columns, target_.lanes()) ||
                       most_rows(n) < std::min<int64_t>(problem_.rows, 3));
    });
    const int64_t vectors =
        sample_if_several(schedule_, "vectors", with_first(options, target_.vector_registers / 8));
    tile_.columns = vectors * target_.lanes();
    options.clear();
    for (int64_t n = most_rows(vectors); 2 * n > most_rows(vectors); --n) options.push_back(n);
    tile_.rows = sample_if_several(schedule_, "tile_rows", options);
  }

  /// Of the columns' factor, for one register tile and so many terms.
  int64_t panel_bytes(int64_t terms) const {
    return checked_mul(ceil_div(terms, problem_.unit_terms) * tile_.columns * 4, problem_.window);
  }

  /// Offers blocks of terms whose panel fits L2, down to those that fit L1.
  void choose_terms() {
    std::vector<int64_t> options;
    for (int64_t terms = problem_.terms, parts = 2;; parts *= 2) {
      const int64_t next = round_up(ceil_div(problem_.terms, parts), kBlockTermsMultiple);
      const bool is_last = panel_bytes(terms) <= target_.l1_bytes || next >= terms ||
                           next * problem_.window < kFewestBlockSteps * problem_.unit_terms;
      if (is_last || 4 * panel_bytes(terms) <= 3 * target_.l2_bytes) options.push_back(terms);
      if (is_last) break;
      terms = next;
    }
    const int64_t terms = sample_if_several(schedule_, "terms", options);
    tile_.terms = terms == problem_.terms ? 0 : terms;
  }

  /// Into how many tasks `tiles` are dealt, where there are `others` along the other axes.
  int64_t choose_tasks(std::string_view name, int64_t tiles, int64_t others) {
    const int64_t cores = target_.processors;
    std::vector<int64_t> options{1};
    for (int64_t n = 2; n <= tiles && n * others <= kMostTasksPerCore * cores; ++n) {
      const bool is_round =
          cores % n == 0 || (n % cores == 0 && kMostTasksPerCore % (n / cores) == 0);
      const bool is_new = ceil_div(tiles, n) < ceil_div(tiles, options.back());
      if ((is_round || n == tiles) && is_new) options.push_back(n);
    }
    return sample_if_several(schedule_, name, with_first(options, ceil_div(cores, others)));
  }

  void choose_panels(int64_t tiles) {
    const int64_t bytes = panel_bytes(tile_.terms == 0 ? problem_.terms : tile_.terms);
    std::vector<int64_t> options{1};
    for (int64_t n = 2; n <= tiles && n * bytes <= target_.l2_bytes; ++n) {
      if (tiles % n == 0 && 2 * n > 3 * options.back() - 1) options.push_back(n);
    }
    tile_.panels =
        sample_if_several(schedule_, "panels", with_first(options, target_.l2_bytes / 4 / bytes));
    tile_.blocks = tiles / tile_.panels;
  }

  Schedule& schedule_;
  const CpuProblem& problem_;
  Target target_;
  CpuTile tile_;
};

}  // namespace

CpuTile choose_cpu_tile(Schedule& schedule, const CpuProblem& problem) {
  return CpuTileChooser(schedule, problem).choose();
}

}  // namespace tilewright
