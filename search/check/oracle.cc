#include "search/check/oracle.h"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>

#include "analysis/lookups.h"
#include "ir/tree.h"
#include "search/check/lane_forms.h"
#include "search/check/memo.h"
#include "search/check/products.h"
#include "search/check/rescaling.h"
#include "search/check/summation.h"
#include "support/overloaded.h"

namespace tilewright {
namespace oracle {
namespace {

/// Beyond this, the largest memo is dropped.
constexpr size_t kMostMemoBytes = size_t{64} << 20;

/// So many reads at once show in which direction a statement is read.
constexpr size_t kLongRun = 32;

/// Not a byte, whose stores the compiler would have to suspect of changing anything.
using Lane = std::uint16_t;
/// Some lanes, in increasing order.
using Lanes = std::span<const Lane>;

Lanes first_lanes(size_t count) {
  static constexpr auto kAll = [] {
    std::array<Lane, kLanes> all{};
    std::iota(all.begin(), all.end(), Lane{0});
    return all;
  }();
  return {kAll.data(), count};
}

/// A lookup, with room for its table's element at each lane.
struct TableRead {
  Term term;
  std::vector<Form> indices;
  Slot slot;
  std::vector<MarkedValue> elements = std::vector<MarkedValue>(kLanes);
};

/// An expression, with room for its value at each lane.
struct Node {
  Expr expr;
  std::vector<Node> operands;
  /// An index; a load's row-major position; or the conditions of a guard.
  std::vector<Form> forms;
  /// Those of the forms, each after those within it.
  std::vector<std::unique_ptr<TableRead>> lookups;
  OperationMarks marks;
  bool is_square = false;
  /// Its statement's.
  Column* scratch = nullptr;
  std::vector<MarkedValue> lanes = std::vector<MarkedValue>(kLanes);
};

/// An input or a statement.
struct Source {
  /// The inputs that it depends on, and how many loads read it.
  InputSet inputs = 0;
  int64_t loads = 0;

  /// An input's pattern, and the marks of its values: of all, and of those whose top bit is set.
  std::vector<double> pattern;
  OperationMarks marks;
  double top_bit_from = std::numeric_limits<double>::infinity();

  const Block* block = nullptr;
  /// The sizes, then the iterators that are spatial, then the others.
  std::vector<Slot> slots;
  std::vector<int64_t> reduced_extents;
  /// The number of its first term, among Terms.
  int64_t first_term = 0;
  Node value;
  /// Set if its terms are products.
  const Node* product = nullptr;
  SummedProduct factors;
  Accumulators accumulators;
  /// Set if `value` is only the part of its terms that varies. The nodes are for the other parts.
  std::optional<RescaledTerm> rescaled;
  bool gathers_terms = false;
  std::vector<Node> hoisted;
  std::vector<Node> rounded;
  /// Whether an output depends on it. A let that rescaled sums have taken apart may be left unread.
  bool is_read = false;
  /// For one index at a time. On the stack, it would limit how deep a program can be.
  Column scratch{};
  /// Each axis that is longer than the period and repeats with it, as its stride and its extent.
  std::vector<std::pair<int64_t, int64_t>> folded;
  Memo memo;
  /// Whether a long run of reads has told the memo its stride.
  bool has_stride = false;
};

/// The distance between the first positions, if they are many and evenly spaced; or else 1.
int64_t stride_of(const Column& positions, Lanes run) {
  const int64_t stride = positions[run[1]] - positions[run[0]];
  const auto is_uneven = [&](Lane a, Lane b) { return positions[b] - positions[a] != stride; };
  return stride > 1 && std::ranges::adjacent_find(run, is_uneven) == run.end() ? stride : 1;
}

const Node* find_node(const Node& node, const Expr& wanted) {
  if (&node.expr.node() == &wanted.node()) return &node;
  for (const Node& operand : node.operands) {
    if (const Node* found = find_node(operand, wanted)) return found;
  }
  return nullptr;
}

/// Whether a cast changes no value.
bool only_widens(DType from, DType to) {
  return to == f32 ? byte_size(from) < 4 : to == i32 && byte_size(from) == 1 && !is_float(from);
}

}  // namespace
}  // namespace oracle

class Oracle::Interpreter {
  using Node = oracle::Node;
  using Source = oracle::Source;
  using Lane = oracle::Lane;
  using Lanes = oracle::Lanes;
  static constexpr size_t kLanes = oracle::kLanes;

