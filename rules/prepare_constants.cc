// Lays out a product's constant operand once, in the order in which the machine wants it:
//
//   W[j, k] = (bits(Words[j, k / 8], ...) - 8) * S[j, k / 128]
//   Y[i, j] += X[i, k] * W[j, k]
//        ->   prepared P[tiles, words]  = the codes of each word, packed
//             prepared Q[k / 128, j]    = S
//             Y[i, j] += X[i, k] * (bits(P[...], ...) - 8) * Q[k / 128, j]
//
// Each largest part of the operand that takes no more room than its sources gets a buffer, and the
// rest is computed in the product's kernel. The layout follows from the operand and the machine
// alone, so that all the kernels of a range share it. A constant that something else reads too, or
// that would grow by over a tenth, is left as it is.

#include <algorithm>
#include <set>

#include "analysis/constants.h"
#include "analysis/contraction.h"
#include "analysis/dataflow.h"
#include "analysis/strides.h"
#include "rules/common/loops.h"
#include "rules/common/reductions.h"
#include "rules/contraction/matmul_form.h"
#include "rules/contraction/prepared_layout.h"
#include "rules/rules.h"
#include "schedule/queries.h"

namespace tilewright {
namespace {

constexpr double kMostGrowth = 1.1;
/// A part that takes no more than this share of the operand's bytes may be stored more widely.
constexpr double kSlightShare = 1.0 / 16;
constexpr int64_t kPreparingThreads = 256;
/// As in auto_inline, against a chain of lets that doubles with every link.
constexpr int64_t kLargestConstantValue = 400;

double stored_bytes(const Buffer& buffer) {
  const std::vector<Stride> strides = strides_of(buffer);
  int64_t span = 1;
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    span += (buffer.shape[axis].range().max - 1) * strides[axis].factor;
  }
  return static_cast<double>(span * byte_size(buffer.type));
}

std::set<BufferId> sources_of(const Expr& value) {
  std::set<BufferId> sources;
  for_each_load(value, [&](const Access& load, const Guard&) { sources.insert(load.buffer); });
  for_each_lookup(value, [&](const Lookup& lookup) { sources.insert(table_of(lookup)); });
  return sources;
}

double source_bytes(const Program& program, const Expr& value) {
  double bytes = 0;
  for (const BufferId id : sources_of(value)) bytes += stored_bytes(program.buffer(id));
  return bytes;
}

bool is_looked_up(const Program& program, BufferId buffer) {
  bool found = false;
  for (const BlockSite& block : blocks_of(program)) {
    for_each_lookup(block->value,
                    [&](const Lookup& lookup) { found |= table_of(lookup) == buffer; });
  }
  return found;
}

/// Preparing is not timed, so it takes no decision.
void prepare_plainly(Schedule& schedule, BlockRef block) {
  schedule.prepare(block);
  const std::vector<LoopRef> loops = loops_by_kind(schedule, block).spatial;
  if (loops.empty()) return;
  if (state_of(schedule).target.is_cpu()) {
    const auto is_long = [&](LoopRef loop) { return extent_of(schedule, loop) > 1; };
    if (const auto outer = std::ranges::find_if(loops, is_long); outer != loops.end()) {
      schedule.parallel(*outer);
    }
    return;
  }
  const std::vector<LoopRef> parts = fuse_and_split(schedule, loops, {kPreparingThreads});
  schedule.bind(parts[0], Unit::kGrid);
  schedule.bind(parts[1], Unit::kThread);
}

/// Has a block read constants in place of the lets that depend on nothing else. It inlines those,
/// or prepares them if they are short reductions.
void fold_constant_lets(Schedule& schedule, BlockRef reader) {
  for (std::set<BufferId> seen;;) {
    const Program& program = program_of(schedule);
    const BlockSite site = site_of(schedule, reader);
    const std::vector<Access> loads = loads_of(*site);
    const auto next = std::ranges::find_if(loads, [&](const Access& load) {
      const Buffer& buffer = program.buffer(load.buffer);
      return buffer.role == BufferRole::kTemporary && !buffer.is_constant &&
             seen.insert(load.buffer).second && follows_from_constants(program, load.buffer);
    });
    if (next == loads.end()) return;
    const std::vector<BlockSite> readers = readers_of(program, next->buffer);
    const auto is_untouched = [&](const BlockSite& block) {
      return is_unscheduled(program, block);
    };
    const BlockSite let = writers_of(program, next->buffer).front();
    if (!is_untouched(let)) continue;
    const bool are_untouched = std::ranges::all_of(readers, is_untouched);
    const int64_t uses = std::ranges::count(loads, next->buffer, &Access::buffer);
    const BlockRef block = handle_of(schedule, let->id);
    fold_constant_lets(schedule, block);
    const BlockSite folded = site_of(schedule, block);
    if (folded->combine) {
      const bool is_short = terms_of(*folded) <= kLongestRun && !factors_of(*folded);
      if (is_short && is_constant(program_of(schedule), *folded)) prepare_plainly(schedule, block);
    } else if (are_untouched &&
               site->value.size() + (uses * folded->value.size()) <= kLargestConstantValue &&
               !is_looked_up(program_of(schedule), folded->target.buffer)) {
      schedule.compute_inline(block);
    }
  }
}

/// Whether it only converts its operand, which the product's kernel can do as well.
bool only_widens(const Expr& part) {
  const auto* apply = part.as<Apply>();
  if (apply == nullptr) return false;
  return is_decoding(apply->op) ||
         (apply->op == Op::kCast && is_float(part.type()) &&
          byte_size(part.type()) > byte_size(narrowest_holder(apply->operands[0])));
}

class OperandPreparer {
 public:
  /// `definition` is a new block that holds the operand, with the roles of its iterators.
  OperandPreparer(Schedule& schedule, BlockRef definition, ConstantOperand operand)
      : schedule_(schedule),
        definition_(definition),
        operand_(std::move(operand)),
        all_bytes_(source_bytes(program_of(schedule), site()->value)) {}

