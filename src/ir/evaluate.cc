#include "ir/evaluate.h"

#include <algorithm>
#include <deque>

#include "ir/evaluate_block.h"
#include "support/overloaded.h"
#include "support/text.h"

namespace tilewright {
namespace evaluator {
namespace {

Bindings bind_sizes(const Program& program, std::span<const int64_t> sizes) {
  if (sizes.size() != program.sizes.size()) {
    fail<InputError>("the program has {} dynamic sizes, but {} are given", program.sizes.size(),
                     sizes.size());
  }
  Bindings bindings;
  for (size_t i = 0; i < sizes.size(); ++i) {
    const Var& size = program.sizes[i];
    if (sizes[i] < size.range().min || sizes[i] > size.range().max) {
      fail<InputError>("{} is {}, which is outside its range {}..{}", size.name(), sizes[i],
                       size.range().min, size.range().max);
    }
    bindings.push(size, LaneIndex(sizes[i]));
  }
  return bindings;
}

std::vector<int64_t> bound_shape(const Buffer& buffer, const Bindings& bindings) {
  std::vector<int64_t> shape;
  shape.reserve(buffer.shape.size());
  for (const Index& extent : buffer.shape) shape.push_back(bindings.constant(extent));
  return shape;
}

void require_fit(const Tensor& tensor, const Buffer& buffer, const Bindings& bindings) {
  const std::vector<int64_t> shape = bound_shape(buffer, bindings);
  if (tensor.type != buffer.type || tensor.shape != shape) {
    fail<InputError>("{} is {}[{}], but the tensor given for it is {}[{}]", buffer.name,
                     to_string(buffer.type), join(shape, ", "), to_string(tensor.type),
                     join(tensor.shape, ", "));
  }
  ensure(std::ssize(tensor.data) == tensor.elements() * byte_size(tensor.type),
         "a tensor holds all its elements");
}

bool reads_own_target(const Block& block) {
  bool reads = false;
  for_each_load(block.value, [&](const Access& access, const Guard&) {
    reads = reads || access.buffer == block.target.buffer;
  });
  return reads;
}

/// Turns statements into actions, from the inside out. A loop joins the run of its body for as long
/// as there are lanes to spare.
class Preparer {
 public:
  Preparer(Bindings bindings, std::span<Storage> memory)
      : bindings_(std::move(bindings)), memory_(memory) {
    for (const Storage& storage : memory) bindings_.add_table(storage.tensor);
  }

  void run(const Body& body) { prepare(body).run(); }

 private:
  struct Prepared {
    Action action;
    /// The lanes of one whole execution.
    int64_t lanes = 1;
    /// Whether one run may hold several executions.
    bool repeats = false;

    void run() const { action(first_lanes(lanes)); }
  };

  Prepared prepare(const Body& body) {
    if (body.size() == 1) return prepare(body[0]);
    std::vector<Prepared> parts;
    parts.reserve(body.size());
    for (const Stmt& stmt : body) parts.push_back(prepare(stmt));
    return {[parts = std::move(parts)](Lanes) {
      for (const Prepared& part : parts) part.run();
    }};
  }

  Prepared prepare(const Stmt& stmt) {
    return match(
        stmt, [&](const LoopPtr& loop) { return prepare(*loop); },
        [&](const TilePtr& tile) { return prepare(tile->body); },
        [&](const BlockPtr& block) {
          return Prepared{prepare_block(*block, bindings_, memory_), 1, !reads_own_target(*block)};
        });
  }

  Prepared prepare(const Loop& loop) {
    const int64_t extent = bindings_.constant(loop.extent);
    Counter& counter = counters_.emplace_back();
    bindings_.push(loop.var, LaneIndex(&counter));
    LaneFilter guard;
    guard.require_all(loop.guard, bindings_);
    Prepared body = prepare(loop.body);
    bindings_.pop(1);
    if (extent <= 0) return {[](Lanes) {}};

    const int64_t period = body.lanes;
    const int64_t step = body.repeats ? std::min(kMaxLanes / period, extent) : 1;
    counter = {{0, step - 1}, period, step};
    Action guarded = std::move(body.action);
    if (!loop.guard.empty()) {
      guarded = [guard = std::move(guard), action = std::move(guarded)](Lanes lanes) mutable {
        if (const Lanes held = guard(lanes); !held.empty()) action(held);
      };
    }
    if (step == extent) return {std::move(guarded), period * extent, body.repeats};
    return {[=, &counter, guarded = std::move(guarded)](Lanes) {
      for (int64_t first = 0; first < extent; first += step) {
        counter.values = {first, std::min(first + step, extent) - 1};
        guarded(first_lanes(period * counter.values.count()));
      }
    }};
  }

  Bindings bindings_;
  std::span<Storage> memory_;
  std::deque<Counter> counters_;
};

}  // namespace
}  // namespace evaluator

std::vector<int64_t> shape_of(const Program& program, BufferId buffer,
                              std::span<const int64_t> sizes) {
  return evaluator::bound_shape(program.buffer(buffer), evaluator::bind_sizes(program, sizes));
}

std::vector<Tensor> evaluate(const Program& program, std::span<const Tensor> inputs,
                             std::span<const int64_t> sizes) {
  const evaluator::Bindings bindings = evaluator::bind_sizes(program, sizes);
  if (const size_t wanted = program.with_role(BufferRole::kInput).size(); wanted != inputs.size()) {
    fail<InputError>("the program has {} inputs, but {} are given", wanted, inputs.size());
  }
  std::deque<Tensor> tensors;
  std::vector<evaluator::Storage> memory;
  auto input = inputs.begin();
  for (const auto& buffer : program.buffers) {
    if (buffer->role == BufferRole::kInput) {
      evaluator::require_fit(*input, *buffer, bindings);
      memory.push_back({buffer->name, &tensors.emplace_back(*input++)});
    } else {
      tensors.push_back(Tensor::zeros(buffer->type, evaluator::bound_shape(*buffer, bindings)));
      memory.push_back({buffer->name, &tensors.back()});
      memory.back().written.resize(tensors.back().elements());
    }
  }
  evaluator::Preparer(bindings, memory).run(program.body);

  std::vector<Tensor> outputs;
  for (const BufferId id : program.with_role(BufferRole::kOutput)) {
    const evaluator::Storage& output = memory[static_cast<size_t>(id)];
    if (const auto gap = std::ranges::find(output.written, 0); gap != output.written.end()) {
      fail<Error>("{} is never written", output.element_name(gap - output.written.begin()));
    }
    outputs.push_back(std::move(*output.tensor));
  }
  return outputs;
}

void evaluate_in_place(const Program& program, std::span<Tensor> buffers) {
  ensure(buffers.size() == program.buffers.size(), "there is one tensor for each buffer");
  const evaluator::Bindings bindings = evaluator::bind_sizes(program, {});
  std::vector<evaluator::Storage> memory;
  memory.reserve(buffers.size());
  for (size_t i = 0; i < buffers.size(); ++i) {
    evaluator::require_fit(buffers[i], *program.buffers[i], bindings);
    memory.push_back({program.buffers[i]->name, &buffers[i]});
  }
  evaluator::Preparer(bindings, memory).run(program.body);
}

}  // namespace tilewright
