// Printed arithmetic against its definition in ir/scalar.h: every operation, cast and constant.

#include <gmock/gmock.h>

#include <array>
#include <cmath>
#include <limits>
#include <numbers>

#include "codegen/source.h"
#include "runtime/compile.h"
#include "runtime/device.h"
#include "runtime/processor.h"
#include "runtime/run_on_device.h"
#include "simulate/simulate.h"
#include "support/random.h"
#include "support/text.h"
#include "tests/support/kernel_builder.h"

namespace tilewright::kir {
namespace {

constexpr DType kBool = DType::kBool;
constexpr std::array kEveryType{kBool, i8, u8, i32, DType::kI64, e4m3, e5m2, f16, bf16, f32};
/// Helpers have two definitions at most: for the oldest cards, and for the newest.
constexpr std::array kOldestAndNewest{75, 90};

Scalar from_bits(DType type, std::uint64_t bits) {
  return {type, bits & (type == kBool ? 1 : ~std::uint64_t{0} >> (64 - 8 * byte_size(type)))};
}

/// The values at which operations have their corner cases.
std::vector<Scalar> special_values(DType type) {
  using Limits = std::numeric_limits<float>;
  std::vector<Scalar> values{Scalar::of(type, std::nan(""))};
  for (const float size : {0.0F,          Limits::denorm_min(),
                           Limits::min(), 1e-5F,
                           0.1F,          0.5F,
                           1.0F,          1.5F,
                           2.5F,          3.0F,
                           7.0F,          13.5F,
                           88.0F,         104.0F,
                           127.5F,        255.5F,
                           448.0F,        65520.0F,
                           0x1p31F,       0x1p63F,
                           Limits::max(), Limits::infinity()}) {
    values.insert(values.end(), {Scalar::of(type, size), Scalar::of(type, -size)});
  }
  return values;
}

/// Those, and for a narrow type all others. For a wide one, the ties of each narrower type and
/// their neighbours.
std::vector<Scalar> values_to_cast(DType type) {
  std::vector<Scalar> values = special_values(type);
  const auto add = [&](std::uint64_t bits) { values.push_back(from_bits(type, bits)); };
  if (byte_size(type) <= 2) {
    for (std::uint64_t bits = 0; bits < 1U << (8 * byte_size(type)); ++bits) add(bits);
  } else if (type == f32) {
    for (std::uint64_t high = 0; high < 1U << 13; ++high) {
      for (const int low : {0, 1, 0x1000, 0x3000, 0x8000, 0x18000, 0x7FFFF}) add(high << 19 | low);
    }
  } else {
    for (int top = 0; top < 8 * byte_size(type); ++top) {
      for (int tie = 0; tie <= top; ++tie) {
        const std::uint64_t middle = (std::uint64_t{1} << top) | (std::uint64_t{1} << tie);
        for (const std::uint64_t bits : {middle - 1, middle, middle + 1, -middle - 1}) add(bits);
      }
    }
  }
  return values;
}

/// Each pair of special values, and random pairs.
std::vector<std::vector<Scalar>> operand_pairs(DType type) {
  std::vector<std::vector<Scalar>> pairs;
  for (const Scalar a : special_values(type)) {
    for (const Scalar b : special_values(type)) pairs.push_back({a, b});
  }
  Random random(1);
  const auto moderate = [&] { return Scalar::of(type, (random.uniform() * 40) - 20); };
  const auto any = [&] { return from_bits(type, random.next()); };
  for (int i = 0; i < 2000; ++i) {
    pairs.insert(pairs.end(), {{moderate(), moderate()}, {any(), any()}});
  }
  if (type != f32) return pairs;
  // Where functions change from one form to another.
  for (int i = -512; i < 512; ++i) pairs.push_back({Scalar::of(f32, i / 500.0), moderate()});
  // Subnormal quotients, some of which are ties.
  for (int i = -64; i < 64; ++i) pairs.push_back({Scalar::of(f32, i * 0x3p-149), moderate()});
  // The floats nearest to multiples of pi / 2, some the nearest of all; and whole powers.
  for (const double angle : {0x1.F9CBE2p7, 0x1.47D0FEp34, 0x1.F37C8Ap95}) {
    pairs.push_back({Scalar::of(f32, angle), moderate()});
  }
  for (int i = 0; i < 500; ++i) {
    const auto quarters = static_cast<double>(random.below(int64_t{1} << (i % 30)));
    const Scalar whole = Scalar::of(f32, static_cast<double>(random.between(-40, 40)));
    pairs.insert(pairs.end(), {{Scalar::of(f32, quarters * std::numbers::pi / 2), moderate()},
                               {moderate(), whole}});
  }
  return pairs;
}

struct Operation {
  Op op{};
  DType result{};
  size_t arity = 1;
  /// A further operand, which the printer sees.
  std::optional<Scalar> constant;
};

/// Operations, each of which is applied to the first values of each row.
struct Table {
  std::vector<std::vector<Scalar>> rows;
  std::vector<Operation> operations;

