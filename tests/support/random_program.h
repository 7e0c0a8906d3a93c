// A seeded generator of small programs that nobody would write: contractions with permuted, strided
// and padded indices, prologues, epilogues, windows, chained reductions and several outputs; and,
// if it is asked to, indices from data.
#pragma once

#include <algorithm>
#include <array>
#include <string>
#include <utility>
#include <vector>

#include "support/math.h"
#include "support/random.h"
#include "support/text.h"

namespace tilewright::testing {

struct RandomProgram {
  std::string text;
  /// A value for the ranged size, if it has one.
  std::vector<int64_t> sizes;
};

class ProgramGenerator {
 public:
  explicit ProgramGenerator(Random& random, bool gathers = false)
      : random_(random), gathers_(gathers) {}

  RandomProgram generate() {
    if (random_.chance(0.15)) {
      program_.text += "allow " + one_of({"tf32", "f16_sums", "fp8_sums"}) + "\n";
    }
    const int64_t stages = random_.between(1, 4);
    is_last_ = stages == 1;
    Value value = random_.chance(0.55) ? contraction() : next_stage(first_input());
    for (int64_t stage = 2; stage <= stages; ++stage) {
      is_last_ = stage == stages;
      value = next_stage(value);
    }
    return program_;
  }

 private:
  /// The most iterations of one statement.
  static constexpr int64_t kBudget = 12000;

  struct Axis {
    std::string name;
    std::string extent;
    int64_t most = 0;
  };
  using Axes = std::vector<Axis>;

  struct Value {
    std::string name;
    Axes axes;

    std::string element() const { return fmt::format("{}[{}]", name, join(axes, ", ", name_of)); }
  };

  static std::string name_of(const Axis& axis) { return axis.name; }
  static std::string declared(const Axes& axes) {
    return join(axes, ", ", [](const Axis& axis) { return axis.name + ": " + axis.extent; });
  }
  static int64_t volume(const Axes& axes) {
    int64_t points = 1;
    for (const Axis& axis : axes) points *= axis.most;
    return points;
  }
  static Axes both(Axes first, const Axes& second) {
    first.insert(first.end(), second.begin(), second.end());
    return first;
  }

  std::string one_of(std::initializer_list<const char*> words) { return random_.pick(words); }
  std::string fresh(const char* stem) { return stem + std::to_string(names_++); }
  std::string any_type() {
    return one_of({"f16", "f16", "f16", "bf16", "f32", "f32", "i8", "u8", "i32", "e4m3", "e5m2"});
  }

  Axes shuffled(Axes axes, double probability) {
    if (!random_.chance(probability)) return axes;
    for (int64_t i = std::ssize(axes); i > 1; --i) std::swap(axes[i - 1], axes[random_.below(i)]);
    return axes;
  }

  /// Splits the axes in two at random, keeping their order.
  std::pair<Axes, Axes> parted(const Axes& axes) {
    std::pair<Axes, Axes> parts;
    for (const Axis& axis : axes)
      (random_.chance(0.5) ? parts.first : parts.second).push_back(axis);
    return parts;
  }

  /// New axes, which use up their share of `room`.
  Axes new_axes(int64_t count, int64_t longest, int64_t& room) {
    Axes axes;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t limit = std::min(longest, room);
      int64_t most = random_.between(1, random_.chance(0.2) ? std::min<int64_t>(limit, 3) : limit);
      if (most > 8 && random_.chance(0.6)) most -= most % 8;
      room /= most;
      axes.push_back({fresh("i"), std::to_string(most), most});
      if (most == 1 || !program_.sizes.empty() || !random_.chance(0.03)) continue;
      program_.text += fmt::format("size M in 1..{}\n", most);
      program_.sizes = {random_.between(1, most)};
      axes.back().extent = "M";
    }
    return axes;
  }

  Value input(const std::string& type, const Axes& axes) {
    const Value value{fresh("X"), axes};
    program_.text += fmt::format("input {}: {}[{}]{}\n", value.name, type,
                                 join(axes, ", ", [](const Axis& axis) { return axis.extent; }),
                                 strides_for(axes));
    return value;
  }

