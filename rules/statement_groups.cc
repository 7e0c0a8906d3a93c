#include "rules/statement_groups.h"

#include <algorithm>
#include <map>
#include <optional>

#include "analysis/constants.h"
#include "analysis/contraction.h"
#include "analysis/dataflow.h"
#include "rules/common/column_groups.h"
#include "rules/contraction/chain.h"
#include "rules/contraction/group_sums.h"
#include "rules/contraction/pooling.h"

namespace tilewright {
namespace {

/// Scheduling a group costs more than in proportion to its size, so its weight is bounded. There is
/// room for four sibling products with their epilogues, or for eight norms.
constexpr int kHeaviestGroup = 16;
constexpr int kProductWeight = 3;
/// No rule computes a value inside a reduction that would do so for more results than this.
constexpr int64_t kMostResultsSharing = 16;
/// No tiling holds a longer row of a chain whole.
constexpr int64_t kLongestHeldRow = 2048;

/// What is lost by a cut that a buffer crosses.
enum class Tie : std::uint8_t {
  kNone,
  kOptional,  ///< A value could have been computed again by the product that reads it.
  kFusion,    ///< Blocks could have shared a kernel.
};

/// Whether the reduction uses each element of the buffer for many of its results.
bool shares_among_results(const Block& reduction, BufferId buffer) {
  return std::ranges::any_of(loads_of(reduction), [&](const Access& load) {
    double results = 1;
    for (const Iterator& iterator : reduction.iterators) {
      const auto moves = [&](const Index& index) { return index.mentions(iterator.var); };
      if (iterator.reduces || std::ranges::any_of(load.indices, moves)) continue;
      results *= static_cast<double>(iterator.extent.range().max);
    }
    return load.buffer == buffer && results > kMostResultsSharing;
  });
}

class Partitioner {
 public:
  explicit Partitioner(const Program& program)
      : program_(program), statements_(blocks_of(program)), cut_costs_(statements_.size() + 1) {
    for (const BlockSite& statement : statements_) {
      for (const Access& load : loads_of(*statement)) {
        std::vector<size_t>& readers = readers_[load.buffer];
        if (readers.empty() || readers.back() != statement.nest) readers.push_back(statement.nest);
      }
      finishes_.push_back(reduction_finished_by(statement));
    }
    for (const BlockSite& statement : statements_) tie_to_readers(statement);
    for (const auto& [buffer, readers] : readers_) tie_readers(buffer, readers);
    tie_chains();
    for (const BlockSite& statement : statements_) tie_groups(statement);
  }

  std::vector<StatementGroup> groups() {
    std::vector<StatementGroup> groups;
    for (size_t first = 0; first < statements_.size(); first = groups.back().end) {
      groups.push_back({first, end_of_group(first)});
    }
    return groups;
  }

 private:
  const Block& block(size_t statement) const { return *statements_[statement]; }
  const std::vector<size_t>& readers(size_t statement) {
    return readers_[block(statement).target.buffer];
  }

  /// The statement itself if it reduces, or else the reduction whose epilogue it is.
  std::optional<size_t> reduction_finished_by(const BlockSite& statement) const {
    if (statement->combine) return statement.nest;
    for (const BlockSite& source : sole_sources(program_, *statement)) {
      if (finishes_[source.nest]) return finishes_[source.nest];
    }
    return std::nullopt;
  }

  /// Whether it runs in the kernel of a product of matrices, which takes no other kind of block.
  bool is_tiled(size_t statement) const {
    return finishes_[statement] && product_rank(block(*finishes_[statement])) == 2;
  }

  /// Whether it is an elementwise temporary whose readers each take an element once.
  bool is_followed(size_t statement) {
    const BufferId result = block(statement).target.buffer;
    return is_elementwise_temporary(statement) &&
           std::ranges::all_of(readers(statement), [&](size_t reader) {
             return reads_each_once(program_, block(reader), result);
           });
  }

  bool is_elementwise_temporary(size_t statement) const {
    return !block(statement).combine &&
           program_.buffer(block(statement).target.buffer).role == BufferRole::kTemporary;
  }

  Tie tie_between(size_t writer, size_t reader) {
    const Block& consumer = block(reader);
    if (follows_from_constants(program_, block(writer).target.buffer)) return Tie::kFusion;
    if (product_rank(block(writer)) == 2) return consumer.combine ? Tie::kNone : Tie::kFusion;
    const bool repeats =
        product_rank(consumer) == 2 ||
        (consumer.combine && shares_among_results(consumer, block(writer).target.buffer));
    const bool may_inline =
        finishes_[writer] ? is_followed(writer) : is_elementwise_temporary(writer);
    if (may_inline) return repeats ? Tie::kOptional : Tie::kFusion;
    return repeats || is_tiled(writer) ? Tie::kNone : Tie::kFusion;
  }

  void tie_to_readers(const BlockSite& writer) {
    Tie strongest = Tie::kNone;
    size_t last = writer.nest;
    for (const size_t reader : readers(writer.nest)) {
      const Tie tie = tie_between(writer.nest, reader);
      strongest = std::max(strongest, tie);
      if (tie != Tie::kNone) last = reader;
    }
    add_tie(writer.nest, last, strongest);
  }