 public:
  Interpreter(std::shared_ptr<const Statements> statements, std::span<const Tensor> patterns)
      : statements_(std::move(statements)),
        allow_(statements_->program().allow),
        sources_(statements_->program().buffers.size()) {
    const std::vector<BufferId> inputs = statements_->program().with_role(BufferRole::kInput);
    ensure(inputs.size() == patterns.size(), "each input has a pattern");
    for (size_t i = 0; i < inputs.size(); ++i) add_input(inputs[i], i, patterns[i]);
    for (const BlockPtr& block : statements_->all()) {
      for (const Access& load : loads_of(*block)) ++sources_[Statements::at(load.buffer)].loads;
    }
    take_sums_apart();
    const std::vector<std::vector<bool>> periodic = statements_->periodic_axes(period_);
    for (const BlockPtr& block : statements_->all()) {
      add_statement(*block, periodic[Statements::at(block->target.buffer)]);
    }
  }

  /// Sets `out` at `lanes` to the elements at `positions`, which it may change.
  void fetch(BufferId buffer, oracle::Column& positions, Lanes lanes, MarkedValue* out) {
    Source& source = sources_[Statements::at(buffer)];
    if (source.block == nullptr) return read_input(source, positions, lanes, out);
    if (!source.has_stride && lanes.size() >= oracle::kLongRun) {
      source.has_stride = true;
      memo_bytes_ -= source.memo.bytes();
      source.memo.set_stride(oracle::stride_of(positions, lanes.first(oracle::kLongRun)));
      memo_bytes_ += source.memo.bytes();
    }
    std::vector<Lane> missed;
    std::vector<int64_t> wanted;
    for (const Lane lane : lanes) {
      int64_t& position = positions[lane];
      for (const auto& [stride, extent] : source.folded) {
        if (position >= period_ * stride)
          position -= position / stride % extent / period_ * period_ * stride;
      }
      if (const MarkedValue* known = source.memo.find(position)) {
        out[lane] = *known;
      } else {
        missed.reserve(lanes.size());
        wanted.reserve(lanes.size());
        missed.push_back(lane);
        wanted.push_back(position);
      }
    }
    if (missed.empty()) return;
    const bool is_in_order =
        std::ranges::adjacent_find(wanted, std::greater_equal{}) == wanted.end();
    if (!is_in_order) {
      std::ranges::sort(wanted);
      wanted.erase(std::ranges::unique(wanted).begin(), wanted.end());
    }
    const std::vector<MarkedValue> computed = compute(source, wanted);
    for (size_t i = 0; i < missed.size(); ++i) {
      const Lane lane = missed[i];
      out[lane] = computed[is_in_order ? i
                                       : std::ranges::lower_bound(wanted, positions[lane]) -
                                             wanted.begin()];
    }
    remember(source, wanted, computed);
  }

  size_t bytes() const {
    size_t all = memo_bytes_;
    for (const Source& source : sources_) all += source.pattern.size() * sizeof(double);
    return all;
  }

  int64_t work = 0;
  int64_t limit = 0;
  MarkSource marks;
  Terms deciding;

 private:
  // ---- Preparing ----

  void add_input(BufferId input, size_t position, const Tensor& pattern) {
    Source& source = sources_[Statements::at(input)];
    source.inputs = InputSet{1} << (position % 64);
    source.pattern.resize(pattern.elements());
    for (size_t i = 0; i < source.pattern.size(); ++i) {
      source.pattern[i] = pattern.get(static_cast<int64_t>(i)).as_double();
    }
    if (pattern.elements() < statements_->elements(input)) period_ = pattern.elements();
    source.marks = {marks.next(source.inputs) | kFollowsInput,
                    pattern.type == DType::kBool ? 0 : marks.next(source.inputs)};
    if (pattern.type == u8) source.top_bit_from = 128;
  }

