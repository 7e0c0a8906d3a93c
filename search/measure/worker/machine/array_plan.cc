#include "search/measure/worker/machine/array_plan.h"

#include <bit>
#include <limits>

#include "ir/kernel_builder.h"
#include "search/measure/worker/machine/arrays.h"

namespace tilewright::worker {
namespace {

using kir::KernelBuilder;

constexpr int64_t kArrayThreads = Differences::kRun;
constexpr int64_t kWordBytes = 8;

class ArrayPlanWriter {
  using Expr = kir::Expr;
  using Memory = kir::Memory;

 public:
  explicit ArrayPlanWriter(int arch) : plan_{arch} {}

  kir::Plan write() && {
    plan_.kernels = {repeat(), gather(), compare(), count_unpoisoned()};
    return std::move(plan_);
  }

 private:
  Expr scalar(std::string name, DType type) {
    const Interval any{std::numeric_limits<int64_t>::min(), std::numeric_limits<int64_t>::max()};
    return plan_.sizes.emplace_back(kir::Size{kir::make_variable(std::move(name), type), any})
        .variable;
  }

  /// The kernels do not depend on its length, which is left to the caller.
  Memory array(std::string name, DType type, BufferRole role) {
    return plan_.globals.emplace_back(kir::dense_global(std::move(name), type, {0}, role)).memory;
  }

  void for_each_item(KernelBuilder& b, const KernelBuilder::LoopBody& body) const {
    const Expr step = resize(i64, Expr(kir::Builtin::kCtas)) * kArrayThreads;
    b.loop("position", (resize(i64, kir::cta_id()) * kArrayThreads) + b.thread(), items_, step,
           body);
  }

  /// Where the element at a row-major position starts, in bytes.
  Expr start_of(KernelBuilder& b, const Expr& position) const {
    const kir::Variable rest = b.variable("rest", position);
    const kir::Variable offset = b.variable("offset", kir::constant(i64, 0));
    b.loop("axis", 0, rank_ - 1, 1, [&](const Expr& axis) {
      const Expr extent = b.let("extent", at(axes_, axis * 2));
      b.assign(offset, (Expr(rest) % extent * at(axes_, (axis * 2) + 1)) + offset);
      b.assign(rest, Expr(rest) / extent);
    });
    return b.let("start", ((at(axes_, (rank_ * 2) - 1) * rest) + offset) * width_);
  }

  void for_each_byte(KernelBuilder& b, const KernelBuilder::LoopBody& body) const {
    b.unrolled("byte", kWordBytes,
               [&](const Expr& byte) { b.when(less(byte, width_), [&] { body(byte); }); });
  }

  Expr bits_at(KernelBuilder& b, std::string name, const Memory& bytes, const Expr& start) const {
    const kir::Variable bits = b.variable(std::move(name), kir::constant(i64, 0));
    for_each_byte(b, [&](const Expr& byte) {
      b.assign(bits, (cast(i64, at(bytes, start + byte)) << (byte * 8)) | bits);
    });
    return bits;
  }

  /// For elements whose bits differ, the rank in a key of Differences; zero if they are equal.
  Expr rank_of_gap(KernelBuilder& b, const Expr& got, const Expr& wanted) const {
    const auto in_f32 = [](Op op, std::vector<Expr> operands) {
      return kir::compute(op, op >= Op::kLess ? DType::kBool : f32, std::move(operands));
    };
    const auto value_of = [&](const Expr& bits) {
      const Expr integer = select(equal(width_, 4), bits << 32 >> 32, bits);
      const Expr wide =
          select(equal(is_float_, 0), cast(f32, integer), reinterpret(f32, resize(i32, integer)));
      return select(less(2, width_), wide, at(values_, bits));
    };
    const auto is_nan = [&](const Expr& value) { return in_f32(Op::kNotEqual, {value, value}); };
    const Expr actual = b.let("actual", value_of(got));
    const Expr expected = b.let("expected", value_of(wanted));
    const Expr scale = in_f32(Op::kAdd, {in_f32(Op::kAbs, {expected}), reinterpret(f32, typical_)});
    const Expr gap = b.let(
        "gap", in_f32(Op::kDiv, {in_f32(Op::kAbs, {in_f32(Op::kSub, {actual, expected})}), scale}));
    const Expr infinity = kir::constant(f32, std::numeric_limits<double>::infinity());
    const Expr are_equal = both(less(0, is_float_), either(in_f32(Op::kEqual, {actual, expected}),
                                                           both(is_nan(actual), is_nan(expected))));
    return select(are_equal, 0, (reinterpret(i32, select(is_nan(gap), infinity, gap)) >> 8) | 1);
  }

