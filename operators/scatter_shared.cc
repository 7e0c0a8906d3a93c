// The strategy in which a CTA owns whole lines, and gathers their updates in shared memory. Every
// tensor then passes through the memory system once.

#include <algorithm>
#include <bit>
#include <limits>

#include "operators/scatter_strategies.h"
#include "support/map_to_vector.h"

namespace tilewright::operators {
namespace {

std::vector<int64_t> halvings_of(int64_t most) {
  std::vector<int64_t> numbers;
  for (; most > 0; most /= 2) numbers.push_back(most);
  return numbers;
}

int64_t power_at_least(int64_t number) {
  return static_cast<int64_t>(std::bit_ceil<std::uint64_t>(number));
}

struct NamedAccumulator {
  std::string name;
  Accumulator accumulator;
};

std::vector<NamedAccumulator> shared_accumulators(const ScatterProblem& problem) {
  const Reduction& reduction = problem.reduction;
  const DType element = problem.out->type;
  if (!reduction.op()) return {{"last", by_last_value(element, problem.design.wide())}};
  if (has_exact_atomics(reduction)) return {{"exact", by_exact_atomics(reduction, element)}};
  std::vector<NamedAccumulator> all;
  if (reduction.op() != Op::kAdd) return all;
  if (const int64_t terms = problem.design.most(problem.from.length);
      terms <= kMostFixedPointTerms) {
    all.push_back({"fixed_point", by_fixed_point(reduction, terms)});
  }
  if (problem.allows_atomics) all.push_back({"float", by_native_atomics(reduction, element)});
  return all;
}

/// How many lines' slots a CTA has room for. Each field may need some bytes to align it.
int64_t lines_that_fit(const ScatterProblem& problem, const Accumulator& accumulator) {
  const Design& design = problem.design;
  const int64_t room =
      design.target().shared_bytes_per_cta - (kWidestAccessBytes * std::ssize(accumulator.fields));
  return room / (accumulator.slot_bytes() * std::max<int64_t>(design.most(problem.into.length), 1));
}

/// A CTA's tile is `rows` outer positions by `columns` inner ones, of whole lines. Its slots, and
/// its updates, are numbered in row-major order.
class SharedWriter {
 public:
  explicit SharedWriter(const ScatterProblem& problem)
      : problem_(problem), design_(problem.design), into_(problem.into), from_(problem.from) {
    choose_accumulator();
    choose_tile();
    choose_shares();
  }

  void write() {
    KernelBuilder clear("clear_status", 1, kWarpThreads);
    clear_status(clear, problem_);
    design_.launch(std::move(clear), {});

    const Expr panels = ceil_div(into_.inner, columns_);
    KernelBuilder b("scatter_lines", ceil_div(into_.outer, rows_) * panels, threads_);
    const Expr cta = design_.widened(cta_id());
    first_row_ = b.let("first_row", cta / at_least(1, panels) * rows_);
    first_column_ = b.let("first_column", cta % at_least(1, panels) * columns_);
    for (const Accumulator::Field& field : accumulator_.fields) {
      fields_.push_back(
          b.shared(field.name, field.type, std::max<int64_t>(design_.most(tile_of(into_)), 1)));
    }
    BadIndex bad(b, problem_);
    if (design_.most(tile_of(from_)) <= chunk() && design_.most(tile_of(into_)) <= chunk()) {
      write_from_registers(b, bad);
    } else {
      write_in_chunks(b, bad);
    }
    bad.report();
    design_.launch(std::move(b), effort());
  }

 private:
  /// Where a run of a tile lies in its tensor. The offset is 0 if it lies outside.
  struct Spot {
    Expr offset;
    Expr is_inside;
  };
  /// The updates that one thread holds, from `start` in the tile.
  struct Held {
    Expr start;
    Memory indices;
    Memory values;
    Memory slots;
  };

  // ---- Decisions ----

  void choose_accumulator() {
    const std::vector<NamedAccumulator> all = shared_accumulators(problem_);
    const auto options = map_to_vector(all, [&](const NamedAccumulator& each) {
      return Design::Option{each.name, lines_that_fit(problem_, each.accumulator) > 0};
    });
    accumulator_ = all[design_.choose("atomics", options)].accumulator;
  }