  void take_sums_apart() {
    const auto read = [&](const Access& load, const Guard&) {
      sources_[Statements::at(load.buffer)].is_read = true;
    };
    for (const BlockPtr& block : std::views::reverse(statements_->all())) {
      Source& source = sources_[Statements::at(block->target.buffer)];
      source.rescaled = rescaled_term(*statements_, *block);
      source.is_read |=
          statements_->program().buffer(block->target.buffer).role == BufferRole::kOutput;
      if (!source.is_read) continue;
      for (const BufferId table : tables_of(*block)) read({table}, {});
      for_each_load(source.rescaled ? source.rescaled->varying : block->value, read);
      if (!source.rescaled) continue;
      source.gathers_terms = statements_->gathers_terms(*block);
      for (const Expr& factor : source.rescaled->factors) for_each_load(factor, read);
    }
  }

  void add_statement(const Block& block, const std::vector<bool>& periodic) {
    Source& source = sources_[Statements::at(block.target.buffer)];
    source.block = &block;
    for (const Var& size : statements_->program().sizes) {
      source.slots.push_back({size, false, {statements_->sizes()[source.slots.size()]}});
    }
    // The lanes of a reduction are the terms of one element; else they are elements.
    for (const bool reduces : {false, true}) {
      for (const Iterator& iterator : block.iterators) {
        if (iterator.reduces != reduces) continue;
        source.slots.push_back({iterator.var, reduces || !block.combine});
        if (reduces) source.reduced_extents.push_back(statements_->extent(iterator));
      }
    }
    std::optional<SummedProduct> product;
    Expr term = block.combine == Op::kAdd ? inlined_term(*statements_, block) : Expr();
    if (source.rescaled) term = source.rescaled->varying;
    if (block.combine == Op::kAdd) {
      const bool has_runs = source.rescaled && source.rescaled->has_runs;
      product = summed_product(*statements_, has_runs ? term.as<Apply>()->operands[0] : term);
    }
    if (block.combine && block.combine != Op::kAdd) {
      source.first_term = std::exchange(terms_, terms_ + statements_->terms(block));
    }
    source.inputs = inputs_of(block.value);
    const InputSet around = source.is_read ? source.inputs : 0;
    source.value = prepare(product || source.rescaled ? term : block.value, source, around);
    if (source.rescaled) {
      for (const Expr& factor : source.rescaled->factors)
        source.hoisted.push_back(prepare(factor, source, around));
      for (const RescaledTerm::Rounding& rounding : source.rescaled->roundings)
        source.rounded.push_back(prepare(rounding.value, source, 0));
    }
    if (product) {
      source.factors = *product;
      source.accumulators = accumulators_for(allow_, *product);
      source.product = oracle::find_node(source.value, product->expr);
    }
    const std::vector<int64_t>& shape = statements_->shape(block.target.buffer);
    int64_t stride = 1;
    for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) {
      if (periodic[axis] && shape[axis] > period_) source.folded.emplace_back(stride, shape[axis]);
    }
  }

  InputSet inputs_of(const Expr& expr) const {
    InputSet inputs = 0;
    for_each_load(expr, [&](const Access& load, const Guard&) {
      inputs |= sources_[Statements::at(load.buffer)].inputs;
    });
    for_each_lookup(expr, [&](const Lookup& lookup) {
      inputs |= sources_[Statements::at(table_of(lookup))].inputs;
    });
    return inputs;
  }

  /// Adds the lookups that it is asked for to the node's.
  static oracle::SlotFinder slots_for(Node& node, const Source& source) {
    return [&node, &source](const Term& term) -> const oracle::Slot& {
      if (term.lookup() == nullptr) {
        const auto slot = std::ranges::find(source.slots, term.var(), &oracle::Slot::var);
        ensure(slot != source.slots.end(), "an index has only sizes and its statement's iterators");
        return *slot;
      }
      for (const auto& known : node.lookups) {
        if (known->term.whole() == term.whole()) return known->slot;
      }
      auto read = std::make_unique<oracle::TableRead>();
      read->term = term;
      for (const Index& index : term.lookup()->indices) {
        read->slot.varies |= read->indices.emplace_back(index, slots_for(node, source)).varies();
      }
      return node.lookups.emplace_back(std::move(read))->slot;
    };
  }

