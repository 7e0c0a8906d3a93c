#include "rules/contraction/matmul_form.h"

#include <algorithm>
#include <numeric>
#include <span>

#include "analysis/contraction.h"
#include "analysis/dataflow.h"
#include "rules/common/loops.h"
#include "rules/contraction/group_sums.h"
#include "rules/contraction/tiling_steps.h"
#include "schedule/queries.h"

namespace tilewright {
namespace {

using Positions = std::vector<int64_t>;

/// A shorter K is mostly padding in an instruction, so fusing the window into it may pay.
constexpr int64_t kShortK = 32;

std::vector<Index> indices_in(const Expr& factor) {
  std::vector<Index> all;
  for_each_load(factor, [&](const Access& load, const Guard&) {
    all.insert(all.end(), load.indices.begin(), load.indices.end());
  });
  return all;
}

/// What divides `var` wherever the index has it, within lookups too; 0 if it is nowhere.
int64_t divisor_of(const Index& index, const Var& var) {
  int64_t divisor = 0;
  for (const Term& term : index.terms()) {
    if (const Lookup* lookup = term.lookup()) {
      for (const Index& inner : lookup->indices)
        divisor = std::gcd(divisor, divisor_of(inner, var));
    } else if (Index({term}).mentions(var)) {
      divisor = std::gcd(divisor, term.var() ? term.lower : 1);
    }
  }
  return divisor;
}

bool has_class(const Block& block, IteratorClass wanted) {
  const std::array<Expr, 2> factors = *factors_of(block);
  if (std::ranges::count(classify(block, factors), wanted) != 0) return true;
  if (wanted == IteratorClass::kReduced) return false;
  const size_t own = wanted == IteratorClass::kFirst ? 0 : 1;
  return std::ranges::any_of(block.iterators, [&](const Iterator& iterator) {
    return mentions(factors.at(own), iterator.var) && divisor_in(factors.at(1 - own), iterator) > 1;
  });
}

Positions positions_of(const Block& block, IteratorClass wanted) {
  const std::vector<IteratorClass> classes = classify(block, *factors_of(block));
  Positions positions;
  for (int64_t i = 0; i < std::ssize(classes); ++i) {
    if (classes[i] == wanted) positions.push_back(i);
  }
  return positions;
}

/// The positions from the last dynamic one on: only the first of fused iterators may be dynamic.
Positions fusable_tail(const Block& block, Positions positions) {
  for (size_t i = positions.size(); i-- > 1;) {
    if (block.iterators[positions[i]].extent.as_constant()) continue;
    return {positions.begin() + static_cast<ptrdiff_t>(i), positions.end()};
  }
  return positions;
}

/// The extent of the longest iterator that shares an index with the reducing `var`, and that only
/// this index's factor has. Zero if there is none: `var` then slides no window.
int64_t slides_along(const Block& block, const Var& var) {
  const std::array<Expr, 2> factors = *factors_of(block);
  int64_t longest = 0;
  for (const size_t own : {0, 1}) {
    for (const Index& index : indices_in(factors.at(own))) {
      if (!index.mentions(var)) continue;
      for (const Iterator& other : block.iterators) {
        if (index.mentions(other.var) && !mentions(factors.at(1 - own), other.var)) {
          longest = std::max(longest, other.extent.range().max);
        }
      }
    }
  }
  return longest;
}

/// The reducing iterators that become K.
Positions reduced_group(Schedule& schedule, const BlockSite& block) {
  const auto best = static_cast<int64_t>(best_k(*block));
  const Positions all = fusable_tail(*block, positions_of(*block, IteratorClass::kReduced));
  const int64_t length = block->iterators[best].extent.range().max;
  const bool fills_instructions = length >= kShortK && length % (kShortK / 2) == 0;
  // A filter's taps make good steps of a pipeline. An image's pixels, over which the filter's
  // gradient is summed, may make a better K.
  const bool has_taps = std::ranges::any_of(all, [&](int64_t i) {
    const Iterator& iterator = block->iterators[i];
    return iterator.extent.range().max <= slides_along(*block, iterator.var);
  });
  if (all.size() == 1 || (fills_instructions && has_taps) || std::ranges::count(all, best) == 0) {
    return {best};
  }
  return schedule.sample_branch("fused_terms", {"all", "one"}) == 0 ? all : Positions{best};
}

/// The groups of `transform_block_layout` in which each fused iterator takes the place of its last
/// part.
std::vector<Positions> groups_with(const Block& block, std::span<const Positions> fused) {
  std::vector<Positions> groups;
  for (int64_t i = 0; i < std::ssize(block.iterators); ++i) {
    const auto owner = std::ranges::find_if(
        fused, [&](const Positions& group) { return std::ranges::count(group, i) != 0; });
    if (owner == fused.end()) {
      groups.push_back({i});
    } else if (owner->back() == i) {
      groups.push_back(*owner);
    }
  }
  return groups;
}

class ContractionMapper {
 public:
  ContractionMapper(Schedule& schedule, const std::vector<BlockRef>& blocks)
      : schedule_(schedule), blocks_(blocks) {}