  void add(Op first, Op last, DType result, size_t arity) {
    for (auto op = static_cast<int>(first); op <= static_cast<int>(last); ++op) {
      operations.push_back({static_cast<Op>(op), result, arity});
    }
  }
};

std::vector<Table> operation_tables() {
  std::vector<Table> tables;
  for (const DType type : {i32, f32}) {
    Table& table = tables.emplace_back(Table{operand_pairs(type)});
    table.add(Op::kAdd, Op::kMax, type, 2);
    table.add(Op::kNeg, Op::kAbs, type, 1);
    if (type == i32) table.add(Op::kBitAnd, Op::kBitAnd, type, 2);
    table.add(Op::kLess, Op::kNotEqual, kBool, 2);
  }
  tables.back().add(Op::kDiv, Op::kPow, f32, 2);
  tables.back().add(Op::kExp, Op::kSigmoid, f32, 1);
  for (const double divisor : {6.0, -30.0, 401408.0, 0.1, -std::numbers::sqrt2, 8.0, 1e-30}) {
    tables.back().operations.push_back({Op::kDiv, f32, 1, Scalar::of(f32, divisor)});
  }
  Table& bytes = tables.emplace_back(
      Table{{}, {{Op::kFromE8M0, f32}, {Op::kShiftRight, i32, 1, from_bits(i32, 3)}}});
  for (std::uint64_t code = 0; code < 256; ++code) bytes.rows.push_back({from_bits(i32, code)});
  Table nibbles{{bytes.rows.begin(), bytes.rows.begin() + 16}, {{Op::kFromE2M1, f32}}};
  Table encodings{{}, {{Op::kToE2M1, i32}, {Op::kToE8M0, i32}}};
  for (const Scalar value : values_to_cast(f32)) encodings.rows.push_back({value});
  tables.insert(tables.end(), {nibbles, encodings});
  tables.push_back(
      {operand_pairs(kBool), {{Op::kAnd, kBool, 2}, {Op::kOr, kBool, 2}, {Op::kNot, kBool, 1}}});

  for (const DType type : kEveryType) {
    Table casts;
    for (const Scalar value : values_to_cast(type)) casts.rows.push_back({value});
    for (const DType result : kEveryType) casts.operations.push_back({Op::kCast, result});
    Table selects{{}, {{Op::kSelect, type, 3}}};
    for (const Scalar value : special_values(type)) {
      selects.rows.push_back({from_bits(kBool, selects.rows.size()), value, Scalar::of(type, 1)});
    }
    tables.insert(tables.end(), {casts, selects});
  }
  return tables;
}

/// Whether `got` may stand for `wanted`: docs/language.md, "Numbers".
bool agrees(Op op, Scalar got, Scalar wanted) {
  const double x = got.as_double();
  const double y = wanted.as_double();
  if (got == wanted || (std::isnan(x) && std::isnan(y))) return true;
  constexpr double kLeast = std::numeric_limits<float>::denorm_min();
  constexpr double kLeastNormal = std::numeric_limits<float>::min();
  if (!is_approximated(op)) return false;
  if (op == Op::kTanh || op == Op::kErf)
    return std::abs(x - y) <= (1e-5 * std::abs(y)) + kLeastNormal;
  if (op == Op::kQuickExp2) return (x == 0 && y < kLeastNormal) || agrees(Op::kExp2, got, wanted);
  // Their exact zeros and their values near zero are what these functions are for.
  const bool is_relative = op == Op::kPow || op == Op::kExp2 || op == Op::kExpm1 ||
                           op == Op::kLog1p || op == Op::kSin || op == Op::kCos;
  if (is_relative) {
    return std::isfinite(y) && std::signbit(x) == std::signbit(y) &&
           std::abs(x - y) <= (1e-6 * std::abs(y)) + (4 * kLeast);
  }
  const auto within_a_place = [&](DType narrow) {
    return std::abs(static_cast<int>(Scalar::of(narrow, x).bits - Scalar::of(narrow, y).bits)) <= 1;
  };
  return std::isfinite(y) && std::abs(x - y) <= 1e-5 * std::max(1.0, std::abs(y)) &&
         (x == y || (within_a_place(f16) && within_a_place(bf16)));
}

/// One plan, with a kernel for each table and for the constants of each type.
class Exercise {
 public:
  /// On a CPU, operations take vectors of so many lanes, or scalars if that is zero.
  explicit Exercise(int arch = 90, int64_t lanes = 0) : plan{.arch = arch}, lanes_(lanes) {
    for (const Table& table : tables_) add_kernel(table);
    for (const DType type : kEveryType) add_constants(type);
    std::ranges::stable_sort(plan.globals, {}, &Global::role);
  }