  /// The inputs `around` decide whether the expression has a say. With none, it gets no marks.
  Node prepare(const Expr& expr, Source& source, InputSet around) {
    Node node{.expr = expr, .scratch = &source.scratch};
    const oracle::SlotFinder slots = slots_for(node, source);
    match(
        expr.node().kind,
        [&](const Scalar& constant) {
          const double value = constant.as_double();
          const Marks mark = around != 0 && std::isfinite(value) ? marks.next(around) : 0;
          std::ranges::fill(node.lanes, MarkedValue{Enclosure::of(value), mark});
        },
        [&](const Index& index) { node.forms.emplace_back(index, slots); },
        [&](const Access& access) {
          const std::vector<int64_t>& shape = statements_->shape(access.buffer);
          if (around != 0 && sources_[Statements::at(access.buffer)].loads > 1) {
            node.marks.first = marks.next(around);
          }
          oracle::Form& position = node.forms.emplace_back();
          int64_t stride = 1;
          for (size_t axis = shape.size(); axis-- > 0; stride *= shape[axis]) {
            position.add(access.indices[axis], stride, slots);
          }
        },
        [&](const Where& where) {
          for (const Index& each : where.guard.conditions()) {
            node.forms.emplace_back(each, slots);
          }
          node.operands.push_back(prepare(where.inside, source, around));
          node.operands.push_back(prepare(where.outside, source, around));
        },
        [&](const Apply& apply) {
          const DType from = apply.operands.back().type();
          if (apply.op == Op::kCast && oracle::only_widens(from, expr.type())) {
            node = prepare(apply.operands[0], source, around);
            return;
          }
          const InputSet own = around != 0 ? inputs_of(expr) : 0;
          for (const Expr& operand : apply.operands) {
            node.operands.push_back(prepare(operand, source, own));
          }
          if (own != 0) node.marks = OperationMarks::of(apply.op, from, expr.type(), own, marks);
          node.is_square = apply.op == Op::kMul && apply.operands[0] == apply.operands[1];
        });
    return node;
  }

  // ---- Expressions ----

  static void read_input(const Source& input, const oracle::Column& positions, Lanes lanes,
                         MarkedValue* out) {
    const int64_t period = std::ssize(input.pattern);
    const double* pattern = input.pattern.data();
    const double top_bit_from = input.top_bit_from;
    const Marks any = input.marks.first;
    const Marks top = input.marks.second;
    int64_t start = 0;
    for (const Lane lane : lanes) {
      const int64_t position = positions[lane];
      if (position < start || position >= start + period) start = position - (position % period);
      const double value = pattern[position - start];
      // Without branches, which random signs would defeat.
      const Marks has_top_bit =
          static_cast<Marks>(value < 0) + static_cast<Marks>(value >= top_bit_from);
      out[lane] = {Enclosure::of(value),
                   (static_cast<Marks>(value != 0) * any) | (has_top_bit * top)};
    }
  }

  void look_up(oracle::TableRead& read, Lanes wanted, oracle::Column& column) {
    const Lanes lanes = read.slot.varies ? wanted : oracle::first_lanes(1);
    const BufferId table = table_of(*read.term.lookup());
    const Interval range = read.term.source->range;
    std::vector<Lane> inside(lanes.begin(), lanes.end());
    oracle::Column positions{};
    for (size_t axis = 0; axis < read.indices.size(); ++axis) {
      const int64_t extent = statements_->shape(table)[axis];
      read.indices[axis].evaluate(size_t{lanes.back()} + 1, column);
      std::erase_if(inside, [&](Lane lane) { return column[lane] < 0 || column[lane] >= extent; });
      for (const Lane lane : inside) positions[lane] = (positions[lane] * extent) + column[lane];
    }
    const auto least = static_cast<double>(range.min);
    for (const Lane lane : lanes) read.elements[lane] = {Enclosure::of(least)};
    fetch(table, positions, inside, read.elements.data());
    for (const Lane lane : lanes) {
      const Enclosure& element = read.elements[lane].value;
      read.slot.values[lane] = static_cast<int64_t>(
          element.is_point() ? std::clamp(element.low, least, static_cast<double>(range.max))
                             : least);
    }
  }