  kir::Kernel repeat() const {
    KernelBuilder b("repeat", 1, kArrayThreads);
    for_each_item(b, [&](const Expr& position) {
      const Expr to = start_of(b, position);
      const Expr from = b.let("from", position % period_ * width_);
      for_each_byte(
          b, [&](const Expr& byte) { b.store(tensor_, to + byte, at(source_, from + byte)); });
    });
    return std::move(b).finish();
  }

  kir::Kernel gather() const {
    KernelBuilder b("gather", 1, kArrayThreads);
    for_each_item(b, [&](const Expr& item) {
      b.store(results_, item, bits_at(b, "bits", source_, b.let("start", at(words_, item))));
    });
    return std::move(b).finish();
  }

  kir::Kernel compare() const {
    KernelBuilder b("compare", 1, kArrayThreads);
    const kir::Variable count = b.variable("count", kir::constant(i64, 0));
    const kir::Variable key = b.variable("key", kir::constant(i64, 0));
    for_each_item(b, [&](const Expr& position) {
      const Expr start = start_of(b, position);
      const Expr got = bits_at(b, "got", tensor_, start);
      const Expr wanted = bits_at(b, "wanted", source_, start);
      b.when(negation(equal(got, wanted)), [&] {
        const Expr rank = b.let("rank", resize(i64, rank_of_gap(b, got, wanted)));
        b.when(less(0, rank), [&] {
          const Expr own = b.let("own", (rank << Differences::kPositionBits) | position);
          b.assign(count, Expr(count) + 1);
          b.assign(key, select(kir::less(key, own), own, key));
        });
      });
    });
    b.when(kir::less(0, count), [&] {
      b.atomic(kir::Atomic::Kind::kAdd, results_, 0, count);
      b.atomic(kir::Atomic::Kind::kMax, results_, (kir::cta_id() % Differences::kGroups) + 1, key);
    });
    return std::move(b).finish();
  }

  kir::Kernel count_unpoisoned() const {
    KernelBuilder b("count_unpoisoned", 1, kArrayThreads);
    const Expr poison = b.let("poison", bitwise(kir::BitOp::kMul, poison_, 0x0101'0101'0101'0101));
    const kir::Variable wrong = b.variable("wrong", kir::constant(i64, 0));
    for_each_item(b, [&](const Expr& position) {
      const Expr changes = b.let("changes", at(words_, position) ^ poison);
      b.when(negation(equal(changes, 0)), [&] {
        b.unrolled("byte", kWordBytes, [&](const Expr& byte) {
          b.assign(wrong, Expr(wrong) + select(equal((changes >> (byte * 8)) & 0xFF, 0), 0, 1));
        });
      });
    });
    b.when(kir::less(0, wrong), [&] { b.atomic(kir::Atomic::Kind::kAdd, results_, 0, wrong); });
    return std::move(b).finish();
  }

  kir::Plan plan_;

  // In the order of ArrayScalars::sizes.
  Expr items_ = scalar("items", i64);
  Expr rank_ = scalar("rank", i32);
  Expr width_ = scalar("width", i32);
  Expr is_float_ = scalar("is_float", i32);
  Expr period_ = scalar("period", i64);
  Expr typical_ = scalar("typical", i32);
  Expr poison_ = scalar("poison", i32);

  // In the order of ArrayGlobal.
  Memory axes_ = array("axes", i64, BufferRole::kInput);
  Memory source_ = array("source", u8, BufferRole::kInput);
  Memory values_ = array("values", f32, BufferRole::kInput);
  Memory tensor_ = array("tensor", u8, BufferRole::kOutput);
  Memory words_ = array("words", i64, BufferRole::kInput);
  Memory results_ = array("results", i64, BufferRole::kOutput);
};

}  // namespace

kir::Plan array_plan(int arch) { return ArrayPlanWriter(arch).write(); }

std::vector<int64_t> ArrayScalars::sizes() const {
  return {items,
          rank,
          byte_size(type),
          is_float(type) ? 1 : 0,
          period,
          std::bit_cast<std::int32_t>(typical),
          static_cast<int64_t>(poison)};
}

}  // namespace tilewright::worker
