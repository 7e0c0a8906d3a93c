// mma.sync: a warp multiplies fragments in registers. ldmatrix brings them from shared memory, and
// stmatrix stores 16-bit values there from the accumulators' layout. Those two move a tile as
// squares of 8 lines of 16 bytes, and each square is one 32-bit word of every lane's fragment.

#include "intrinsics/assembly.h"
#include "intrinsics/intrinsics.h"
#include "intrinsics/mma_types.h"
#include "intrinsics/semantics.h"
#include "intrinsics/swizzled_address.h"
#include "ir/kernel_index.h"

namespace tilewright {
namespace {

constexpr int64_t kMmaRows = 16;
constexpr int64_t kLineBytes = 16;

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

// ---- ldmatrix and stmatrix ----

/// Whether a square's lines are the tile's columns, rather than its rows.
bool has_transposed_lines(const kir::TileLayout& layout) {
  return distance_along(layout, 1, 1) != 1;
}

/// Throws ScheduleError, naming the intrinsic, unless the tile lies in lines that it can move.
void check_lines(const IntrinsicName& name, const TilePlacement& placement) {
  const auto& [origin, layout] = placement;
  const int64_t bytes = byte_size(name.types[0]);
  const bool transposed = has_transposed_lines(layout);
  if (transposed && bytes != 2) {
    refuse("{} transposes only 16-bit types, but its tile lies at {}", name.family,
           to_string(layout.offset));
  }
  const int64_t length = kLineBytes / bytes;
  const Var& along = layout.coordinates[transposed ? 0 : 1];
  const Var line = Var::below("line", along.range().count() / length);
  const Var within = Var::below("within", length);
  const Index start = Substitution(along, line * length + within)(origin + layout.offset) - within;
  if (start.mentions(within) || !is_multiple(start, length)) {
    refuse("{} needs aligned lines of {} elements, but its tile lies at {}", name.family, length,
           to_string(origin + layout.offset));
  }
}

/// The line whose address the running lane gives: lane `8 s + l` has line `l` of square `s`.
kir::Expr line_offset(const kir::MemoryTile& tile, const Fragment& fragment) {
  const DType type = tile.first.memory->type;
  const int64_t per_word = 4 / byte_size(type);
  const Var lane = Var::below("lane", kWarpThreads);

  // Thread 0 holds the first element of every square.
  Substitution corner(fragment.thread, 0);
  corner.set(fragment.reg, lane / 8 % (fragment.registers() / per_word) * per_word);
  const size_t across = has_transposed_lines(tile.layout) ? 1 : 0;
  Substitution line;
  for (const size_t axis : {0, 1}) {
    line.set(tile.layout.coordinates[axis],
             corner(fragment.element[axis]) + (axis == across ? lane % 8 : 0));
  }
  return tile.first.offset + kir::from_index(line(tile.layout.offset), [](const Var&) {
           return kir::Expr(kir::Builtin::kLane);
         });
}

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
  const kir::Expr line = line_offset(from, std::get<Fragment>(call.intrinsic->operands[0]));
  emission.arguments = {std::get<kir::RegisterTile>(call.operands[0]).first,
                        swizzled_address(from.first.memory, line, from.layout.swizzle)};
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

Emission emit_stmatrix(const kir::Call& call) {
  const auto& to = std::get<kir::MemoryTile>(call.operands[0]);
  const int64_t squares = call.intrinsic->name.sizes[0] / 4;
  const bool transposed = has_transposed_lines(to.layout);

  Emission emission{fmt::format("stmatrix_x{}{}", squares, transposed ? "_transposed" : "")};
  const kir::Memory& memory = to.first.memory;
  const kir::Expr line = line_offset(to, std::get<Fragment>(call.intrinsic->operands[1]));
  emission.arguments = {kir::Address{memory, kir::swizzled(line, memory->type, to.layout.swizzle)},
                        std::get<kir::RegisterTile>(call.operands[1]).first};
  emission.definition = fmt::format(
      R"(__device__ __forceinline__ void {}(unsigned line, const unsigned short* from) {{
  auto pair = [&](int i) {{
    unsigned both;
    asm("mov.b32 %0, {{%1, %2}};" : "=r"(both) : "h"(from[2 * i]), "h"(from[2 * i + 1]));
    return both;
  }};
  asm volatile("stmatrix.sync.aligned.m8n8.x{}{}.shared.b16 [%0], {{%1, %2{}}};"
               :: "r"(line), "r"(pair(0)), "r"(pair(1)){} : "memory");
}}
)",
      emission.function, squares, transposed ? ".trans" : "", squares == 4 ? ", %3, %4" : "",
      squares == 4 ? R"(, "r"(pair(2)), "r"(pair(3)))" : "");
  return emission;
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

Intrinsic make_stmatrix(const IntrinsicName& name) {
  if (name.types.size() != 1 || byte_size(name.types[0]) != 2 || name.sizes.size() != 1 ||
      (name.sizes[0] != 8 && name.sizes[0] != 16)) {
    refuse("there is no {}: stmatrix takes a 16-bit type, and 8 or 16 columns", to_string(name));
  }
  return {
      .name = name,
      .meaning = copy_meaning(name.types[0], {16, name.sizes[0]}),
      .operands = {Addressed{.scope = Scope::kShared, .alignment = kLineBytes},
                   accumulator_fragment(Unit::kWarp, name.sizes[0])},
      .issuer = Unit::kWarp,
      .archs = {90, 90},
      .check = [=](std::span<const TilePlacement> operands) { check_lines(name, operands[0]); },
      .emit = emit_stmatrix,
  };
}

}  // namespace tilewright
