#include "operators/references.h"

#include <algorithm>

#include "operators/reduction.h"

namespace tilewright::operators {
namespace {

using Step = std::function<void(KernelBuilder&, const Expr& number)>;

/// Adds a kernel that takes `count` steps, in any order and at once.
void launch_each(Design& design, std::string name, const Expr& count, const Step& step) {
  constexpr int64_t kThreads = 128;
  const Expr end = design.widened(count);
  if (!design.target().is_cpu()) {
    KernelBuilder b(std::move(name), ceil_div(end, kThreads), kThreads);
    const Expr number = b.let("number", (design.widened(cta_id()) * kThreads) + b.thread());
    b.when(less(number, end), [&] { step(b, number); });
    return design.launch(std::move(b), {});
  }
  const int64_t workers = std::clamp<int64_t>(design.most(end), 1, design.target().processors);
  const Expr share = ceil_div(end, workers);
  KernelBuilder b(std::move(name), 1, 1);
  b.parallel("worker", workers, [&](const Expr& worker) {
    b.loop("number", share * worker, b.let("end", min(share * (worker + 1), end)), 1,
           [&](const Expr& number) { step(b, number); });
  });
  design.launch(std::move(b), {});
}

/// Each element has integer tallies, which its updates change in any order.
class ScatterReference {
 public:
  ScatterReference(Design& design, const Program& program, const Scatter& keys)
      : design_(design),
        axis_(keys.axis),
        wraps_(keys.negative == "wrap"),
        reduction_(keys.reduce, keys.dtype),
        whole_(keys.dtype == i64 ? i64 : i32),
        data_shape_(program.buffers[0]->shape),
        update_shape_(program.buffers[1]->shape),
        data_(design.argument(0).memory),
        indices_(design.argument(1).memory),
        updates_(design.argument(2).memory) {}

  void write() {
    const Expr elements = design_.product(data_shape_);
    const bool counts_updates = !reduction_.op() || is_product();
    tallies_ = design_.temporary("tallies", counts_updates ? design_.wide() : whole_, elements);
    if (is_product()) negatives_ = design_.temporary("negatives", design_.wide(), elements);

    launch_each(design_, "start_tallies", elements,
                [&](KernelBuilder& b, const Expr& element) { start(b, element); });
    // The updates of different slabs never meet.
    const Expr slabs = design_.product(update_shape_.first(axis_));
    const Expr slab = design_.product(update_shape_.subspan(axis_));
    launch_tallying("take_updates", slabs, slab, [&](KernelBuilder& b, const Expr& position) {
      const Expr index = b.let("index", at(indices_, position));
      b.when(is_valid(index),
             [&] { take(b, b.let("element", target(position, index)), position); });
    });
    launch_each(design_, "write_out", elements, [&](KernelBuilder& b, const Expr& element) {
      b.store(design_.argument(3).memory, element, result(b, element));
    });
    write_status();
  }

 private:
  using Kind = kir::Atomic::Kind;

  bool is_product() const { return reduction_.op() == Op::kMul; }
  Expr as_held(const Expr& value) const { return cast(reduction_.held(), value); }
  Expr as_whole(const Expr& value) const { return cast(whole_, as_held(value)); }
  Expr axis_length() const { return resize(i64, design_.extent(data_shape_[axis_])); }

  Expr is_valid(const Expr& index) const {
    return both(less(wraps_ ? Expr(-1) - axis_length() : Expr(-1), index),
                less(index, axis_length()));
  }

  Expr target(const Expr& position, const Expr& index) const {
    Expr offset = design_.widened(0);
    for (size_t axis = 0; axis < data_shape_.size(); ++axis) {
      const Expr stride = at_least(1, design_.product(update_shape_.subspan(axis + 1)));
      const Expr coordinate =
          axis == axis_ ? design_.widened(index + select(less(index, 0), axis_length(), 0))
                        : position / stride % at_least(1, design_.extent(update_shape_[axis]));
      offset = (offset * design_.extent(data_shape_[axis])) + coordinate;
    }
    return offset;
  }

  /// Visits `groups` of `length` positions. A CPU has no atomics, so one thread takes each group.
  void launch_tallying(std::string name, const Expr& groups, const Expr& length,
                       const Step& step) const {
    if (!design_.target().is_cpu()) {
      return launch_each(design_, std::move(name), groups * length, step);
    }
    launch_each(design_, std::move(name), groups, [&](KernelBuilder& b, const Expr& group) {
      b.loop("position", group * length, (group + 1) * length, 1,
             [&](const Expr& position) { step(b, position); });
    });
  }

