// The `matmul` preset (docs/workloads.md).

#include <algorithm>
#include <array>

#include "frontend/contraction.h"
#include "frontend/preset.h"
#include "frontend/syntax.h"
#include "support/text.h"

namespace tilewright {
namespace {

/// One of m, n and k, as the program spells it.
struct Dimension {
  std::string_view name;
  std::string_view iterator;
  Range range;

  std::optional<int64_t> fixed() const {
    return range.min == range.max ? std::optional(range.min) : std::nullopt;
  }
};

/// A, B or C as it is stored.
struct Matrix {
  std::string_view name;
  std::string_view pitch_key;
  bool is_batched = false;
  Dimension rows;
  Dimension columns;
  std::optional<int64_t> given_pitch;

  /// Empty if the rows are dense and their length is a range.
  std::optional<int64_t> pitch() const { return given_pitch ? given_pitch : columns.fixed(); }
  bool is_padded() const { return pitch() != columns.fixed(); }

  std::string extents() const {
    return fmt::format("{}{}, {}", is_batched ? "Batch, " : "", rows.name, columns.name);
  }
  std::string iterators() const {
    return fmt::format("{}{}, {}", is_batched ? "b, " : "", rows.iterator, columns.iterator);
  }

  /// The language would catch these too, but in terms of a text that the user never saw.
  void check(int64_t count) const {
    const int64_t row = given_pitch.value_or(columns.range.max);
    check_size(pitch_key, row);
    if (row < columns.range.max) {
      fail<InputError>("{}={} is shorter than a row, which has {} elements", pitch_key, row,
                       columns.range.max);
    }
    if (rows.range.max * row > syntax::kMaxElements / std::max<int64_t>(count, 1)) {
      fail<InputError>("{} is too large: a tensor spans at most {} elements", name,
                       syntax::kMaxElements);
    }
  }

  std::string strides() const {
    if (!is_padded()) return "";
    if (!is_batched) return fmt::format(" strides [{}, 1]", *given_pitch);
    if (!rows.fixed()) {
      fail<InputError>("{} and batch need a fixed number of rows, but that is a range", pitch_key);
    }
    return fmt::format(" strides [{}, {}, 1]", *rows.fixed() * *given_pitch, *given_pitch);
  }

