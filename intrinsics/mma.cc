// mma.sync: a warp multiplies fragments in registers. ldmatrix brings them from shared memory.

#include "intrinsics/assembly.h"
#include "intrinsics/intrinsics.h"
#include "intrinsics/ldmatrix_layout.h"
#include "intrinsics/mma_types.h"
#include "intrinsics/semantics.h"

namespace tilewright {
namespace {

constexpr int64_t kMmaRows = 16;

/// A factor of `rows` rows, in squares of 8 rows by 16 bytes of terms.
struct SquareGrid {
  DType type{};
  int64_t rows = 0;
  int64_t terms = 0;

  int64_t bytes() const { return terms * byte_size(type); }
  bool exists() const {
    return (rows == 8 || rows == 16) && terms > 0 && terms <= 32 && byte_size(type) <= 4 &&
           (bytes() == kLineBytes || bytes() == 2 * kLineBytes);
  }
  int64_t down() const { return rows / 8; }
  int64_t along() const { return bytes() / kLineBytes; }
  int64_t words() const { return down() * along(); }

  /// Four lanes share a row of each square. A's squares go down the rows first, and B's along.
  Fragment fragment(bool is_a) const {
    const int64_t per_word = 4 / byte_size(type);
    const Var thread = Var::below("thread", kWarpThreads);
    const Var reg = Var::below("reg", words() * per_word);
    const Index word = reg / per_word;
    const Index row_square = is_a ? word % down() : word / along();
    const Index term_square = is_a ? word / down() : word % along();
    return {
        thread,
        reg,
        {row_square * 8 + thread / 4, (term_square * 4 + thread % 4) * per_word + reg % per_word}};
  }
};

// ---- mma ----

/// One instruction: adds the product of these words of `a` and `b` to `d` from `first_sum` on.
std::string mma_statement(const MmaTypes& factors, const SquareGrid& a, int64_t first_sum,
                          int64_t first_a, int64_t first_b) {
  const int64_t count = a.rows / 4;
  const std::string opcode = fmt::format("mma.sync.aligned.m{}n8k{}.row.col.{}.{}", a.rows, a.terms,
                                         factors.ptx_types(), ptx_type(factors.sum()));
  // The hardware's sums of 8-bit floats are narrower than f32, so these start from zero each time.
  const bool sums_apart = factors.are_8_bit_floats();
  Assembly assembly;
  const std::string sums =
      sums_apart ? assembly.vector("=f", "part", count)
                 : assembly.vector(factors.sum() == i32 ? "+r" : "+f", "d", count, first_sum);
  const std::string left = assembly.vector("r", "a", a.words(), first_a);
  const std::string right = assembly.vector("r", "b", a.along(), first_b);
  if (!sums_apart) {
    return assembly.statement(fmt::format("{0} {1}, {2}, {3}, {1}", opcode, sums, left, right));
  }
  const std::string zero = assembly.operand("f", "0.0f");
  return assembly.statement(fmt::format("{0} {1}, {2}, {3}, {{{4}, {4}, {4}, {4}}}", opcode, sums,
                                        left, right, zero)) +
         fmt::format("#pragma unroll\n  for (int i = 0; i < 4; ++i) d[{} + i] += part[i];\n",
                     first_sum);
}

/// Not volatile, so that the compiler may round a fragment once for all its instructions.
std::string round_words_to_tf32(std::string_view name, int64_t words) {
  return fmt::format(
      "#pragma unroll\n  for (int i = 0; i < {1}; ++i) {{\n"
      "    asm(\"cvt.rna.tf32.f32 %0, %1;\" : \"=r\"({0}[i]) : \"f\"(__uint_as_float({0}[i])));\n"
      "  }}\n",
      name, words);
}

Emission emit_mma(const kir::Call& call, const MmaTypes& factors, const SquareGrid& a,
                  const SquareGrid& b) {
  // For 16 integer terms, sm_75 has only an instruction of 8 rows.
  const SquareGrid piece{a.type, factors.sum() == i32 && a.along() == 1 ? 8 : kMmaRows, a.terms};
  std::string body = words_from_tile("a", a.words()) + words_from_tile("b", b.words());
  if (call.intrinsic->rounds_to_tf32) {
    body += round_words_to_tf32("a", a.words()) + round_words_to_tf32("b", b.words());
  }
  if (factors.are_8_bit_floats()) body += "  float part[4];\n";
  for (int64_t j = 0; j < b.down(); ++j) {
    for (int64_t i = 0; i < a.down(); i += piece.down()) {
      body += mma_statement(factors, piece, (4 * j) + (2 * i), i, j * b.along());
    }
  }
  Emission emission{fmt::format("mma_m16n{}k{}_{}", b.rows, a.terms, factors.identifier())};
  emission.definition = device_function(emission.function,
                                        fmt::format("{}* d, const void* a_tile, const void* b_tile",
                                                    factors.sum() == i32 ? "int" : "float"),
                                        body);
  emission.arguments = register_arguments(call);
  return emission;
}

int oldest_mma_arch(const MmaTypes& factors, const SquareGrid& a) {
  if (factors.are_8_bit_floats()) return 89;
  return a.along() == 1 && (factors.a == f16 || factors.sum() == i32) ? 75 : 80;
}

// ---- ldmatrix ----

Emission emit_ldmatrix(const kir::Call& call, int64_t squares) {
  const auto& from = std::get<kir::MemoryTile>(call.operands[1]);
  const bool transposed = has_transposed_lines(from.layout);
  Assembly assembly;
  const std::string words = assembly.vector("=r", "to", squares);
  const std::string instruction =
      fmt::format("ldmatrix.sync.aligned.m8n8.x{}{}.shared.b16 {}, [{}]", squares,
                  transposed ? ".trans" : "", words, assembly.operand("r", "line"));

  Emission emission{fmt::format("ldmatrix_x{}{}", squares, transposed ? "_transposed" : "")};
  emission.definition = device_function(
      emission.function, "void* to_tile, unsigned line",
      fmt::format("  unsigned to[{}];\n{}{}", squares,
                  assembly.statement(instruction, /*accesses_memory=*/true), words_to_tile("to")));
  emission.arguments = {std::get<kir::RegisterTile>(call.operands[0]).first,
                        line_address(from, std::get<Fragment>(call.intrinsic->operands[0]))};
  return emission;
}

Intrinsic make_ldmatrix(const IntrinsicName& name, bool is_a) {
  SquareGrid grid;
  if (name.types.size() == 1 && name.sizes.size() == (is_a ? 1 : 2)) {
    grid = {name.types[0], is_a ? kMmaRows : name.sizes[0], name.sizes.back()};
  }
  if (!grid.exists()) {
    refuse("there is no {}: it takes a type of at most 32 bits, {}and 16 or 32 bytes of terms",
           to_string(name), is_a ? "" : "8 or 16 columns, ");
  }
  return {
      .name = name,
      .meaning = copy_meaning(grid.type, {grid.rows, grid.terms}),
      .operands = {grid.fragment(is_a),
                   Addressed{.scope = Scope::kShared, .alignment = kLineBytes}},
      .issuer = Unit::kWarp,
      .archs = since_arch(75),
      .check = [=](std::span<const TilePlacement> operands) { check_lines(name, operands[1]); },
      .emit = [=](const kir::Call& call) { return emit_ldmatrix(call, grid.words()); },
  };
}

}  // namespace

Intrinsic make_mma(const IntrinsicName& name) {
  const MmaTypes factors = tensor_core_types(name);
  SquareGrid b;
  if (name.sizes.size() == 2) b = {factors.b, name.sizes[0], name.sizes[1]};
  if (!b.exists() || (factors.are_8_bit_floats() && b.along() == 1)) {
    refuse(
        "there is no {}: mma takes 8 or 16 columns, and 32 bytes of terms, or 16 unless they are "
        "8-bit floats",
        to_string(name));
  }
  const SquareGrid a{factors.a, kMmaRows, b.terms};
  return {
      .name = name,
      .meaning = product_meaning(factors.a, factors.b, factors.sum(), a.rows, b.rows, a.terms),
      .operands = {accumulator_fragment(Unit::kWarp, b.rows), a.fragment(true), b.fragment(false)},
      .issuer = Unit::kWarp,
      .archs = since_arch(oldest_mma_arch(factors, a)),
      .needs = {.tf32 = factors.a == f32},
      .rounds_to_tf32 = factors.a == f32,
      .matrix_cycles = warp_product_cycles(a.rows * b.rows * a.bytes()),
      .check = check_nothing,
      .emit = [=](const kir::Call& call) { return emit_mma(call, factors, a, b); },
  };
}

Intrinsic make_ldmatrix_a(const IntrinsicName& name) { return make_ldmatrix(name, true); }
Intrinsic make_ldmatrix_b(const IntrinsicName& name) { return make_ldmatrix(name, false); }

}  // namespace tilewright
