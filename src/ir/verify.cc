#include "ir/verify.h"

#include <algorithm>
#include <set>
#include <span>
#include <utility>

#include "support/overloaded.h"

namespace tilewright {
namespace {

size_t arity(Op op) {
  if (op == Op::kSelect) return 3;
  const bool is_unary = op == Op::kNeg || op == Op::kAbs || op == Op::kNot || op == Op::kCast;
  return is_unary_function(op) || is_decoding(op) || is_encoding(op) || is_unary ? 1 : 2;
}

bool accepts(Op op, DType operand) {
  if (op == Op::kSelect || op == Op::kCast) return true;
  if (op == Op::kAnd || op == Op::kOr || op == Op::kNot) return operand == DType::kBool;
  if ((op >= Op::kDiv && op <= Op::kSigmoid) || is_encoding(op)) return operand == f32;
  if (op == Op::kShiftRight || op == Op::kBitAnd || is_decoding(op)) return operand == i32;
  return operand == f32 || operand == i32;
}

class Verifier {
 public:
  explicit Verifier(const Program& program) : program_(program), visible_(program.sizes) {}

  void run() {
    for (const auto& buffer : program_.buffers) check(*buffer);
    for (const Stmt& nest : program_.body) {
      check(Body{nest});
      finished_.merge(std::exchange(written_, {}));
    }
  }

 private:
  template <typename... Args>
  void require(bool holds, fmt::format_string<Args...> format, Args&&... args) const {
    if (holds) return;
    fail<Bug>("ill-formed program: {}: {}", place_,
              fmt::format(format, std::forward<Args>(args)...));
  }

  void require_only(const Index& index, const std::vector<Var>& vars, std::string_view what) const {
    index.mentions([&](const Var& var) {
      require(std::ranges::find(vars, var) != vars.end(), "{} uses {}, which is not in its scope",
              what, var.name());
      return false;
    });
    for_each_lookup(index, [&](const Lookup& lookup) { check(lookup); });
  }

  void check(const Lookup& lookup) const {
    require(static_cast<size_t>(lookup.table) < program_.buffers.size(), "there is no table {}",
            lookup.table);
    const Buffer& table = program_.buffer(table_of(lookup));
    require(table.scope == Scope::kGlobal && !is_float(table.type) &&
                table.shape.size() == lookup.indices.size(),
            "the table {} is no global buffer of integers with {} axes", table.name,
            lookup.indices.size());
    require(table.role == BufferRole::kInput ||
                (finished_.contains(table_of(lookup)) && !written_.contains(table_of(lookup))),
            "no earlier nest has finished the table {}", table.name);
  }

  void define(NodeId id) { require(ids_.insert(id).second, "its id is used twice"); }

  void define(const Var& var, const Index& extent, std::vector<Var>& scope) const {
    require(std::ranges::find(scope, var) == scope.end(), "{} is defined twice", var.name());
    require_only(extent, program_.sizes, "an extent");
    require(var.range().min <= 0 && var.range().max >= extent.range().max - 1,
            "the range of {} does not cover its extent", var.name());
    scope.push_back(var);
  }

  void check(const Buffer& buffer) {
    place_ = "buffer " + buffer.name;
    for (const Index& extent : buffer.shape) require_only(extent, program_.sizes, "an extent");
    require(buffer.strides.empty() || buffer.strides.size() == buffer.shape.size(),
            "it has {} strides for {} axes", buffer.strides.size(), buffer.shape.size());
    require(buffer.role == BufferRole::kTemporary || buffer.scope == Scope::kGlobal,
            "an input or output is not global");
    for (const AxisDigit& part : buffer.layout.axes) {
      require(part.axis >= 0 && part.axis < std::ssize(buffer.shape), "its layout names axis {}",
              part.axis);
    }
  }

  void check(const Body& body) {
    for (const Stmt& stmt : body) std::visit([this](const auto& node) { check(*node); }, stmt);
  }

  void check(const Loop& loop) {
    place_ = "loop " + loop.var.name();
    define(loop.id);
    define(loop.var, loop.extent, visible_);
    check(loop.guard, visible_);
    require(!loop.body.empty(), "its body is empty");
    if (const auto* multicast = std::get_if<Multicast>(&loop.mode)) {
      require(std::ranges::find(enclosing_, multicast->rank) != enclosing_.end(),
              "it is multicast along a loop that does not enclose it");
    }
    const size_t first_block = blocks_.size();
    enclosing_.push_back(loop.id);
    check(loop.body);
    enclosing_.pop_back();
    visible_.pop_back();
    if (const auto* ring = std::get_if<Pipelined>(&loop.mode)) {
      place_ = "loop " + loop.var.name();
      const auto inside = std::span(blocks_).subspan(first_block);
      for (const NodeId fill : ring->fills) {
        require(std::ranges::find(inside, fill) != inside.end(), "a fill is not a block inside it");
      }
    }
  }