  void choose_tile() {
    constexpr int64_t kFairTile = 8192;
    const int64_t room = lines_that_fit(problem_, accumulator_);
    const int64_t widest =
        std::min({room, power_at_least(design_.most(into_.inner)), kMostColumns});
    columns_ = design_.choose("columns", halvings_of(kMostColumns), [&](int64_t columns) {
      return columns <= widest && 8 * columns > widest;
    });
    const int64_t longest =
        std::max({design_.most(into_.length), design_.most(from_.length), int64_t{1}});
    const int64_t tallest =
        std::max<int64_t>(1, std::min({room / columns_, kFairTile / (longest * columns_),
                                       power_at_least(design_.most(into_.outer))}));
    rows_ = design_.choose("rows", halvings_of(kFairTile),
                           [&](int64_t rows) { return rows <= tallest && 8 * rows > tallest; });
    // A tile may be wider than the tensors, for which the type of positions was chosen.
    const int64_t most_positions = design_.wide() == i32 ? std::numeric_limits<std::int32_t>::max()
                                                         : std::numeric_limits<int64_t>::max();
    if (longest > (most_positions - kLargestChunk) / (rows_ * columns_)) {
      refuse("rows={} by columns={} lines of {} make a tile too large to number in {}", rows_,
             columns_, longest, to_string(design_.wide()));
    }
  }

  void choose_shares() {
    const int64_t work = std::max(design_.most(tile_of(into_)), design_.most(tile_of(from_)));
    threads_ = design_.choose("threads", {1024, 512, 256, 128, 64}, [&](int64_t threads) {
      return threads == 64 ? work <= 1024
                           : 4 * threads <= work && 64 * threads >= std::min<int64_t>(work, 16384);
    });
    items_ = design_.choose("items", {4, 8, 16, 32}, [&](int64_t items) {
      return threads_ * items < 2 * work && threads_ * items <= 16384 &&
             (items < 32 || threads_ * items >= work);
    });
    std::vector<int64_t> widths =
        halvings_of(std::min(items_, kWidestAccessBytes / byte_size(problem_.out->type)));
    std::erase_if(widths, [&](int64_t width) { return !has_whole_runs(width); });
    width_ =
        design_.choose("vector", widths, [&](int64_t width) { return 2 * width >= widths[0]; });
    for (const Memory& tensor : {problem_.data, problem_.indices, problem_.updates, problem_.out}) {
      design_.assume_aligned(tensor, width_);
    }
    const Target& target = design_.target();
    const int64_t bytes = design_.most(tile_of(into_)) * accumulator_.slot_bytes();
    resident_ = design_.choose("resident", {4, 3, 2, 1}, [&](int64_t ctas) {
      return ctas == 1 || (ctas * (bytes + target.reserved_shared_bytes()) <=
                               target.shared_bytes_per_processor &&
                           ctas * threads_ <= target.threads_per_processor &&
                           ctas * threads_ * (16 + (2 * items_)) <= Target::kRegistersPerProcessor);
    });
  }

  /// Whether each run of `width` in a tile is consecutive and aligned in both tensors.
  bool has_whole_runs(int64_t width) const {
    const auto divides = [&](const Expr& extent) {
      return extent.as_int().value_or(1) % width == 0;
    };
    if (into_.inner.as_int() == 1 && from_.inner.as_int() == 1 && columns_ == 1) {
      return divides(into_.length) && divides(from_.length);
    }
    return width == 1 || (columns_ % width == 0 && !into_.after.empty() &&
                          divides(design_.extent(into_.after.back())) &&
                          divides(design_.extent(from_.after.back())));
  }

  // ---- Places ----

  int64_t chunk() const { return threads_ * items_; }
  Expr tile_of(const Lines& lines) const { return lines.length * (rows_ * columns_); }
  Expr row_of(const Lines& lines, const Expr& number) const {
    return rows_ == 1 ? 0 : number / at_least(1, lines.length * columns_);
  }

