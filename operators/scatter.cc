// What scatter means, the inputs that it is tried on, and the choice of its strategy.

#include <algorithm>
#include <array>

#include "frontend/workload.h"
#include "ir/evaluate.h"
#include "operators/operator.h"
#include "operators/patterns.h"
#include "operators/references.h"
#include "operators/scatter_strategies.h"
#include "support/random.h"
#include "support/text.h"

namespace tilewright {
namespace {

using operators::ScatterProblem;
using operators::ScatterStrategy;

constexpr std::array kGpuStrategies{&operators::kSharedScatter, &operators::kWinnerScatter,
                                    &operators::kAtomicScatter, &operators::kLineScatter,
                                    &operators::kSortedScatter};
constexpr std::array kCpuStrategies{&operators::kOwnerScatter, &operators::kCopiesScatter};

std::vector<int64_t> coordinates_of(int64_t position, std::span<const int64_t> shape) {
  std::vector<int64_t> coordinates(shape.size());
  for (size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) {
    coordinates[axis] = position % shape[axis];
  }
  return coordinates;
}

Scalar converted(DType type, Scalar value) { return apply(Op::kCast, type, {&value, 1}); }

Scalar combined(Op op, Scalar a, Scalar b) {
  if (a.type != i64) return apply(op, a.type, std::array{a, b});
  if (op == Op::kAdd) return {i64, a.bits + b.bits};
  if (op == Op::kMul) return {i64, a.bits * b.bits};
  return (a.as_int() < b.as_int()) == (op == Op::kMin) ? a : b;
}

class ScatterOperator final : public Operator {
 public:
  explicit ScatterOperator(const Workload& workload)
      : Operator(workload), keys_(impl_of(workload).scatter.value()) {}

  std::vector<Tensor> evaluate(std::span<const Tensor> inputs,
                               std::span<const int64_t> /*sizes*/) const override {
    const Tensor& indices = inputs[1];
    const Tensor& updates = inputs[2];
    const operators::Reduction reduction(keys_.reduce, keys_.dtype);
    Tensor out = inputs[0];
    Tensor status = Tensor::zeros(i64, {});
    std::vector<std::optional<Scalar>> totals(out.elements());
    for (int64_t position = 0, end = indices.elements(); position < end; ++position) {
      const int64_t index = indices.get(position).as_int();
      const int64_t length = out.shape[keys_.axis];
      if (index < least_index(length) || index >= length) {
        if (status.get(0).bits == 0) status.set(0, Scalar::of_int(i64, position + 1));
        continue;
      }
      std::vector<int64_t> coordinates = coordinates_of(position, indices.shape);
      coordinates[keys_.axis] = floor_mod(index, length);
      int64_t target = 0;
      for (size_t i = 0; i < out.shape.size(); ++i)
        target = (target * out.shape[i]) + coordinates[i];
      const Scalar update = converted(reduction.held(), updates.get(position));
      const Scalar before = totals[target].value_or(converted(reduction.held(), out.get(target)));
      totals[target] = reduction.op() ? combined(*reduction.op(), before, update) : update;
    }
    for (int64_t target = 0; target < std::ssize(totals); ++target) {
      if (totals[target]) out.set(target, converted(out.type, *totals[target]));
    }
    return {std::move(out), std::move(status)};
  }

  std::optional<std::string> complaint(const ElementReader& inputs, const ElementReader& outputs,
                                       std::span<const int64_t> sizes) const override {
    const int64_t position = outputs(1, 0).as_int() - 1;
    if (position < 0) return std::nullopt;
    const int64_t length = shape_of(program(), kData, sizes)[keys_.axis];
    return fmt::format("indices[{}] is {}, which is out of range: axis {} of data has {} elements",
                       join(coordinates_of(position, shape_of(program(), kIndices, sizes)), ", "),
                       inputs(1, position).as_int(), keys_.axis, length);
  }

  bool may_run_in_place(BufferId input, BufferId output) const override {
    return input == kData && output == kOut;
  }

