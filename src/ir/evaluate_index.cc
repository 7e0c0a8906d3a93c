#include "ir/evaluate_index.h"

#include <algorithm>
#include <array>
#include <limits>
#include <numeric>

#include "support/map_to_vector.h"

namespace tilewright::evaluator {
namespace {

void add_scaled(Interval& total, Interval part, int64_t scale) {
  total.min += scale * (scale > 0 ? part.min : part.max);
  total.max += scale * (scale > 0 ? part.max : part.min);
}

}  // namespace

Lanes first_lanes(int64_t count) {
  static constexpr auto kAll = [] {
    std::array<Lane, kMaxLanes> lanes{};
    std::iota(lanes.begin(), lanes.end(), 0);
    return lanes;
  }();
  return {kAll.data(), static_cast<size_t>(count)};
}

int64_t LaneIndex::Digit::wrap(int64_t quotient) const {
  return extent == Term::kUnbounded ? quotient : floor_mod(quotient, extent);
}

Interval LaneIndex::Digit::range() const {
  const Interval whole = source.range();
  const Interval quotient{floor_div(whole.min, lower), floor_div(whole.max, lower)};
  const Interval wrapped{wrap(quotient.min), wrap(quotient.max)};
  return wrapped.count() == quotient.count() ? wrapped : Interval{0, extent - 1};
}

LaneIndex::LaneIndex(int64_t constant) : constant_(constant) {}
LaneIndex::LaneIndex(const Counter* counter) : multiples_{{counter, 1}} {}

LaneIndex::LaneIndex(const Tensor* table, std::vector<LaneIndex> indices, Interval range)
    : table_(table), indices_(std::move(indices)), limits_(range) {}

void LaneIndex::add(const LaneIndex& other, int64_t scale, int64_t lower, int64_t extent) {
  if (lower != 1 || extent != Term::kUnbounded || other.table_ != nullptr) {
    digits_.push_back({other, scale, lower, extent});
    return;
  }
  constant_ += other.constant_ * scale;
  for (const Multiple& part : other.multiples_) {
    multiples_.push_back({part.counter, part.scale * scale});
  }
  for (const Digit& part : other.digits_) {
    digits_.push_back({part.source, part.scale * scale, part.lower, part.extent});
  }
}

Interval LaneIndex::range() const {
  if (table_ != nullptr) return limits_;
  Interval total{constant_, constant_};
  for (const Multiple& part : multiples_) add_scaled(total, part.counter->values, part.scale);
  for (const Digit& part : digits_) add_scaled(total, part.range(), part.scale);
  return total;
}

void LaneIndex::tabulate(int64_t lanes) {
  steps_.assign(lanes, 0);
  for (const auto& [counter, scale] : multiples_) {
    if (counter->extent == 1) continue;
    for (int64_t start = 0, value = 0; start < lanes; start += counter->period) {
      const int64_t end = std::min(start + counter->period, lanes);
      for (int64_t lane = start; lane < end; ++lane) steps_[lane] += scale * value;
      if (++value == counter->extent) value = 0;
    }
  }
}

LaneValues LaneIndex::looked_up(Lanes lanes) {
  constexpr int64_t kOutside = -1;
  offsets_.assign(kMaxLanes, 0);
  for (size_t axis = 0; axis < indices_.size(); ++axis) {
    const LaneValues at = indices_[axis].values(lanes);
    const int64_t extent = table_->shape[axis];
    for (const Lane lane : lanes) {
      const bool is_inside = offsets_[lane] != kOutside && at[lane] >= 0 && at[lane] < extent;
      offsets_[lane] = is_inside ? (offsets_[lane] * extent) + at[lane] : kOutside;
    }
  }
  for (const Lane lane : lanes) {
    int64_t& value = offsets_[lane];
    if (value == kOutside) {
      value = limits_.min;
      continue;
    }
    const int64_t held = table_->get(value).as_int();
    value = std::clamp(table_->type == DType::kBool ? std::min<int64_t>(held, 1) : held,
                       limits_.min, limits_.max);
  }
  return {0, offsets_.data()};
}

LaneValues LaneIndex::values(Lanes lanes) {
  if (table_ != nullptr) return looked_up(lanes);
  if (lanes.back() >= steps_.size()) tabulate(lanes.back() + 1);
  LaneValues result{constant_, steps_.data()};
  for (const Multiple& part : multiples_) result.base += part.scale * part.counter->values.min;
  for (Digit& part : digits_) {
    if (const Interval digits = part.range(); digits.count() == 1) {
      result.base += part.scale * digits.min;
      continue;
    }
    offsets_.resize(steps_.size());
    const LaneValues source = part.source.values(lanes);
    for (const Lane lane : lanes) {
      offsets_[lane] =
          result.offsets[lane] + part.scale * part.wrap(floor_div(source[lane], part.lower));
    }
    result.offsets = offsets_.data();
  }
  return result;
}

const LaneIndex& Bindings::find(const Var& var) const {
  const auto found = std::ranges::find(entries_, var, &std::pair<Var, LaneIndex>::first);
  if (found == entries_.end()) fail<Bug>("the variable {} is not in scope", var.name());
  return found->second;
}

LaneIndex Bindings::operator()(const Index& index) const {
  LaneIndex total(index.constant());
  for (const Term& term : index.terms()) {
    if (const std::optional<Var> var = term.var()) {
      total.add(find(*var), term.scale, term.lower, term.extent);
    } else if (const Lookup* lookup = term.lookup()) {
      const LaneIndex element(tables_.at(lookup->table),
                              map_to_vector(lookup->indices, std::cref(*this)), term.source->range);
      total.add(element, term.scale, term.lower, term.extent);
    } else {
      total.add((*this)(*term.sum()), term.scale, term.lower, term.extent);
    }
  }
  return total;
}

void LaneFilter::require_within(LaneIndex index, int64_t extent) {
  conditions_.emplace_back(std::move(index), extent);
}

void LaneFilter::require_all(const Guard& guard, const Bindings& bindings) {
  for (const Index& condition : guard.conditions()) {
    require_within(bindings(condition), std::numeric_limits<int64_t>::max());
  }
}

Lanes LaneFilter::operator()(Lanes lanes) {
  for (auto& [index, extent] : conditions_) {
    const Interval range = index.range();
    if (range.min >= 0 && range.max < extent) continue;
    if (lanes.empty() || range.max < 0 || range.min >= extent) return {};
    const LaneValues values = index.values(lanes);
    kept_.resize(kMaxLanes);
    size_t count = 0;
    for (const Lane lane : lanes) {
      if (values[lane] >= 0 && values[lane] < extent) kept_[count++] = lane;
    }
    lanes = {kept_.data(), count};
  }
  return lanes;
}

}  // namespace tilewright::evaluator
