// A seeded generator of small linear layers whose weights are coded, scaled, and mostly constant.
#pragma once

#include "tests/support/random_program.h"

namespace tilewright::testing {

class QuantisedGenerator {
 public:
  explicit QuantisedGenerator(Random& random)
      : random_(random),
        type_(random.pick(std::array{"bf16", "bf16", "f16", "f16", "f32"})),
        keyword_(random.chance(0.85) ? "constant" : "input"),
        n_(random.pick(std::array{16, 48, 64, 104, 120, 128})),
        k_(random.pick(std::array{64, 120, 128, 192, 256})),
        group_(random.pick(std::array{32, 64, 96, 128})) {}

  RandomProgram generate() {
    const int64_t rows = random_.pick(std::array{1, 2, 7, 16, 21});
    if (random_.chance(0.3)) {
      program_.text += fmt::format("size M in 1..{}\n", rows + 9);
      program_.sizes = {rows};
    } else {
      program_.text += fmt::format("size M = {}\n", rows);
    }
    program_.text += fmt::format("size N = {}\nsize K = {}\ninput X: {}[M, K]\n", n_, k_, type_);
    std::string result = product("A");
    if (random_.chance(0.2)) result += " * " + product("B");
    if (random_.chance(0.3)) result += " + " + declare("Bias", type_, "N", "j");
    const char* stored = random_.pick(std::array{type_, type_, type_, "f32", "i4", "e2m1"});
    program_.text += fmt::format("output Y: {}[i: M, j: N] = {}\n", stored, result);
    return program_;
  }

 private:
  /// Returns the tensor's element.
  std::string declare(const std::string& name, std::string_view type, std::string_view shape,
                      std::string_view indices) {
    program_.text += fmt::format("{} {}: {}[{}]\n", keyword_, name, type, shape);
    return fmt::format("{}[{}]", name, indices);
  }

  std::string codes(const std::string& name) {
    switch (random_.below(6)) {
      case 0:
        return fmt::format("bits({}, 4 * (k % 8), 4)",
                           declare(name, "i32", "N, K / 8", "j, k / 8"));
      case 1:
        return fmt::format("bits({}, 16 * (j % 2) + 4 * (j % 8 / 2), 4)",
                           declare(name, "i32", "K, N / 8", "k, j / 8"));
      case 2:
        return declare(name, random_.pick(std::array{"u4", "i4", "e2m1"}), "K, N", "k, j");
      case 3:
        return declare(name, random_.pick(std::array{"i8", "u8", "e4m3", type_}), "N, K + 1",
                       "j, k + 1");
      default:
        return declare(name, random_.pick(std::array{"u4", "i4", "e2m1"}), "N, K", "j, k");
    }
  }

  std::string by_group(const std::string& name, std::string_view type) {
    const int64_t groups = ceil_div(k_, group_);
    if (random_.chance(0.15)) return declare(name, type, "N", "j");
    return random_.chance(0.5) && type != "u4"
               ? declare(name, type, fmt::format("N, {}", groups), fmt::format("j, k / {}", group_))
               : declare(name, type, fmt::format("{}, N", groups),
                         fmt::format("k / {}, j", group_));
  }

  /// Returns the element of its sums.
  std::string product(const std::string& name) {
    std::string weight = codes(name + "Code");
    if (random_.chance(0.5)) {
      weight = fmt::format("({} - {})", weight,
                           random_.chance(0.5) ? "8" : by_group(name + "Zero", "u4"));
    }
    if (random_.chance(0.85)) {
      weight += " * " + by_group(name + "Scale", random_.chance(0.25) ? "e8m0" : type_);
    }
    if (random_.chance(0.15)) {
      weight = fmt::format("{}({}) + {}", type_, weight, by_group(name + "Least", type_));
    }
    program_.text += fmt::format(
        "let {0}W: {1}[j: N, k: K] = {2}\nlet {0}: f32[i: M, j: N] = sum(k: K) {3}\n", name, type_,
        weight, random_.chance(0.8) ? "X[i, k] * " + name + "W[j, k]" : name + "W[j, k] * X[i, k]");
    return name + "[i, j]";
  }

  Random& random_;
  const char* type_;
  const char* keyword_;
  int64_t n_;
  int64_t k_;
  int64_t group_;
  RandomProgram program_;
};

inline RandomProgram random_quantised_program(Random& random) {
  return QuantisedGenerator(random).generate();
}

}  // namespace tilewright::testing
