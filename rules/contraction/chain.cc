#include "rules/contraction/chain.h"

#include <algorithm>
#include <iterator>
#include <set>

#include "analysis/contraction.h"
#include "analysis/dataflow.h"
#include "analysis/lookups.h"
#include "analysis/weights.h"
#include "schedule/queries.h"

namespace tilewright {
namespace {

/// The iterator of the reader that stands for each of the chain's, as far as its loads have shown.
class Places {
 public:
  explicit Places(size_t rows) : rows_(rows) {}

  /// `read` has the reader's iterator for each axis of what `writer` writes.
  bool follow(const ChainBlock& writer, const std::vector<size_t>& read) {
    for (size_t axis = 0; axis < read.size(); ++axis) {
      const size_t own = *iterator_at(*writer.site, writer.site->target.indices[axis]);
      const auto row = std::ranges::find(writer.rows, own);
      std::optional<size_t>& place = row != writer.rows.end() ? rows_[row - writer.rows.begin()]
                                     : writer.column == own   ? column_
                                                              : width_;
      if (place.value_or(read[axis]) != read[axis]) return false;
      place = read[axis];
    }
    return true;
  }

  /// Any one iterator that no load has shown becomes the width of a reduction.
  std::optional<ChainBlock> of(const BlockSite& site) const {
    ChainBlock block{site, {}, column_, width_};
    for (const std::optional<size_t>& row : rows_) block.rows.push_back(*row);
    std::vector<size_t> known = block.rows;
    if (column_) known.push_back(*column_);
    if (width_) known.push_back(*width_);
    for (size_t i = 0; i < site->iterators.size(); ++i) {
      const auto uses = std::ranges::count(known, i);
      if (uses > 1 || (uses == 0 && (block.width || !site->combine))) return std::nullopt;
      if (uses == 0) block.width = i;
      if (site->iterators[i].reduces != (site->combine && column_ == i)) return std::nullopt;
    }
    const bool fits = site->combine ? column_ && !width_ : !column_ || !width_;
    return fits ? std::optional(block) : std::nullopt;
  }