  void check(const std::vector<Tensor>& outputs) const {
    ASSERT_FALSE(outputs.empty());
    auto output = outputs.begin();
    for (const Table& table : tables_) {
      for (const Operation& operation : table.operations) check(table, operation, *output++);
    }
    for (const DType type : kEveryType) {
      int64_t i = 0;
      for (const Scalar value : special_values(type)) EXPECT_EQ(output->get(i++), value);
      ++output;
    }
  }

  Plan plan;
  std::vector<Tensor> inputs;

 private:
  void add_kernel(const Table& table) {
    const int64_t rows = std::ssize(table.rows);
    PlanBuilder builder(256, ceil_div(rows, 256));
    const Variable first = make_variable("first");
    const Variable lane = make_variable("lane");
    const Expr row = is_cpu(plan.arch) ? first + lane : (cta_id() * 256) + builder.thread;
    std::vector<Expr> loads;
    for (const Scalar sample : table.rows.front()) {
      Tensor& column = inputs.emplace_back(Tensor::zeros(sample.type, {rows}));
      for (int64_t i = 0; i < rows; ++i) column.set(i, table.rows[i][loads.size()]);
      loads.push_back(load({builder.input("x", sample.type, {rows}), row}));
    }
    Body stores;
    for (const auto& [op, result, arity, constant] : table.operations) {
      std::vector<Expr> operands(loads.begin(), loads.begin() + arity);
      if (constant) operands.emplace_back(*constant);
      const Expr value = compute(op, result, operands);
      stores.push_back({Store{{builder.output("y", result, {rows}), row}, value}});
    }
    if (!is_cpu(plan.arch)) return append(builder.with(If{less(row, rows), stores}));

    const int64_t step = std::max<int64_t>(lanes_, 1);
    For runs{first, 0, rows, step};
    for (const Stmt& store : stores) {
      const bool is_wide = std::get<Store>(store.kind).value.type() == DType::kI64 ||
                           loads.back().type() == DType::kI64;
      For run = repeat(lane, min(step, Expr(rows) - first), std::get<Store>(store.kind));
      run.lanes = is_wide ? 0 : lanes_;
      runs.body.push_back({run});
    }
    append(builder.alone(block(runs)));
  }

  void add_constants(DType type) {
    PlanBuilder builder;
    const std::vector<Scalar> values = special_values(type);
    const Memory out = builder.output("y", type, {std::ssize(values)});
    Body stores;
    for (const Scalar value : values) {
      stores.push_back({Store{{out, std::ssize(stores)}, Expr(value)}});
    }
    append(is_cpu(plan.arch) ? builder.alone(stores)
                             : builder.with(If{equal(builder.thread, 0), stores}));
  }

  void append(const Plan& part) {
    plan.globals.insert(plan.globals.end(), part.globals.begin(), part.globals.end());
    plan.kernels.push_back(part.kernels.front());
    plan.kernels.back().name += std::to_string(plan.kernels.size());
  }

  static void check(const Table& table, const Operation& operation, const Tensor& output) {
    const auto show = [](Scalar value) {
      return fmt::format("{} {} (0x{:X})", to_string(value.type), value.as_double(), value.bits);
    };
    for (int64_t i = 0; i < std::ssize(table.rows); ++i) {
      std::vector<Scalar> operands = table.rows[i];
      operands.resize(operation.arity);
      if (operation.constant) operands.push_back(*operation.constant);
      const Scalar wanted = apply(operation.op, operation.result, operands);
      ASSERT_TRUE(agrees(operation.op, output.get(i), wanted))
          << to_string(operation.op) << " of " << join(operands, ", ", show) << " is "
          << show(output.get(i)) << ", not " << show(wanted);
    }
  }

