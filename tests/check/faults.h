// Faults, planted at random in the statements that a kernel is made from.
#pragma once

#include <array>
#include <optional>
#include <string>

#include "ir/tree.h"
#include "search/check/statements.h"
#include "support/random.h"

namespace tilewright::testing {

struct Mutant {
  Program program;
  std::string fault;
};

class Mutator {
 public:
  Mutator(const Program& program, Random& random) : program_(program), random_(random) {}

  Mutant plant() {
    while (true) {
      Block block = *random_.pick(blocks_of(program_));
      const int64_t kind = random_.below(std::ssize(kFaults));
      const std::optional<Expr> value = kind == 0 ? without_a_term(block) : in_a_part(block, kind);
      if (!value) continue;
      // A program has no statement that nothing reads.
      const size_t loads = loads_of(block).size();
      block.value = *value;
      if (loads_of(block).size() < loads) continue;
      Mutant mutant{program_, fmt::format("{} in {}", kFaults.at(kind), block.name)};
      update(mutant.program, std::move(block));
      return mutant;
    }
  }

 private:
  static constexpr std::array kFaults{"a dropped term", "a wrong sign", "a wrong constant",
                                      "a scale of 1.05", "a shifted index"};

  static Expr number(DType type, double value) { return Expr::constant(Scalar::of(type, value)); }

  std::optional<Expr> without_a_term(const Block& block) {
    if (!block.combine) return std::nullopt;
    Guard is_dropped;
    const int64_t where = random_.below(3);
    for (const Iterator& iterator : block.iterators) {
      if (!iterator.reduces) continue;
      const Index last = iterator.extent - 1;
      const Index any = random_.below(iterator.extent.range().max);
      const Index term = std::array<Index, 3>{0, last, any}.at(where);
      is_dropped.require(iterator.var - term).require(term - iterator.var);
    }
    return Expr::where(is_dropped, Expr::constant(*block.init), block.value);
  }

  std::optional<Expr> in_a_part(const Block& block, int64_t kind) {
    std::vector<Expr> parts;
    for_each_part(block.value, [&](const Expr& part) { parts.push_back(part); });
    const Expr part = random_.pick(parts);
    const std::optional<Expr> faulty = changed(part, kind);
    return faulty ? std::optional(replaced(block.value, part, *faulty)) : std::nullopt;
  }

  std::optional<Expr> changed(const Expr& part, int64_t kind) {
    const DType type = part.type();
    if (kind == 1 && (type == f32 || type == i32)) return Expr::apply(Op::kNeg, {part});
    if (const auto* constant = part.as<Scalar>(); kind == 2 && constant != nullptr) {
      const double value = constant->as_double();
      if (std::isinf(value)) return number(type, 0);
      const double factor = random_.pick(std::array{1.05, 2.0, 100.0});
      return number(type, value == 0 || !is_float(type) ? value + 1 : value * factor);
    }
    if (kind == 3 && type == f32) return Expr::apply(Op::kMul, {part, number(f32, 1.05)});
    const auto* access = part.as<Access>();
    if (kind != 4 || access == nullptr || access->indices.empty()) return std::nullopt;
    Access shifted = *access;
    const int64_t axis = random_.below(std::ssize(shifted.indices));
    shifted.indices[axis] += random_.pick(std::array{-1, 1});
    const Index& extent = program_.buffer(shifted.buffer).shape[axis];
    return Expr::where(Guard().require_within(shifted.indices[axis], extent),
                       program_.load(shifted), part);
  }

  static Expr replaced(const Expr& expr, const Expr& part, const Expr& by) {
    if (&expr.node() == &part.node()) return by;
    if (const auto* where = expr.as<Where>()) {
      return Expr::where(where->guard, replaced(where->inside, part, by),
                         replaced(where->outside, part, by));
    }
    const auto* apply = expr.as<Apply>();
    if (apply == nullptr) return expr;
    std::vector<Expr> operands = apply->operands;
    for (Expr& operand : operands) operand = replaced(operand, part, by);
    return with_operands(expr, std::move(operands));
  }

  const Program& program_;
  Random& random_;
};

}  // namespace tilewright::testing