  /// Usually none. Else the rows get a pitch, and perhaps the axes another order.
  std::string strides_for(const Axes& axes) {
    if (axes.empty() || !random_.chance(0.12)) return "";
    std::vector<int64_t> strides(axes.size());
    const bool reversed = random_.chance(0.3);
    int64_t span = 1;
    for (size_t i = 0; i < axes.size(); ++i) {
      const size_t axis = reversed ? i : axes.size() - 1 - i;
      strides[axis] = span;
      span = round_up(span * axes[axis].most, random_.pick(std::array{1, 2, 8}));
    }
    return " strides [" + join(strides, ", ", [](int64_t n) { return std::to_string(n); }) + "]";
  }

  Value define(const Axes& axes, const std::string& right, bool is_output, std::string type = "") {
    const Value value{fresh("T"), axes};
    const std::string strides = is_output ? strides_for(axes) : "";
    if (type.empty()) type = random_.chance(0.5) ? "f32" : any_type();
    program_.text += fmt::format("{} {}: {}[{}]{} = {}\n", is_output ? "output" : "let", value.name,
                                 type, declared(axes), strides, right);
    return value;
  }

  Value result(const Axes& axes, const std::string& right) {
    return define(axes, right, is_last_ || random_.chance(0.15));
  }

  Value first_input() {
    int64_t room = kBudget / 2;
    const Axes last = new_axes(1, random_.pick(std::array{40, 40, 300, 5000}), room);
    return input(any_type(), shuffled(both(new_axes(random_.below(3), 24, room), last), 0.2));
  }

  /// An element of a new table along `axes`, which is an input or is computed from one.
  std::string table_element(Axes axes) {
    if (random_.chance(0.1))
      return define(axes, table_element(axes) + " % 5", false, "i32").element();
    if (!axes.empty() && random_.chance(0.25)) axes.back().name += one_of({" / 2", " / 8"});
    return input(one_of({"i32", "i32", "i32", "i8", "u8"}), axes).element();
  }

  /// Has data choose along one of the `stored` axes. The table's own axes are among `axes`.
  void gather_along(Axes& stored, const Axes& axes) {
    const int64_t place = random_.below(std::ssize(stored));
    const Axis axis = stored[place];
    const Axes others = random_.chance(0.7) ? Axes{} : parted(axes).first;
    const int64_t count = random_.between(1, 20);
    const auto chosen = [&](std::string index) {
      return Axis{std::move(index), std::to_string(count), count};
    };
    const int64_t kind = random_.below(10);
    if (kind == 0) {
      stored[place].name += " + " + table_element(others);
    } else if (kind == 1) {
      stored.insert(stored.begin(), chosen(table_element(others)));
    } else if (kind <= 3) {
      const int64_t page = random_.pick(std::array{2, 8, 16});
      const Axis pages{fmt::format("({}) / {}", axis.name, page), axis.extent, axis.most};
      stored[place] = {fmt::format("({}) % {}", axis.name, page), std::to_string(page), page};
      stored.insert(stored.begin(), chosen(input("i32", {pages}).element()));
    } else if (kind == 4) {
      stored[place] = chosen(input("i64", {chosen(table_element({axis}))}).element());
    } else if (kind == 5) {
      stored[place] = chosen(input("i64", {axis}).element());
    } else {
      stored[place] = chosen(table_element(kind == 6 ? axes : Axes{axis}));
    }
  }

  /// A read of a new input along `axes`, some of them indexed oddly. An axis of `windows` slides
  /// along one of those.
  std::string operand(const std::string& type, const Axes& axes, Axes windows = {}) {
    Axes stored = shuffled(axes, 0.4);
    if (gathers_ && !stored.empty() && random_.chance(0.5)) {
      gather_along(stored, axes);
      return fmt::format("pad({}, {})", input(type, both(stored, windows)).element(),
                         one_of({"0", "0", "0", "1"}));
    }
    bool is_padded = false;
    for (Axis& axis : stored) {
      const int64_t oddity = random_.below(25);
      if (oddity <= 1) {
        axis = {"2 * " + axis.name, "2 * " + axis.extent, 2 * axis.most};
      } else if (oddity == 2) {
        axis.name += " - 1";
        is_padded = true;
      } else if (oddity == 3) {
        axis.name = axis.extent + " - 1 - " + axis.name;
      } else if (oddity == 4) {
        axis.name += " / 2";
      }
      if (windows.empty() || random_.chance(0.3)) continue;
      axis.name += " + " + windows.back().name + " - 1";
      windows.pop_back();
      is_padded = true;
    }
    const std::string element = input(type, both(stored, windows)).element();
    return is_padded ? "pad(" + element + ", 0)" : element;
  }