  /// Returns whether the result is worth keeping.
  bool run() {
    std::vector<Expr> chosen;
    choose_parts(site()->value, chosen);
    double prepared_bytes = 0;
    bool gains = false;
    for (const Expr& part : chosen) {
      const std::vector<Expr> parts = parts_of(site()->value);
      const auto position = std::ranges::find(parts, part);
      if (position == parts.end()) return false;
      const OperandPart described = describe(part);
      const BlockRef block = schedule_.extract(definition_, position - parts.begin());
      gains |= lay_out_part(schedule_, block, described, operand_) || part.as<Access>() == nullptr;
      prepared_bytes +=
          stored_bytes(program_of(schedule_).buffer(site_of(schedule_, block)->target.buffer));
      prepare_plainly(schedule_, block);
    }
    for (const BufferId id : sources_of(site()->value)) {
      const Buffer& kept = program_of(schedule_).buffer(id);
      if (kept.role == BufferRole::kInput) prepared_bytes += stored_bytes(kept);
    }
    schedule_.compute_inline(definition_);
    return gains && prepared_bytes <= kMostGrowth * all_bytes_;
  }

 private:
  BlockSite site() const { return site_of(schedule_, definition_); }

  OperandPart describe(const Expr& part) const {
    OperandPart described{.value = part};
    const BlockSite block = site();
    for (size_t i = 0; i < block->iterators.size(); ++i) {
      const int64_t run = run_of(part, block->iterators[i].var);
      if (run == 0) continue;
      described.axes.push_back({operand_.roles[i], run});
      described.elements *= ceil_div(block->iterators[i].extent.range().max, run);
    }
    return described;
  }

  void choose_parts(const Expr& part, std::vector<Expr>& chosen) const {
    const double own_bytes = source_bytes(program_of(schedule_), part);
    if (own_bytes == 0 || std::ranges::count(chosen, part) != 0) return;
    const OperandPart described = describe(part);
    const double bytes =
        static_cast<double>(described.elements *
                            stored_bits(described, operand_, state_of(schedule_).target.is_cpu())) /
        8;
    if (!only_widens(part) && bytes <= std::max(own_bytes, kSlightShare * all_bytes_)) {
      chosen.push_back(part);
    } else if (const auto* apply = part.as<Apply>()) {
      for (const Expr& operand : apply->operands) choose_parts(operand, chosen);
    }
  }