 private:
  std::vector<std::optional<size_t>> rows_;
  std::optional<size_t> column_;
  std::optional<size_t> width_;
};

bool reads_chain(const Chain& chain, const Expr& value) {
  bool found = false;
  for_each_load(value, [&](const Access& load, const Guard&) {
    found = found || chain.writer_of(load.buffer) != nullptr;
  });
  return found;
}

/// One factor must be of the rows and the column, and the other be no part of the chain.
bool is_second_product(const Chain& chain, const ChainBlock& block) {
  const auto factors = factors_of(*block.site);
  if (!factors || chain.second_product() != nullptr ||
      block.extent(*block.width).as_constant().value_or(kWidestChain + 1) > kWidestChain) {
    return false;
  }
  const Expr& weights = factors->at(chain.row_factor(block));
  const Expr& other = factors->at(1 - chain.row_factor(block));
  const auto has = [&](const Expr& factor, size_t position) {
    return mentions(factor, block.site->iterators[position].var);
  };
  return !reads_chain(chain, other) && !has(weights, *block.width) && has(other, *block.width) &&
         has(other, *block.column);
}

std::optional<ChainBlock> joining(const Program& program, const Chain& chain,
                                  const BlockSite& site) {
  if (!is_unscheduled(program, site)) return std::nullopt;
  Places places(chain.head().rows.size());
  const std::optional<Weight> weight = as_weight(site->value);
  bool awaits_row = false;
  for (const Access& load : loads_of(*site)) {
    const ChainBlock* writer = chain.writer_of(load.buffer);
    if (writer == nullptr) continue;
    const auto read = spanning_read(program, *site, load.buffer);
    if (!read || !has_plain_target(*writer->site) || !places.follow(*writer, *read)) {
      return std::nullopt;
    }
    const bool is_reduced = writer != &chain.head() && writer->site->combine;
    const bool is_running = weight && weight->maximum == program.load(load);
    awaits_row = awaits_row || writer->awaits_row || (is_reduced && !is_running);
  }
  std::optional<ChainBlock> block = places.of(site);
  if (!block || (site->combine && block->width && !is_second_product(chain, *block))) {
    return std::nullopt;
  }
  block->awaits_row = awaits_row;
  return block;
}

Chain grow_chain(const Program& program, const BlockSite& head, size_t column) {
  Chain chain{{{head, {}, column}}};
  for (size_t i = 0; i < head->iterators.size(); ++i) {
    if (i != column && !head->iterators[i].reduces) chain.blocks[0].rows.push_back(i);
  }
  // What is computed from the chain outside it comes too late for any of its blocks.
  std::set<BufferId> late;
  size_t last = head.nest;
  const auto reach_readers = [&](BufferId buffer) {
    for (const BlockSite& reader : readers_of(program, buffer)) last = std::max(last, reader.nest);
  };
  reach_readers(head->target.buffer);
  for (size_t nest = head.nest + 1; nest <= last; ++nest) {
    for (const BlockSite& site : blocks_in_nest(program, nest)) {
      const auto is_unfinished = [&](BufferId table) {
        return late.contains(table) || chain.writer_of(table) != nullptr;
      };
      const bool is_late = std::ranges::any_of(tables_of(*site), is_unfinished) ||
                           std::ranges::any_of(loads_of(*site), [&](const Access& load) {
                             return late.contains(load.buffer);
                           });
      if (!is_late && !reads_chain(chain, site->value)) continue;
      if (std::optional<ChainBlock> block =
              is_late ? std::nullopt : joining(program, chain, site)) {
        chain.is_streamable = chain.is_streamable && !(block->column && block->awaits_row);
        chain.blocks.push_back(std::move(*block));
        reach_readers(site->target.buffer);
        continue;
      }
      for (const Access& load : loads_of(*site)) {
        const ChainBlock* writer = chain.writer_of(load.buffer);
        if (writer != nullptr && as_weight(writer->site->value)) chain.is_streamable = false;
      }
      late.insert(site->target.buffer);
    }
  }
  return chain;
}

}  // namespace

const ChainBlock* Chain::second_product() const {
  const auto found = std::ranges::find_if(
      blocks, [](const ChainBlock& block) { return block.site->combine && block.width; });
  return found == blocks.end() ? nullptr : &*found;
}

const ChainBlock* Chain::writer_of(BufferId buffer) const {
  const auto found = std::ranges::find_if(
      blocks, [&](const ChainBlock& block) { return block.site->target.buffer == buffer; });
  return found == blocks.end() ? nullptr : &*found;
}

bool Chain::contains(NodeId block) const {
  return std::ranges::any_of(blocks, [&](const ChainBlock& own) { return own.site->id == block; });
}

size_t Chain::row_factor(const ChainBlock& product) const {
  const Expr first = factors_of(*product.site)->at(0);
  if (&product != &head()) return reads_chain(*this, first) ? 0 : 1;
  return mentions(first, product.site->iterators[*product.column].var) ? 1 : 0;
}

std::optional<Chain> chain_from(const Program& program, const BlockSite& head) {
  const auto factors = factors_of(*head);
  if (!factors || !has_plain_target(*head)) return std::nullopt;
  const std::vector<IteratorClass> classes = classify(*head, *factors);
  if (std::ranges::count(classes, IteratorClass::kReduced) == 0) return std::nullopt;
  for (size_t column = classes.size(); column-- > 0;) {
    if (classes[column] != IteratorClass::kFirst && classes[column] != IteratorClass::kSecond) {
      continue;
    }
    Chain chain = grow_chain(program, head, column);
    const auto reduces = [](const ChainBlock& block) { return block.site->combine.has_value(); };
    if (std::ranges::count_if(chain.blocks, reduces) > 1) return chain;
  }
  return std::nullopt;
}

bool is_end_of_longer_chain(const Program& program, const Chain& chain) {
  std::vector<BlockSite> sources = producers_of(program, *chain.head().site);
  std::set<NodeId> seen;
  while (!sources.empty()) {
    const BlockSite source = sources.back();
    sources.pop_back();
    if (!seen.insert(source->id).second || !is_unscheduled(program, source)) continue;
    if (product_rank(*source) == 0) {
      std::ranges::move(producers_of(program, *source), std::back_inserter(sources));
      continue;
    }
    const std::optional<Chain> earlier = chain_from(program, source);
    if (earlier && earlier->contains(chain.head().site->id) &&
        earlier->length().range().max > chain.length().range().max) {
      return true;
    }
  }
  return false;
}

std::vector<ChainBlock> in_kernel_order(const Chain& chain) {
  std::vector<ChainBlock> blocks = chain.blocks;
  if (!chain.is_streamable) return blocks;
  const auto finishing = std::ranges::stable_partition(
      blocks, [](const ChainBlock& b) { return b.column.has_value(); });
  std::stable_partition(blocks.begin(), finishing.begin(),
                        [](const ChainBlock& block) { return !block.width; });
  return blocks;
}

int64_t live_values(const Chain& chain) {
  const std::vector<ChainBlock> blocks = in_kernel_order(chain);
  int64_t most = 1;
  for (auto next = blocks.begin(); next != blocks.end(); ++next) {
    const auto is_live = [&](const ChainBlock& block) {
      const auto reads_it = [&](const ChainBlock& later) {
        return reads(*later.site, block.site->target.buffer);
      };
      const bool is_wide = &block == &blocks.front() || (block.column && !block.site->combine);
      return is_wide && std::any_of(next, blocks.end(), reads_it);
    };
    most = std::max<int64_t>(most, std::count_if(blocks.begin(), next, is_live));
  }
  return most;
}

}  // namespace tilewright
