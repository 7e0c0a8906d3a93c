// group_rows: sorting a product's rows by the index from data at which it reads a factor, into
// tiles over each of which that index is constant. With tiles of 64:
//
//   for i, j, k                               ... the sort, which makes Order and Filled ...
//     S[i, j] += X[i, k] * W[E[i], j, k]      for t, r < 64, j, k
//   for i, j                            =>      S[t, r, j] += X[Order[t, r], k] *
//     Y[i, j] = f(S[i, j])                                    W[E[Order[t, 0]], j, k]
//                                             for t, r < 64, j
//                                               Y[Order[t, r], j] = f(S[t, r, j])  if r < Filled[t]
//
// Each value in the lookup's range is a group, and so are those that stand for an index outside W.
// A group starts a tile, and there are as many tiles as any data could need. A place with no row
// computes row 0, and stores nothing; `trim` skips those that make whole iterations.
//
// The sort is a stable counting sort. Its counts form a tree over the rows, so a row finds its
// place from one node's children at each level:
//
//   Counts[g, c] = the rows of group g under node c          one block for each level
//   Place[i]     = the places of the lesser groups, and the earlier rows of i's own
//   Order[t, r]  = -1, and then Order[Place[i] / 64, Place[i] % 64] = i
//   Filled[t]    = the rows of tile t

#include <algorithm>
#include <limits>
#include <map>

#include "analysis/contraction.h"
#include "analysis/dataflow.h"
#include "analysis/row_groups.h"
#include "schedule/placing.h"
#include "schedule/primitives.h"
#include "schedule/queries.h"

namespace tilewright {
namespace {

/// A row's work grows with the children of a node, and each level of the tree is one more kernel.
constexpr int64_t kMostChildren = 256;

Expr whole_number(int64_t value) { return Expr::constant(Scalar::of_int(i32, value)); }

Expr count_if_holds(Op comparison, const Expr& a, const Expr& b) {
  return Expr::cast(i32, Expr::apply(comparison, {a, b}));
}

Iterator iterator_below(const std::string& name, const Index& extent, bool reduces = false) {
  return {Var::below(name, extent), extent, reduces};
}

/// The fewest, in whole warps, that give the tree its fewest levels.
int64_t children_for(int64_t rows) {
  const auto levels = [&](int64_t children) {
    int count = 1;
    for (int64_t reach = children; reach < rows; reach *= children) ++count;
    return count;
  };
  int64_t children = kWarpThreads;
  while (levels(children) > levels(kMostChildren)) children += kWarpThreads;
  return children;
}

/// Adds the blocks that sort, before the nest at `position`.
class RowSort {
 public:
  RowSort(Program& program, size_t position, const RowKey& key, int64_t tile_rows)
      : program_(program),
        position_(position),
        key_(key),
        rows_(key.rows.count()),
        groups_(key.range.count()),
        children_(children_for(rows_.range().max)),
        tile_rows_(tile_rows),
        // Each group that has a row may leave all but one place of its last tile empty.
        tiles_((rows_ + checked_mul(std::min(groups_, rows_.range().max), tile_rows - 1)) /
               tile_rows) {
    if (places() > std::numeric_limits<std::int32_t>::max()) {
      refuse("the groups would have {} places, which an i32 cannot count", places());
    }
    do {
      add_counts();
    } while (nodes_at(counts_.size()) != 1);
    add_order(add_places());
    add_filled();
  }

  const std::vector<NodeId>& blocks() const { return blocks_; }
  const Index& tiles() const { return tiles_; }
  int64_t tile_rows() const { return tile_rows_; }
  Index row_at(const Index& tile, const Index& place) const {
    return element(order_, {tile, place}, rows_.range().max - 1);
  }
  Index filled(const Index& tile) const { return element(filled_, {tile}, tile_rows_); }

 private:
  int64_t places() const { return checked_mul(tiles_.range().max, tile_rows_); }
  Index group_of(const Index& row) const { return key_.at(row) - key_.range.min; }

  Index element(BufferId table, std::vector<Index> indices, int64_t most) const {
    return look_up({static_cast<int>(table), program_.buffer(table).name, std::move(indices)},
                   {0, most});
  }

  /// The rows are level 0.
  Index nodes_at(size_t level) const {
    Index nodes = rows_;
    for (size_t i = 0; i < level; ++i) nodes = ceil_div(nodes, children_);
    return level > 0 && nodes.range().max == 1 ? 1 : nodes;
  }

  /// The rows of a group under a node.
  Expr count_at(size_t level, const Index& group, const Index& node) const {
    if (level > 0) return program_.load({counts_[level - 1], {group, node}});
    return count_if_holds(Op::kEqual, Expr::index(group_of(node)), Expr::index(group));
  }

  Access add_table(const std::string& name, const std::vector<Iterator>& axes) {
    return add_cache(program_, key_.lookup.name + "_" + name, i32, Scope::kGlobal, axes).access;
  }