  void evaluate(Node& node, Lanes lanes) {
    if (lanes.empty()) return;
    for (const auto& read : node.lookups) look_up(*read, lanes, *node.scratch);
    evaluate_kind(node, lanes);
    for (const auto& read : node.lookups) {
      for (const Lane lane : lanes) {
        const MarkedValue& element = read->elements[read->slot.varies ? lane : 0];
        node.lanes[lane].marks |= element.marks & ~kFollowsInput;
        // Right kernels may differ on an index that is rounded from floats.
        if (!element.value.is_point()) {
          node.lanes[lane].value = enclose_cast(node.expr.type(), Enclosure::anything());
        }
      }
    }
  }

  void evaluate_kind(Node& node, Lanes lanes) {
    const size_t count = size_t{lanes.back()} + 1;
    oracle::Column& column = *node.scratch;
    if (node.expr.as<Index>() != nullptr) {
      node.forms[0].evaluate(count, column);
      for (const Lane lane : lanes) {
        node.lanes[lane] = {Enclosure::of(static_cast<std::int32_t>(column[lane]))};
      }
    } else if (const auto* access = node.expr.as<Access>()) {
      node.forms[0].evaluate(count, column);
      fetch(access->buffer, column, lanes, node.lanes.data());
      for (const Lane lane : node.marks.first != 0 ? lanes : Lanes()) {
        if (!node.lanes[lane].value.is_zero()) node.lanes[lane].marks |= node.marks.first;
      }
    } else if (node.expr.as<Where>() != nullptr) {
      for (const Lane lane : lanes) node.lanes[lane] = {Enclosure::of(1)};
      for (const oracle::Form& condition : node.forms) {
        condition.evaluate(count, column);
        for (const Lane lane : lanes) {
          if (column[lane] < 0) node.lanes[lane] = {};
        }
      }
      choose(node, node.lanes, lanes);
    } else if (const auto* apply = node.expr.as<Apply>()) {
      evaluate(node.operands[0], lanes);
      if (apply->op == Op::kSelect) return choose(node, node.operands[0].lanes, lanes);
      if (node.operands.size() > 1) evaluate(node.operands[1], lanes);
      operate(node, *apply, lanes);
    }
  }

  /// Between the node's last two operands, each of which is computed only where it may be taken.
  void choose(Node& node, std::span<const MarkedValue> conditions, Lanes lanes) {
    std::vector<Lane> may_hold;
    std::vector<Lane> may_fail;
    may_hold.reserve(lanes.size());
    may_fail.reserve(lanes.size());
    for (const Lane lane : lanes) {
      if (conditions[lane].value.high != 0) may_hold.push_back(lane);
      if (conditions[lane].value.low == 0) may_fail.push_back(lane);
    }
    Node& yes = node.operands.end()[-2];
    Node& no = node.operands.back();
    evaluate(yes, may_hold);
    evaluate(no, may_fail);
    for (const Lane lane : lanes) {
      const MarkedValue condition = conditions[lane];
      MarkedValue chosen = (condition.value.high != 0 ? yes : no).lanes[lane];
      if (!condition.value.is_point()) chosen.value = hull(chosen.value, no.lanes[lane].value);
      node.lanes[lane] = {chosen.value, chosen.marks | condition.marks};
    }
  }

  void operate(Node& node, const Apply& apply, Lanes lanes) const {
    const Op op = apply.op;
    const DType from = apply.operands[0].type();
    const DType to = node.expr.type();
    const bool is_float_product = op == Op::kMul && from == f32;
    const MarkedValue* first = node.operands.front().lanes.data();
    const MarkedValue* second = node.operands.back().lanes.data();
    MarkedValue* out = node.lanes.data();
    const bool is_plain_product = is_float_product && !allow_.tf32;
    for (const Lane lane : lanes) {
      const Enclosure& a = first[lane].value;
      const Enclosure& b = second[lane].value;
      // Nearly all the work is in products that f32 holds exactly.
      if (const double product = a.low * b.low; is_plain_product && a.is_point() && b.is_point() &&
                                                static_cast<float>(product) == product) {
        out[lane] = {Enclosure::of(product),
                     marks_of_product(first[lane], second[lane], product == 0)};
        continue;
      }
      Enclosure result;
      if (op == Op::kCast) {
        result = enclose_cast(to, a);
      } else if (is_float_product && allow_.tf32) {
        result = enclose(op, from, enclose_tf32(a), enclose_tf32(b));
      } else {
        result = enclose(op, from, a, b);
      }
      if (node.is_square && is_float_product && result.low < 0 && !result.is_anything()) {
        result.low = 0;
      }
      out[lane] = {result, marks_after(op, node.marks, first[lane], second[lane], result)};
    }
  }