  std::vector<Patterns> check_cases(std::span<const int64_t> sizes,
                                    std::uint64_t seed) const override {
    const Extents n = extents_at(sizes);
    Random random(seed);
    std::vector<Patterns> cases;
    cases.push_back(spread_case(n, random));
    cases.push_back(crowded_case(n, random));
    if (keys_.reduce != "none" && n.updates > 0 && n.line > kFewTerms * n.axis) {
      cases.push_back(sparse_case(n, random));
    }
    return cases;
  }

  Patterns timing_case(std::span<const int64_t> sizes) const override {
    const Extents n = extents_at(sizes);
    Random random(0);
    const auto uniform = [&](int64_t elements) {
      return operators::drawn(keys_.dtype, operators::pattern_length(elements), [&] {
        return Scalar::of(keys_.dtype, (random.uniform() - 0.5) * (is_float(keys_.dtype) ? 4 : 200))
            .bits;
      });
    };
    // No line repeats an index for want of a longer pattern, which would make it fit a cache.
    return in_order(uniform(n.elements),
                    indices_drawn(operators::pattern_length(n.updates, n.line),
                                  [&] { return random.below(n.axis); }),
                    uniform(n.updates));
  }

 private:
  static constexpr BufferId kData{0};
  static constexpr BufferId kIndices{1};
  static constexpr BufferId kOut{3};
  static constexpr int kLargestValue = 127;
  static constexpr int64_t kLongestPattern = 1 << 22;
  /// With more updates than this for each element, one of them seldom decides its value.
  static constexpr int64_t kFewTerms = 4;

  struct Extents {
    int64_t elements = 0;
    int64_t updates = 0;
    /// The values that an index may be drawn from: at least one, and no more than its type has.
    int64_t axis = 0;
    /// The updates in one line.
    int64_t line = 0;
  };

  Extents extents_at(std::span<const int64_t> sizes) const {
    const Tensor data{keys_.dtype, shape_of(program(), kData, sizes)};
    const Tensor indices{keys_.index_dtype, shape_of(program(), kIndices, sizes)};
    const int64_t most = Scalar::of(keys_.index_dtype, 0x1p62).as_int() - 1;
    return {data.elements(), indices.elements(),
            std::clamp<int64_t>(data.shape[keys_.axis], 1, most), indices.shape[keys_.axis]};
  }

  /// The least that is valid on an axis of that length.
  int64_t least_index(int64_t length) const { return keys_.negative == "wrap" ? -length : 0; }

  /// A braced list would copy them.
  static Patterns in_order(Tensor data, Tensor indices, Tensor updates) {
    Patterns patterns;
    for (Tensor* each : {&data, &indices, &updates}) patterns.push_back(std::move(*each));
    return patterns;
  }

  /// Valid indices at random, which count from either end if they may.
  Patterns spread_case(const Extents& n, Random& random) const {
    const int64_t length = operators::pattern_length(n.updates, std::min(n.line, kLongestPattern));
    Tensor data = values(n.elements, true, random);
    const int64_t least = least_index(n.axis);
    Tensor indices = indices_drawn(length, [&] { return random.below(n.axis - least) + least; });
    const bool has_few_terms = n.line <= kFewTerms * std::min(n.axis, length);
    return in_order(std::move(data), std::move(indices), values(n.updates, has_few_terms, random));
  }

  /// A few targets in each line take all its updates, and some indices are out of range.
  Patterns crowded_case(const Extents& n, Random& random) const {
    constexpr int64_t kMostTargets = 61;
    constexpr int64_t kUpdatesOfATarget = 4096;
    std::vector<int64_t> few(std::clamp<int64_t>(n.line / kUpdatesOfATarget, 2, kMostTargets));
    for (int64_t& index : few) index = random.below(n.axis);
    // The last would be 0 in a kernel that kept only 32 bits.
    const std::array<int64_t, 3> bad{n.axis, least_index(n.axis) - 1,
                                     keys_.index_dtype == i64 ? int64_t{1} << 48 : n.axis};
    const int64_t length = operators::pattern_length(n.updates);
    const int64_t rarity = std::clamp<int64_t>(length / 2, 4, 1000);
    Tensor data = values(n.elements, true, random);
    Tensor indices = indices_drawn(
        length, [&] { return random.below(rarity) == 0 ? random.pick(bad) : random.pick(few); });
    // A kernel that wraps where it must not lets this update through, and no later one hides it.
    if (least_index(n.axis) == 0 && length > 0)
      indices.set(length - 1, Scalar::of_int(keys_.index_dtype, -1));
    return in_order(std::move(data), std::move(indices), values(n.updates, false, random));
  }