  void add_block(std::vector<Iterator> iterators, Access target, Expr value) {
    Block block{fresh_node_id(), {}, std::move(iterators), {}, std::move(target), std::move(value)};
    if (block.iterators.back().reduces) {
      block.combine = Op::kAdd;
      block.init = identity_of(Op::kAdd, i32);
    }
    blocks_.push_back(insert_nest(program_, position_ + blocks_.size(), std::move(block)));
  }

  void add_counts() {
    const size_t below = counts_.size();
    const Iterator node = iterator_below("c", nodes_at(below + 1));
    const Iterator group = iterator_below("g", groups_);
    const Iterator step = iterator_below("r", children_, /*reduces=*/true);
    const Index child = (node.var * children_) + step.var;
    const Access counts = add_table("counts", {group, node});
    add_block({node, group, step}, counts,
              Expr::where(Guard().require_less(child, nodes_at(below)),
                          count_at(below, group.var, child), whole_number(0)));
    counts_.push_back(counts.buffer);
  }

  BufferId add_places() {
    const Iterator row = iterator_below("i", rows_);
    const Iterator step = iterator_below("r", std::max(groups_, children_), /*reduces=*/true);
    const auto before = [&](const Index& end, const Expr& term) {
      return Expr::where(Guard().require_less(step.var, end), term, whole_number(0));
    };
    const Index group = group_of(row.var);
    const Index total = element(counts_.back(), {step.var, 0}, rows_.range().max);
    Expr term = before(group, Expr::index(ceil_div(total, tile_rows_) * tile_rows_));
    Index node = row.var;
    for (size_t level = 0; level < counts_.size(); ++level) {
      const Index sibling = (node / children_ * children_) + step.var;
      term =
          Expr::apply(Op::kAdd, {term, before(node % children_, count_at(level, group, sibling))});
      node = node / children_;
    }
    const Access place = add_table("place", {row});
    add_block({row, step}, place, term);
    return place.buffer;
  }

  void add_order(BufferId place_of_row) {
    const std::vector axes{iterator_below("t", tiles_), iterator_below("r", tile_rows_)};
    const Access order = add_table("order", axes);
    order_ = order.buffer;
    add_block(axes, order, whole_number(-1));
    const Iterator row = iterator_below("i", rows_);
    const Index place = element(place_of_row, {row.var}, places() - 1);
    add_block({row}, {order_, {place / tile_rows_, place % tile_rows_}}, Expr::index(row.var));
  }

  void add_filled() {
    const Iterator tile = iterator_below("t", tiles_);
    const Iterator place = iterator_below("r", tile_rows_, /*reduces=*/true);
    const Access filled = add_table("filled", {tile});
    filled_ = filled.buffer;
    add_block({tile, place}, filled,
              count_if_holds(Op::kLessEqual, whole_number(0),
                             program_.load({order_, {tile.var, place.var}})));
  }

