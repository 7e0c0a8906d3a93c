// The strategy that sorts the updates by their targets, and then reduces each run of equal ones.
//
// A warp takes a span of the sorted list, and applies the runs that lie within it. Its first and
// its last run may go on in other spans, so it passes their totals on: to a far shorter sorted
// list, which the next kernel treats alike. So one long run is shared among all the warps that it
// spans.

#include <algorithm>
#include <bit>

#include "operators/radix.h"
#include "operators/scatter_strategies.h"

namespace tilewright::operators {
namespace {

constexpr int64_t kReducingWarps = 8;
constexpr int64_t kLastLane = kWarpThreads - 1;

UpdateList sorted(const ScatterProblem& problem) {
  RadixSort sort(problem);
  // There is a value to spare above the last element's, for the updates that have no target.
  const int bits = std::bit_width<std::uint64_t>(
      std::max<int64_t>(problem.design.most(problem.into.elements), 1));
  const int64_t fewest = ceil_div(bits, sort.most_bits());
  const int64_t passes = fewest + problem.design.choose("extra_passes", {0, 1}, [&](int64_t extra) {
    return extra == 0 || bits > 7 * fewest;
  });
  UpdateList list{.values = problem.updates};
  for (int shift = 0, left = static_cast<int>(passes); shift < bits; --left) {
    const auto width = static_cast<int>(ceil_div(bits - shift, left));
    list = sort.pass(list, shift, width);
    shift += width;
  }
  return list;
}

class RunReducer {
 public:
  RunReducer(const ScatterProblem& problem, int64_t items) : problem_(problem), items_(items) {}

  void reduce(UpdateList list) {
    Design& design = problem_.design;
    for (Expr length = problem_.from.elements; list.targets; ++level_) {
      const Expr spans = ceil_div(length, span());
      UpdateList passed;
      if (design.most(spans) > 1) {
        passed = {design.temporary("edge_targets", design.wide(), spans * 2),
                  design.temporary("edge_totals", problem_.reduction.held(), spans * 2)};
      }
      launch(list, length, passed);
      list = passed;
      length = spans * 2;
    }
  }

 private:
  int64_t span() const { return kWarpThreads * items_; }

  /// With nowhere to pass runs on to, there is one span, and it applies them all.
  void launch(const UpdateList& list, const Expr& length, const UpdateList& passed) const {
    Design& design = problem_.design;
    KernelBuilder b(fmt::format("reduce_runs_{}", level_),
                    ceil_div(length, span() * kReducingWarps), kReducingWarps * kWarpThreads);
    const Expr number = b.let("number", (design.widened(cta_id()) * kReducingWarps) + b.warp());
    const Expr begin = b.let("begin", number * span());
    b.when(less(begin, length), [&] {
      const Expr last = b.let("last", min(begin + span(), length) - 1);
      const Share share{begin + lane_id(), kWarpThreads, items_};
      const Memory targets = load_share(b, "own_targets", list.targets, length, share);
      const Memory following =
          load_share(b, "following", list.targets, length, {share.first + 1, share.step, items_});
      const Memory values = load_share(b, "own_values", list.values, length, share);
      const Expr first_target = b.shuffle("first_target", at(targets, 0), 0);
      const Memory totals = b.registers("totals", problem_.reduction.held(), items_);
      const Carry carry{b.variable("carried", problem_.reduction.widen(at(values, 0))),
                        b.variable("is_carried", kir::boolean(false))};
      b.unrolled("item", items_, [&](const Expr& item) {
        const Expr position = b.let("position", share.position(item));
        const Expr target = b.let("target", at(targets, item));
        const Expr is_last = b.let("is_last", equal(position, last));
        const Expr ends =
            b.let("ends", either(is_last, negation(equal(target, at(following, item)))));
        const Expr total = scan_runs(b, problem_.reduction.widen(at(values, item)), ends, carry);
        b.store(totals, item, total);
        Expr applies = ends;
        if (passed.targets) {
          const Expr is_first = b.let("is_first", both(ends, equal(target, first_target)));
          b.when(is_first, [&] { pass_on(b, passed, number * 2, target, total); });
          b.when(is_last, [&] {
            pass_on(b, passed, (number * 2) + 1, target,
                    select(is_first, nothing_more(total), total));
          });
          applies = both(ends, negation(either(is_first, is_last)));
        }
        b.store(targets, item, select(applies, target, -1));
      });
      apply_totals(b, targets, totals);
    });
    const double count = design.amount(length);
    const double touched = std::min(8 * count, design.amount(problem_.into.elements));
    design.launch(std::move(b),
                  {.streamed = bytes_of(list.targets, count) + bytes_of(list.values, count) +
                               (2 * bytes_of(problem_.out, touched)),
                   .waits = 3});
  }

  /// The total so far of a run that has not ended by the warp's last lane.
  struct Carry {
    Variable total;
    Variable is_open;
  };

  /// The total of each lane's run, up to that lane.
  Expr scan_runs(KernelBuilder& b, const Expr& value, const Expr& ends, const Carry& carry) const {
    const Reduction& reduction = problem_.reduction;
    if (!reduction.op()) return value;
    const Expr all_ends = b.vote("all_ends", ends);
    const Expr ends_below = b.let("ends_below", all_ends & ((Expr(-1) << lane_id()) ^ -1));
    const Variable total = b.variable("total", value);
    b.unrolled("level", 5, [&](const Expr& level) {
      const Expr from = b.let("from", lane_id() - (Expr(1) << level));
      const Expr other = b.shuffle("other", total, from & kLastLane);
      const Expr is_same_run = both(less(-1, from), equal(ends_below >> from, 0));
      b.assign(total, select(is_same_run, reduction.combine(other, total), total));
    });
    b.assign(total, select(both(carry.is_open, equal(ends_below, 0)),
                           reduction.combine(carry.total, total), total));
    b.assign(carry.total, b.shuffle("last_total", total, kLastLane));
    b.assign(carry.is_open, less(-1, all_ends));
    return total;
  }

  /// What may follow a run's total without changing it.
  Expr nothing_more(const Expr& total) const {
    return problem_.reduction.op() ? problem_.reduction.identity() : total;
  }

  static void pass_on(KernelBuilder& b, const UpdateList& passed, const Expr& position,
                      const Expr& target, const Expr& total) {
    b.store(passed.targets, position, target);
    b.store(passed.values, position, total);
  }

  /// All the loads come before the stores, so that they are in flight together.
  void apply_totals(KernelBuilder& b, const Memory& targets, const Memory& totals) const {
    const Memory& out = problem_.out;
    const Memory old = b.registers("old", out->type, items_);
    const auto for_each_target = [&](const KernelBuilder::LoopBody& body) {
      b.unrolled("item", items_, [&](const Expr& item) {
        b.when(less(-1, at(targets, item)), [&] { body(item); });
      });
    };
    if (problem_.reduction.op()) {
      for_each_target([&](const Expr& item) { b.store(old, item, at(out, at(targets, item))); });
    }
    for_each_target([&](const Expr& item) {
      b.store(out, at(targets, item), problem_.reduction.finish(at(old, item), at(totals, item)));
    });
  }

  const ScatterProblem& problem_;
  int64_t items_;
  int level_ = 1;
};

void write_sorted(const ScatterProblem& problem) {
  ElementPasses(problem).copy_data();
  const UpdateList list = sorted(problem);
  RunReducer(problem, problem.design.choose("items", {8, 4})).reduce(list);
}

}  // namespace

constinit const ScatterStrategy kSortedScatter{.name = "sort", .write = write_sorted};

}  // namespace tilewright::operators