  /// Many updates hide the loss of one: an extreme is reached again, or a sum saturates. Here all
  /// are the identity but the first, the last, and about one for each element.
  Patterns sparse_case(const Extents& n, Random& random) const {
    const int64_t length = operators::pattern_length(n.updates, std::min(n.line, kLongestPattern));
    const Scalar identity = identity_of_values();
    const auto identities = [&](int64_t count) {
      return operators::drawn(keys_.dtype, count, [&] { return identity.bits; });
    };
    Tensor updates = identities(length);
    const auto decide_at = [&](int64_t position) {
      while (updates.get(position) == identity) updates.set(position, value(false, random));
    };
    decide_at(0);
    decide_at((n.updates - 1) % length);
    for (int64_t left = length / (n.line / n.axis); left > 0; --left)
      decide_at(random.below(length));
    // With another period, an update that is repeated goes to another element.
    Tensor indices = indices_drawn(operators::pattern_length(n.updates, length + 1),
                                   [&] { return random.below(n.axis); });
    return in_order(identities(operators::pattern_length(n.elements)), std::move(indices),
                    std::move(updates));
  }

  template <typename Draw>
  Tensor indices_drawn(int64_t length, Draw draw) const {
    return operators::drawn(keys_.index_dtype, length, draw);
  }

  /// Values whose reduction is exact in any order, and changes if one is lost or taken twice. Many
  /// factors must all have the magnitude 1, or some order would overflow. The reference relies on
  /// what they are (references.h).
  Scalar value(bool are_few, Random& random) const {
    const DType type = keys_.dtype;
    const double sign = type != u8 && random.chance(0.5) ? -1 : 1;
    const auto with_sign = [&](auto size) {
      return Scalar::of(type, sign * static_cast<double>(size));
    };
    if (type == DType::kBool) return Scalar::of(type, random.chance(0.5) ? 1 : 0);
    if (keys_.reduce == "add") return with_sign(random.between(1, 2));
    if (keys_.reduce != "mul") return with_sign(random.between(1, kLargestValue));
    if (!is_float(type)) return with_sign(1 + (2 * random.below(2)));
    return with_sign(are_few ? random.pick(std::array{0.5, 2.0}) : 1);
  }

  Tensor values(int64_t elements, bool are_few, Random& random) const {
    return operators::drawn(keys_.dtype, operators::pattern_length(elements),
                            [&] { return value(are_few, random).bits; });
  }

  /// What leaves every `value` as it is. Unlike an infinity, it is a whole number of every type.
  Scalar identity_of_values() const {
    const DType type = keys_.dtype;
    const Op op = operators::Reduction(keys_.reduce, type).op().value();
    if (op == Op::kAdd || op == Op::kMul) return Scalar::of(type, op == Op::kMul ? 1 : 0);
    if (op == Op::kMin) return Scalar::of(type, type == DType::kBool ? 1 : kLargestValue);
    return Scalar::of(type, type == DType::kBool || type == u8 ? 0 : -kLargestValue);
  }

  void write(operators::Design& design) const override {
    const ScatterProblem problem(design, program(), keys_);
    std::span<const ScatterStrategy* const> strategies = kGpuStrategies;
    if (design.target().is_cpu()) strategies = kCpuStrategies;
    std::vector<operators::Design::Option> options;
    for (const ScatterStrategy* strategy : strategies) {
      options.push_back({std::string(strategy->name),
                         strategy->applies == nullptr || strategy->applies(problem),
                         strategy->is_parallel == nullptr || strategy->is_parallel(problem)});
    }
    strategies[design.choose("strategy", options)]->write(problem);
  }

  void write_reference(operators::Design& design) const override {
    operators::write_scatter_reference(design, program(), keys_);
  }

  Scatter keys_;
};

}  // namespace

std::shared_ptr<const Operator> make_scatter(const Workload& workload) {
  return std::make_shared<const ScatterOperator>(workload);
}

}  // namespace tilewright