  Schedule& schedule_;
  BlockRef definition_;
  ConstantOperand operand_;
  double all_bytes_;
};

std::vector<AxisRole> roles_in(const Block& product, size_t factor) {
  const std::vector<IteratorClass> classes = classify(product, *factors_of(product));
  const IteratorClass own = factor == 0 ? IteratorClass::kFirst : IteratorClass::kSecond;
  std::vector<AxisRole> roles;
  roles.reserve(classes.size());
  for (const Iterator& iterator : product.iterators) {
    roles.push_back(iterator.reduces ? AxisRole::kWindow : AxisRole::kBatch);
  }
  roles[best_k(product)] = AxisRole::kK;
  for (size_t i = classes.size(); i-- > 0;) {
    if (classes[i] != own) continue;
    roles[i] = AxisRole::kRows;
    break;
  }
  return roles;
}

/// The load that a factor is, perhaps under a guard.
const Access* guarded_load(const Expr& factor) {
  const auto* where = factor.as<Where>();
  return (where != nullptr ? where->inside : factor).as<Access>();
}

/// Gives a constant factor a block of its own, and lists the roles of that block's iterators. If
/// the factor picks among constant matrices by data, the block holds them all.
std::optional<BlockRef> define_operand(Schedule& schedule, BlockRef ref, int64_t which,
                                       std::vector<AxisRole>& roles) {
  const Program& program = program_of(schedule);
  const BlockSite product = site_of(schedule, ref);
  const Expr factor = factors_of(*product)->at(which);
  const std::vector<AxisRole> all = roles_in(*product, which);
  const auto is_settled = [&](BufferId id) { return follows_from_constants(program, id); };
  if (const Access* load = guarded_load(factor);
      load != nullptr && is_settled(load->buffer) && has_lookup(program.load(*load))) {
    for (const Index& index : load->indices) {
      const std::optional<size_t> position = iterator_at(*product, index);
      roles.push_back(position ? all[*position] : AxisRole::kBatch);
    }
    const std::vector<Access> loads = loads_of(*product);
    return schedule.cache_read(ref, std::ranges::find(loads, *load) - loads.begin(),
                               Scope::kGlobal);
  }
  const std::set<BufferId> sources = sources_of(factor);
  if (sources.empty() || !std::ranges::all_of(sources, is_settled) || has_windows(factor)) {
    return std::nullopt;
  }
  for (size_t i = 0; i < all.size(); ++i) {
    if (mentions(factor, product->iterators[i].var)) roles.push_back(all[i]);
  }
  return schedule.reindex(ref, which, Scope::kGlobal);
}

bool try_to_prepare(Schedule& schedule, BlockRef product, int64_t which) {
  const BlockSite site = site_of(schedule, product);
  ConstantOperand operand{.sum = site->value.type(),
                          .own = factors_of(*site)->at(which).type(),
                          .other = factors_of(*site)->at(1 - which).type()};
  const std::optional<BlockRef> definition =
      define_operand(schedule, product, which, operand.roles);
  if (!definition) return false;
  fold_constant_lets(schedule, *definition);
  const Program& program = program_of(schedule);
  const BlockSite block = site_of(schedule, *definition);
  const auto is_shared = [&](BufferId id) { return readers_of(program, id).size() > 1; };
  if (std::ranges::count(operand.roles, AxisRole::kRows) != 1 ||
      std::ranges::count(operand.roles, AxisRole::kK) != 1 || !is_constant(program, *block) ||
      std::ranges::any_of(sources_of(block->value), is_shared)) {
    return false;
  }
  return OperandPreparer(schedule, *definition, std::move(operand)).run();
}

}  // namespace

void prepare_constants(Schedule& schedule, BlockRef block) {
  const auto is_constant_buffer = [](const auto& buffer) { return buffer->is_constant; };
  if (std::ranges::none_of(program_of(schedule).buffers, is_constant_buffer)) return;
  for (const int64_t which : {1, 0}) {
    const BlockSite product = site_of(schedule, block);
    if (!factors_of(*product) || std::ranges::count(classify(*product, *factors_of(*product)),
                                                    IteratorClass::kReduced) == 0) {
      break;
    }
    Schedule trial = schedule;
    if (!try_to_prepare(trial, block, which)) continue;
    const std::string name = which == 0 ? "constant_first" : "constant_second";
    // The kernels of a range must agree, and codes that lie as stored would be decoded one by one.
    // A CPU reads panels as whole streams, which its prefetchers follow best.
    const Expr prepared = factors_of(*site_of(trial, block))->at(which);
    if (program_of(schedule).sizes.empty() && !state_of(schedule).target.is_cpu() &&
        !reads_packed_words(program_of(trial), prepared) &&
        schedule.sample_branch(name, {"prepared", "as_stored"}) == 1) {
      continue;
    }
    try_to_prepare(schedule, block, which);
  }
  fold_constant_lets(schedule, block);
}

}  // namespace tilewright