  /// Visits each of this thread's runs in the chunk from `start`: its first item and its number.
  void for_own_runs(KernelBuilder& b, const Expr& start,
                    const std::function<void(const Expr& item, const Expr& number)>& body) const {
    b.unrolled("run", items_ / width_, [&](const Expr& run) {
      body(run * width_,
           b.let("number", design_.widened(start + (((run * threads_) + b.thread()) * width_))));
    });
  }

  Spot locate(KernelBuilder& b, const Lines& lines, const Expr& number) const {
    const Expr row = first_row_ + row_of(lines, number);
    const Expr column = first_column_ + (number % columns_);
    const Expr along =
        rows_ == 1 ? number / columns_ : number / columns_ % at_least(1, lines.length);
    const Counterpart o = counterpart(design_, row, into_.before, lines.before);
    const Counterpart i = counterpart(design_, column, into_.after, lines.after);
    // What a whole number of tiles or of chunks makes true is left out.
    const auto below = [](const Expr& value, const Expr& end, int64_t step) {
      const int64_t known = end.as_int().value_or(0);
      return known > 0 && known % step == 0 ? kir::boolean(true) : less(value, end);
    };
    const Expr is_in_tile =
        both(below(number, tile_of(lines), chunk()),
             both(below(row, into_.outer, rows_), below(column, into_.inner, columns_)));
    const Expr is_inside = b.let("is_inside", both(is_in_tile, both(o.exists, i.exists)));
    return {b.let("offset", select(is_inside, lines.offset(o.position, along, i.position),
                                   design_.widened(0))),
            is_inside};
  }

  /// Loads this thread's runs of a chunk, with no branch between the loads.
  Memory load_runs(KernelBuilder& b, std::string name, const Memory& tensor, const Lines& lines,
                   const Expr& start) const {
    Memory own = b.registers(std::move(name), tensor->type, items_);
    b.when(less(0, lines.elements), [&] {
      for_own_runs(b, start, [&](const Expr& item, const Expr& number) {
        b.copy({own, item}, {tensor, locate(b, lines, number).offset}, width_);
      });
    });
    return own;
  }

  // ---- Phases ----

  void clear_slots(KernelBuilder& b) const {
    b.loop("slot", b.thread() * width_, resize(i32, tile_of(into_)), threads_ * width_,
           [&](const Expr& slot) {
             for (size_t i = 0; i < fields_.size(); ++i) {
               const Expr& initial = accumulator_.fields[i].initial;
               if (initial) fill_run(b, {fields_[i], slot}, width_, initial);
             }
           });
    b.barrier();
  }

  Held load_updates(KernelBuilder& b, const Expr& start) const {
    return {start, load_runs(b, "own_indices", problem_.indices, from_, start),
            load_runs(b, "own_values", problem_.updates, from_, start),
            b.registers("own_slots", i32, items_)};
  }

  /// An update that has no slot gets -1.
  void find_slots(KernelBuilder& b, const Held& held, BadIndex& bad) const {
    for_own_runs(b, held.start, [&](const Expr& item, const Expr& number) {
      const Spot spot = locate(b, from_, number);
      b.unrolled("i", width_, [&](const Expr& i) {
        const Expr coordinate =
            problem_.coordinate(b, select(spot.is_inside, at(held.indices, item + i), 0));
        bad.note(both(spot.is_inside, less(coordinate, 0)), spot.offset + i);
        const Expr slot = (((row_of(from_, number) * into_.length) + coordinate) * columns_) +
                          ((number + i) % columns_);
        b.store(held.slots, item + i,
                select(both(spot.is_inside, less(-1, coordinate)), resize(i32, slot), -1));
      });
    });
  }

  void run_round(KernelBuilder& b, const Accumulator::Round& round, const Held& held) const {
    for_own_runs(b, held.start, [&](const Expr& item, const Expr& number) {
      b.unrolled("i", width_, [&](const Expr& i) {
        const Expr slot = at(held.slots, item + i);
        b.when(less(-1, slot),
               [&] { round(b, fields_, {slot, at(held.values, item + i), number + i}); });
      });
    });
  }