  void tally(KernelBuilder& b, Kind kind, const Memory& array, const Expr& offset,
             const Expr& value) const {
    const Expr given = b.let("given", resize(array->type, value));
    if (!design_.target().is_cpu()) {
      b.atomic(kind, array, offset, given);
      return;
    }
    const Expr old = b.let("old", at(array, offset));
    if (kind == Kind::kAdd) return b.store(array, offset, old + given);
    b.store(array, offset,
            select(kind == Kind::kMin ? less(given, old) : less(old, given), given, old));
  }

  /// The tally is the last update's position, a product's power of the base, or else the result.
  void start(KernelBuilder& b, const Expr& element) const {
    if (!reduction_.op()) return b.store(tallies_, element, -1);
    if (!is_product()) return b.store(tallies_, element, as_whole(at(data_, element)));
    b.store(tallies_, element, 0);
    b.store(negatives_, element, 0);
  }

  void take(KernelBuilder& b, const Expr& element, const Expr& position) const {
    const std::optional<Op> op = reduction_.op();
    if (!op) return tally(b, Kind::kMax, tallies_, element, position);
    const Expr update = at(updates_, position);
    if (!is_product()) {
      const Kind extreme = op == Op::kMin ? Kind::kMin : Kind::kMax;
      return tally(b, op == Op::kAdd ? Kind::kAdd : extreme, tallies_, element, as_whole(update));
    }
    const Expr twice = b.let("twice", cast(i32, times(as_held(update), number(2))));
    const Expr size = b.let("size", select(less(twice, 0), Expr(0) - twice, twice));
    tally(b, Kind::kAdd, tallies_, element, select(less(size, 2), -1, select(less(2, size), 1, 0)));
    tally(b, Kind::kAdd, negatives_, element, select(less(twice, 0), 1, 0));
  }

  Expr result(KernelBuilder& b, const Expr& element) const {
    const Expr total = b.let("total", at(tallies_, element));
    const Expr old = at(data_, element);
    if (!reduction_.op()) return select(less(total, 0), old, at(updates_, total));
    if (!is_product()) return cast(data_->type, as_held(total));
    const Expr sign = select(equal(at(negatives_, element) % 2, 0), number(1), number(-1));
    return cast(data_->type, times(as_held(old), times(sign, power_of_base(b, total))));
  }

  Expr number(double value) const { return kir::constant(reduction_.held(), value); }
  Expr times(const Expr& a, const Expr& b) const {
    return a.type() == i64 ? bitwise(kir::BitOp::kMul, a, b)
                           : kir::compute(Op::kMul, a.type(), {a, b});
  }

  /// By repeated squaring. Integers wrap.
  Expr power_of_base(KernelBuilder& b, const Expr& exponent) const {
    const Expr is_negative = less(exponent, 0);
    const Variable rest = b.variable("rest", select(is_negative, Expr(0) - exponent, exponent));
    const Variable square = b.variable(
        "square", is_float(data_->type) ? select(is_negative, number(0.5), number(2)) : number(3));
    const Variable power = b.variable("power", number(1));
    const Expr bits = b.let("bits", select(less(rest, 16), 4, 8 * byte_size(design_.wide())));
    b.loop("bit", 0, bits, 1, [&](const Expr&) {
      b.assign(power, select(equal(Expr(rest) % 2, 0), power, times(power, square)));
      b.assign(square, times(square, square));
      b.assign(rest, Expr(rest) / 2);
    });
    return power;
  }

  void write_status() const {
    const Expr count = design_.product(update_shape_);
    const Memory first = design_.temporary("first_bad", design_.wide(), 1);
    launch_each(design_, "start_status", 1,
                [&](KernelBuilder& b, const Expr&) { b.store(first, 0, count); });
    launch_tallying("find_bad_index", 1, count, [&](KernelBuilder& b, const Expr& position) {
      b.when(kir::negation(is_valid(b.let("index", at(indices_, position)))),
             [&] { tally(b, Kind::kMin, first, 0, position); });
    });
    launch_each(design_, "write_status", 1, [&](KernelBuilder& b, const Expr&) {
      b.store(design_.argument(4).memory, 0,
              select(less(at(first, 0), count), at(first, 0) + 1, 0));
    });
  }

