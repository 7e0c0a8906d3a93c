#include <algorithm>
#include <array>
#include <optional>

#include "intrinsics/mma_types.h"
#include "ir/kernel_index.h"
#include "tests/intrinsics/exercise.h"

namespace tilewright::kir {
namespace {

/// How a matrix lies in shared memory. Rows that are not swizzled are padded by 16 bytes.
struct Storing {
  bool transposed = false;
  int64_t swizzle = 0;
};

struct StoredMatrix {
  Memory memory;
  Var row;
  Var column;
  Index offset;
  int64_t swizzle = 0;
};

int64_t extent_of(const Intrinsic& intrinsic, size_t operand, size_t axis) {
  return *intrinsic.meaning.buffers[operand]->shape[axis].as_constant();
}

/// C = A B^T in one CTA, by four issues of an intrinsic.
class ProductKernel {
 public:
  static constexpr int64_t kIssues = 4;

  explicit ProductKernel(const IntrinsicName& name)
      : product_(find_intrinsic(name)),
        builder_(threads_in(product_->issuer)),
        name_(to_string(name)),
        terms_(extent_of(*product_, 1, 1)) {
    builder_.plan.arch = 75;
    for (const size_t operand : {1, 2}) {
      const DType type = product_->meaning.buffers[operand]->type;
      const int64_t rows = extent_of(*product_, operand, 0);
      builder_.input("factor", type, {rows, kIssues * terms_});
      inputs_.push_back(random_integers(type, {rows, kIssues * terms_}, operand));
    }
    out_ = builder_.output("C", product_->meaning.buffers[0]->type, {rows(), columns()});
    builder_.plan.globals.back().alignment = 32;
  }

  int64_t rows() const { return inputs_[0].shape[0]; }
  int64_t columns() const { return inputs_[1].shape[0]; }
  void add(auto... statements) { (body_.push_back({std::move(statements)}), ...); }

  /// Declares the registers of one operand of the product.
  Memory registers(size_t operand) {
    const Memory memory =
        make_memory("fragment", product_->meaning.buffers[operand]->type, Scope::kRegister,
                    std::get<Fragment>(product_->operands[operand]).registers());
    add(Declare{memory});
    return memory;
  }

  Memory zeroed_sums() {
    const Memory sums = registers(0);
    for (int64_t i = 0; i < sums->elements; ++i)
      add(Store{{sums, i}, Expr(Scalar::of(sums->type, 0))});
    return sums;
  }

  StoredMatrix allocate(DType type, int64_t height, int64_t width, Storing storing) {
    StoredMatrix matrix{.row = Var::below("row", height),
                        .column = Var::below("column", width),
                        .swizzle = storing.swizzle};
    const Var& x = storing.transposed ? matrix.row : matrix.column;
    const Var& y = storing.transposed ? matrix.column : matrix.row;
    const int64_t run = storing.swizzle / byte_size(type);
    matrix.offset = run == 0 ? y * (x.range().count() + (16 / byte_size(type))) + x
                             : (x / run * y.range().count() + y) * run + x % run;
    matrix.memory = builder_.shared("staged", type, matrix.offset.range().count());
    name_ +=
        fmt::format(", {}swizzle {}", storing.transposed ? "transposed, " : "", storing.swizzle);
    return matrix;
  }

  /// Copies a factor to shared memory.
  StoredMatrix stage(size_t factor, Storing storing) {
    const Tensor& input = inputs_[factor];
    StoredMatrix matrix = allocate(input.type, input.shape[0], input.shape[1], storing);
    for_each_element(matrix, [&](const Address& staged, const Expr& at) {
      return Store{staged, load({builder_.plan.globals[factor].memory, at})};
    });
    if (product_->completion == Completion::kMmaGroup) add(Fence{Fence::Kind::kAsyncProxy});
    add(Barrier{Barrier::Kind::kCta});
    return matrix;
  }

  /// A factor's tile for one of the issues.
  MemoryTile slice(const StoredMatrix& matrix, int64_t issue) const {
    const Var term = Var::below("term", terms_);
    const Index offset = Substitution(matrix.column, term + (issue * terms_))(matrix.offset);
    return {{matrix.memory, offset.constant()},
            {{matrix.row, term}, offset - offset.constant(), matrix.swizzle}};
  }

  static MemoryTile whole(const StoredMatrix& matrix) {
    return {{matrix.memory, 0}, {{matrix.row, matrix.column}, matrix.offset, matrix.swizzle}};
  }

  MemoryTile output_tile() const {
    const Var i = Var::below("i", rows());
    const Var j = Var::below("j", columns());
    return {{out_, 0}, {{i, j}, i * columns() + j}};
  }