  // ---- Statements ----

  void spend(size_t lanes) {
    work += static_cast<int64_t>(lanes);
    if (work > limit) throw OverBudget();
  }

  /// Sets the spatial iterators of one lane.
  void place(Source& source, size_t lane, int64_t position) const {
    const std::vector<int64_t>& shape = statements_->shape(source.block->target.buffer);
    for (size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) {
      source.slots[statements_->sizes().size() + axis].values[lane] = position % shape[axis];
    }
  }

  std::vector<MarkedValue> compute(Source& source, std::span<const int64_t> positions) {
    std::vector<MarkedValue> results;
    if (source.block->combine) {
      for (const int64_t position : positions) {
        place(source, 0, position);
        const bool is_sum = source.block->combine == Op::kAdd;
        results.push_back(source.rescaled ? rescaled_sum(source)
                          : is_sum        ? sum(source)
                                          : extreme(source));
      }
      return results;
    }
    for (size_t lane = 0; lane < positions.size(); ++lane) place(source, lane, positions[lane]);
    spend(positions.size());
    evaluate(source.value, oracle::first_lanes(positions.size()));
    return {source.value.lanes.begin(), source.value.lanes.begin() + std::ssize(positions)};
  }

  /// Calls `take` with the lane of each term of the element that has been placed, in order.
  template <typename Take>
  void for_each_term(Source& source, Take take) {
    const std::vector<int64_t>& extents = source.reduced_extents;
    oracle::Slot* const slots = &source.slots[source.slots.size() - extents.size()];
    std::vector<int64_t> next(extents.size());
    int64_t left = std::accumulate(extents.begin(), extents.end(), int64_t{1}, std::multiplies{});
    while (left > 0) {
      const auto count = static_cast<size_t>(std::min<int64_t>(left, kLanes));
      // In runs along the innermost iterator.
      for (size_t lane = 0; lane < count;) {
        const auto run = std::min<size_t>(count - lane, extents.back() - next.back());
        for (size_t i = 0; i + 1 < next.size(); ++i)
          std::fill_n(&slots[i].values[lane], run, next[i]);
        int64_t* innermost = &slots[next.size() - 1].values[lane];
        std::iota(innermost, innermost + run, next.back());
        next.back() += static_cast<int64_t>(run);
        for (size_t i = next.size() - 1; i > 0 && next[i] == extents[i]; --i) {
          next[i] = 0;
          ++next[i - 1];
        }
        lane += run;
      }
      spend(count);
      evaluate(source.value, oracle::first_lanes(count));
      for (Node& part : source.rounded) evaluate(part, oracle::first_lanes(count));
      for (size_t lane = 0; lane < count; ++lane) take(lane);
      left -= static_cast<int64_t>(count);
    }
  }

  MarkedValue extreme(Source& source) {
    const Op op = *source.block->combine;
    const DType type = source.block->value.type();
    MarkedValue best{Enclosure::of(identity_of(op, type).as_double())};
    int64_t number = source.first_term;
    std::optional<int64_t> decides;
    for_each_term(source, [&](size_t lane) {
      const MarkedValue& term = source.value.lanes[lane];
      const Enclosure result = enclose(op, type, best.value, term.value);
      if (result.low == term.value.low) {
        decides = result.low != best.value.low ? std::optional(number) : std::nullopt;
      }
      best = {result, marks_after(op, {}, best, term, result)};
      ++number;
    });
    if (decides) deciding.set(*decides % deciding.size());
    return best;
  }

  /// As an accumulator sees it.
  static double magnitude_of_term(const Source& source, size_t lane) {
    const double magnitude = source.value.lanes[lane].value.magnitude();
    if (source.product == nullptr) return magnitude;
    const std::vector<Node>& operands = source.product->operands;
    const bool has_runs = source.rescaled && source.rescaled->has_runs;
    const double scale = has_runs ? source.value.operands[1].lanes[lane].value.magnitude() : 1;
    return std::max(magnitude, scale * source.factors.aligned_at(operands[0].lanes[lane].value,
                                                                 operands[1].lanes[lane].value));
  }

