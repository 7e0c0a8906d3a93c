#pragma once

#include <compare>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "support/math.h"

namespace tilewright {

/// The integers from `min` to `max`, both included.
struct Interval {
  int64_t min = 0;
  int64_t max = 0;

  int64_t count() const { return max - min + 1; }
  bool operator==(const Interval&) const = default;
};

/// A number that this process has not handed out before. Later calls give larger ones.
int64_t fresh_id();

class Index;
struct Lookup;
struct Source;

/// An integer variable with a known range: a loop index, a block iterator or a dynamic size.
/// Copies are the same variable; the name is only for people.
class Var {
 public:
  Var() = default;
  Var(std::string name, Interval range);
  /// A variable that counts from zero to just below `extent`.
  static Var below(std::string name, const Index& extent);

  int64_t id() const;
  const std::string& name() const;
  Interval range() const;
  bool operator==(const Var&) const = default;

 private:
  friend class Index;
  friend struct Term;
  explicit Var(std::shared_ptr<const Source> source) : source_(std::move(source)) {}

  std::shared_ptr<const Source> source_;
};

/// `scale * ((source / lower) % extent)`. The part in parentheses is called a digit.
struct Term {
  static constexpr int64_t kUnbounded = 0;  ///< As an extent: no remainder is taken.

  std::shared_ptr<const Source> source;
  int64_t scale = 1;
  int64_t lower = 1;
  int64_t extent = kUnbounded;

  /// The source, if it is a variable.
  std::optional<Var> var() const;
  /// The source, if it is a sum; else null.
  const Index* sum() const;
  /// The source, if it is a lookup; else null.
  const Lookup* lookup() const;
  /// The source, of any kind.
  Index whole() const;
  Interval digit_range() const;
  bool mentions(const std::function<bool(const Var&)>& wanted) const;
};

/// A constant plus a sum of terms, kept in a normal form: like terms are merged, adjacent digits
/// of one source are joined, and divisions that the ranges decide are carried out. Equal forms have
/// equal values. The converse holds for the sums of digits that splitting and fusing produce, but
/// not for every pair of nested sums.
class Index {
 public:
  Index(int64_t constant = 0) : constant_(constant) {}  // NOLINT(google-explicit-constructor)
  Index(const Var& var);                                // NOLINT(google-explicit-constructor)
  explicit Index(std::vector<Term> terms, int64_t constant = 0);

  const std::vector<Term>& terms() const { return terms_; }
  int64_t constant() const { return constant_; }
  std::optional<int64_t> as_constant() const;
  /// The variable, if this is one and nothing more.
  std::optional<Var> as_var() const;

  /// An interval that holds every value. Exact unless two terms read the same digit.
  Interval range() const;
  /// The largest number known to divide every value; zero for the constant zero.
  int64_t divisor() const;
  bool mentions(const std::function<bool(const Var&)>& wanted) const;
  bool mentions(const Var& var) const;

  Index& operator+=(const Index& other);
  Index& operator*=(int64_t factor);

  friend std::strong_ordering operator<=>(const Index& a, const Index& b);
  friend bool operator==(const Index& a, const Index& b) { return (a <=> b) == 0; }

 private:
  void normalise();

  std::vector<Term> terms_;
  int64_t constant_ = 0;
};

/// An index from data: an element of a table, which is a global buffer of integers. It saturates to
/// its source's range, and is that range's least value where the indices lie outside the table. So
/// it may be evaluated anywhere, and no data can take it beyond what the analyses assume.
struct Lookup {
  /// The number of the table's buffer, and its name for people.
  int table = 0;
  std::string name;
  std::vector<Index> indices;
};

/// What a term takes a digit of: a variable, a lookup, or a sum that could not be taken apart.
struct Source {
  int64_t id = 0;  ///< Zero unless it is a variable.
  std::string name;
  Interval range;
  Index sum;
  std::optional<Lookup> lookup;
};

Index look_up(Lookup lookup, Interval range);
bool has_lookup(const Index& index);
/// Visits those within a lookup's own indices too, before it.
void for_each_lookup(const Index& index, const std::function<void(const Lookup&)>& visit);
using LookupRewriter = std::function<Index(const Lookup&, Interval range)>;
/// Replaces the outermost lookups.
Index replace_lookups(const Index& index, const LookupRewriter& replace);
/// Gives every lookup the table that `renumber` makes of its own.
Index with_tables(const Index& index, const std::function<int(int)>& renumber);

Index operator+(Index a, const Index& b);
Index operator-(Index a, const Index& b);
Index operator*(Index a, int64_t factor);
/// Division by a positive constant, rounding down, and its remainder.
Index operator/(const Index& a, int64_t divisor);
Index operator%(const Index& a, int64_t divisor);
Index ceil_div(const Index& a, int64_t divisor);
/// `(a / lower) % extent`, where the extent may be Term::kUnbounded.
Index digit(const Index& a, int64_t lower, int64_t extent);

/// Replacements for variables, applied all at once.
class Substitution {
 public:
  Substitution() = default;
  Substitution(const Var& var, Index value) { set(var, std::move(value)); }

  void set(const Var& var, Index value);
  const Index* find(const Var& var) const;
  Index operator()(const Index& index) const;
  std::vector<Index> operator()(const std::vector<Index>& indices) const;

 private:
  std::vector<std::pair<Var, Index>> entries_;
};

/// The terms of an index that mention no `inner` variable, with the constant; and the others.
struct Separated {
  Index outer;
  Index inner;
};
Separated separate(const Index& index, const std::function<bool(const Var&)>& inner);

/// With no data at hand, a lookup counts as the middle of its range.
int64_t evaluate(const Index& index, const std::function<int64_t(const Var&)>& value_of);

/// Gives a variable its printed name. An empty one takes the variable's own.
using VarNamer = std::function<std::string(const Var&)>;
/// In the syntax of the expression language, largest steps first: `256 * ti + t / 4 % 8 + 1`.
std::string to_string(const Index& index, const VarNamer& namer = {});

}  // namespace tilewright