  int64_t lanes_;
  std::vector<Table> tables_ = operation_tables();
};

TEST(Arithmetic, EveryOperationCompiles) {
  Exercise exercise;
  for (const int arch : kOldestAndNewest) {
    exercise.plan.arch = arch;
    const Binary binary = compile_cuda(print_cuda(exercise.plan), arch);
    const std::string& ptx = binary.ptx;
    EXPECT_EQ(binary.slowness, std::nullopt);
    for (const char* recent : {"max.NaN.f32", "cvt.rn.bf16.f32", "cvt.rn.satfinite.e4m3x2.f32"}) {
      EXPECT_EQ(ptx.find(recent) != std::string::npos, arch == 90) << recent << " on sm_" << arch;
    }
  }
}

TEST(Arithmetic, TheSimulatorAgreesWithTheEvaluator) {
  const Exercise exercise;
  exercise.check(simulate(exercise.plan, exercise.inputs));
}

/// An architecture, and the lanes of its vectors or zero for scalars.
class ArithmeticOnCpu : public ::testing::TestWithParam<std::pair<int, int64_t>> {};

TEST_P(ArithmeticOnCpu, AgreesWithTheEvaluator) {
  const auto [arch, lanes] = GetParam();
  if (!cpu_runs(arch)) GTEST_SKIP() << "this CPU lacks " << arch_name(arch);
  const Exercise exercise(arch, lanes);
  const Binary binary = compile_c(print_c(exercise.plan), arch);
  exercise.check(run_on_device(exercise.plan, binary, exercise.inputs));
}

INSTANTIATE_TEST_SUITE_P(EveryWidth, ArithmeticOnCpu,
                         ::testing::Values(std::pair{this_cpu().arch, 0}, std::pair{kPortable, 4},
                                           std::pair{kAvx2, 8}, std::pair{kAvx512, 16}));

/// A select between functions of one guarded load, one of them rounded to bf16 on the way.
struct Composite {
  explicit Composite(int arch) : input(Tensor::zeros(f32, {kRows})) {
    const std::vector<Scalar> special = special_values(f32);
    for (int64_t i = 0; i < kRows; ++i) {
      const auto even = Scalar::of(f32, static_cast<double>(i - 140) / 7);
      input.set(i, i < std::ssize(special) ? special[i] : even);
    }
    PlanBuilder builder(kRows, 1);
    const Expr x = compute(
        Op::kSelect, f32,
        {less(builder.thread, kRows - 3), load({builder.input("x", f32, {kRows}), builder.thread}),
         Expr(Scalar::of(f32, 0))});
    const Expr rounded = compute(Op::kCast, f32, {compute(Op::kCast, bf16, {x})});
    const Expr is_low = compute(Op::kLess, kBool, {x, Expr(Scalar::of(f32, -12))});
    const Expr y = compute(Op::kSelect, f32, {is_low, compute(Op::kTanh, f32, {x}), rounded});
    plan = builder.with(Store{{builder.output("y", f32, {kRows}), builder.thread}, y});
    plan.arch = arch;
  }

  static constexpr int kRows = 256;
  Tensor input;
  Plan plan;
};

TEST(Arithmetic, ASelectBetweenFunctionsLoadsOnceAndComputesBoth) {
  for (const int arch : kOldestAndNewest) {
    const std::string ptx = compile_cuda(print_cuda(Composite(arch).plan), arch).ptx;
    EXPECT_NE(ptx.find("ld.global"), std::string::npos);
    EXPECT_EQ(ptx.find("ld.global"), ptx.rfind("ld.global"));
    EXPECT_THAT(ptx, ::testing::HasSubstr("p; }"));
    EXPECT_EQ(ptx.find("cvt.rn.bf16x2.f32") != std::string::npos, arch == 90);
  }
}

TEST(ArithmeticGpu, ASelectAndARoundingAgreeWithTheSimulator) {
  if (gpu_count() == 0) GTEST_SKIP() << "needs a GPU";
  for (const int arch : {kOldestAndNewest.front(), resolve_target("cuda").arch}) {
    const Composite composite(arch);
    const std::vector inputs{composite.input};
    const Binary binary = compile_cuda(print_cuda(composite.plan), arch);
    const Tensor got = run_on_device(composite.plan, binary, inputs).at(0);
    const Tensor wanted = simulate(composite.plan, inputs).at(0);
    for (int64_t i = 0; i < Composite::kRows; ++i)
      ASSERT_TRUE(agrees(Op::kTanh, got.get(i), wanted.get(i))) << i << " on sm_" << arch;
  }
}

TEST(ArithmeticGpu, TheDeviceAgreesWithTheEvaluator) {
  if (gpu_count() == 0) GTEST_SKIP() << "needs a GPU";
  Exercise exercise;
  for (const int arch : {kOldestAndNewest.front(), resolve_target("cuda").arch}) {
    SCOPED_TRACE(fmt::format("sm_{}", arch));
    exercise.plan.arch = arch;
    const Binary binary = compile_cuda(print_cuda(exercise.plan), arch);
    exercise.check(run_on_device(exercise.plan, binary, exercise.inputs));
  }
}

}  // namespace
}  // namespace tilewright::kir