  /// Adds a call, once the intrinsic has accepted its operands.
  void call(const IntrinsicName& name, std::vector<Operand> operands) {
    const IntrinsicPtr intrinsic = find_intrinsic(name);
    std::vector<TilePlacement> placements(operands.size());
    for (size_t i = 0; i < operands.size(); ++i) {
      const auto* tile = std::get_if<MemoryTile>(&operands[i]);
      if (tile != nullptr) placements[i] = {*tile->first.offset.as_int(), tile->layout};
    }
    intrinsic->check(placements);
    builder_.plan.arch = std::max(builder_.plan.arch, static_cast<int>(intrinsic->archs.min));
    add(Call{intrinsic, std::move(operands)});
  }

  void write_out(const Memory& sums) {
    const auto& fragment = std::get<Fragment>(product_->operands[0]);
    for (int64_t reg = 0; reg < sums->elements; ++reg) {
      const Index at =
          Substitution(fragment.reg, reg)(fragment.element[0] * columns() + fragment.element[1]);
      add(Store{{out_, from_index(at, [&](const Var&) { return Expr(builder_.thread); })},
                load({sums, reg})});
    }
  }

  void write_out(const StoredMatrix& matrix) {
    add(Barrier{Barrier::Kind::kCta});
    for_each_element(matrix, [&](const Address& staged, const Expr& at) {
      return Store{{out_, at}, load(staged)};
    });
  }

  Exercise finish() const {
    const int64_t terms = kIssues * terms_;
    const Tensor expected = tabulated(out_->type, {rows(), columns()}, [&](int64_t at) {
      double sum = 0;
      for (int64_t k = 0; k < terms; ++k) {
        sum += inputs_[0].get((at / columns() * terms) + k).as_double() *
               inputs_[1].get((at % columns() * terms) + k).as_double();
      }
      return sum;
    });
    return {name_, builder_.with(If{boolean(true), body_}), inputs_, expected};
  }

 private:
  /// Deals the elements to the threads. `make` gets each one's place, and its row-major position.
  void for_each_element(const StoredMatrix& matrix, const auto& make) {
    const Variable at = make_variable("at");
    const int64_t width = matrix.column.range().count();
    const Expr offset = from_index(matrix.offset, [&](const Var& var) {
      return var == matrix.row ? Expr(at) / width : Expr(at) % width;
    });
    const Address place{matrix.memory, swizzled(offset, matrix.memory->type, matrix.swizzle)};
    add(For{at, builder_.thread, matrix.row.range().count() * width, builder_.kernel.threads, false,
            block(make(place, at))});
  }