  /// Perhaps with a prologue, in place or in a `let` of its own.
  std::string factor(const std::string& type, const Axes& axes, const Axes& windows = {}) {
    std::string element = operand(type, axes, windows);
    if (!random_.chance(0.2)) return element;
    const std::string prologue =
        fmt::format(fmt::runtime(one_of({"relu({})", "({} + 1)", "abs({})", "(2 * {})"})), element);
    if (random_.chance(0.5)) return fmt::format("{}({})", type, prologue);
    return define(both(axes, windows), prologue, /*is_output=*/false).element();
  }

  Value contraction() {
    const std::string first = random_.chance(0.3) ? one_of({"f16", "bf16", "i8"}) : any_type();
    const std::string second = random_.chance(0.8) ? first : any_type();
    int64_t room = kBudget;
    const Axes windows = new_axes(random_.pick(std::array{0, 0, 0, 1, 2}), 3, room);
    const Axes batch = new_axes(random_.chance(0.2) ? 1 : 0, 8, room);
    const Axes terms = new_axes(windows.empty() || random_.chance(0.7) ? 1 : 0,
                                random_.pick(std::array{24, 40, 72, 300}), room);
    const Axes columns = new_axes(random_.pick(std::array{0, 1, 1, 1, 1, 2}), 24, room);
    const Axes rows = new_axes(random_.between(1, 2), 40, room);
    const std::string a = factor(first, both(both(batch, rows), terms), windows);
    const std::string b = factor(second, both(both(batch, columns), both(windows, terms)));
    return result(shuffled(both(both(batch, rows), columns), 0.25),
                  fmt::format("sum({}) {} * {}", declared(both(windows, terms)), a, b));
  }

  /// Reorders the value along one axis, picks one element of each row, or masks by a length.
  Value lookup_stage(const Value& value) {
    Value read = value;
    const int64_t place = random_.below(std::ssize(value.axes));
    Axes others = value.axes;
    others.erase(others.begin() + place);
    const int64_t kind = random_.below(3);
    if (kind == 0) {
      const std::string length = table_element(parted(others).first);
      return result(value.axes, fmt::format("select({} {} {}, {}, 0)", value.axes[place].name,
                                            one_of({"<", "<=", ">="}), length, value.element()));
    }
    read.axes[place].name = table_element(kind == 1 ? Axes{value.axes[place]} : others);
    const std::string picked = "pad(" + read.element() + ", 0)";
    if (kind == 1) return result(value.axes, picked);
    const Value total = define(
        others, fmt::format("sum({}) {}", declared({value.axes[place]}), value.element()), false);
    return result(others, total.element() + " - " + picked);
  }

  Value next_stage(const Value& value) {
    if (gathers_ && !value.axes.empty() && random_.chance(0.3)) return lookup_stage(value);
    const int64_t kind = value.axes.empty() ? 0 : random_.below(10);
    if (kind < 4) return epilogue(value);
    if (kind < 6) return reduction(value, is_last_ || random_.chance(0.15));
    if (kind < 8) return normalisation(value);
    return kind == 8 ? window(value) : projection(value);
  }

  Value epilogue(const Value& value) {
    std::string right = value.element();
    for (int64_t steps = random_.between(1, 3); steps > 0; --steps) {
      const int64_t kind = random_.below(4);
      if (kind == 0) {
        right = fmt::format("{}({})", one_of({"relu", "abs", "-"}), right);
        continue;
      }
      const std::string type = any_type();
      const std::string other = operand(type, kind == 1 ? value.axes : parted(value.axes).first);
      right = fmt::format(fmt::runtime(one_of({"({} + {})", "({} * {})", "max({}, {})"})), right,
                          other);
    }
    // Functions come last: what they round differently must not be magnified.
    if (is_last_ && random_.chance(0.3)) {
      const std::string function = one_of(
          {"gelu({})", "silu({})", "tanh({})", "sigmoid({})", "floor({})", "sin({})", "cos({})",
           "exp2(min({}, 8))", "expm1(min({}, 8))", "log1p(abs({}))", "pow(abs({}), 0.75)"});
      right = fmt::format(fmt::runtime(function), right);
    }
    if (random_.chance(0.2)) define(value.axes, value.element() + " + 1", /*is_output=*/true);
    return result(shuffled(value.axes, 0.2), right);
  }

