#include "search/measure/inputs.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>
#include <utility>

#include "ir/evaluate.h"
#include "ir/tree.h"
#include "support/random.h"

namespace tilewright {
namespace {

/// No count of elements in 64 bits is a multiple of all four.
constexpr std::array<int64_t, 4> kPeriods{65521, 65519, 65497, 65479};

/// What its uses ask of a value, so that the outputs stay finite and varied.
struct Demand {
  bool positive = false;
  /// A maximum or a minimum is taken of it.
  bool varied = false;
  /// It feeds a function that is flat or infinite away from zero.
  bool small = false;
  double scale = 1;

  void add(const Demand& other) {
    positive |= other.positive;
    varied |= other.varied;
    small |= other.small;
    scale = std::min(scale, other.scale);
  }
};

Demand demand_on_operands(const Apply& apply, Demand demand) {
  const auto is_any = [&](std::initializer_list<Op> ops) {
    return std::ranges::find(ops, apply.op) != ops.end();
  };
  const bool is_square = apply.op == Op::kMul && apply.operands[0] == apply.operands[1];
  if (is_square || is_any({Op::kAbs, Op::kExp, Op::kSigmoid})) demand.positive = false;
  if (is_any({Op::kLog, Op::kSqrt, Op::kRsqrt})) demand.positive = true;
  if (is_any({Op::kExp, Op::kTanh, Op::kErf, Op::kSigmoid})) demand.small = true;
  return demand;
}

Demand demand_on_terms(const Block& block, Demand demand) {
  if (!block.combine) return demand;
  demand.varied = block.combine != Op::kAdd;
  if (block.combine == Op::kAdd && std::exchange(demand.small, false)) {
    // A sum of n products grows as the root of n, so each factor takes the fourth root.
    demand.scale = std::min(demand.scale, std::exp2(-(std::ilogb(most_terms(block)) / 4)));
  }
  return demand;
}

void pass_on(const Expr& expr, const Demand& demand, std::vector<Demand>& buffers) {
  if (const auto* access = expr.as<Access>()) {
    buffers[static_cast<size_t>(access->buffer)].add(demand);
  } else if (const auto* where = expr.as<Where>()) {
    pass_on(where->inside, demand, buffers);
    pass_on(where->outside, demand, buffers);
  } else if (const auto* apply = expr.as<Apply>()) {
    const Demand inner = demand_on_operands(*apply, demand);
    for (const Expr& operand : apply->operands) pass_on(operand, inner, buffers);
  }
}

InputStyle style_for(DType type, const Demand& demand) {
  InputStyle style{.most = demand.varied ? 127 : 2,
                   .positive = demand.positive || type == DType::kU8};
  if (is_float(type)) style.step = demand.varied ? demand.scale / 16 : demand.scale;
  return style;
}

double draw_normal(Random& random) {
  const double radius = std::sqrt(-2 * std::log(1 - random.uniform()));
  return radius * std::cos(2 * std::numbers::pi * random.uniform());
}

double draw_for_check(DType type, const InputStyle& style, Random& random) {
  if (type == DType::kBool) return random.chance(0.5) ? 1 : 0;
  // Large multiples are rare: that keeps sums small, and makes maxima differ.
  const auto most = static_cast<double>(style.most);
  const double multiple =
      style.most > 2 ? std::min(most, 1 + std::floor(std::abs(draw_normal(random)) * most / 5))
                     : 1 + static_cast<double>(random.chance(0.25));
  return (style.positive || random.chance(0.5) ? multiple : -multiple) * style.step;
}

int64_t period_for(int64_t elements) {
  if (elements <= kPeriods[0]) return elements;
  return *std::ranges::find_if(kPeriods, [&](int64_t prime) { return elements % prime != 0; });
}

}  // namespace

double most_terms(const Block& block) {
  double terms = 1;
  for (const Iterator& iterator : block.iterators) {
    if (iterator.reduces) terms *= static_cast<double>(iterator.extent.range().max);
  }
  return std::max(terms, 1.0);
}

std::vector<InputStyle> input_styles(const Program& program) {
  std::vector<Demand> demands(program.buffers.size());
  std::vector<BlockSite> blocks = blocks_of(program);
  std::ranges::reverse(blocks);
  for (const BlockSite& block : blocks) {
    const Demand on_result = demands[static_cast<size_t>(block->target.buffer)];
    pass_on(block->value, demand_on_terms(*block, on_result), demands);
  }

  std::vector<InputStyle> styles;
  for (const BufferId input : program.with_role(BufferRole::kInput)) {
    styles.push_back(style_for(program.buffer(input).type, demands[static_cast<size_t>(input)]));
  }
  return styles;
}

std::vector<Tensor> check_patterns(const Program& program, std::span<const int64_t> sizes,
                                   std::uint64_t seed) {
  const std::vector<BufferId> inputs = program.with_role(BufferRole::kInput);
  const std::vector<InputStyle> styles = input_styles(program);
  Random random(seed);
  std::vector<Tensor> patterns;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const DType type = program.buffer(inputs[i]).type;
    const std::vector<int64_t> shape = shape_of(program, inputs[i], sizes);
    const int64_t period =
        period_for(std::accumulate(shape.begin(), shape.end(), int64_t{1}, checked_mul));
    Tensor& pattern = patterns.emplace_back(Tensor::zeros(type, {period}));
    for (int64_t position = 0; position < period; ++position) {
      pattern.set(position, Scalar::of(type, draw_for_check(type, styles[i], random)));
    }
  }
  return patterns;
}

Tensor timing_pattern(DType type, std::uint64_t seed) {
  // Integers get a spread that fills a byte.
  const double deviation = is_float(type) ? 1 : 32;
  const double mean = type == DType::kU8 ? 128 : 0;
  Random random(seed);
  Tensor pattern = Tensor::zeros(type, {kPeriods[0]});
  for (int64_t position = 0; position < kPeriods[0]; ++position) {
    pattern.set(position, Scalar::of(type, mean + (deviation * draw_normal(random))));
  }
  return pattern;
}

}  // namespace tilewright
