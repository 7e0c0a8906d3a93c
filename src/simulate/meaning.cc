#include "simulate/meaning.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "ir/evaluate.h"
#include "support/overloaded.h"

namespace tilewright::simulator {
namespace {

Expr no_flag() { return Expr::constant(Scalar::of_int(DType::kI32, 0)); }

Expr flag_of(const Expr& expr) {
  return match(
      expr.node().kind, [](const Access& access) { return Expr::load(DType::kI32, access); },
      [](const Apply& apply) {
        Expr any = flag_of(apply.operands.front());
        for (size_t i = 1; i < apply.operands.size(); ++i) {
          any = Expr::apply(Op::kMax, {any, flag_of(apply.operands[i])});
        }
        return any;
      },
      [](const Where& where) {
        return Expr::where(where.guard, flag_of(where.inside), flag_of(where.outside));
      },
      [](const auto&) { return no_flag(); });
}

const Block& only_block(const Body& nest) {
  ensure(nest.size() == 1, "an intrinsic's meaning is one block in a plain nest");
  const auto* loop = std::get_if<LoopPtr>(&nest.front());
  return loop != nullptr ? only_block((*loop)->body) : *std::get<BlockPtr>(nest.front());
}

Body with_block(const Body& nest, const Block& block) {
  const auto* outer = std::get_if<LoopPtr>(&nest.front());
  if (outer == nullptr) return {make_stmt(block)};
  Loop loop = **outer;
  loop.body = with_block(loop.body, block);
  return {make_stmt(std::move(loop))};
}

/// Runs `program` on one field of each element, and returns its first buffer.
template <typename Field>
Tensor run_on(const Program& program, const std::vector<std::vector<int64_t>>& shapes,
              const std::vector<DenseTile>& tiles, Field Value::* field) {
  std::vector<Tensor> tensors;
  for (size_t operand = 0; operand < tiles.size(); ++operand) {
    const DType type = program.buffers[operand]->type;
    const int64_t width = byte_size(type);
    std::byte* data = tensors.emplace_back(Tensor::zeros(type, shapes[operand])).data.data();
    for (const Value& value : tiles[operand]) {
      const std::uint64_t bits = value.*field;
      std::memcpy(data, &bits, width);
      data += width;
    }
  }
  evaluate_in_place(program, tensors);
  return std::move(tensors.front());
}

}  // namespace

Meaning::Meaning(const Program& program) : program_(&program) {
  for (const auto& buffer : program.buffers) {
    const BufferId id = dependences_.add({buffer->name, DType::kI32, buffer->shape, buffer->role});
    shapes_.push_back(shape_of(program, id, {}));
  }
  Block block = only_block(program.body);
  reads_result_ = block.combine.has_value();
  for_each_load(block.value, [&](const Access& access, const Guard&) {
    reads_result_ = reads_result_ || access.buffer == block.target.buffer;
  });
  const auto* source = block.value.as<Access>();
  is_copy_ = shapes_.size() == 2 && !reads_result_ && source != nullptr &&
             source->indices == block.target.indices;
  block.value = flag_of(block.value);
  if (block.combine) block.combine = Op::kMax;
  dependences_.body = with_block(program.body, block);
}

int64_t Meaning::result_elements() const {
  return std::accumulate(shapes_[0].begin(), shapes_[0].end(), int64_t{1}, std::multiplies{});
}

void Meaning::run(std::vector<DenseTile>& tiles) const {
  if (is_copy_) {
    tiles.front() = std::move(tiles.back());
    return;
  }
  const auto is_tainted = [](const DenseTile& tile) {
    return std::ranges::any_of(tile, &Value::poison);
  };
  const bool tainted = std::ranges::any_of(tiles, is_tainted);
  const Tensor bits = run_on(*program_, shapes_, tiles, &Value::bits);
  const Tensor flags = tainted ? run_on(dependences_, shapes_, tiles, &Value::poison) : Tensor{};

  DenseTile& result = tiles.front();
  result.assign(bits.elements(), {});
  const int64_t width = byte_size(bits.type);
  for (int64_t i = 0; i < std::ssize(result); ++i) {
    std::memcpy(&result[i].bits, &bits.data[i * width], width);
    result[i].poison = tainted && flags.get(i).bits != 0;
  }
}

}  // namespace tilewright::simulator
