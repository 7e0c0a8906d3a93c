#include "simulate/statements.h"

#include <optional>

#include "ir/arithmetic.h"
#include "simulate/operand.h"

namespace tilewright::simulator {
namespace {

/// What every issuing thread knows, and so what the instruction may rely on.
Clock common_knowledge(const Issue& issue) {
  Warp& leader = *issue.warps.front();
  if (std::has_single_bit(issue.lanes)) {
    Clock own;
    leader.release(issue.lanes, own);
    return own;
  }
  const Clock* last = leader.known.front().get();
  Clock common = *last;
  for (const Warp* warp : issue.warps) {
    for (const auto& known : warp->known) {
      if (known.get() != last) common.meet(*known);
      last = known.get();
    }
  }
  return common;
}

/// How the instruction shortens the f32 elements of a source to TF32, if it does.
std::optional<arithmetic::Rounding> tf32_rounding(const kir::Call& call, size_t operand) {
  using arithmetic::Rounding;
  if (operand == 0) return std::nullopt;
  const auto* mapped = std::get_if<kir::MappedTile>(&call.operands[operand]);
  if (mapped != nullptr && mapped->map->rounds_to_tf32) return Rounding::kNearestEven;
  if (!call.intrinsic->needs.tf32) return std::nullopt;
  return call.intrinsic->rounds_to_tf32 ? Rounding::kNearestAway : Rounding::kTowardZero;
}

class PreparedCall {
 public:
  PreparedCall(const kir::Call& call, Symbols& symbols)
      : call_(&call), name_(to_string(call.intrinsic->name)), meaning_(call.intrinsic->meaning) {
    const Intrinsic& intrinsic = *call.intrinsic;
    const int arch = symbols.launch().plan.arch;
    if (arch < intrinsic.archs.min || arch > intrinsic.archs.max) {
      report(Fault::kProtocol, "sm_{} has no {}", arch, name_);
    }
    ensure(call.operands.size() == intrinsic.operands.size(), "a call gives every operand");
    ensure(call.barrier.has_value() ==
               (intrinsic.completion == Completion::kMbarrier && !call.prefetches),
           "a call names an mbarrier if its instruction signals one");
    for (size_t i = 0; i < call.operands.size(); ++i) {
      operands_.push_back(prepare_operand(call, i, meaning_.shape(i), symbols));
    }
    if (call.barrier) barrier_.emplace(*call.barrier, symbols);
    if (call.multicast) multicast_.emplace(call.multicast, symbols, "a multicast mask");
    if (call.accumulates) {
      ensure(intrinsic.can_overwrite, "only some products can overwrite their result");
      accumulates_.emplace(call.accumulates, symbols, "whether a product accumulates");
    }
    if (call.predicate) {
      const auto* source = std::get_if<Addressed>(&intrinsic.operands.back());
      ensure(source != nullptr && source->zero_fills,
             "a predicate is for a source that fills with zeros");
      predicate_.emplace(call.predicate, symbols, "a predicate");
    }
  }

  void operator()(Warp& warp) const {
    const std::array alone{&warp};
    if (call_->intrinsic->issuer == Unit::kThread) {
      for_each_lane(warp.active, [&](int lane) { run({alone, lane_bit(lane), warp.cta}); });
    } else if (call_->intrinsic->issuer == Unit::kWarp) {
      warp.require_converged(name_);
      ensure(warp.lanes == ~Mask{0}, "a warp that issues an instruction has all its lanes");
      run({alone, warp.lanes, warp.cta});
    } else if (const auto warps = gather_warpgroup(warp, call_, name_); !warps.empty()) {
      run({warps, warp.lanes, warp.cta});
    }
  }

 private:
  void run(const Issue& issue) const {
    if (call_->prefetches) return;
    const Completion completion = call_->intrinsic->completion;
    if (completion == Completion::kImmediate) {
      operands_.front()->scatter(issue, result_of(issue));
    } else if (completion == Completion::kCopyGroup) {
      run_copy(issue);
    } else if (barrier_) {
      run_signalling(issue, *barrier_);
    } else {
      run_queued(issue, completion == Completion::kMmaGroup);
    }
  }

