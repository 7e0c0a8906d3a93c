// Under `allow rescale`, takes the scales of quantised factors out of a sum of products, so that
// the tensor cores can multiply the codes. A scale that changes after each run of terms leaves a
// group sum (contraction/group_sums.h):
//
//   Wd[n, k] = W[n, k] * V[n, k / 128]            P[g, m, n] += A[m, 128 g + k] * W[n, 128 g + k]
//   S[m, n] += A[m, k] * Wd[n, k]           ->    S[m, n] += P[g, m, n] * V[n, g]
//
// It leaves a sum whose widest factor would become no narrower, or whose last run would be short.

#include <algorithm>
#include <numeric>
#include <utility>

#include "analysis/contraction.h"
#include "analysis/dataflow.h"
#include "analysis/weights.h"
#include "frontend/workload.h"
#include "rules/contraction/matmul_form.h"
#include "rules/rules.h"
#include "schedule/queries.h"

namespace tilewright {
namespace {

/// A chain of lets that each read the last twice would double the term with every link.
constexpr size_t kMostScaledLets = 8;

/// A sum's term as a product, seen through the lets that dequantise its factors.
struct ScaledTerm {
  /// Those lets, each before the ones that it reads.
  std::vector<NodeId> lets;
  /// The factors that are the same for a run of terms, and the length that all those runs share.
  std::vector<Expr> scales;
  int64_t run = 0;
  /// Whether a factor has 8 bits.
  bool has_codes = false;
};

/// The unscheduled, elementwise block that computes the factor, if that is a load of a temporary.
BlockPtr let_behind(const Program& program, const Expr& factor) {
  const auto* load = factor.as<Access>();
  if (load == nullptr || program.buffer(load->buffer).role != BufferRole::kTemporary)
    return nullptr;
  const BlockSite writer = writers_of(program, load->buffer).back();
  const bool is_let =
      !writer->combine && is_unscheduled(program, writer) && has_plain_target(*writer);
  return is_let ? writer.node : nullptr;
}

/// Adds what is in `part` of the sum's term.
void add_scaled_part(const Program& program, const Block& sum, const Expr& part, ScaledTerm& term) {
  rewrite_factors(part, [&](const Expr& factor) -> std::optional<Expr> {
    if (const std::optional<int64_t> length = steady_run(factor, sum)) {
      term.scales.push_back(factor);
      term.run = std::gcd(term.run, *length);
      return factor;
    }
    term.has_codes = term.has_codes || widened_byte(factor);
    const BlockPtr let = let_behind(program, factor);
    const size_t lets = term.lets.size();
    if (!let || lets == kMostScaledLets || std::ranges::count(term.lets, let->id) != 0) return {};
    const size_t scales = term.scales.size();
    const Expr value = substitute(let->value, iterators_at(*let, *factor.as<Access>()));
    term.lets.push_back(let->id);
    add_scaled_part(program, sum, value, term);
    if (term.scales.size() == scales && !widened_byte(value)) term.lets.resize(lets);
    return {};
  });
}

int64_t widest_factor(const Block& product) {
  const std::array<Expr, 2> factors = *factors_of(product);
  return std::max(byte_size(factors[0].type()), byte_size(factors[1].type()));
}

/// Leaves the sum with the terms of one run. Its last iterator is then the only one that reduces,
/// unless no scale varies at all.
void cut_into_runs(Schedule& schedule, BlockRef sum, const ScaledTerm& term) {
  const BlockSite whole = site_of(schedule, sum);
  const auto moves_a_scale = [&](const Iterator& iterator) {
    return iterator.reduces && std::ranges::any_of(term.scales, [&](const Expr& scale) {
             return mentions(scale, iterator.var);
           });
  };
  if (std::ranges::none_of(whole->iterators, moves_a_scale)) return;
  if (term.run != 0) schedule.split_iterator(sum, std::ssize(whole->iterators) - 1, term.run);
  schedule.rfactor(own_loops(schedule, sum).end()[-2]);
}

void take_scales_out(Schedule& schedule, BlockRef sum, const ScaledTerm& term) {
  for (const NodeId let : term.lets) schedule.compute_inline(handle_of(schedule, let));
  cut_into_runs(schedule, sum, term);
  // Only computed factors are hoisted. `auto_inline` removes these copies again.
  for (int64_t i = 0; i < std::ssize(loads_of(*site_of(schedule, sum))); ++i) {
    const BlockSite site = site_of(schedule, sum);
    const Access load = loads_of(*site)[i];
    const Program& program = program_of(schedule);
    if (program.buffer(load.buffer).role == BufferRole::kInput &&
        !mentions(program.load(load), site->iterators.back().var)) {
      schedule.cache_read(sum, i, Scope::kGlobal);
    }
  }
  schedule.hoist_factors(sum);
  const size_t scale = site_of(schedule, sum).nest - 1;
  schedule.compute_inline(handle_of(schedule, blocks_in_nest(program_of(schedule), scale)[0]->id));
}

/// The term, if taking its scales out leaves a product of narrower factors.
std::optional<ScaledTerm> term_that_gains(const Schedule& schedule, BlockRef sum) {
  const BlockSite site = site_of(schedule, sum);
  if (!program_of(schedule).allow.rescale || !factors_of(*site) || site->iterators.empty()) {
    return std::nullopt;
  }
  ScaledTerm term;
  add_scaled_part(program_of(schedule), *site, site->value, term);
  if (term.scales.empty() || !term.has_codes) return std::nullopt;
  Schedule trial = schedule;
  try {
    take_scales_out(trial, sum, term);
  } catch (const ScheduleError&) {
    return std::nullopt;
  }
  const BlockSite product = site_of(trial, sum);
  const bool gains = factors_of(*product) && !why_no_contraction(*product) &&
                     widest_factor(*product) < widest_factor(*site);
  return gains ? std::optional(term) : std::nullopt;
}

}  // namespace

void hoist_scales(Schedule& schedule, BlockRef block) {
  const std::optional<ScaledTerm> term = term_that_gains(schedule, block);
  if (term && schedule.sample_branch("scale", {"sums", "terms"}) == 0) {
    take_scales_out(schedule, block, *term);
  }
}

std::vector<std::string> scales_lacking_rescale(const Workload& workload, const Target& target) {
  std::vector<std::string> lines;
  Workload::Impl allowed = impl_of(workload);
  if (std::exchange(allowed.program.allow.rescale, true)) return lines;
  Schedule schedule = make_schedule(make_workload(std::move(allowed)), target);
  for (const BlockSite& block : blocks_of(program_of(schedule))) {
    if (!factors_of(*block) || !term_that_gains(schedule, handle_of(schedule, block->id))) continue;
    lines.push_back(
        fmt::format("block {} could multiply narrower factors and scale their sums, but that needs "
                    "allow rescale",
                    block->name));
  }
  return lines;
}

}  // namespace tilewright
