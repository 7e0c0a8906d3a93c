#include "operators/scatter_strategies.h"

namespace tilewright::operators {
namespace {

constexpr int64_t kPassThreads = 256;

int64_t choose_pass_width(const ScatterProblem& problem) {
  const int64_t widest = kWidestAccessBytes / byte_size(problem.out->type);
  std::vector<int64_t> widths;
  for (int64_t width = widest; width > 0; width /= 2) widths.push_back(width);
  return problem.design.choose("vector", widths,
                               [&](int64_t width) { return 2 * width >= widest; });
}

}  // namespace

void clear_status(KernelBuilder& b, const ScatterProblem& problem) {
  b.when(both(equal(cta_id(), 0), equal(b.thread(), 0)), [&] { b.store(problem.status, 0, 0); });
}

void fill_run(KernelBuilder& b, const kir::Address& first, int64_t count, const Expr& value) {
  store_results(b, first, count, [&](const Expr&) { return value; });
}

void store_results(KernelBuilder& b, const kir::Address& first, int64_t count,
                   const std::function<Expr(const Expr& item)>& result) {
  const Memory run = b.registers("run", first.memory->type, count);
  b.unrolled("i", count, [&](const Expr& i) { b.store(run, i, result(i)); });
  b.copy(first, {run, 0}, count);
}

ElementPasses::ElementPasses(const ScatterProblem& problem)
    : problem_(problem), width_(choose_pass_width(problem)) {
  problem.design.assume_aligned(problem.data, width_);
  problem.design.assume_aligned(problem.out, width_);
}

KernelBuilder ElementPasses::begin(std::string name) const {
  return {std::move(name), at_least(1, ceil_div(problem_.into.elements, kPassThreads * width_)),
          kPassThreads};
}

void ElementPasses::for_own_run(KernelBuilder& b, const Run& run) const {
  const Expr& elements = problem_.into.elements;
  const Expr first =
      b.let("first", ((problem_.design.widened(cta_id()) * kPassThreads) + b.thread()) * width_);
  const auto ragged = [&] {
    if (width_ > 1)
      b.loop("offset", first, elements, 1, [&](const Expr& offset) { run(offset, 1); });
  };
  b.when(less(first + (width_ - 1), elements), [&] { run(first, width_); }, ragged);
}

void ElementPasses::copy_data() const {
  KernelBuilder b = begin("copy_data");
  clear_status(b, problem_);
  for_own_run(b, [&](const Expr& first, int64_t width) {
    b.copy({problem_.out, first}, {problem_.data, first}, width);
  });
  const double elements = problem_.design.amount(problem_.into.elements);
  problem_.design.launch(std::move(b), {.streamed = 2 * bytes_of(problem_.out, elements)});
}

Memory ElementPasses::fill(const Accumulator::Field& field) const {
  Design& design = problem_.design;
  Memory array = design.temporary(field.name, field.type, problem_.into.elements);
  KernelBuilder b = begin("fill_" + field.name);
  clear_status(b, problem_);
  for_own_run(b, [&](const Expr& first, int64_t width) {
    fill_run(b, {array, first}, width, field.initial);
  });
  design.launch(std::move(b), {.streamed = bytes_of(array, design.amount(problem_.into.elements))});
  return array;
}

void ElementPasses::finish(const Memory& field, const Result& result, double gathered_bytes) const {
  KernelBuilder b = begin("finish");
  for_own_run(b, [&](const Expr& first, int64_t width) {
    const Memory old = b.registers("old", problem_.data->type, width);
    const Memory held = b.registers("held", field->type, width);
    b.copy({old, 0}, {problem_.data, first}, width);
    b.copy({held, 0}, {field, first}, width);
    store_results(b, {problem_.out, first}, width,
                  [&](const Expr& i) { return result(b, at(old, i), at(held, i)); });
  });
  const double elements = problem_.design.amount(problem_.into.elements);
  problem_.design.launch(
      std::move(b), {.streamed = (2 * bytes_of(problem_.out, elements)) + bytes_of(field, elements),
                     .scattered = gathered_bytes > 0 ? elements / 2 : 0,
                     .footprint = gathered_bytes});
}

}  // namespace tilewright::operators
