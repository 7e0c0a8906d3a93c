// A reduction over each group of a row's columns, as when a result is quantised:
//
//   T[i, g] max= abs(C[i, 128 g + c])                  T[i, g] max= abs(C[i, g, c])
//   Q[i, j] = C[i, j] / T[i, j / 128]            ->    Q[i, 128 g + c] = C[i, g, c] / T[i, g]
//
// Once the blocks around it have their column split alike, each group is a row of its own, and the
// rules for rows and chains can make one kernel of them.
#pragma once

#include <optional>
#include <vector>

#include "ir/tree.h"
#include "tilewright/schedule.h"

namespace tilewright {

struct ColumnGroups {
  /// The columns in one group.
  int64_t length = 0;

  /// An unscheduled block that has the whole column, and the position of its iterator there.
  struct Wide {
    BlockSite site;
    size_t column = 0;
  };
  /// Those that lead to the reduction or from it, in the order in which they run. They are
  /// elementwise, but for products of matrices, before which none is looked for.
  std::vector<Wide> blocks;

  bool has_product() const;
};

/// Nothing unless the block is such a reduction.
std::optional<ColumnGroups> column_groups_of(const Program& program, const Block& reduction);
void split_column_groups(Schedule& schedule, const ColumnGroups& groups);

}  // namespace tilewright
