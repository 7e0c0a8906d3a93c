// lower_stream_k takes a persistent kernel whose reduction loop is streamed (analysis/stream_k.h).
// A worker first takes its whole tiles, and then its run of the pooled steps, which gives it a
// piece of one tile or of several. The pass restricts the loop to the piece, and puts the fixup
// (stream_k_fixup.cc) after it, so that only the worker which completes a tile runs the epilogue.
// It adds the fixup's workspace, and a kernel that zeroes its counters. Refuses a streamed sum
// whose initial value has not been split off with decompose_reduction.
//
//   for k0 < 4  pipeline(...)          for step < steps  pipeline(...)
//     ... A[..., 64 * k0 + k]            ... A[..., 64 * first_step + 64 * step + k]
//   ... the epilogue             =>    i32 pieces_missing = 0;
//                                      if (steps < 4) { ... the fixup }
//                                      if pieces_missing < 1
//                                        ... the epilogue

#include "analysis/stream_k.h"
#include "ir/kernel_index.h"
#include "lower/passes.h"
#include "lower/stream_k_fixup.h"
#include "lower/tile_scheduler.h"

namespace tilewright::lowering {
namespace {

class StreamK {
 public:
  explicit StreamK(Context& context)
      : context_(context),
        distribution_(*context.resources.distribution),
        loop_(*context.resources.streamed),
        first_("first_step", loop_.var.range()),
        count_("steps", {std::min<int64_t>(loop_.extent.range().min, 1), loop_.extent.range().max}),
        step_(Var::below("step", loop_.extent)) {}

  void run() {
    const std::vector<BlockSite> sums =
        streamed_sums(context_.program, locate<Loop>(context_.program, loop_.id));
    const Piece piece = schedule_pieces();
    for (Role& role : context_.roles) {
      cut(role.body, role.threads, [&](Nodes rest, int64_t team) {
        if (&role != context_.roles.data()) return rest;
        return add_fixup(context_, sums, piece, team, std::move(rest));
      });
    }
  }

 private:
  /// Restricts the streamed loop to the piece's steps, and has `finish` replace the epilogue that
  /// follows it.
  void cut(Nodes& nodes, int64_t team, const std::function<Nodes(Nodes, int64_t)>& finish) const {
    for (auto node = nodes.begin(); node != nodes.end(); ++node) {
      auto* loop = node->as<For>();
      if (loop == nullptr || loop->var != loop_.var) {
        cut(node->body, node->as<Team>() != nullptr ? node->as<Team>()->threads : team, finish);
        continue;
      }
      loop->var = step_;
      loop->extent = count_;
      substitute(node->body, {loop_.var, first_ + step_});
      Nodes rest(std::make_move_iterator(node + 1), std::make_move_iterator(nodes.end()));
      nodes.erase(node + 1, nodes.end());
      append(nodes, finish(std::move(rest), team));
      return;
    }
  }

  /// A type for any count of pooled steps, and for the tiles.
  DType counting_type() const {
    const Streamed& stream = *distribution_.stream;
    const int64_t run =
        checked_add(checked_mul(stream.waves + 1, loop_.extent.range().max), stream.least);
    return kir::integer_type({0, checked_add(checked_mul(run + 1, distribution_.workers),
                                             context_.resources.max_tiles)});
  }

  Piece schedule_pieces() {
    const DType type = counting_type();
    const int64_t workers = distribution_.workers;
    const kir::Expr tiles = kir::resize(type, tile_count(context_));
    const kir::Expr all = kir::resize(type, context_.symbols.value(loop_.extent));
    const StreamPlan plan = plan_stream(distribution_, tiles, all);
    Pieces& pieces = context_.pieces.emplace();
    pieces.workers = stream_workers(distribution_, tiles, all);

    kir::Body& once = context_.entry;
    // An empty sum pools nothing, but `steps` is a divisor, so it is kept at 1 or more.
    const kir::Expr steps = loop_.extent.range().min > 0 ? all : all + 1 - kir::min(all, 1);
    const kir::Expr worker =
        named("worker",
              kir::resize(type, kir::Expr(kir::Builtin::kCta) / context_.resources.cluster), once);
    const kir::Expr pooled = named("pooled_tiles", plan.pooled, once);
    const kir::Expr run = named("run", plan.run, once);
    const kir::Expr whole =
        named("whole_tiles", (tiles - pooled + (workers - 1) - worker) / workers, once);
    const kir::Expr begin = named("run_begin", kir::min(worker * run, pooled * steps), once);
    const kir::Expr end = named("run_end", kir::min(begin + run, pooled * steps), once);
    const kir::Expr touched = named("pieces", (end + steps - 1) / steps - begin / steps, once);
    pieces.count = whole + touched;
    pieces.index = kir::make_variable("piece", type);

    // A run that begins inside a tile comes to that piece last. All its other pieces then start at
    // step 0, so workers read the same terms at the same time, and L2 serves them together.
    const kir::Expr turn = pieces.index - whole + kir::min(begin % steps, 1);
    const kir::Variable own = kir::make_variable("pooled_tile", type);
    const kir::Variable tile = kir::make_variable("tile", type);
    const kir::Variable first = context_.symbols.variable(first_);
    const kir::Variable count = context_.symbols.variable(count_);
    const kir::Expr start = own * steps;
    pieces.tile = tile;
    pieces.definitions = {
        {kir::Let{tile, worker + pieces.index * kir::Expr(workers)}},
        {kir::Let{first, kir::resize(first->type, 0)}},
        {kir::Let{count, kir::resize(count->type, all)}},
        {kir::If{kir::less(whole - 1, pieces.index),
                 {{kir::Let{own, begin / steps + kir::select(kir::less(turn, touched), turn,
                                                             kir::resize(type, 0))}},
                  {kir::Assign{tile, tiles - pooled + own}},
                  {kir::Assign{first, kir::resize(first->type, begin - kir::min(begin, start))}},
                  {kir::Assign{count,
                               kir::resize(count->type, kir::min(end - start, steps) - first)}}}}}};

    const kir::Expr position = (tile - (tiles - pooled)) * steps;
    return {.is_partial = kir::less(count, all),
            .worker = worker,
            .first_worker = position / run,
            .last_worker = (position + steps - 1) / run,
            .are_any_partial = kir::min(plan.pooled, 1)};
  }

  Context& context_;
  const Distributed& distribution_;
  const Loop& loop_;
  /// Where the piece starts, how many steps it has, and which of them a worker is at.
  Var first_;
  Var count_;
  Var step_;
};

}  // namespace

void lower_stream_k(Context& context) {
  if (context.resources.streamed) StreamK(context).run();
}

}  // namespace tilewright::lowering