  ShownKey key() const { return {size_key(std::string(pitch_key), pitch()), is_padded()}; }
};

std::array<Matrix, 3> matrices_of(const Matmul& keys) {
  const std::string& layout = keys.layout;
  if (layout.size() != 2 || layout.find_first_not_of("nt") != std::string::npos) {
    fail<InputError>("layout cannot be '{}'; it takes nn, nt, tn, tt", layout);
  }
  const Dimension m{"M", "i", keys.m.range};
  const Dimension n{"N", "j", keys.n.range};
  const Dimension k{"K", "k", keys.k.range};
  const bool is_batched = keys.batch.has_value();
  std::array<Matrix, 3> matrices{{{"A", "lda", is_batched, m, k, keys.lda},
                                  {"B", "ldb", is_batched, k, n, keys.ldb},
                                  {"C", "ldc", is_batched, m, n, keys.ldc}}};
  for (size_t i = 0; i < 2; ++i) {
    if (layout[i] == 't') std::swap(matrices.at(i).rows, matrices.at(i).columns);
  }
  // The pitch of a single row means nothing, and frameworks report it as 1.
  for (Matrix& matrix : matrices) {
    if (!is_batched && matrix.rows.fixed() == 1 && matrix.given_pitch == 1) {
      matrix.given_pitch.reset();
    }
  }
  return matrices;
}

std::string matmul_program(const Matmul& keys, const std::array<Matrix, 3>& matrices,
                           const ContractionTypes& types) {
  const auto& [a, b, c] = matrices;
  const OutputText output{*types.out, c.extents(), c.iterators(), c.strides(), "N", "j"};
  const EpilogueText epilogue =
      write_epilogue(keys.epilogue, fmt::format("Sum[{}]", c.iterators()), output);
  const std::string axes = fmt::format("{}i: M, j: N", keys.batch ? "b: Batch, " : "");

  std::string text = fmt::format("size M {}\nsize N {}\nsize K {}\n", size_definition(keys.m),
                                 size_definition(keys.n), size_definition(keys.k));
  if (keys.batch) text += fmt::format("size Batch {}\n", size_definition(*keys.batch));
  text += fmt::format("input A: {}[{}]{}\n", to_string(types.first), a.extents(), a.strides());
  text += fmt::format("input B: {}[{}]{}\n", to_string(types.second), b.extents(), b.strides());
  text += epilogue.inputs;
  text += fmt::format("let Sum: {}[{}] = sum(k: K) A[{}] * B[{}]\n", to_string(types.sum()), axes,
                      a.iterators(), b.iterators());
  text += fmt::format("output C: {}[{}]{} = {}\n", to_string(output.type), axes, output.strides,
                      epilogue.value);
  if (!keys.allow.empty()) text += fmt::format("allow {}\n", join(keys.allow, ", "));
  return text;
}

constexpr std::array<std::string_view, 12> kMatmulKeys{"m",     "n",         "k",        "batch",
                                                       "dtype", "out_dtype", "layout",   "lda",
                                                       "ldb",   "ldc",       "epilogue", "allow"};

Workload parse_matmul(const PresetWords& given) {
  const ContractionTypes types = ContractionTypes::parse(given);
  return matmul({.m = given.required_size("m"),
                 .n = given.required_size("n"),
                 .k = given.required_size("k"),
                 .batch = given.size("batch"),
                 .dtype = types.first,
                 .b_dtype = types.second,
                 .out_dtype = types.out,
                 .layout = given.text("layout").value_or(Matmul{0, 0, 0}.layout),
                 .lda = given.number("lda"),
                 .ldb = given.number("ldb"),
                 .ldc = given.number("ldc"),
                 .epilogue = given.list("epilogue"),
                 .allow = given.list("allow")});
}

}  // namespace

Workload matmul(const Matmul& keys) {
  for (const auto& [key, size] : {std::pair{"m", keys.m}, {"n", keys.n}, {"k", keys.k}}) {
    check_size(key, size);
  }
  if (keys.batch) check_size("batch", *keys.batch);
  ContractionTypes types{keys.dtype, keys.b_dtype.value_or(keys.dtype), keys.out_dtype};
  types.check();
  types.out = types.out.value_or(types.default_out());
  const std::array<Matrix, 3> matrices = matrices_of(keys);
  for (const Matrix& matrix : matrices) matrix.check(keys.batch.value_or(1).range.max);
  const auto& [a, b, c] = matrices;

  Matmul full = keys;
  full.b_dtype = types.second;
  full.out_dtype = types.out;
  full.lda = a.pitch();
  full.ldb = b.pitch();
  full.ldc = c.pitch();
  full.allow = sorted_allowances(keys.allow);

  Workload::Impl impl = make_preset(
      "matmul",
      {{size_key("m", keys.m)},
       {size_key("n", keys.n)},
       {size_key("k", keys.k)},
       {size_key("batch", keys.batch)},
       {{"dtype", types.operands_text()}},
       {{"out_dtype", std::string(to_string(*types.out))}, types.out != types.default_out()},
       {{"layout", keys.layout}},
       a.key(),
       b.key(),
       c.key(),
       {{"epilogue", keys.epilogue}},
       {{"allow", full.allow}}},
      matmul_program(full, matrices, types));
  impl.matmul = std::move(full);
  return make_workload(std::move(impl));
}

constinit const Preset kMatmulPreset{
    "matmul", kMatmulKeys, 3, "m=1..4096 n=768 k=1024 dtype=bf16 layout=nt epilogue=bias,relu",
    parse_matmul};

}  // namespace tilewright
