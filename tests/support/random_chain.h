// A seeded generator of small chains: attention in its variants, and a product with a norm, a
// softmax or a second product after it. Their rows and columns span a few tiles, and rarely fill
// the last.
#pragma once

#include "tests/support/random_program.h"

namespace tilewright::testing {

class ChainGenerator {
 public:
  explicit ChainGenerator(Random& random)
      : random_(random), type_(random.pick(std::array{"bf16", "bf16", "f16", "f16", "f32"})) {}

  RandomProgram generate() {
    if (random_.chance(0.75)) say("allow rescale");
    if (type_ == "f32" && random_.chance(0.3)) say("allow tf32");
    const bool is_attention = random_.chance(0.65);
    declare_sizes(is_attention);
    first_product();
    score(is_attention);
    const int64_t kind = random_.below(is_attention ? 5 : 4);
    if (kind == 0) {
      activation();
    } else if (is_attention) {
      attention();
    } else if (kind == 1) {
      norm();
    } else {
      softmax(/*keeps_rows=*/kind == 2);
    }
    return program_;
  }

 private:
  template <typename... Arguments>
  void say(fmt::format_string<Arguments...> line, Arguments&&... arguments) {
    program_.text += fmt::format(line, std::forward<Arguments>(arguments)...) + "\n";
  }

  std::string one_of(std::initializer_list<const char*> words) { return random_.pick(words); }

  int64_t length_up_to(int64_t most) {
    const int64_t length = random_.between(1, random_.chance(0.1) ? 3 : most);
    return length > 16 && random_.chance(0.4) ? length - (length % 16) : length;
  }

  int64_t width() {
    return random_.chance(0.1) ? random_.between(1, 30)
                               : random_.pick(std::array{8, 16, 16, 24, 32, 40, 64, 72});
  }

  /// Gives its value in the call.
  int64_t declare_length(const char* name, int64_t most) {
    if (most < 2 || !random_.chance(0.15)) {
      say("size {} = {}", name, most);
      return most;
    }
    say("size {} in 1..{}", name, most);
    return program_.sizes.emplace_back(random_.between(1, most));
  }

  void declare_sizes(bool has_heads) {
    const int64_t batch = has_heads ? random_.between(1, 2) : 1;
    group_ = has_heads ? random_.pick(std::array{1, 1, 1, 2, 3}) : 1;
    const int64_t heads = has_heads ? group_ * random_.between(1, 2) : 1;
    const int64_t terms = width();
    const int64_t values = random_.chance(0.7) ? terms : width();
    say("size B = {} size H = {} size D = {} size W = {}", batch, heads, terms, values);
    // The scores that the simulator has time for.
    const int64_t room =
        random_.pick(std::array{200'000, 800'000}) / (batch * heads * (terms + values));
    const int64_t columns = length_up_to(std::min<int64_t>(300, room / 2));
    const bool is_square = columns * columns <= room && random_.chance(0.4);
    columns_ = declare_length("S", columns);
    if (is_square) {
      say("size Q = S");
    } else {
      declare_length("Q", length_up_to(std::clamp<int64_t>(room / columns, 1, 200)));
    }
    has_heads_ = has_heads;
    is_by_tokens_ = has_heads && random_.chance(0.3);
  }

  /// The axes of a tensor with a row for each token, in the program's layout.
  std::string by_token(const std::string& batch, const std::string& head, const std::string& token,
                       const std::string& last) const {
    if (!has_heads_) return fmt::format("{}, {}", token, last);
    return fmt::format("{}, {}, {}, {}", batch, is_by_tokens_ ? token : head,
                       is_by_tokens_ ? head : token, last);
  }

  /// Declares an input with a row for each column of the scores, and gives its element.
  std::string keyed(const char* name, const std::string& extent, const std::string& index) {
    std::array<std::string, 2> extents{"S", extent};
    std::array<std::string, 2> indices{"j", index};
    if (!is_by_tokens_ && random_.chance(has_heads_ ? 0.15 : 0.5)) {
      std::ranges::reverse(extents);
      std::ranges::reverse(indices);
    }
    say("input {}: {}[{}]", name, type_,
        by_token("B", fmt::format("H / {}", group_), extents[0], extents[1]));
    return fmt::format("{}[{}]", name,
                       by_token("b", fmt::format("h / {}", group_), indices[0], indices[1]));
  }

  std::string row() const { return has_heads_ ? "b, h, i" : "i"; }
  std::string rows() const { return has_heads_ ? "b: B, h: H, i: Q" : "i: Q"; }

  /// These two define a value for each score and for each row, and give its element.
  std::string each_score(const char* name, const std::string& right, std::string_view type = "f32",
                         const char* role = "let") {
    say("{} {}: {}[{}, j: S] = {}", role, name, type, rows(), right);
    return fmt::format("{}[{}, j]", name, row());
  }
  std::string each_row(const char* name, const std::string& right, const char* role = "let") {
    say("{} {}: f32[{}] = {}", role, name, rows(), right);
    return fmt::format("{}[{}]", name, row());
  }

  const char* seldom_output() { return random_.chance(0.12) ? "output" : "let"; }

  void first_product() {
    say("input Query: {}[{}]", type_, by_token("B", "H", "Q", "D"));
    const std::string key = keyed("Key", "D", "d");
    score_ = each_score("Dot",
                        fmt::format("sum(d: D) Query[{}] * {}", by_token("b", "h", "i", "d"), key),
                        random_.chance(0.9) ? "f32" : type_);
  }