  Design& design_;
  size_t axis_;
  /// Whether a negative index counts from the end of the axis.
  bool wraps_;
  /// Only names the operation and its type.
  Reduction reduction_;
  /// The integer type that holds the check's values, and their sums.
  DType whole_;
  std::span<const Index> data_shape_;
  std::span<const Index> update_shape_;
  Memory data_;
  Memory indices_;
  Memory updates_;
  Memory tallies_;
  /// For a product: how many of its factors are negative.
  Memory negatives_;
};

/// A tree of counts, whose leaves are the elements. The rows before a node are those of its elder
/// siblings, and of its ancestors'.
class ArgwhereReference {
 public:
  ArgwhereReference(Design& design, std::span<const Index> shape)
      : design_(design),
        shape_(shape),
        levels_{{design.argument(0).memory, design.product(shape)}} {
    design.argument(1).row_count = design.argument(2).memory;
  }

  void write() {
    do {
      add_level();
    } while (design_.most(levels_.back().nodes) > kChildren);
    launch_each(design_, "write_count", 1, [&](KernelBuilder& b, const Expr&) {
      b.store(design_.argument(2).memory, 0, sum_of_children(b, levels_.size() - 1, 0));
    });
    launch_each(design_, "write_rows", levels_[1].nodes,
                [&](KernelBuilder& b, const Expr& node) { write_rows(b, node); });
  }

 private:
  static constexpr int64_t kChildren = 64;

  struct Level {
    Memory counts;
    Expr nodes;
  };

  Expr count_at(size_t level, const Expr& node) const {
    const Expr held = at(levels_[level].counts, node);
    return level == 0 ? select(cast(DType::kBool, held), 1, 0) : held;
  }

  /// Visits the children of `parent` that lie before `end`.
  void for_children(KernelBuilder& b, const Expr& parent, const Expr& end,
                    const KernelBuilder::LoopBody& body) const {
    const Expr first = b.let("first", design_.widened(parent) * kChildren);
    b.loop("child", first, b.let("end", min(first + kChildren, end)), 1, body);
  }

  Expr sum_of_children(KernelBuilder& b, size_t level, const Expr& parent) const {
    const Variable sum = b.variable("sum", design_.widened(0));
    for_children(b, parent, levels_[level].nodes,
                 [&](const Expr& child) { b.assign(sum, count_at(level, child) + sum); });
    return sum;
  }

  void add_level() {
    const size_t below = levels_.size() - 1;
    const std::string name = "level_" + std::to_string(levels_.size());
    const Expr nodes = ceil_div(levels_[below].nodes, kChildren);
    const Memory counts = design_.temporary(name, design_.wide(), nodes);
    launch_each(design_, "count_" + name, nodes, [&](KernelBuilder& b, const Expr& node) {
      b.store(counts, node, sum_of_children(b, below, node));
    });
    levels_.push_back({counts, nodes});
  }

  void write_rows(KernelBuilder& b, const Expr& node) const {
    const Variable row = b.variable("row", design_.widened(0));
    Expr ancestor = node;
    for (size_t level = 1; level < levels_.size(); ++level, ancestor = ancestor / kChildren) {
      for_children(b, ancestor / kChildren, ancestor,
                   [&](const Expr& elder) { b.assign(row, count_at(level, elder) + row); });
    }
    const kir::Global& out = design_.argument(1);
    const int64_t rank = std::ssize(shape_);
    for_children(b, node, levels_[0].nodes, [&](const Expr& position) {
      b.when(both(equal(count_at(0, position), 1), less(row, out.shape.front())), [&] {
        for (int64_t axis = 0; axis < rank; ++axis) {
          const Expr stride = at_least(1, design_.product(shape_.subspan(axis + 1)));
          b.store(out.memory, (Expr(row) * rank) + axis,
                  position / stride % at_least(1, design_.extent(shape_[axis])));
        }
        b.assign(row, Expr(row) + 1);
      });
    });
  }

  Design& design_;
  std::span<const Index> shape_;
  /// From the leaves up.
  std::vector<Level> levels_;
};

}  // namespace

void write_scatter_reference(Design& design, const Program& program, const Scatter& keys) {
  ScatterReference(design, program, keys).write();
}

void write_argwhere_reference(Design& design, std::span<const Index> shape) {
  ArgwhereReference(design, shape).write();
}

}  // namespace tilewright::operators