  void split_divided_iterators() {
    for (size_t i = site()->iterators.size(); i-- > 0;) {
      const BlockSite block = site();
      const std::array<Expr, 2> factors = *factors_of(*block);
      const Iterator& iterator = block->iterators[i];
      const int64_t inner =
          std::max(divisor_in(factors[0], iterator), divisor_in(factors[1], iterator));
      if (inner == 1) continue;
      const std::vector<Consumer> consumers = follow();
      for (const BlockRef each : blocks_) {
        schedule_.split_iterator(each, static_cast<int64_t>(i), inner);
      }
      for (const Consumer& consumer : consumers) {
        schedule_.split_iterator(consumer.block, consumer.positions[i], inner);
      }
    }
  }

  /// Returns the positions of M, N and K.
  std::array<size_t, 3> fuse_classes() {
    const std::array<Positions, 3> fused{spatial_group(IteratorClass::kFirst, "fused_first"),
                                         spatial_group(IteratorClass::kSecond, "fused_second"),
                                         reduced_group(schedule_, site())};
    const std::vector<Positions> groups = groups_with(*site(), fused);
    std::array<size_t, 3> places{};
    for (size_t i = 0; i < places.size(); ++i) {
      places.at(i) = std::ranges::find(groups, fused.at(i)) - groups.begin();
    }
    if (groups.size() != site()->iterators.size()) regroup(groups);
    return places;
  }

  void regroup(const std::vector<Positions>& groups) {
    const std::vector<Consumer> consumers = follow();
    for (const BlockRef block : blocks_) schedule_.transform_block_layout(block, groups);
    for (const Consumer& consumer : consumers) regroup(consumer, groups);
  }

 private:
  struct Consumer {
    BlockRef block{};
    /// For each spatial iterator of the product, by its position, that of the consumer's.
    Positions positions;
  };

  BlockSite site() const { return site_of(schedule_, blocks_[0]); }

  void regroup(const Consumer& consumer, std::vector<Positions> groups) {
    std::erase_if(groups, [&](const Positions& group) { return consumer.positions[group[0]] < 0; });
    if (std::ranges::all_of(groups, [](const Positions& group) { return group.size() == 1; })) {
      return;
    }
    for (Positions& group : groups) {
      for (int64_t& position : group) position = consumer.positions[position];
    }
    const BlockSite block = site_of(schedule_, consumer.block);
    std::ranges::stable_partition(
        groups, [&](const Positions& group) { return !block->iterators[group[0]].reduces; });
    schedule_.transform_block_layout(consumer.block, groups);
  }

