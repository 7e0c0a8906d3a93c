#include "search/check/inputs.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <mutex>
#include <numbers>
#include <ranges>
#include <set>
#include <tuple>

#include "ir/arithmetic.h"
#include "ir/tree.h"
#include "search/check/indices.h"
#include "search/check/products.h"
#include "support/random.h"

namespace tilewright {
namespace {

using Values = InputStyle::Values;

/// Products of 1 and 2 add up exactly in f32, if there are no more than this.
constexpr double kExactTerms = 0x1p22;
/// No pattern is thinned to fewer values that are not zero.
constexpr double kFewestInPattern = 8;
constexpr double kWideBinades = 12;

bool is_prime(int64_t number) {
  for (int64_t factor = 2; factor * factor <= number; ++factor) {
    if (number % factor == 0) return false;
  }
  return true;
}

/// Finds inputs whose zeros, all together, make an expression zero: its weights.
class Weights {
 public:
  using Set = std::set<BufferId>;

  explicit Weights(const Statements& statements)
      : statements_(&statements), of_buffer_(statements.program().buffers.size()) {
    for (const BufferId input : statements.program().with_role(BufferRole::kInput)) {
      of_buffer_[Statements::at(input)] = {input};
    }
    for (const BlockPtr& block : statements.all()) {
      if (!block->combine) of_buffer_[Statements::at(block->target.buffer)] = of(block->value);
    }
  }

  /// Empty if it has none.
  Set of(const Expr& expr) const {
    if (const auto* access = expr.as<Access>()) return of_buffer_[Statements::at(access->buffer)];
    if (const auto* where = expr.as<Where>()) return of(where->inside);
    const auto* apply = expr.as<Apply>();
    if (apply == nullptr || expr.type() == DType::kBool) return {};
    const Op op = apply->op;
    if (is_unary_function(op) && arithmetic::elementary(op, 0) != 0) return {};
    if (op == Op::kShiftRight || op == Op::kBitAnd || is_decoding(op)) return {};
    if (op == Op::kPow) {
      const auto* exponent = apply->operands[1].as<Scalar>();
      return exponent != nullptr && exponent->as_double() > 0 ? of(apply->operands[0]) : Set();
    }
    Set first = of(apply->operands[op == Op::kSelect ? 1 : 0]);
    if (apply->operands.size() == 1 || op == Op::kDiv || op == Op::kMod) return first;
    Set last = of(apply->operands.back());
    // Of two factors, the larger has more places for its few values to meet the other's.
    if (op == Op::kMul) return fewest_elements(first) > fewest_elements(last) ? first : last;
    first.merge(last);
    return first;
  }

 private:
  int64_t fewest_elements(const Set& inputs) const {
    const auto elements = [&](BufferId input) { return statements_->elements(input); };
    return inputs.empty() ? 0 : elements(std::ranges::min(inputs, {}, elements));
  }