  void store_out(KernelBuilder& b, const Expr& start, const Memory& old) const {
    for_own_runs(b, start, [&](const Expr& item, const Expr& number) {
      const Spot spot = locate(b, into_, number);
      b.when(spot.is_inside, [&] {
        std::vector<Memory> own;
        for (const Memory& field : fields_) {
          b.copy({own.emplace_back(b.registers("held", field->type, width_)), 0}, {field, number},
                 width_);
        }
        store_results(b, {problem_.out, spot.offset}, width_, [&](const Expr& i) {
          const auto held = map_to_vector(own, [&](const Memory& each) { return at(each, i); });
          return accumulator_.result(b, at(old, item + i), held);
        });
      });
    });
  }

  /// Each load is issued as early as registers allow, so that it overlaps the work before its use.
  void write_from_registers(KernelBuilder& b, BadIndex& bad) const {
    const Held held = load_updates(b, 0);
    clear_slots(b);
    find_slots(b, held, bad);
    const Memory old = load_runs(b, "old", problem_.data, into_, 0);
    for (const Accumulator::Round& round : accumulator_.rounds) {
      run_round(b, round, held);
      b.barrier();
    }
    store_out(b, 0, old);
  }

  void write_in_chunks(KernelBuilder& b, BadIndex& bad) const {
    clear_slots(b);
    for (const Accumulator::Round& round : accumulator_.rounds) {
      b.loop("start", 0, tile_of(from_), chunk(), [&](const Expr& start) {
        const Held held = load_updates(b, start);
        find_slots(b, held, bad);
        run_round(b, round, held);
      });
      b.barrier();
    }
    b.loop("start", 0, tile_of(into_), chunk(), [&](const Expr& start) {
      store_out(b, start, load_runs(b, "old", problem_.data, into_, start));
    });
  }

  Effort effort() const {
    const double elements = design_.amount(into_.elements);
    const double count = design_.amount(from_.elements);
    const double update_chunks = design_.amount(ceil_div(tile_of(from_), chunk()));
    const double passes = update_chunks > 1 ? static_cast<double>(accumulator_.rounds.size()) : 1;
    const bool is_strided = design_.amount(into_.inner) > static_cast<double>(columns_);
    return {
        .streamed = (2 * bytes_of(problem_.out, elements)) + bytes_of(problem_.indices, count) +
                    bytes_of(problem_.updates, count),
        .scattered = is_strided ? (elements + (passes * count)) / static_cast<double>(columns_) : 0,
        .waits = 1 + (passes * update_chunks) + design_.amount(ceil_div(tile_of(into_), chunk())),
        .resident_ctas = resident_};
  }

  static constexpr int64_t kMostColumns = 64;
  /// The most `threads` times the most `items`. A tile is rounded up to whole chunks.
  static constexpr int64_t kLargestChunk = 1024 * 32;

  const ScatterProblem& problem_;
  Design& design_;
  const Lines& into_;
  const Lines& from_;
  Accumulator accumulator_;
  int64_t columns_ = 1;
  int64_t rows_ = 1;
  int64_t threads_ = 0;
  int64_t items_ = 0;
  int64_t width_ = 1;
  int64_t resident_ = 1;

  Expr first_row_;
  Expr first_column_;
  std::vector<Memory> fields_;
};

bool has_room_for_a_line(const ScatterProblem& problem) {
  return std::ranges::any_of(shared_accumulators(problem), [&](const NamedAccumulator& each) {
    return lines_that_fit(problem, each.accumulator) > 0;
  });
}

bool has_enough_lines(const ScatterProblem& problem) {
  constexpr int64_t kShort = 32768;
  constexpr int64_t kManyLines = 64;
  return problem.design.most(problem.from.length) <= kShort ||
         problem.design.most(problem.from.outer * problem.from.inner) >= kManyLines;
}

}  // namespace

constinit const ScatterStrategy kSharedScatter{
    .name = "shared",
    .applies = has_room_for_a_line,
    .is_parallel = has_enough_lines,
    .write = [](const ScatterProblem& problem) { SharedWriter(problem).write(); }};

}  // namespace tilewright::operators
