// Each team writes its partial sums to the workspace, and increments the tile's counter. The team
// that finds all the others counted adds the pieces, from the last worker's to the first's. So the
// order of the sum does not depend on timing. No team waits for another, so the workers need not be
// resident together.
//
// The last worker usually reaches the tile last. It reads the counter first, and if all the others
// are done, its sums never leave its registers.

#include "lower/stream_k_fixup.h"

#include <algorithm>
#include <numeric>

#include "analysis/stream_k.h"
#include "ir/kernel_index.h"

namespace tilewright::lowering {
namespace {

/// A worker has at most two partial pieces: one that ends a tile, and one that does not.
constexpr int64_t kSlotsPerWorker = 2;
constexpr int64_t kClearingThreads = 256;

/// Zeroes the counters before the main kernel, whose CTAs start in any order and so cannot do it.
kir::Kernel clearing_kernel(const Context& context, const kir::Memory& counts, int64_t elements,
                            const kir::Expr& ctas) {
  kir::Kernel kernel{.globals = {counts}, .ctas = ctas, .threads = kClearingThreads};
  kernel.dependent_launch = context.program.dependent_launch;
  const kir::Variable each =
      kir::make_variable("i", kir::integer_type({0, elements + kClearingThreads}));

  const kir::Expr thread =
      kir::Expr(kir::Builtin::kWarp) * kWarpThreads + kir::Expr(kir::Builtin::kLane);
  if (kernel.dependent_launch) kernel.body.push_back({kir::AwaitPreviousKernel{}});
  kernel.body.push_back(
      {counted_loop(each, thread, elements, kClearingThreads, {{kir::Store{{counts, each}, 0}}})});
  return kernel;
}

class Fixup {
 public:
  Fixup(Context& context, const std::vector<BlockSite>& sums, const Piece& piece, int64_t team)
      : context_(context),
        role_(context.roles.front()),
        piece_(piece),
        team_(team),
        teams_(role_.threads / team),
        ctas_(checked_mul(context.resources.max_workers, context.resources.cluster)),
        counts_(add_workspace("pieces_done", DType::kI32, checked_mul(ctas_, teams_))),
        seen_(context.add_shared("pieces_seen", DType::kI32, kStreamSharedBytes)) {
    context.preparation = clearing_kernel(context, counts_, ctas_ * teams_, piece.are_any_partial);
    for (const BlockSite& block : sums) {
      if (block->init) refuse("block {} is streamed, so it needs decompose_reduction", block->name);
      const kir::Memory& registers = context.symbols.memory(block->target.buffer);
      const int64_t elements =
          checked_mul(ctas_, kSlotsPerWorker * role_.threads * registers->elements);
      sums_.push_back({registers,
                       add_workspace(registers->name + "_pieces", registers->type, elements),
                       *block->combine, kir::integer_type({0, elements})});
    }
  }

  Nodes around(Nodes finish) {
    const Var missing = Var::below("pieces_missing", context_.resources.max_workers + 1);
    missing_ = context_.symbols.variable(missing);
    kir::Body steps;
    last_ = named("last_worker", piece_.last_worker, steps);
    others_ = named("other_pieces", last_ - piece_.first_worker, steps);
    steps.push_back({kir::Assign{missing_, kir::resize(missing_->type, others_)}});
    steps.push_back({kir::If{kir::equal(piece_.worker, last_), count(0)}});
    steps.push_back({kir::If{kir::less(0, missing_), leave()}});
    steps.push_back({kir::If{kir::equal(missing_, 0), gather()}});

    Nodes nodes{final_node(kir::Let{missing_, kir::resize(missing_->type, 0)}),
                final_node(kir::If{piece_.is_partial, std::move(steps)})};
    append(nodes, when(Guard().require_less(missing, 1), std::move(finish)));
    return nodes;
  }

 private:
  struct Sums {
    kir::Memory registers;
    kir::Memory pieces;
    Op combine{};
    DType offset_type{};

    int64_t vector() const {
      return std::gcd(registers->elements, kWidestAccessBytes / byte_size(registers->type));
    }
    kir::Stmt copy(const kir::Address& to, const kir::Address& from) const {
      if (vector() == 1) return {kir::Store{to, kir::load(from)}};
      return {kir::Move{to, from, vector()}};
    }
  };

  kir::Memory add_workspace(std::string name, DType type, int64_t elements) {
    kir::Memory memory = make_array(std::move(name), type, Scope::kGlobal);
    context_.workspace.push_back(
        {memory, BufferRole::kTemporary, {elements}, {1}, kWidestAccessBytes});
    context_.kernel.globals.push_back(memory);
    return memory;
  }