  IntrinsicPtr product_;
  PlanBuilder builder_;
  std::string name_;
  int64_t terms_;
  std::vector<Tensor> inputs_;
  Memory out_;
  Body body_;
};

RegisterTile all_of(const Memory& registers) { return {{registers, 0}}; }

Exercise exercise_wgmma(const IntrinsicName& name, Storing first, Storing second) {
  ProductKernel kernel(name);
  const StoredMatrix a = kernel.stage(0, first);
  const StoredMatrix b = kernel.stage(1, second);
  const Memory sums = kernel.zeroed_sums();
  kernel.add(Fence{Fence::Kind::kMma, {sums}});
  for (int64_t i = 0; i < ProductKernel::kIssues; ++i) {
    kernel.call(name, {all_of(sums), kernel.slice(a, i), kernel.slice(b, i)});
  }
  kernel.add(Commit{Queue::kMma}, Wait{Queue::kMma, 0, {sums}});
  kernel.write_out(sums);
  return kernel.finish();
}

/// Stages both factors, and for each issue loads their fragments and multiplies them.
void multiply_fragments(ProductKernel& kernel, const IntrinsicName& product, const Memory& sums,
                        const std::array<IntrinsicName, 2>& loads,
                        std::array<Storing, 2> storings) {
  const std::array staged{kernel.stage(0, storings[0]), kernel.stage(1, storings[1])};
  const std::array fragments{all_of(kernel.registers(1)), all_of(kernel.registers(2))};
  for (int64_t i = 0; i < ProductKernel::kIssues; ++i) {
    for (const size_t factor : {0, 1}) {
      kernel.call(loads[factor], {fragments[factor], kernel.slice(staged[factor], i)});
    }
    kernel.call(product, {all_of(sums), fragments[0], fragments[1]});
  }
}

Exercise exercise_mma(MmaTypes factors, int64_t n, int64_t bytes, Storing a = {}, Storing b = {}) {
  const int64_t k = bytes / factors.bytes();
  const IntrinsicName name{"mma", {factors.a, factors.b}, {n, k}};
  ProductKernel kernel(name);
  const Memory sums = kernel.zeroed_sums();
  multiply_fragments(kernel, name, sums,
                     {{{"ldmatrix_a", {factors.a}, {k}}, {"ldmatrix_b", {factors.b}, {n, k}}}},
                     {a, b});
  kernel.write_out(sums);
  return kernel.finish();
}

/// The result goes straight to global memory, unless `result` says how it is staged.
Exercise exercise_wmma(DType type, DType sum, int64_t a, int64_t b, std::optional<Storing> result) {
  const IntrinsicName name{"wmma_mma", {type, sum}, {a, b}};
  ProductKernel kernel(name);
  const Memory sums = kernel.registers(0);
  kernel.call({"wmma_fill", {sum}}, {all_of(sums)});
  multiply_fragments(kernel, name, sums,
                     {{{"wmma_load_a", {type}, {a}}, {"wmma_load_b", {type}, {b}}}},
                     {{{a != 0}, {b != 0}}});
  if (result) {
    const StoredMatrix staged = kernel.allocate(sum, 16, 16, *result);
    kernel.call({"wmma_store", {sum}, {0}}, {ProductKernel::whole(staged), all_of(sums)});
    kernel.write_out(staged);
  } else {
    kernel.call({"wmma_store", {sum}, {1}}, {kernel.output_tile(), all_of(sums)});
  }
  return kernel.finish();
}

Exercise exercise_dp4a(DType a, DType b) {
  PlanBuilder builder;
  builder.plan.arch = 75;
  const std::vector inputs{random_integers(a, {32, 4}, 1), random_integers(b, {32, 4}, 2)};
  const std::array in{builder.input("A", a, {32, 4}), builder.input("B", b, {32, 4})};
  const Memory out = builder.output("C", i32, {32});
  const Memory left = make_memory("left", a, Scope::kRegister, 4);
  const Memory right = make_memory("right", b, Scope::kRegister, 4);
  const Memory sum = make_memory("sum", i32, Scope::kRegister, 1);
  const IntrinsicName name{"dp4a", {a, b}};
  const Plan plan = builder.with(
      Declare{left}, Declare{right}, Declare{sum}, Move{{left, 0}, {in[0], lane_id() * 4}, 4},
      Move{{right, 0}, {in[1], lane_id() * 4}, 4}, Store{{sum, 0}, lane_id()},
      Call{find_intrinsic(name), {all_of(sum), all_of(left), all_of(right)}},
      Store{{out, lane_id()}, load({sum, 0})});
  return {to_string(name), plan, inputs, tabulated(i32, {32}, [&](int64_t lane) {
            int64_t total = lane;
            for (int64_t at = 4 * lane; at < 4 * (lane + 1); ++at) {
              total += inputs[0].get(at).as_int() * inputs[1].get(at).as_int();
            }
            return total;
          })};
}

}  // namespace

std::vector<Exercise> wgmma_exercises() {
  std::vector<Exercise> all{
      exercise_wgmma({"wgmma", {f16}, {64}}, {true, 128}, {true, 32}),
      exercise_wgmma({"wgmma", {bf16}, {64}}, {true, 64}, {true, 128}),
      exercise_wgmma({"wgmma", {i8}, {240}}, {false, 128}, {false, 128}),
  };
  // Each width of element meets each swizzle.
  size_t turn = 0;
  for (const MmaTypes& factors : kTensorCoreTypes) {
    const IntrinsicName name =
        factors.instruction("wgmma", {wgmma_widths(factors.sum())[turn % 5]});
    all.push_back(exercise_wgmma(name, {false, 32 << (turn % 3)}, {false, 32 << ((turn + 1) % 3)}));
    ++turn;
  }
  all.push_back(exercise_wgmma({"wgmma", {f32}, {16}}, {false, 64}, {false, 64}));
  return all;
}

std::vector<Exercise> mma_exercises() {
  std::vector<Exercise> all{
      exercise_mma({f16, f16}, 8, 16),
      exercise_mma({f16, f16}, 16, 16, {true}, {true}),
      exercise_mma({f16, f16}, 16, 32, {true, 32}, {true}),
      exercise_mma({f16, f16}, 8, 32, {false, 64}, {true}),
      exercise_mma({bf16, bf16}, 8, 16, {}, {true}),
      exercise_mma({f32, f32}, 16, 16),
      exercise_mma({i8, i8}, 16, 16),
      exercise_mma({u8, i8}, 8, 16),
  };
  for (const MmaTypes& factors : kTensorCoreTypes) {
    all.push_back(exercise_mma(factors, 16, 32, {}, {false, 128}));
  }
  return all;
}

std::vector<Exercise> wmma_exercises() {
  const Storing by_rows{};
  const Storing by_columns{true};
  return {
      exercise_wmma(f16, f32, 0, 0, by_rows),       exercise_wmma(f16, f32, 0, 1, std::nullopt),
      exercise_wmma(f16, f32, 1, 0, by_columns),    exercise_wmma(f16, f16, 1, 1, by_rows),
      exercise_wmma(f16, f16, 0, 0, std::nullopt),  exercise_wmma(bf16, f32, 0, 1, by_rows),
      exercise_wmma(bf16, f32, 1, 0, std::nullopt), exercise_wmma(i8, i32, 0, 0, by_rows),
      exercise_wmma(i8, i32, 1, 1, std::nullopt),   exercise_wmma(u8, i32, 0, 1, by_columns),
  };
}

std::vector<Exercise> dp4a_exercises() {
  return {exercise_dp4a(i8, i8), exercise_dp4a(i8, u8), exercise_dp4a(u8, i8),
          exercise_dp4a(u8, u8)};
}

}  // namespace tilewright::kir