  void check(const Tile& tile) {
    place_ = "a tile";
    define(tile.id);
    require(!tile.tensorized || tile.intrinsic != nullptr, "it is tensorized with no intrinsic");
    const Body* body = &tile.body;
    while (body->size() == 1 && std::holds_alternative<LoopPtr>(body->front())) {
      body = &std::get<LoopPtr>(body->front())->body;
    }
    require(body->size() == 1 && std::holds_alternative<BlockPtr>(body->front()),
            "it is not a perfect nest around one block");
    check(tile.body);
  }

  void check(const Block& block) {
    place_ = "block " + block.name;
    define(block.id);
    blocks_.push_back(block.id);
    std::vector<Var> scope = program_.sizes;
    for (const Iterator& iterator : block.iterators) {
      define(iterator.var, iterator.extent, scope);
      require_only(iterator.binding, visible_, "a binding");
    }
    check(block.guard, scope);
    check(block.value, scope);
    const Buffer& target = check(block.target, scope);
    written_.insert(block.target.buffer);
    require(target.role != BufferRole::kInput, "it writes the input {}", target.name);
    require(block.value.type() == target.type, "it stores {} in {}, which holds {}",
            to_string(block.value.type()), target.name, to_string(target.type));
    check_target_indices(block);
    check_reduction(block, target.type);
  }

  void check_target_indices(const Block& block) const {
    for (const Iterator& iterator : block.iterators) {
      const auto uses = [&](const Index& index) { return index.mentions(iterator.var); };
      // One that has a single value, by its extent or by the guard, need not appear.
      const bool may_vary = iterator.extent.range().max > 1 &&
                            !block.guard.implies(Guard().require_less(iterator.var, 1));
      require(!may_vary || std::ranges::any_of(block.target.indices, uses) != iterator.reduces,
              "its target is not indexed by its spatial iterators, and by those alone");
    }
  }

  void check_reduction(const Block& block, DType type) const {
    if (!block.combine) {
      require(!block.init && std::ranges::none_of(block.iterators, &Iterator::reduces),
              "it reduces, but has no operation to combine with");
      return;
    }
    const Op op = *block.combine;
    const bool is_combiner = op == Op::kAdd || op == Op::kMin || op == Op::kMax;
    require((is_combiner && accepts(op, type)) || (op == Op::kAdd && type == f16),
            "it cannot reduce {} by {}", to_string(type), to_string(op));
    require(!block.init || block.init->type == type, "its init is not {}", to_string(type));
  }

  void check(const Guard& guard, const std::vector<Var>& scope) const {
    for (const Index& condition : guard.conditions()) require_only(condition, scope, "a guard");
  }

  const Buffer& check(const Access& access, const std::vector<Var>& scope) const {
    require(static_cast<size_t>(access.buffer) < program_.buffers.size(), "there is no buffer {}",
            static_cast<int>(access.buffer));
    const Buffer& buffer = program_.buffer(access.buffer);
    require(access.indices.size() == buffer.shape.size(), "{} has {} axes, but {} indices",
            buffer.name, buffer.shape.size(), access.indices.size());
    for (const Index& index : access.indices) require_only(index, scope, "an index");
    return buffer;
  }

  void check(const Expr& expr, const std::vector<Var>& scope) const {
    match(
        expr.node().kind, [](const Scalar&) {},
        [&](const Index& index) { require_only(index, scope, "a value"); },
        [&](const Access& access) {
          const Buffer& buffer = check(access, scope);
          require(buffer.type == expr.type(), "it loads {} from {}, which holds {}",
                  to_string(expr.type()), buffer.name, to_string(buffer.type));
        },
        [&](const Apply& apply) {
          const DType operand = apply.operands.back().type();
          require(apply.operands.size() == arity(apply.op) && accepts(apply.op, operand),
                  "{} cannot take {} of {}", to_string(apply.op), apply.operands.size(),
                  to_string(operand));
          for (const Expr& part : apply.operands) check(part, scope);
        },
        [&](const Where& where) {
          check(where.guard, scope);
          check(where.inside, scope);
          check(where.outside, scope);
        });
  }

  const Program& program_;
  /// What is being checked, for the message.
  std::string place_;
  /// The sizes and the variables of the enclosing loops.
  std::vector<Var> visible_;
  std::vector<NodeId> enclosing_;
  std::vector<NodeId> blocks_;
  std::set<NodeId> ids_;
  /// The buffers that this nest has written so far, and those that earlier ones have.
  std::set<BufferId> written_;
  std::set<BufferId> finished_;
};

}  // namespace

void verify(const Program& program) { Verifier(program).run(); }

}  // namespace tilewright
