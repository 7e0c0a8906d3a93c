// A seeded generator of programs with groups: products whose terms have scales by block, and rows
// that are quantised for each group of their columns.
#pragma once

#include <array>
#include <string>

#include "tests/support/random_program.h"

namespace tilewright::testing {

class GroupsGenerator {
 public:
  explicit GroupsGenerator(Random& random) : random_(random) {}

  RandomProgram generate() {
    const int64_t m = random_.pick(std::array{1, 5, 8, 24, 68, 132});
    if (m > 1 && random_.chance(0.3)) {
      add("size M in 1..{}", m);
      program_.sizes = {random_.between(1, m)};
    } else {
      add("size M = {}", m);
    }
    const int64_t kind = random_.below(10);
    if (kind < 5) return group_sum(m);
    return kind < 7 ? one_sum() : quantised_rows();
  }

 private:
  template <typename... Args>
  void add(fmt::format_string<Args...> format, Args&&... args) {
    program_.text += fmt::format(format, std::forward<Args>(args)...) + "\n";
  }
  std::string one_of(std::initializer_list<const char*> words) { return random_.pick(words); }

  /// Declares a scale for `rows` and `groups`, which are iterators or indices, and reads it.
  std::string scale(const char* name, const std::string& row, const std::string& rows,
                    const std::string& group) {
    const int64_t block = random_.pick(std::array{1, 1, 1, 8, 24, 32, 128});
    const std::string count = fmt::format("({} + {}) / {}", rows, block - 1, block);
    const std::string place = fmt::format("{} / {}", row, block);
    const bool has_rows_last = random_.chance(0.5);
    add("input {}: {}[{}, {}]", name, one_of({"f32", "f32", "bf16"}), has_rows_last ? "G" : count,
        has_rows_last ? count : "G");
    return fmt::format("{}[{}, {}]", name, has_rows_last ? group : place,
                       has_rows_last ? place : group);
  }

  RandomProgram group_sum(int64_t m) {
    const std::string type = one_of({"e4m3", "e4m3", "i8", "bf16", "bf16", "f32"});
    const std::string codes = type == "bf16" ? one_of({"bf16", "i8", "u4"}) : type;
    const int64_t length = random_.pick(std::array{16, 24, 32, 32, 64, 128, 128, 256});
    add("size N = {}", random_.pick(std::array{8, 20, 64, m > 64 ? 32 : 136}));
    const int64_t groups = random_.between(1, length > 64 ? 4 : 6);
    const bool is_ranged = groups > 1 && random_.chance(0.1);
    if (is_ranged) {
      add("size G in 1..{}", groups);
      program_.sizes.push_back(random_.between(1, groups));
    } else {
      add("size G = {}", groups);
    }
    // A second axis of rows is fused with the first.
    const bool has_heads = m < 64 && random_.chance(0.15);
    const std::string head = has_heads ? ", h" : "";
    const std::string rows = has_heads ? "i: M, h: 2" : "i: M";
    add("input X: {}[M{}, {} * G]", type, has_heads ? ", 2" : "", length);
    add("{} W: {}[N, {} * G]", !is_ranged && random_.chance(0.4) ? "constant" : "input", codes,
        length);
    const std::string u = scale("U", "i", "M", "g");
    const std::string v = scale("V", "j", "N", "g");
    const bool has_groups_first = random_.chance(0.3);
    add("let P: {}[{}{}, j: N{}] = sum(k: {}) X[i{}, {} * g + k] * W[j, {} * g + k]",
        one_of({"f32", "f32", "f32", "bf16"}), has_groups_first ? "g: G, " : "", rows,
        has_groups_first ? "" : ", g: G", length, head, length, length);
    const std::string sums =
        fmt::format(fmt::runtime(has_groups_first ? "P[g, i{}, j]" : "P[i{}, j, g]"), head);
    const std::string term = fmt::format(
        fmt::runtime(one_of({"sum(g: G) {0} * {1} * {2}", "sum(g: G) {0} * ({1} * {2})",
                             "sum(g: G) ({0} - {1}) * {2}", "amax(g: G) relu({0}) * {1} + {2}"})),
        sums, u, v);
    if (random_.chance(0.5)) {
      add("output Y: {}[{}, j: N] = {}", one_of({"bf16", "f32"}), rows, term);
      return program_;
    }
    add("input Bias: f32[N]\nlet S: f32[{}, j: N] = {}", rows, term);
    add("output Y: f16[{}, j: N] = relu(S[i{}, j] + Bias[j])", rows, head);
    return program_;
  }

  RandomProgram one_sum() {
    const std::string type = one_of({"e4m3", "i8"});
    const int64_t length = random_.pick(std::array{32, 64, 128});
    add("allow rescale\nsize N = {}\nsize G = {}", random_.pick(std::array{8, 20, 64}),
        random_.between(1, 3));
    add("size K = {0} * G\ninput X: {1}[M, K]\ninput W: {1}[N, K]", length, type);
    const std::string group = fmt::format("k / {}", length);
    const std::string u = scale("U", "i", "M", group);
    const std::string v = scale("V", "j", "N", group);
    const std::string wide = one_of({"f32", "bf16", "f16"});
    add("let Xd: {}[i: M, k: K] = X[i, k] * {}", wide, u);
    add("let Wd: {}[j: N, k: K] = W[j, k] * {}", wide, v);
    add("output Y: f32[i: M, j: N] = sum(k: K) Xd[i, k] * Wd[j, k]");
    return program_;
  }

  RandomProgram quantised_rows() {
    const int64_t length = random_.pick(std::array{16, 32, 48, 128, 128});
    add("size G = {}\nsize N = {} * G", random_.between(1, 4), length);
    const int64_t source = random_.below(5);
    if (source < 2) {
      add("input X: {0}[M, 32]\ninput W: {0}[N, 32]", one_of({"bf16", "e4m3"}));
      add("let P: f32[i: M, j: N] = sum(k: 32) X[i, k] * W[j, k]");
    } else {
      add("input P: {}[M, N]", one_of({"bf16", "f32"}));
    }
    add("input Gain: bf16[N]");
    const bool is_centred = source == 2 || source == 3;
    if (is_centred) add("let Most: f32[i: M] = amax(j: N) P[i, j]");
    add("{} H: {}[i: M, j: N] = ({}) * Gain[j]", random_.chance(0.2) ? "output" : "let",
        one_of({"f32", "bf16"}), is_centred ? "P[i, j] - Most[i]" : "P[i, j]");
    add("let Top: f32[i: M, g: G] = amax(c: {0}) abs(H[i, {0} * g + c])", length);
    const bool has_groups_first = random_.chance(0.5);
    add("output Scale: f32[{}] = max(Top[i, g], 0.0001) / 448",
        has_groups_first ? "g: G, i: M" : "i: M, g: G");
    add(fmt::runtime(has_groups_first ? "output Q: {0}[i: M, j: N] = H[i, j] / Scale[j / {1}, i]"
                                      : "output Q: {0}[i: M, j: N] = H[i, j] / Scale[i, j / {1}]"),
        one_of({"e4m3", "i8"}), length);
    return program_;
  }

  Random& random_;
  RandomProgram program_;
};

inline RandomProgram random_groups(Random& random) { return GroupsGenerator(random).generate(); }

}  // namespace tilewright::testing
