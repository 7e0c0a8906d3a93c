// The strategies that gather the updates in global memory: by atomics, or a thread for each line.

#include <algorithm>
#include <bit>

#include "operators/radix.h"
#include "operators/scatter_strategies.h"

namespace tilewright::operators {
namespace {

/// The bytes of an array like `out` that updates which run at one time may reach.
double reach_of(const ScatterProblem& problem, const Memory& array, int64_t buckets) {
  const Design& design = problem.design;
  return bytes_of(array,
                  std::min(design.amount(problem.into.length * problem.into.inner),
                           design.amount(problem.into.elements) / static_cast<double>(buckets)));
}

/// Into how many ranges of `out` the updates are first parted, so that L2 holds the one in use.
int64_t choose_buckets(const ScatterProblem& problem) {
  Design& design = problem.design;
  const bool misses =
      8 * design.most(problem.into.length * problem.into.inner) > design.target().l2_bytes;
  return design.choose("buckets", {1, 32, 64, 128, 256},
                       [&](int64_t buckets) { return buckets == 1 || misses; });
}

UpdateList parted(const ScatterProblem& problem, int64_t buckets) {
  UpdateList given{.values = problem.updates};
  if (buckets == 1) return given;
  const int bits = std::countr_zero<std::uint64_t>(buckets);
  const int top = std::bit_width<std::uint64_t>(
      std::max<int64_t>(problem.design.most(problem.into.elements), buckets) - 1);
  return RadixSort(problem).pass(given, top - bits, bits);
}

void launch_atomics(const ScatterProblem& problem, const UpdateList& list,
                    const Accumulator& accumulator, const Memory& field, int64_t buckets) {
  Design& design = problem.design;
  const int64_t threads = design.choose("threads", {256, 512, 128});
  const int64_t items = design.choose("items", {4, 8, 2, 1});
  const Expr& count = problem.from.elements;
  KernelBuilder b("take_updates", ceil_div(count, threads * items), threads);
  const Share share{b.let("first", (design.widened(cta_id()) * (threads * items)) + b.thread()),
                    threads, items};
  BadIndex bad(b, problem);
  const Memory values = load_share(b, "own_values", list.values, count, share);
  const Memory targets = load_targets(b, problem, list, share, &bad);
  b.unrolled("item", items, [&](const Expr& item) {
    b.when(less(-1, at(targets, item)), [&] {
      accumulator.rounds.front()(b, {&field, 1},
                                 {at(targets, item), at(values, item), share.position(item)});
    });
  });
  if (!list.targets) bad.report();
  design.launch(std::move(b),
                {.streamed = target_bytes(problem, list) + bytes_of(values, design.amount(count)) +
                             (2 * bytes_of(field, design.amount(problem.into.elements))),
                 .scattered = design.amount(count),
                 .footprint = reach_of(problem, field, buckets)});
}

ElementPasses::Result result_of(const Accumulator& accumulator) {
  return [result = accumulator.result](KernelBuilder& b, const Expr& data, const Expr& held) {
    return result(b, data, {&held, 1});
  };
}

void write_winner(const ScatterProblem& problem) {
  const ElementPasses passes(problem);
  const DType order = problem.design.wide();
  const Memory winners = passes.fill(by_last_position(problem.updates, order).fields.front());
  const int64_t buckets = choose_buckets(problem);
  const UpdateList list = parted(problem, buckets);
  const Accumulator accumulator = by_last_position(list.values, order);
  launch_atomics(problem, list, accumulator, winners, buckets);
  passes.finish(winners, result_of(accumulator), reach_of(problem, problem.updates, buckets));
}

void write_atomics(const ScatterProblem& problem) {
  const Accumulator accumulator =
      (has_exact_atomics(problem.reduction) ? by_exact_atomics : by_native_atomics)(
          problem.reduction, problem.out->type);
  const ElementPasses passes(problem);
  if (accumulator.can_be_out) passes.copy_data();
  const Memory field = accumulator.can_be_out ? problem.out : passes.fill(accumulator.fields[0]);
  const int64_t buckets = choose_buckets(problem);
  launch_atomics(problem, parted(problem, buckets), accumulator, field, buckets);
  if (!accumulator.can_be_out) passes.finish(field, result_of(accumulator));
}

/// Each thread takes the updates of one line in order, so it needs no atomics.
void launch_lines(const ScatterProblem& problem, const Memory& field) {
  Design& design = problem.design;
  const Reduction& reduction = problem.reduction;
  const Lines& from = problem.from;
  const int64_t threads = design.choose("threads", {128, 256, 64, 32});
  const int64_t items = design.choose("items", {4, 8, 2, 1}, [&](int64_t each) {
    return each < 2 * std::max<int64_t>(design.most(from.length), 1);
  });
  const Expr lines = from.outer * from.inner;
  KernelBuilder b("walk_lines", ceil_div(lines, threads), threads);
  const Expr line = b.let("line", (design.widened(cta_id()) * threads) + b.thread());
  BadIndex bad(b, problem);
  b.when(less(line, lines), [&] {
    const Expr inner = at_least(1, from.inner);
    b.loop("along", 0, from.length, items, [&](const Expr& along) {
      const auto position = [&](const Expr& item) {
        return from.offset(line / inner, min(along + item, from.length - 1), line % inner);
      };
      const Memory indices = b.registers("own_indices", problem.indices->type, items);
      const Memory values = b.registers("own_values", problem.updates->type, items);
      b.unrolled("item", items, [&](const Expr& item) {
        b.store(indices, item, at(problem.indices, position(item)));
        b.store(values, item, at(problem.updates, position(item)));
      });
      b.unrolled("item", items, [&](const Expr& item) {
        const Expr coordinate = problem.coordinate(b, at(indices, item));
        bad.note(less(coordinate, 0), position(item));
        b.when(both(less(along + item, from.length), less(-1, coordinate)), [&] {
          const Expr target = b.let("target", problem.target(position(0), coordinate));
          b.store(field, target, reduction.take(at(field, target), at(values, item)));
        });
      });
    });
  });
  bad.report();
  const double count = design.amount(from.elements);
  const double length = design.amount(from.length);
  design.launch(std::move(b),
                {.streamed = bytes_of(problem.indices, count) + bytes_of(problem.updates, count),
                 .scattered = design.amount(from.inner) < 8 ? 3 * count : count,
                 .footprint = bytes_of(field, design.amount(problem.into.elements)),
                 .waits = (length / static_cast<double>(items)) + (reduction.op() ? length : 0)});
}

void write_lines(const ScatterProblem& problem) {
  const Reduction& reduction = problem.reduction;
  const ElementPasses passes(problem);
  if (!reduction.rounds()) {
    passes.copy_data();
    return launch_lines(problem, problem.out);
  }
  const Memory totals = passes.fill({"totals", reduction.held(), reduction.identity()});
  launch_lines(problem, totals);
  passes.finish(totals, [&](KernelBuilder&, const Expr& data, const Expr& total) {
    return reduction.finish_if_changed(data, total);
  });
}

bool has_short_lines(const ScatterProblem& problem) {
  constexpr int64_t kShort = 256;
  constexpr int64_t kManyLines = 16384;
  return problem.design.most(problem.from.length) <= kShort ||
         problem.design.most(problem.from.outer * problem.from.inner) >= kManyLines;
}

bool suits_atomics(const ScatterProblem& problem) {
  return has_exact_atomics(problem.reduction) ||
         (problem.reduction.op() == Op::kAdd && problem.allows_atomics);
}

}  // namespace

constinit const ScatterStrategy kWinnerScatter{
    .name = "winner",
    .applies = [](const ScatterProblem& problem) { return !problem.reduction.op(); },
    .write = write_winner};
constinit const ScatterStrategy kAtomicScatter{
    .name = "atomics", .applies = suits_atomics, .write = write_atomics};
constinit const ScatterStrategy kLineScatter{
    .name = "lines", .is_parallel = has_short_lines, .write = write_lines};

}  // namespace tilewright::operators