  DenseTile result_of(const Issue& issue) const {
    if (predicate_ && predicate_->uniform(issue.warps, issue.lanes) == 0) {
      return DenseTile(meaning_.result_elements());
    }
    std::vector<DenseTile> tiles(operands_.size());
    const bool from_zero = accumulates_ && accumulates_->uniform(issue.warps, issue.lanes) == 0;
    if (from_zero) tiles.front().resize(meaning_.result_elements());
    for (size_t i = meaning_.reads_result() && !from_zero ? 0 : 1; i < tiles.size(); ++i) {
      tiles[i] = operands_[i]->gather(issue);
      if (const auto rounding = tf32_rounding(*call_, i)) {
        for (Value& value : tiles[i]) value.bits = arithmetic::to_tf32(value.bits, *rounding);
      }
    }
    meaning_.run(tiles);
    return std::move(tiles.front());
  }

  void run_copy(Issue issue) const {
    Warp& warp = *issue.warps.front();
    Agents& agents = warp.launch().agents;
    if (!warp.copiers) warp.copiers = agents.copiers(issue.cta->rank, warp.thread(0));
    const int lane = first_lane(issue.lanes);
    const Event event{issue.cta->cluster->index, *warp.copiers, lane_bit(lane),
                      ++warp.copies[lane].issued};
    issue.cta->obligations.advance(event.agent(), event.time);

    const Clock known = common_knowledge(issue);
    issue.unit = {&agents, event, &known};
    operands_.front()->scatter(issue, result_of(issue));
  }

  void run_queued(Issue issue, bool is_mma) const {
    Warp& leader = *issue.warps.front();
    const int lane = first_lane(issue.lanes);
    Event event{issue.cta->cluster->index, is_mma ? leader.mma_agent() : leader.bulk_agent(lane),
                1};
    for (Warp* warp : issue.warps) event.time = ++(is_mma ? warp->mma : warp->bulk[lane]).issued;
    issue.cta->obligations.advance(event.base, event.time);

    const Clock known = common_knowledge(issue);
    issue.unit = {&leader.launch().agents, event, &known};
    const DenseTile result = result_of(issue);
    // Waiting for a bulk group awaits only its reads.
    if (!is_mma) issue.unit->event.time = kNever;
    operands_.front()->scatter(issue, result);
  }

  void run_signalling(Issue issue, const Place& place) const {
    Warp& leader = *issue.warps.front();
    const int64_t offset = place.offsets(leader, issue.lanes)[first_lane(issue.lanes)];
    const int64_t width = byte_size(call_->intrinsic->meaning.buffers.front()->type);
    const Clock known = common_knowledge(issue);
    // Registers are read at the issue, and are not lent to the instruction.
    const bool is_store = std::holds_alternative<Fragment>(call_->intrinsic->operands.back());
    DenseTile result = is_store ? result_of(issue) : DenseTile();
    for (Cta* target : targets(issue)) {
      Mbarrier& barrier = mbarrier_at(*target, place.array(), offset);
      const Event event = barrier.completion();
      issue.unit = {&leader.launch().agents, event, &known};
      if (result.empty()) result = result_of(issue);
      operands_.front()->scatter({issue.warps, issue.lanes, target, issue.unit}, result);
      target->obligations.advance(event.base, event.time);
      barrier.gathered().join(known);
      barrier.credit(*issue.unit, std::ssize(result) * width);
    }
  }

  std::vector<Cta*> targets(const Issue& issue) const {
    if (!multicast_) return {issue.cta};
    const auto ranks = static_cast<Mask>(multicast_->uniform(issue.warps, issue.lanes));
    if (ranks == 0) report(Fault::kProtocol, "{} is multicast to no CTA", name_);
    std::vector<Cta*> ctas;
    for_each_lane(ranks, [&](int rank) { ctas.push_back(&issue.cta->cluster->cta_of_rank(rank)); });
    return ctas;
  }

  const kir::Call* call_;
  std::string name_;
  Meaning meaning_;
  std::vector<std::shared_ptr<TileOperand>> operands_;
  std::optional<Place> barrier_;
  std::optional<Control> multicast_;
  std::optional<Control> predicate_;
  std::optional<Control> accumulates_;
};

}  // namespace

Instruction prepare(const kir::Call& call, Symbols& symbols) { return PreparedCall(call, symbols); }

}  // namespace tilewright::simulator
