#include "operators/scatter_problem.h"

namespace tilewright::operators {

Lines::Lines(const Design& design, const std::vector<Index>& shape, int64_t axis)
    : before(shape.begin(), shape.begin() + axis),
      after(shape.begin() + axis + 1, shape.end()),
      outer(design.product(before)),
      length(design.extent(shape[axis])),
      inner(design.product(after)),
      elements(outer * length * inner) {}

Counterpart counterpart(const Design& design, const Expr& position, std::span<const Index> from,
                        std::span<const Index> to) {
  Counterpart found{design.widened(0), kir::boolean(true)};
  Expr rest = position;
  Expr stride = design.widened(1);
  // Axes that have one extent in both shapes are taken together with the next that has not.
  Expr alike = design.widened(1);
  for (size_t axis = from.size(); axis-- > 0;) {
    if (from[axis] == to[axis]) {
      alike = alike * design.extent(from[axis]);
      continue;
    }
    const Expr own = at_least(1, alike * design.extent(from[axis]));
    const Expr other = alike * design.extent(to[axis]);
    const Expr digit = axis == 0 ? rest : rest % own;
    found = {found.position + (digit * stride), both(found.exists, less(digit, other))};
    rest = axis == 0 ? 0 : rest / own;
    stride = stride * other;
    alike = design.widened(1);
  }
  found.position = found.position + (rest * stride);
  return found;
}

ScatterProblem::ScatterProblem(Design& design, const Program& program, const Scatter& keys)
    : design(design),
      reduction(keys.reduce, keys.dtype),
      allows_atomics(program.allow.atomics),
      wraps(keys.negative == "wrap"),
      data(design.argument(0).memory),
      indices(design.argument(1).memory),
      updates(design.argument(2).memory),
      out(design.argument(3).memory),
      status(design.argument(4).memory),
      into(design, program.buffers[0]->shape, keys.axis),
      from(design, program.buffers[1]->shape, keys.axis) {
  design.argument(0).may_alias = design.argument(3).may_alias = true;
}

Expr ScatterProblem::coordinate(KernelBuilder& b, const Expr& index) const {
  const Expr wrapped = wraps ? b.let("wrapped", index + select(less(index, 0), into.length, 0))
                             : b.let("index", index);
  return b.let("coordinate", select(both(less(-1, wrapped), less(wrapped, into.length)),
                                    design.widened(wrapped), -1));
}

Expr ScatterProblem::target(const Expr& position, const Expr& coordinate) const {
  const Expr o = from.outer.as_int() == 1 ? design.widened(0)
                                          : position / at_least(1, from.length * from.inner);
  const Expr i = position % at_least(1, from.inner);
  return into.offset(counterpart(design, o, from.before, into.before).position, coordinate,
                     counterpart(design, i, from.after, into.after).position);
}

BadIndex::BadIndex(KernelBuilder& b, const ScatterProblem& problem)
    : b_(b), problem_(problem), first_(b.variable("first_bad", problem.from.elements)) {}

void BadIndex::note(const Expr& is_bad, const Expr& position) {
  b_.assign(first_, select(is_bad, kir::min(first_, position), first_));
}

void BadIndex::report() {
  b_.when(less(position(), problem_.from.elements), [&] {
    const Expr code = b_.let("code", resize(i64, position()) + 1);
    const Expr other =
        b_.atomic(kir::Atomic::Kind::kReplaceZero, problem_.status, 0, code, "other");
    b_.when(less(code, other),
            [&] { b_.atomic(kir::Atomic::Kind::kMin, problem_.status, 0, code); });
  });
}

Memory load_share(KernelBuilder& b, std::string name, const Memory& array, const Expr& length,
                  const Share& share) {
  Memory own = b.registers(std::move(name), array->type, share.items);
  b.unrolled("item", share.items, [&](const Expr& item) {
    b.store(own, item, at(array, min(share.position(item), length - 1)));
  });
  return own;
}

Memory load_targets(KernelBuilder& b, const ScatterProblem& problem, const UpdateList& list,
                    const Share& share, BadIndex* bad) {
  const Expr& count = problem.from.elements;
  const Memory loaded =
      load_share(b, "loaded", list.targets ? list.targets : problem.indices, count, share);
  Memory targets = b.registers("own_targets", problem.design.wide(), share.items);
  b.unrolled("item", share.items, [&](const Expr& item) {
    const Expr position = b.let("position", share.position(item));
    if (list.targets) {
      return b.store(targets, item, select(less(position, count), at(loaded, item), -1));
    }
    const Expr coordinate = problem.coordinate(b, at(loaded, item));
    if (bad != nullptr) bad->note(less(coordinate, 0), position);
    b.store(targets, item,
            select(both(less(position, count), less(-1, coordinate)),
                   problem.target(position, coordinate), -1));
  });
  return targets;
}

double target_bytes(const ScatterProblem& problem, const UpdateList& list) {
  return bytes_of(list.targets ? list.targets : problem.indices,
                  problem.design.amount(problem.from.elements));
}

}  // namespace tilewright::operators