  /// The product's group sum, if it has one, and the sole consumer of the sums.
  std::vector<Consumer> follow() {
    const Program& program = program_of(schedule_);
    BlockSite writer = site();
    Positions positions(writer->iterators.size());
    std::iota(positions.begin(), positions.end(), 0);
    std::vector<Consumer> consumers;
    const auto add = [&](const std::optional<BlockSite>& reader) {
      if (!reader) return;
      const auto axes = *spanning_read(program, **reader, writer->target.buffer);
      const std::vector<Index>& result = writer->target.indices;
      for (int64_t& position : positions) {
        if (position < 0) continue;
        const auto axis = std::ranges::find(result, Index(writer->iterators[position].var));
        position = axis == result.end() ? -1 : static_cast<int64_t>(axes[axis - result.begin()]);
      }
      consumers.push_back({handle_of(schedule_, (*reader)->id), positions});
      writer = *reader;
    };
    add(group_sum_of(program, *writer));
    add(sole_consumer(program, *writer));
    return consumers;
  }

  /// If another iterator lies between them in the result, fusing them all gives an axis that no TMA
  /// box can follow. Fusing only the adjacent ones is then an option.
  Positions spatial_group(IteratorClass wanted, std::string_view decision) {
    const BlockSite block = site();
    const Program& program = program_of(schedule_);
    Positions all = positions_of(*block, wanted);
    if (const std::optional<BlockSite> sum = group_sum_of(program, *block)) {
      std::erase(all, group_iterator(program, *block, **sum));
    }
    all = fusable_tail(*block, all);
    auto first = all.end() - 1;
    while (first != all.begin() && first[-1] + 1 == *first) --first;
    if (first == all.begin() || schedule_.sample_branch(decision, {"all", "adjacent"}) == 0) {
      return all;
    }
    return {first, all.end()};
  }

