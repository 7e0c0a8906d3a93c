#include "index/index.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <numeric>
#include <tuple>

namespace tilewright {
namespace {

std::strong_ordering compare_sources(const Source& a, const Source& b) {
  if (&a == &b) return std::strong_ordering::equal;
  if (a.id != 0 || b.id != 0) return a.id <=> b.id;
  if (!a.lookup && !b.lookup) return a.sum <=> b.sum;
  if (!a.lookup || !b.lookup) return a.lookup.has_value() <=> b.lookup.has_value();
  return std::tie(a.lookup->table, a.range.min, a.range.max, a.lookup->indices) <=>
         std::tie(b.lookup->table, b.range.min, b.range.max, b.lookup->indices);
}

std::strong_ordering compare_digits(const Term& a, const Term& b) {
  if (const auto order = compare_sources(*a.source, *b.source); order != 0) return order;
  if (a.lower != b.lower) return a.lower <=> b.lower;
  return a.extent <=> b.extent;
}

Interval quotient_range(const Term& term) {
  const Interval range = term.source->range;
  return {floor_div(range.min, term.lower), floor_div(range.max, term.lower)};
}

bool is_whole(const Term& term) { return term.lower == 1 && term.extent == Term::kUnbounded; }

/// Rewrites one term in place to its simplest form. What leaves it goes to `terms` and `constant`.
void simplify(Term& term, std::vector<Term>& spilled, int64_t& constant) {
  if (term.extent != Term::kUnbounded) {
    const Interval range = quotient_range(term);
    const int64_t lap = floor_div(range.min, term.extent);
    if (term.extent == 1) {
      term.scale = 0;
    } else if (lap == floor_div(range.max, term.extent)) {
      constant = checked_add(constant, checked_mul(-term.scale, checked_mul(lap, term.extent)));
      term.extent = Term::kUnbounded;
    }
  }
  if (const Index* sum = term.sum(); sum != nullptr && is_whole(term)) {
    for (Term part : sum->terms()) {
      part.scale = checked_mul(part.scale, term.scale);
      spilled.push_back(std::move(part));
    }
    constant = checked_add(constant, checked_mul(sum->constant(), term.scale));
    term.scale = 0;
  } else if (const Interval range = term.digit_range(); !is_whole(term) && range.count() == 1) {
    // A whole variable stays even if it has one value: it tells which axis an iterator indexes.
    constant = checked_add(constant, checked_mul(term.scale, range.min));
    term.scale = 0;
  }
}

void merge_like_terms(std::vector<Term>& terms) {
  std::ranges::sort(terms, [](const Term& a, const Term& b) { return compare_digits(a, b) < 0; });
  for (size_t i = 1; i < terms.size(); ++i) {
    if (compare_digits(terms[i - 1], terms[i]) != 0) continue;
    terms[i].scale = checked_add(terms[i].scale, std::exchange(terms[i - 1].scale, 0));
  }
  std::erase_if(terms, [](const Term& term) { return term.scale == 0; });
}

/// Joins one pair such as `x % 4 + 4 * (x / 4 % 8)` into `x % 32`, if there is one.
bool join_digits(std::vector<Term>& terms) {
  for (auto low = terms.begin(); low != terms.end(); ++low) {
    if (low->extent == Term::kUnbounded) continue;
    for (auto high = low + 1; high != terms.end(); ++high) {
      if (compare_sources(*low->source, *high->source) != 0) break;
      if (high->lower != checked_mul(low->lower, low->extent)) continue;
      if (high->scale != checked_mul(low->scale, low->extent)) continue;
      low->extent = checked_mul(low->extent, high->extent);
      terms.erase(high);
      return true;
    }
  }
  return false;
}

}  // namespace

int64_t fresh_id() {
  static std::atomic<int64_t> last = 0;
  return last.fetch_add(1, std::memory_order_relaxed) + 1;
}

Var::Var(std::string name, Interval range)
    : source_(std::make_shared<const Source>(Source{fresh_id(), std::move(name), range})) {}

Var Var::below(std::string name, const Index& extent) {
  return {std::move(name), {0, std::max<int64_t>(extent.range().max - 1, 0)}};
}

int64_t Var::id() const { return source_->id; }
const std::string& Var::name() const { return source_->name; }
Interval Var::range() const { return source_->range; }

std::optional<Var> Term::var() const {
  if (source->id == 0) return std::nullopt;
  return Var(source);
}

const Index* Term::sum() const {
  return source->id == 0 && !source->lookup ? &source->sum : nullptr;
}

const Lookup* Term::lookup() const { return source->lookup ? &*source->lookup : nullptr; }

Index Term::whole() const { return sum() != nullptr ? *sum() : Index({Term{source}}); }

Interval Term::digit_range() const {
  return extent == kUnbounded ? quotient_range(*this) : Interval{0, extent - 1};
}

bool Term::mentions(const std::function<bool(const Var&)>& wanted) const {
  if (source->id != 0) return wanted(Var(source));
  if (!source->lookup) return source->sum.mentions(wanted);
  return std::ranges::any_of(source->lookup->indices,
                             [&](const Index& index) { return index.mentions(wanted); });
}

Index::Index(const Var& var) : terms_{Term{var.source_}} {}

Index::Index(std::vector<Term> terms, int64_t constant)
    : terms_(std::move(terms)), constant_(constant) {
  normalise();
}

void Index::normalise() {
  // Most indices are this simple.
  if (terms_.empty()) return;
  if (const Term& only = terms_[0];
      terms_.size() == 1 && only.scale != 0 && is_whole(only) && only.sum() == nullptr) {
    return;
  }
  do {
    std::vector<Term> spilled;
    for (Term& term : terms_) simplify(term, spilled, constant_);
    terms_.insert(terms_.end(), spilled.begin(), spilled.end());
    merge_like_terms(terms_);
  } while (join_digits(terms_));
}

std::optional<int64_t> Index::as_constant() const {
  if (!terms_.empty()) return std::nullopt;
  return constant_;
}

std::optional<Var> Index::as_var() const {
  if (constant_ != 0 || terms_.size() != 1) return std::nullopt;
  if (terms_[0].scale != 1 || !is_whole(terms_[0])) return std::nullopt;
  return terms_[0].var();
}

Interval Index::range() const {
  Interval total{constant_, constant_};
  for (const Term& term : terms_) {
    const Interval digits = term.digit_range();
    const int64_t first = checked_mul(digits.min, term.scale);
    const int64_t last = checked_mul(digits.max, term.scale);
    total.min = checked_add(total.min, std::min(first, last));
    total.max = checked_add(total.max, std::max(first, last));
  }
  return total;
}

int64_t Index::divisor() const {
  int64_t common = std::abs(constant_);
  for (const Term& term : terms_) {
    if (term.digit_range() != Interval{0, 0}) common = std::gcd(common, term.scale);
  }
  return common;
}

bool Index::mentions(const std::function<bool(const Var&)>& wanted) const {
  return std::ranges::any_of(terms_, [&](const Term& term) { return term.mentions(wanted); });
}

bool Index::mentions(const Var& var) const {
  return std::ranges::any_of(terms_, [&](const Term& term) {
    if (term.source->id != 0) return term.source == var.source_;
    if (!term.source->lookup) return term.source->sum.mentions(var);
    return std::ranges::any_of(term.source->lookup->indices,
                               [&](const Index& index) { return index.mentions(var); });
  });
}

Index& Index::operator+=(const Index& other) {
  if (this == &other) return *this *= 2;
  constant_ = checked_add(constant_, other.constant_);
  if (other.terms_.empty()) return *this;
  const bool was_constant = terms_.empty();
  terms_.insert(terms_.end(), other.terms_.begin(), other.terms_.end());
  if (!was_constant) normalise();
  return *this;
}

Index& Index::operator*=(int64_t factor) {
  constant_ = checked_mul(constant_, factor);
  if (factor == 0) terms_.clear();
  for (Term& term : terms_) term.scale = checked_mul(term.scale, factor);
  return *this;
}

std::strong_ordering operator<=>(const Index& a, const Index& b) {
  if (a.terms_.size() != b.terms_.size()) return a.terms_.size() <=> b.terms_.size();
  for (size_t i = 0; i < a.terms_.size(); ++i) {
    if (const auto order = compare_digits(a.terms_[i], b.terms_[i]); order != 0) return order;
    if (a.terms_[i].scale != b.terms_[i].scale) return a.terms_[i].scale <=> b.terms_[i].scale;
  }
  return a.constant_ <=> b.constant_;
}

Index operator+(Index a, const Index& b) {
  a += b;
  return a;
}

Index operator-(Index a, const Index& b) {
  // Negating in place spares a copy of `b`.
  a *= -1;
  a += b;
  a *= -1;
  return a;
}

Index operator*(Index a, int64_t factor) {
  a *= factor;
  return a;
}

void Substitution::set(const Var& var, Index value) {
  ensure(find(var) == nullptr, "a variable has one replacement");
  entries_.emplace_back(var, std::move(value));
}

const Index* Substitution::find(const Var& var) const {
  const auto found = std::ranges::find(entries_, var, &std::pair<Var, Index>::first);
  return found == entries_.end() ? nullptr : &found->second;
}

Index Substitution::operator()(const Index& index) const {
  const auto replaced = [this](const Var& var) { return find(var) != nullptr; };
  if (!index.mentions(replaced)) return index;
  std::vector<Term> terms;
  terms.reserve(2 * index.terms().size());
  int64_t constant = index.constant();
  for (const Term& term : index.terms()) {
    if (!term.mentions(replaced)) {
      terms.push_back(term);
      continue;
    }
    const std::optional<Var> var = term.var();
    const auto add = [&](const Index& value) {
      for (const Term& part : value.terms()) {
        terms.emplace_back(part).scale = checked_mul(part.scale, term.scale);
      }
      constant = checked_add(constant, checked_mul(value.constant(), term.scale));
    };
    if (const Lookup* lookup = term.lookup()) {
      const Lookup moved{lookup->table, lookup->name, (*this)(lookup->indices)};
      add(digit(look_up(moved, term.source->range), term.lower, term.extent));
    } else if (!var) {
      add(digit((*this)(*term.sum()), term.lower, term.extent));
    } else if (is_whole(term)) {
      add(*find(*var));
    } else {
      add(digit(*find(*var), term.lower, term.extent));
    }
  }
  return Index(std::move(terms), constant);
}

std::vector<Index> Substitution::operator()(const std::vector<Index>& indices) const {
  std::vector<Index> results;
  results.reserve(indices.size());
  for (const Index& index : indices) results.push_back((*this)(index));
  return results;
}

Separated separate(const Index& index, const std::function<bool(const Var&)>& inner) {
  std::vector<Term> outside;
  std::vector<Term> inside;
  for (const Term& term : index.terms()) (term.mentions(inner) ? inside : outside).push_back(term);
  return {Index(std::move(outside), index.constant()), Index(std::move(inside))};
}

int64_t evaluate(const Index& index, const std::function<int64_t(const Var&)>& value_of) {
  int64_t total = index.constant();
  for (const Term& term : index.terms()) {
    const std::optional<Var> var = term.var();
    int64_t value = std::midpoint(term.source->range.min, term.source->range.max);
    if (term.lookup() == nullptr) value = var ? value_of(*var) : evaluate(*term.sum(), value_of);
    value = floor_div(value, term.lower);
    if (term.extent != Term::kUnbounded) value = floor_mod(value, term.extent);
    total += value * term.scale;
  }
  return total;
}

}  // namespace tilewright