  void score(bool may_mask) {
    std::string right =
        score_ + one_of({" * rsqrt(D)", " * rsqrt(D)", " * 0.2", " / 4", "", " * -0.25"});
    const int64_t change = random_.below(10);
    if (change == 0) {
      right = fmt::format("3 * tanh({} / 3)", right);
    } else if (change == 1) {
      say("input Bias: {}[Q, S]", type_);
      right += " + Bias[i, j]";
    } else if (change == 2) {
      say("input Bias: f32[S]");
      right += " + Bias[j]";
    } else if (change == 3 && has_heads_) {
      say("input Slope: f32[H]");
      right += " - Slope[h] * (i - j) / 32";
    }
    if (may_mask && random_.chance(0.6)) mask_ = mask();
    score_ = right;
  }

  /// The last row, or the first, sees something. Others may not.
  std::string mask() {
    const int64_t reach = random_.between(1, 70);
    switch (random_.below(8)) {
      case 0:
        return fmt::format("j <= i + {}", reach - 1);
      case 1:
        return fmt::format("j <= i and i - j < {}", reach);
      case 2:
        return fmt::format("j - i < {} and i - j < {}", reach, random_.between(1, 70));
      case 3:
        return "j >= i";
      case 4:
        return fmt::format("(j <= i or j < {})", reach);
      case 5:
        say("input Sees: bool[Q, S]");
        return "(Sees[i, j] or j == 0)";
      default:
        return "j <= i + S - Q";
    }
  }

  std::string masked(const std::string& value, const char* hidden) const {
    return mask_.empty() ? value : fmt::format("select({}, {}, {})", mask_, value, hidden);
  }

  /// Sums the weights times the values. `finish` has {} for that sum, or is empty.
  void second_product(const std::string& weight, const std::string& finish) {
    const std::string sum = fmt::format("sum(j: S) {} * {}", weight, keyed("Value", "W", "w"));
    const std::string out = fmt::format("output Out: {}[{}]", random_.chance(0.8) ? type_ : "f32",
                                        by_token("b: B", "h: H", "i: Q", "w: W"));
    if (finish.empty()) return say("{} = {}", out, sum);
    say("let Sum: f32[{}, w: W] = {}", rows(), sum);
    say("{} = {}", out, fmt::format(fmt::runtime(finish), fmt::format("Sum[{}, w]", row())));
  }

  std::string epilogue() {
    if (random_.chance(0.7)) return "";
    say("input Skip: {}[{}]", type_, by_token("B", "H", "Q", "W"));
    return fmt::format("{{}} + Skip[{}]", by_token("b", "h", "i", "w"));
  }

  void activation() {
    const std::string function = one_of({"relu", "sigmoid", "gelu", "silu"});
    const std::string weight = each_score("P", masked(function + "(" + score_ + ")", "0"), type_);
    second_product(weight, epilogue());
  }

  struct Softmax {
    std::string top;
    std::string weight;
    std::string total;
  };

  Softmax weights() {
    const std::string score = each_score("Score", masked(score_, "-inf"));
    const std::string top = each_row("Top", "amax(j: S) " + score, seldom_output());
    std::string weight = fmt::format("exp({} - {})", score, top);
    if (random_.chance(0.8)) weight = each_score("E", weight);
    return {top, weight, each_row("Total", "sum(j: S) " + weight)};
  }

  void log_sum_exp(const Softmax& parts) {
    each_row("Lse", fmt::format("{} + log({})", parts.top, parts.total), "output");
  }

  void attention() {
    const Softmax parts = weights();
    const int64_t form = random_.below(5);
    if (form == 0) {
      second_product(each_score("P", parts.weight, type_), "{} / " + parts.total);
    } else {
      const std::string share = each_score("P", parts.weight + " / " + parts.total, type_);
      second_product(share, form == 1 ? "select(" + parts.top + " == -inf, 0, {})" : epilogue());
    }
    if (random_.chance(0.25)) log_sum_exp(parts);
  }

  void softmax(bool keeps_rows) {
    const Softmax parts = weights();
    if (keeps_rows) each_score("Out", parts.weight + " / " + parts.total, type_, "output");
    if (!keeps_rows || random_.chance(0.2)) log_sum_exp(parts);
  }

  void norm() {
    std::string value = each_score("Hidden", score_, "f32", seldom_output());
    // One column less its mean is 0, which no check could tell from a wrong result.
    if (random_.chance(0.6) && columns_ > 1) {
      const std::string total = each_row("Total", "sum(j: S) " + value, seldom_output());
      value = each_score("Centred", fmt::format("{} - {} / S", value, total));
    }
    const std::string squares = each_row("Squares", fmt::format("sum(j: S) {0} * {0}", value));
    say("input Gain: {}[S]", type_);
    each_score("Out", fmt::format("{} * rsqrt({} / S + 0.01) * Gain[j]", value, squares), type_,
               "output");
  }

  Random& random_;
  std::string type_;
  RandomProgram program_;
  int64_t columns_ = 0;
  bool has_heads_ = false;
  /// [batch, tokens, heads, width], where the usual is [batch, heads, tokens, width].
  bool is_by_tokens_ = false;
  /// The heads of queries for each head of keys.
  int64_t group_ = 1;
  /// The expression of a score so far, and the condition on which it counts, if there is one.
  std::string score_;
  std::string mask_;
};

inline RandomProgram random_chain(Random& random) { return ChainGenerator(random).generate(); }

}  // namespace tilewright::testing