  /// Over the last axis, or over any of them.
  Value reduction(const Value& value, bool is_output) {
    auto [kept, reduced] = parted(value.axes);
    if (reduced.empty() || random_.chance(0.5)) {
      kept.assign(value.axes.begin(), value.axes.end() - 1);
      reduced = {value.axes.back()};
    }
    return define(kept,
                  fmt::format("{}({}) {}", one_of({"sum", "sum", "amax", "amin"}),
                              declared(reduced), value.element()),
                  is_output);
  }

  /// A reduction whose result goes back to each of its terms.
  Value normalisation(const Value& value) {
    Value summary = reduction(value, random_.chance(0.15));
    if (random_.chance(0.3)) {
      summary = define(summary.axes, summary.element() + " * 0.5", random_.chance(0.15));
    }
    return result(value.axes, value.element() + " - " + summary.element());
  }

  Value window(const Value& value) {
    Value read = value;
    Axes windows;
    for (Axis& axis : read.axes) {
      if (!windows.empty() && (random_.chance(0.5) || volume(value.axes) > kBudget / 9)) continue;
      const int64_t size = random_.between(2, 3);
      windows.push_back({fresh("r"), std::to_string(size), size});
      axis.name = one_of({"", "", "2 * "}) + axis.name + " + " + windows.back().name + " - 1";
    }
    const std::string term = "pad(" + read.element() + ", 0)";
    if (random_.chance(0.5)) {
      return result(value.axes, fmt::format("amax({}) {}", declared(windows), term));
    }
    const std::string weight = operand(any_type(), both(windows, {value.axes.back()}));
    return result(value.axes, fmt::format("sum({}) {} * {}", declared(windows), term, weight));
  }

  /// The next layer: a contraction of the last axis.
  Value projection(const Value& value) {
    int64_t room = std::max<int64_t>(kBudget / volume(value.axes), 1);
    const Axes columns = new_axes(1, 24, room);
    const std::string weight = operand(any_type(), both(columns, {value.axes.back()}));
    return result(
        both({value.axes.begin(), value.axes.end() - 1}, columns),
        fmt::format("sum({}) {} * {}", declared({value.axes.back()}), value.element(), weight));
  }

  Random& random_;
  bool gathers_;
  RandomProgram program_;
  int names_ = 0;
  /// Whether the stage that is being made gives the last output.
  bool is_last_ = false;
};

inline RandomProgram random_program(Random& random) { return ProgramGenerator(random).generate(); }

inline RandomProgram random_gather_program(Random& random) {
  return ProgramGenerator(random, /*gathers=*/true).generate();
}

/// Attention over a paged cache, with lengths from data.
inline RandomProgram random_paged_attention(Random& random) {
  const int64_t page = random.pick(std::array{1, 4, 8, 16, 16, 24, 64});
  const int64_t group = random.pick(std::array{2, 4, 8});
  return {fmt::format(
      R"(allow rescale
size B = {}
size G = {}
size H = G * {}
size D = {}
size Page = {}
size S = {}
input Query: {type}[B, H, D]
input Key: {type}[9, Page, H / G, D]
input Value: {type}[9, Page, H / G, D]
input Table: {}[B, (S + Page - 1) / Page]
input Length: i32[B]
let Dot: f32[b: B, h: H, j: S] = sum(d: D) Query[b, h, d] * pad(Key[{at}], 0)
let Score: f32[b: B, h: H, j: S] = select({}, Dot[b, h, j] * rsqrt(D), -inf)
let Top: f32[b: B, h: H] = amax(j: S) Score[b, h, j]
let E: f32[b: B, h: H, j: S] = exp(Score[b, h, j] - Top[b, h])
let Total: f32[b: B, h: H] = sum(j: S) E[b, h, j]
let P: {type}[b: B, h: H, j: S] = E[b, h, j] / Total[b, h]
output Out: {type}[b: B, h: H, d: D] = sum(j: S) P[b, h, j] * pad(Value[{at}], 0)
)",
      random.between(1, 3), group, random.between(1, 2), random.pick(std::array{16, 32, 40, 64}),
      page, random.pick(std::array{48, 96, 150, 192}), random.pick(std::array{"i32", "i32", "i64"}),
      random.pick(std::array{"j < Length[b]", "j <= Length[b]", "Length[b] <= j",
                             "j < Length[b] and Length[b] <= j + 40"}),
      fmt::arg("type", random.pick(std::array{"f16", "bf16"})),
      fmt::arg("at", "Table[b, j / Page], j % Page, h / G, d"))};
}

}  // namespace tilewright::testing