  Program& program_;
  size_t position_;
  const RowKey& key_;
  Index rows_;
  int64_t groups_;
  int64_t children_;
  int64_t tile_rows_;
  Index tiles_;
  std::vector<BufferId> counts_;
  BufferId order_{};
  BufferId filled_{};
  std::vector<NodeId> blocks_;
};

/// A block that is to walk the sorted rows.
struct SortedBlock {
  BlockSite site;
  RowKey key;
  /// The buffers that it writes or reads in that order.
  std::vector<BufferId> sorted_buffers;
};

/// Whether both factors of the block follow the index, as they do a group of its terms.
bool moves_both_factors(const Block& block, const Index& index) {
  const auto factors = factors_of(block);
  return factors && std::ranges::all_of(*factors, [&](const Expr& factor) {
           return mentions(factor, *index.as_var());
         });
}

/// The one reader of a reduction's result, if it can take the sums in their sorted order. It may
/// reduce them over groups of a product's terms.
std::optional<SortedBlock> epilogue_of(const Program& program, const SortedBlock& product) {
  const BufferId sums = product.site->target.buffer;
  const Buffer& buffer = program.buffer(sums);
  const std::vector<BlockSite> readers = readers_of(program, sums);
  if (buffer.role != BufferRole::kTemporary || !buffer.layout.axes.empty() ||
      !buffer.strides.empty() || !has_plain_target(*product.site) || readers.size() != 1) {
    return std::nullopt;
  }
  const BlockSite& reader = readers[0];
  const auto read = spanning_read(program, *reader, sums);
  if (!is_unscheduled(program, reader) || !read || read->size() != reader->iterators.size() ||
      writers_of(program, reader->target.buffer).size() != 1) {
    return std::nullopt;
  }
  for (size_t axis = 0; axis < read->size(); ++axis) {
    if (reader->iterators[(*read)[axis]].reduces &&
        !moves_both_factors(*product.site, product.site->target.indices[axis])) {
      return std::nullopt;
    }
  }
  const std::vector<Access> loads = loads_of(*reader);
  const Substitution renamed =
      iterators_at(*product.site, *std::ranges::find(loads, sums, &Access::buffer));
  RowKey key = product.key;
  key.lookup.indices = renamed(key.lookup.indices);
  for (Iterator& row : key.rows.iterators) {
    row = reader->iterators[*iterator_at(*reader, *renamed.find(row.var))];
    if (row.reduces) return std::nullopt;
  }
  return SortedBlock{reader, key};
}

Block over_sorted_rows(Program& program, const SortedBlock& own, const RowSort& sort) {
  const Rows& rows = own.key.rows;
  const Iterator tile = iterator_below("t", sort.tiles());
  const Iterator place = iterator_below("r", sort.tile_rows());
  const Index row = sort.row_at(tile.var, place.var);
  const auto is_sorted = [&](const Access& access) {
    return std::ranges::count(own.sorted_buffers, access.buffer) != 0;
  };
  const auto moved = [&](Access access) {
    if (!is_sorted(access)) return Access{access.buffer, rows.at(row)(access.indices)};
    std::erase_if(access.indices, [&](const Index& index) { return rows.has(*index.as_var()); });
    access.indices.insert(access.indices.begin(), {tile.var, place.var});
    return access;
  };

  Block block = *own.site;
  std::erase_if(block.iterators, [&](const Iterator& each) { return rows.has(each.var); });
  block.iterators.insert(block.iterators.begin(), {tile, place});
  block.value = with_key_of(block.value, own.key, sort.row_at(tile.var, 0));
  block.value = replace_loads(block.value, [&](const Expr& load) {
    Expr read = Expr::load(load.type(), moved(*load.as<Access>()));
    const bool may_lack_row =
        rows.count().range().min < 1 && !is_sorted(*load.as<Access>()) && mentions(read, place.var);
    if (!may_lack_row) return read;
    return Expr::where(Guard().require_less(row, rows.count()), read,
                       Expr::constant(Scalar::of(load.type(), 0)));
  });
  block.value = substitute(block.value, rows.at(row));
  block.guard = block.guard.substituted(rows.at(row));
  block.target = moved(block.target);
  if (!is_sorted(block.target)) {
    block.guard.require_less(place.var, sort.filled(tile.var));
    return block;
  }
  Buffer sums = program.buffer(block.target.buffer);
  sums.shape.clear();
  for (const Index& index : block.target.indices) {
    sums.shape.push_back(block.iterators[*iterator_at(block, index)].extent);
  }
  program.replace(block.target.buffer, std::move(sums));
  return block;
}

std::vector<NodeId> group_rows_by_key(Program& program, const std::vector<BlockSite>& products,
                                      int64_t factor, int64_t tile_rows) {
  if (products.empty()) refuse("no block was given");
  if (tile_rows < 1) refuse("a tile needs a row, not {}", tile_rows);
  // By their nests.
  std::map<size_t, SortedBlock> sorted;
  for (const BlockSite& product : products) {
    require_unscheduled(program, product);
    require_factor(*product, factor);
    const std::optional<RowKey> key = row_key(*product, factor);
    if (!key) {
      refuse("factor {} of block {} does not depend on its rows through one index from data",
             factor, product->name);
    }
    if (!product->guard.empty()) refuse("block {} runs under a guard", product->name);
    if (!sorted.empty() && !sort_alike(*key, sorted.begin()->second.key)) {
      refuse("blocks {} and {} do not have that index in common", products[0]->name, product->name);
    }
    SortedBlock* own = &sorted.try_emplace(product.nest, product, *key).first->second;
    while (const auto epilogue = own->site->combine ? epilogue_of(program, *own) : std::nullopt) {
      SortedBlock& reader = sorted.try_emplace(epilogue->site.nest, *epilogue).first->second;
      if (!std::ranges::equal(reader.key.rows.iterators, epilogue->key.rows.iterators, {},
                              &Iterator::var, &Iterator::var)) {
        break;
      }
      own->sorted_buffers.push_back(own->site->target.buffer);
      reader.sorted_buffers.push_back(own->site->target.buffer);
      own = &reader;
    }
  }
  const RowSort sort(program, sorted.begin()->first, sorted.begin()->second.key, tile_rows);
  for (const auto& [nest, own] : sorted) {
    program.body[nest + sort.blocks().size()] = make_nest(over_sorted_rows(program, own, sort));
  }
  return sort.blocks();
}

}  // namespace

constinit const Primitive kGroupRows =
    declare<group_rows_by_key>("group_rows", {"products", "factor", "rows"});

std::vector<BlockRef> Schedule::group_rows(const std::vector<BlockRef>& products, int64_t factor,
                                           int64_t rows) {
  return record(*state_, kGroupRows, products, factor, rows);
}

}  // namespace tilewright