  /// The CTA that has this one's rank in the cluster of `worker`.
  kir::Expr cta_of(const kir::Expr& worker) const {
    const int64_t cluster = context_.resources.cluster;
    return worker * cluster + kir::Expr(kir::Builtin::kCta) % cluster;
  }

  /// Adds `done`, 0 or 1, to the tile's counter, and sets `missing_` to the number of other pieces
  /// that were not yet counted.
  kir::Body count(int64_t done) const {
    const kir::Expr team = context_.symbols.value(role_.thread / team_);
    const kir::Address seen{seen_, team * 2 + done};
    const kir::Variable before = kir::make_variable("done_before");
    const kir::Atomic add{.kind = kir::Atomic::Kind::kAdd,
                          .at = {counts_, cta_of(last_) * teams_ + team},
                          .value = done,
                          .before = before,
                          .synchronises = true};
    kir::Body by_leader{{add}, {kir::Store{seen, before}}};
    return {{kir::If{context_.symbols.condition(role_.leads(team_)), std::move(by_leader)}},
            {context_.barrier(role_, team_)},
            {kir::Assign{missing_, kir::resize(missing_->type, others_ - kir::load(seen))}}};
  }

  using Transfer =
      std::function<kir::Body(const Sums&, const kir::Address& own, const kir::Address& left)>;

  /// Runs `transfer` on each vector of a thread's sums, and its place in the piece of `worker`.
  /// Neighbouring threads have neighbouring places.
  kir::Body for_each_vector(const kir::Expr& worker, const Transfer& transfer) const {
    kir::Body body;
    const kir::Expr slot =
        named("piece_slot", cta_of(worker) * kSlotsPerWorker + kir::min(last_ - worker, 1), body);
    for (const Sums& sums : sums_) {
      const int64_t vectors = sums.registers->elements / sums.vector();
      const kir::Variable each = kir::make_variable("v");
      const kir::Expr row = kir::resize(sums.offset_type, slot) * vectors + each;
      const kir::Expr place = row * role_.threads + context_.symbols.value(role_.thread);
      body.push_back({kir::For{each, 0, vectors, 1, /*unrolled=*/true,
                               transfer(sums, {sums.registers, kir::Expr(each) * sums.vector()},
                                        {sums.pieces, place * sums.vector()})}});
    }
    return body;
  }

  kir::Body leave() const {
    kir::Body body = for_each_vector(
        piece_.worker, [](const Sums& sums, const kir::Address& own, const kir::Address& left) {
          return kir::Body{sums.copy(left, own)};
        });
    body.push_back({context_.barrier(role_, team_)});
    extend(body, count(1));
    return body;
  }

  static kir::Body add_in(const Sums& sums, const kir::Address& own, const kir::Address& left) {
    const DType type = sums.registers->type;
    const kir::Memory part = make_array("part", type, Scope::kRegister, sums.vector());
    const kir::Variable each = kir::make_variable("e");
    const kir::Address sum{own.memory, own.offset + each};
    const kir::Expr total =
        kir::compute(sums.combine, type, {kir::load(sum), kir::load({part, each})});
    return {{kir::Declare{part}},
            sums.copy({part, 0}, left),
            {kir::For{each, 0, sums.vector(), 1, /*unrolled=*/true, {{kir::Store{sum, total}}}}}};
  }

  kir::Body gather() const {
    const auto take = [](const Sums& sums, const kir::Address& own, const kir::Address& left) {
      return kir::Body{sums.copy(own, left)};
    };
    const kir::Variable back = kir::make_variable("back", others_.type());
    const kir::Expr one = kir::resize(back->type, 1);
    return {{kir::If{kir::less(piece_.worker, last_), for_each_vector(last_, take)}},
            {kir::For{back, one, others_ + 1, one, /*unrolled=*/false,
                      for_each_vector(last_ - back, add_in)}}};
  }

  Context& context_;
  const Role& role_;
  const Piece& piece_;
  int64_t team_;
  int64_t teams_;
  int64_t ctas_;
  /// The counters of finished pieces, in the workspace. A tile uses those of its last worker, one
  /// for each team.
  kir::Memory counts_;
  /// In shared memory: the count that each team's first thread read, for the rest of its team.
  kir::Memory seen_;
  std::vector<Sums> sums_;
  kir::Expr last_;
  kir::Expr others_;
  kir::Variable missing_;
};

}  // namespace

Nodes add_fixup(Context& context, const std::vector<BlockSite>& sums, const Piece& piece,
                int64_t team, Nodes finish) {
  return Fixup(context, sums, piece, team).around(std::move(finish));
}

}  // namespace tilewright::lowering