  const Statements* statements_;
  std::vector<Set> of_buffer_;
};

double draw_normal(Random& random) {
  const double radius = std::sqrt(-2 * std::log(1 - random.uniform()));
  return radius * std::cos(2 * std::numbers::pi * random.uniform());
}

double draw_float_magnitude(DType type, Values values, Random& random) {
  if (values == Values::kWhole) return random.chance(0.25) ? 2 : 1;
  // With a long tail, so that the maxima of long rows differ, and below 16.
  if (values == Values::kPrecise) return 0.125 - std::log(random.uniform() + 2e-7);
  if (byte_size(type) > 1) return std::exp2(kWideBinades * ((2 * random.uniform()) - 1));
  const std::uint64_t largest = Scalar::of(type, std::numeric_limits<double>::infinity()).bits;
  return Scalar{type, 1 + (random.next() % largest)}.as_double();
}

double draw_integer_magnitude(DType type, const InputStyle& style, Random& random) {
  // An i64 stays within what a double holds.
  const int64_t all_bits = type == i64 ? 52 : (8 * byte_size(type)) - (type == u8 ? 0 : 1);
  if (style.values == Values::kWhole) {
    return std::ldexp(random.chance(0.25) ? 2 : 1,
                      std::clamp(style.scale, 0, static_cast<int>(all_bits) - 2));
  }
  int64_t bits = std::clamp<int64_t>(8 + style.scale, 1, all_bits);
  if (style.values == Values::kWide) bits = std::min(random.between(1, 2 * all_bits), all_bits);
  // The last is the least value of a signed type, once it has a sign.
  return static_cast<double>(random.between(1, int64_t{1} << bits));
}

double draw_near(DType type, std::span<const double> constants, Random& random) {
  const double constant = random.pick(constants);
  const double step = is_float(type) && constant != 0 ? constant / 48 : 1;
  return constant + (step * static_cast<double>(random.between(-1, 1)));
}

/// For contents that are no numbers. Exponents lie within `spread` of `middle`.
Scalar draw_code(DType type, Contents contents, int middle, int64_t spread, Random& random) {
  if (contents == Contents::kBitFields)
    return {type, random.next() >> (64 - (8 * byte_size(type)))};
  const int64_t exponent = middle + random.between(-spread, spread);
  return {type, encode(Coding::kE8M0, std::ldexp(1.0F, static_cast<int>(exponent)))};
}

}  // namespace

Contents contents_of(const Program& program, BufferId input) {
  if (program.buffer(input).coding == Coding::kE8M0) return Contents::kExponents;
  if (is_float(program.buffer(input).type) || program.buffer(input).type == DType::kBool) {
    return Contents::kNumbers;
  }
  std::set<BufferId> taken_apart;
  const auto note = [&](const Access& load, const Guard&) { taken_apart.insert(load.buffer); };
  const std::vector<BlockSite> blocks = blocks_of(program);
  for (const BlockSite& block : std::views::reverse(blocks)) {
    const bool is_packing = program.buffer(block->target.buffer).role == BufferRole::kOutput &&
                            is_packed(program.buffer(block->target.buffer).coding);
    if (is_packing) continue;
    if (!block->combine && taken_apart.contains(block->target.buffer))
      for_each_load(block->value, note);
    for_each_part(block->value, [&](const Expr& part) {
      if (part.as<Apply>() != nullptr && part.as<Apply>()->op == Op::kBitAnd)
        for_each_load(part, note);
    });
  }
  return taken_apart.contains(input) ? Contents::kBitFields : Contents::kNumbers;
}

InputSource::InputSource(const Statements& statements, std::uint64_t seed, int64_t period)
    : seed_(seed), period_(period) {
  const std::vector<BufferId> ids = statements.program().with_role(BufferRole::kInput);
  const std::map<BufferId, IndexValues> tables = index_values_of(statements);
  for (const BufferId id : ids) {
    inputs_.push_back({statements.program().buffer(id).type, statements.elements(id), 1,
                       contents_of(statements.program(), id)});
    if (tables.contains(id) && inputs_.back().contents == Contents::kNumbers)
      inputs_.back().indices = tables.at(id);
  }
  const auto has_equal_rows = [&](const Input& input) {
    return input.elements > period_ && input.elements % period_ == 0;
  };
  while (!is_prime(period_) || std::ranges::any_of(inputs_, has_equal_rows)) --period_;

  const Weights weights(statements);
  for (const BlockPtr& block : statements.all()) {
    for_each_part(block->value, [&](const Expr& part) {
      const auto* constant = part.as<Scalar>();
      if (constant == nullptr || !std::isfinite(constant->as_double())) return;
      constants_.insert(constants_.end(),
                        {constant->as_double(), constant->as_double(), -constant->as_double()});
    });
    if (block->combine != Op::kAdd) continue;
    for (const BufferId id : weights.of(block->value)) {
      Input& input = inputs_[std::ranges::find(ids, id) - ids.begin()];
      input.terms = std::max(input.terms, std::min(statements.terms(*block), input.elements));
    }
  }
}

InputStyles InputSource::styles(Values values, double terms) const {
  InputStyles all;
  for (const Input& input : inputs_) {
    const auto count = static_cast<double>(input.terms);
    const auto length = static_cast<double>(std::clamp<int64_t>(input.elements, 1, period_));
    const double density = std::min(1.0, std::max(terms / count, kFewestInPattern / length));
    // Terms of random sign grow as the root of their number, and repetitions of them in full.
    const double growth = std::sqrt(density * count * std::max(1.0, count / length));
    const bool is_scaled = is_float(input.type) && values != Values::kWide;
    all.push_back({values, is_scaled ? -std::ilogb(std::max(growth, 1.0)) : 0, false, density});
  }
  return all;
}

InputStyles InputSource::exact_styles() const { return styles(Values::kWhole, kExactTerms); }

Tensor InputSource::draw(size_t input, const InputStyle& style) const {
  const DType type = inputs_.at(input).type;
  const int64_t elements = inputs_[input].elements;
  Tensor pattern = Tensor::zeros(type, {std::min(elements, period_)});
  Random random(
      Random(seed_ + (input << 16) + (static_cast<size_t>(style.values) << 32) + (style.draw << 36))
          .next());
  if (style.density == 0) return pattern;
  if (const std::optional<IndexValues>& indices = inputs_[input].indices) {
    // Indices have no scale, so another one gives other values.
    Random own(random.next() + static_cast<std::uint64_t>(style.scale));
    draw_indices(pattern, *indices, style, own);
    return pattern;
  }
  const double largest = Scalar::of(type, type == f16 ? 65504 : 0x1p100).as_double();
  const double scale = std::clamp(std::exp2(style.scale), least_normal_of(type), largest / 2);
  for (int64_t position = 0; position < pattern.elements(); ++position) {
    // A kernel is likeliest to lose the first term or the last.
    const bool is_end = position == 0 || position == (elements - 1) % period_;
    if (style.density < 1 && !is_end && !random.chance(style.density)) continue;
    if (const Contents contents = inputs_[input].contents; contents != Contents::kNumbers) {
      const int64_t spread = style.values == Values::kWide ? 12 : 1;
      pattern.set(position, draw_code(type, contents, style.scale, spread, random));
      continue;
    }
    double value = 0;
    if (type == DType::kBool) {
      value = random.chance(0.5) ? 1 : 0;
    } else if (style.values == Values::kNearConstants) {
      value = draw_near(type, constants_, random);
    } else {
      value = is_float(type)
                  ? std::min(draw_float_magnitude(type, style.values, random) * scale, largest)
                  : draw_integer_magnitude(type, style, random);
      if (!style.positive && type != u8 && random.chance(0.5)) value = -value;
    }
    pattern.set(position, Scalar::of(type, value));
  }
  return pattern;
}

Patterns InputSource::draw(const InputStyles& styles) const {
  Patterns patterns;
  for (const InputStyle& style : styles) patterns.push_back(draw(patterns.size(), style));
  return patterns;
}

Tensor timing_pattern(DType type, std::uint64_t seed, Contents contents) {
  // Drawing one takes as long as timing a kernel does.
  static std::mutex mutex;
  static std::map<std::tuple<DType, std::uint64_t, Contents>, Tensor> drawn;
  const std::scoped_lock lock(mutex);
  if (const auto known = drawn.find({type, seed, contents}); known != drawn.end())
    return known->second;

  // Integers get a spread that fills a byte.
  const double deviation = is_float(type) ? 1 : 32;
  const double mean = type == DType::kU8 ? 128 : 0;
  Random random(seed);
  Tensor pattern = Tensor::zeros(type, {InputSource::kLongestPeriod});
  for (int64_t position = 0; position < pattern.elements(); ++position) {
    pattern.set(position, contents == Contents::kNumbers
                              ? Scalar::of(type, mean + (deviation * draw_normal(random)))
                              : draw_code(type, contents, 0, 2, random));
  }
  return drawn[{type, seed, contents}] = std::move(pattern);
}

}  // namespace tilewright