  MarkedValue rescaled_sum(Source& source) {
    const auto terms = static_cast<double>(statements_->terms(*source.block));
    RescaledSum floats(source.gathers_terms ? terms
                                            : std::ceil(terms / static_cast<double>(period_)));
    MarkedValue factor{Enclosure::of(1)};
    for (Node& each : source.hoisted) {
      evaluate(each, oracle::first_lanes(1));
      floats.multiply(each.lanes[0].value);
      factor = {Enclosure::of(floats.scale()),
                marks_of_product(factor, each.lanes[0], floats.scale() == 0)};
    }
    SumMarks sum_marks;
    for_each_term(source, [&](size_t lane) {
      const MarkedValue& term = source.value.lanes[lane];
      sum_marks.add(term);
      // Even a term that is zero has a rounding that may overflow.
      double error = 0;
      for (size_t i = 0; i < source.rounded.size(); ++i) {
        error += floats.rounding_error(source.rescaled->roundings[i].type,
                                       source.rounded[i].lanes[lane].value);
      }
      floats.add(term.value, magnitude_of_term(source, lane), error);
    });
    const Enclosure total = floats.total(source.accumulators);
    const Enclosure bare = Enclosure::of(total.magnitude() / floats.scale());
    return {total, marks_of_product(factor, {bare, sum_marks.of(bare)}, total.is_zero())};
  }

  MarkedValue sum(Source& source) {
    const bool is_integer = source.block->value.type() == i32;
    const MarkedValue* terms = source.value.lanes.data();
    Enclosure total;
    Summation floats;
    SumMarks sum_marks;
    for_each_term(source, [&](size_t lane) {
      const Enclosure& term = terms[lane].value;
      sum_marks.add(terms[lane]);
      if (is_integer) {
        total = enclose(Op::kAdd, i32, total, term);
        return;
      }
      if (!term.is_zero()) floats.add(term, magnitude_of_term(source, lane));
    });
    if (!is_integer) total = floats.total(source.accumulators);
    return {total, sum_marks.of(total)};
  }

  void remember(Source& source, std::span<const int64_t> positions,
                std::span<const MarkedValue> values) {
    if (memo_bytes_ > oracle::kMostMemoBytes) {
      const auto bytes = [](const Source& each) { return each.memo.bytes(); };
      oracle::Memo& largest = std::ranges::max_element(sources_, {}, bytes)->memo;
      memo_bytes_ -= largest.bytes();
      largest.clear();
    }
    memo_bytes_ -= source.memo.bytes();
    for (size_t i = 0; i < positions.size(); ++i) source.memo.insert(positions[i], values[i]);
    memo_bytes_ += source.memo.bytes();
  }

  std::shared_ptr<const Statements> statements_;
  Allowances allow_;
  /// One for each buffer.
  std::vector<Source> sources_;
  int64_t period_ = std::numeric_limits<int64_t>::max();
  size_t memo_bytes_ = 0;
  int64_t terms_ = 0;
};

Oracle::Oracle(std::shared_ptr<const Statements> statements, std::span<const Tensor> patterns)
    : interpreter_(std::make_unique<Interpreter>(std::move(statements), patterns)) {}

Oracle::~Oracle() = default;

std::vector<MarkedValue> Oracle::elements(BufferId buffer, std::span<const int64_t> positions,
                                          int64_t limit) {
  interpreter_->limit = limit;
  std::vector<MarkedValue> values(positions.size());
  for (size_t done = 0; done < positions.size(); done += oracle::kLanes) {
    const size_t count = std::min(positions.size() - done, oracle::kLanes);
    oracle::Column column;
    std::copy_n(&positions[done], count, column.begin());
    interpreter_->fetch(buffer, column, oracle::first_lanes(count), &values[done]);
  }
  return values;
}

int64_t Oracle::work() const { return interpreter_->work; }

size_t Oracle::bytes() const { return interpreter_->bytes(); }

const Terms& Oracle::deciding() const { return interpreter_->deciding; }

const MarkSource& Oracle::marks() const { return interpreter_->marks; }

}  // namespace tilewright