  Schedule& schedule_;
  const std::vector<BlockRef>& blocks_;
};

}  // namespace

BlockSite MatmulForm::site() const { return site_of(schedule, products[0]); }
const Target& MatmulForm::target() const { return state_of(schedule).target; }

std::string lacks_types_of(const Block& block) {
  const std::array<Expr, 2> factors = *factors_of(block);
  return fmt::format("it does not multiply {} by {} into {}", to_string(factors[0].type()),
                     to_string(factors[1].type()), to_string(block.value.type()));
}

std::optional<std::string> why_no_contraction(const Block& block, DType a, DType b, DType sum) {
  const auto factors = factors_of(block);
  if (!factors) return "it is no sum of products";
  const DType first = (*factors)[0].type();
  const DType second = (*factors)[1].type();
  const auto converts = [](DType from, DType to) {
    return byte_size(from) == 1 && (to == f16 || to == bf16);
  };
  const bool is_mixed =
      a == b && ((first == a && converts(second, b)) || (second == b && converts(first, a)));
  const auto is_small_integer = [](DType type) { return type == i8 || type == u8; };
  const bool are_widened =
      a == f16 && b == f16 && is_small_integer(first) && is_small_integer(second);
  const bool takes_factors = (first == a && second == b) || is_mixed || are_widened;
  if (!takes_factors || is_float(sum) != is_float(block.value.type())) return lacks_types_of(block);
  if (!has_class(block, IteratorClass::kReduced)) {
    return "no reducing iterator indexes both factors";
  }
  if (!has_class(block, IteratorClass::kFirst) || !has_class(block, IteratorClass::kSecond)) {
    return "one factor has no iterator of its own, so no loaded value serves a row of results";
  }
  const auto is_empty = [](const Iterator& iterator) { return iterator.extent == 0; };
  if (std::ranges::any_of(block.iterators, is_empty)) return "it is empty";
  return std::nullopt;
}

std::optional<std::string> why_no_contraction(const Block& product) {
  const std::array<Expr, 2> factors = *factors_of(product);
  return why_no_contraction(product, factors[0].type(), factors[1].type(), product.value.type());
}

std::optional<std::string> why_not_allowed(const Intrinsic& instruction, const Program& program) {
  const auto missing = instruction.missing_allowance(program.allow);
  return missing ? std::optional(fmt::format("it needs allow={}", *missing)) : std::nullopt;
}

int64_t divisor_in(const Expr& factor, const Iterator& iterator) {
  int64_t divisor = 0;
  for (const Index& index : indices_in(factor)) {
    divisor = std::gcd(divisor, divisor_of(index, iterator.var));
  }
  const bool divides = divisor > 1 && iterator.extent.as_constant().value_or(1) % divisor == 0;
  return divides && !iterator.reduces ? divisor : 1;
}

bool has_windows(const Expr& factor) {
  bool found = false;
  for_each_load(factor, [&](const Access& load, const Guard&) {
    for (const Index& index : load.indices) {
      int64_t points = 1;
      for (const Term& term : index.terms()) points *= term.digit_range().count();
      found = found || points > index.range().count();
    }
  });
  return found;
}

size_t best_k(const Block& block) {
  return std::ranges::max(positions_of(block, IteratorClass::kReduced), {}, [&](int64_t i) {
    const Iterator& iterator = block.iterators[i];
    return std::tuple{slides_along(block, iterator.var) == 0, iterator.extent.range().max, i};
  });
}

std::optional<BlockSite> sole_consumer(const Program& program, const Block& producer) {
  const BufferId result = producer.target.buffer;
  const std::vector<BlockSite> readers = readers_of(program, result);
  const auto is_plain = [&](const Index& index) {
    return iterator_at(producer, index).has_value();
  };
  if (program.buffer(result).role != BufferRole::kTemporary || readers.size() != 1 ||
      !std::ranges::all_of(producer.target.indices, is_plain)) {
    return std::nullopt;
  }
  const bool follows = reads_each_once(program, *readers[0], result);
  return follows && is_unscheduled(program, readers[0]) ? std::optional(readers[0]) : std::nullopt;
}

void fuse_iterators(Schedule& schedule, BlockRef block, const std::vector<int64_t>& positions) {
  if (positions.size() < 2) return;
  schedule.transform_block_layout(block, groups_with(*site_of(schedule, block), {&positions, 1}));
}

void split_with_epilogue(Schedule& schedule, BlockRef ref, size_t position, int64_t inner) {
  const BlockSite block = site_of(schedule, ref);
  std::vector<std::pair<BlockRef, size_t>> splits{{ref, position}};
  if (const auto consumer = sole_consumer(program_of(schedule), *block)) {
    const auto axes = *elementwise_read(program_of(schedule), **consumer, block->target.buffer);
    const std::vector<Index>& result = block->target.indices;
    const auto axis = std::ranges::find(result, Index(block->iterators[position].var));
    splits.emplace_back(handle_of(schedule, (*consumer)->id), axes[axis - result.begin()]);
  }
  for (const auto& [each, at] : splits) {
    pad_iterator(schedule, each, at, inner);
    schedule.split_iterator(each, static_cast<int64_t>(at), inner);
  }
}

void fuse_with_epilogue(Schedule& schedule, BlockRef product,
                        const std::vector<int64_t>& positions) {
  ContractionMapper(schedule, {product})
      .regroup(groups_with(*site_of(schedule, product), {&positions, 1}));
}

void offer_fused_terms(Schedule& schedule, BlockRef product) {
  fuse_iterators(schedule, product, reduced_group(schedule, site_of(schedule, product)));
}

MatmulForm to_matmul_form(Schedule& schedule, const std::vector<BlockRef>& products,
                          MN<DType> types) {
  for (const BlockRef block : products) {
    const std::array<Expr, 2> factors = *factors_of(*site_of(schedule, block));
    for (const int64_t i : {0, 1}) {
      if (factors[i].type() != types[i]) schedule.convert_factor(block, i, types[i]);
    }
  }
  ContractionMapper mapper(schedule, products);
  mapper.split_divided_iterators();
  const auto [m, n, k] = mapper.fuse_classes();
  MatmulForm form{
      .schedule = schedule, .products = products, .axes = {m, n}, .k = k, .types = types};
  if (const auto sum = group_sum_of(program_of(schedule), *form.site())) {
    form.group_sum = tiled_reader(schedule, handle_of(schedule, (*sum)->id), form.product());
    schedule.set_scope(products[0], kResult, Scope::kRegister);
  }
  return form;
}

}  // namespace tilewright