  /// Blocks that read a buffer on the same rows can share a kernel, and so its loads.
  void tie_readers(BufferId buffer, std::vector<size_t> readers) {
    std::erase_if(readers, [&](size_t reader) {
      const auto rows = std::ranges::count_if(block(reader).iterators, [](const Iterator& it) {
        return !it.reduces && it.extent != 1;
      });
      return is_tiled(reader) || rows > std::ssize(program_.buffer(buffer).shape);
    });
    if (!readers.empty()) add_tie(readers.front(), readers.back(), Tie::kFusion);
  }

  /// From the last, as the rules take them, so that no statement is in two.
  void tie_chains() {
    size_t end = statements_.size();
    for (size_t head = end; head-- > 0;) {
      const std::optional<Chain> chain = chain_from(program_, statements_[head]);
      if (!chain || chain->blocks.back().site.nest >= end) continue;
      if (is_end_of_longer_chain(program_, *chain)) continue;
      const bool has_short_rows = chain->length().range().max <= kLongestHeldRow;
      if (!chain->is_streamable && !program_.allow.rescale && !has_short_rows) continue;
      add_tie(head, chain->blocks.back().site.nest, Tie::kFusion);
      end = head;
    }
  }

  /// A product and its group sum; or a reduction over groups of columns, and the blocks around it.
  void tie_groups(const BlockSite& statement) {
    if (const std::vector<Pooled> pooled = pooled_blocks(program_, *statement); !pooled.empty()) {
      add_tie(pooled.front().site.nest, statement.nest, Tie::kFusion);
    }
    const std::vector<BlockSite> path = path_to_group_sum(program_, *statement);
    if (!path.empty()) add_tie(statement.nest, path.back().nest, Tie::kFusion);
    const std::optional<ColumnGroups> groups = column_groups_of(program_, *statement);
    if (!groups || !groups->has_product()) return;
    add_tie(groups->blocks.front().site.nest,
            std::max(statement.nest, groups->blocks.back().site.nest), Tie::kFusion);
  }

  void add_tie(size_t first, size_t last, Tie tie) {
    for (size_t cut = first + 1; cut <= last; ++cut) cut_costs_[cut] += static_cast<int>(tie);
  }

  /// What is sure to be inlined into one reader weighs nothing.
  int weight_of(size_t statement) {
    if (product_rank(block(statement)) > 0) return kProductWeight;
    const bool is_inlined = is_followed(statement) ||
                            (is_elementwise_temporary(statement) &&
                             follows_from_constants(program_, block(statement).target.buffer));
    return readers(statement).size() == 1 && is_inlined ? 0 : 1;
  }

  /// The first free cut; or else the cheapest that leaves the group at least half full.
  size_t end_of_group(size_t first) {
    std::optional<size_t> cheapest;
    int weight = 0;
    for (size_t end = first + 1;; ++end) {
      weight += weight_of(end - 1);
      if (weight > kHeaviestGroup) return *cheapest;
      if (cut_costs_[end] == 0) return end;
      if (2 * weight <= kHeaviestGroup || cut_costs_[end] <= cut_costs_[*cheapest]) cheapest = end;
    }
  }

  const Program& program_;
  std::vector<BlockSite> statements_;
  std::map<BufferId, std::vector<size_t>> readers_;
  std::vector<std::optional<size_t>> finishes_;
  /// The ties that a cut before each statement would break, and then 0 for the program's end.
  std::vector<int> cut_costs_;
};

}  // namespace

std::vector<StatementGroup> partition_statements(const Program& program) {
  return Partitioner(program).groups();
}

Program program_of_group(const Program& program, StatementGroup group) {
  Program own{.sizes = program.sizes, .allow = program.allow};
  std::map<BufferId, BufferId> ids;
  const auto renumbered = [&](Access access, BufferRole role) {
    const auto [entry, is_new] = ids.try_emplace(access.buffer);
    if (is_new) {
      Buffer buffer = program.buffer(access.buffer);
      buffer.role = role;
      entry->second = own.add(std::move(buffer));
    }
    access.buffer = entry->second;
    return access;
  };
  for (const BlockSite& statement : blocks_in_nests(program, group.first, group.end - 1)) {
    Block block = *statement;
    block.value = replace_loads(block.value, [&](const Expr& load) {
      return Expr::load(load.type(), renumbered(*load.as<Access>(), BufferRole::kInput));
    });
    block.value = replace_indices(block.value, [&](const Index& index) {
      return with_tables(index, [&](int table) {
        return static_cast<int>(
            renumbered({static_cast<BufferId>(table)}, BufferRole::kInput).buffer);
      });
    });
    const std::vector<BlockSite> readers = readers_of(program, block.target.buffer);
    const bool is_read_later = !readers.empty() && readers.back().nest >= group.end;
    block.target =
        renumbered(block.target,
                   is_read_later ? BufferRole::kOutput : program.buffer(block.target.buffer).role);
    own.body.push_back(make_nest(std::move(block)));
  }
  return own;
}

}  // namespace tilewright
