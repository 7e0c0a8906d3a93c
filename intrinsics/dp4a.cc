// One thread adds four products of bytes to a 32-bit sum.

#include "intrinsics/assembly.h"
#include "intrinsics/intrinsics.h"
#include "intrinsics/mma_types.h"
#include "intrinsics/semantics.h"

namespace tilewright {
namespace {

constexpr int64_t kDp4aTerms = 4;

Emission emit_dp4a(const kir::Call& call, const MmaTypes& factors) {
  const auto word_of = [](DType type) { return type == i8 ? "s32" : "u32"; };
  Emission emission{"dp4a_" + factors.identifier()};
  emission.definition = device_function(
      emission.function, "int* d, const void* a_tile, const void* b_tile",
      fmt::format(R"({}{}  asm("dp4a.{}.{} %0, %1, %2, %0;" : "+r"(*d) : "r"(*a), "r"(*b));
)",
                  words_from_tile("a", 1), words_from_tile("b", 1), word_of(factors.a),
                  word_of(factors.b)));
  emission.arguments = register_arguments(call);
  return emission;
}

}  // namespace

Intrinsic make_dp4a(const IntrinsicName& name) {
  const auto is_byte = [](DType type) { return type == i8 || type == u8; };
  if (name.types.empty() || name.types.size() > 2 || !is_byte(name.types.front()) ||
      !is_byte(name.types.back()) || !name.sizes.empty()) {
    refuse("there is no {}: dp4a takes one or two of i8 and u8", to_string(name));
  }
  const MmaTypes factors{name.types.front(), name.types.back()};
  const Var thread = Var::below("thread", 1);
  const Var term = Var::below("reg", kDp4aTerms);
  const Fragment terms{thread, term, {term}};
  constexpr double kIssuesPerCycle = 64;
  return {
      .name = name,
      .meaning = product_meaning(factors.a, factors.b, i32, kNoAxis, kNoAxis, kDp4aTerms),
      .operands = {Fragment{thread, Var::below("reg", 1)}, terms, terms},
      .archs = since_arch(61),
      .matrix_cycles = 1 / kIssuesPerCycle,
      .check = check_nothing,
      .emit = [=](const kir::Call& call) { return emit_dp4a(call, factors); },
  };
}

}  // namespace tilewright
