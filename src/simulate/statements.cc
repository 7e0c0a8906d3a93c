#include "simulate/statements.h"

#include <algorithm>
#include <utility>

#include "simulate/tensor_map.h"

namespace tilewright::simulator {
namespace {

Mask resume(Warp& warp) {
  warp.active = warp.suspended.back();
  warp.suspended.pop_back();
  return warp.active;
}

class Flattener {
 public:
  explicit Flattener(Symbols& symbols) : symbols_(symbols) {}

  void add(const kir::Body& body) {
    for (const kir::Stmt& stmt : body) std::visit([&](const auto& kind) { add(kind); }, stmt.kind);
  }
  std::vector<Instruction> take() { return std::move(list_); }

 private:
  /// Leaves room for an instruction that jumps to one that is not there yet.
  size_t reserve() {
    list_.emplace_back();
    return list_.size() - 1;
  }

  void assign(const kir::Variable& variable, const kir::Expr& expr) {
    list_.emplace_back([value = prepare(assigned_as(variable->type, expr), symbols_),
                        slot = symbols_.slot(variable)](Warp& warp) {
      Values values;
      value(warp, warp.active, values);
      warp.variables[slot].set(warp.active, values);
    });
  }

  void add(const kir::Let& let) {
    symbols_.declare(let.variable);
    assign(let.variable, let.value);
  }

  void add(const kir::Assign& statement) { assign(statement.variable, statement.value); }

  void add(const kir::Declare& declare) {
    list_.emplace_back([array = symbols_.declare(declare.memory)](Warp& warp) {
      warp.registers[array.slot].declare(array, warp.active);
    });
  }

  void add(const kir::Store& store) {
    symbols_.mark_written(store.to.memory);
    list_.emplace_back([value = prepare(assigned_as(store.to.memory->type, store.value), symbols_),
                        to = Place(store.to, symbols_)](Warp& warp) {
      const Integers offsets = to.offsets(warp, warp.active);
      Values values;
      value(warp, warp.active, values);
      to.store(warp, warp.active, offsets, values);
    });
  }

  void add(const kir::Move& move) {
    const int64_t bytes = move.count * byte_size(move.to.memory->type);
    ensure(move.to.memory->type == move.from.memory->type, "a move keeps its elements' type");
    ensure(bytes == 2 || bytes == 4 || bytes == 8 || bytes == 16, "a move has 2 to 16 bytes");
    symbols_.mark_written(move.to.memory);
    list_.emplace_back([count = move.count, from = Place(move.from, symbols_),
                        to = Place(move.to, symbols_)](Warp& warp) {
      Integers sources = from.offsets(warp, warp.active, count);
      Integers targets = to.offsets(warp, warp.active, count);
      Values values;
      for (int64_t i = 0; i < count; ++i) {
        from.load(warp, warp.active, sources, values);
        to.store(warp, warp.active, targets, values);
        for (int64_t& offset : sources) ++offset;
        for (int64_t& offset : targets) ++offset;
      }
    });
  }

  void add(const kir::For& loop) {
    symbols_.declare(loop.variable);
    assign(loop.variable, loop.begin);
    list_.emplace_back([](Warp& warp) { warp.suspended.push_back(warp.active); });
    const size_t test = reserve();
    add(loop.body);
    assign(loop.variable, loop.variable + loop.step);
    list_.emplace_back(
        [test, advances = Control(kir::less(0, loop.step), symbols_, "a loop's step")](Warp& warp) {
          if (advances.holds(warp, warp.active) != warp.active) {
            report(Fault::kDeadlock, "a loop never ends: its step is not positive");
          }
          warp.next = test;
        });
    list_[test] = [goes_on = Control(kir::less(loop.variable, loop.end), symbols_, "a loop's end"),
                   end = list_.size()](Warp& warp) {
      warp.active = goes_on.holds(warp, warp.active);
      if (warp.active != 0) return;
      resume(warp);
      warp.next = end;
    };
  }

  void add(const kir::If& branch) {
    const size_t fork = reserve();
    add(branch.then);
    const size_t turn = reserve();
    add(branch.otherwise);
    list_[fork] = [condition = Control(branch.condition, symbols_, "a branch"), turn](Warp& warp) {
      const Mask taken = condition.holds(warp, warp.active);
      warp.suspended.insert(warp.suspended.end(), {warp.active, warp.active & ~taken});
      warp.active = taken;
      if (taken == 0) warp.next = turn;
    };
    list_[turn] = [end = list_.size()](Warp& warp) {
      if (resume(warp) == 0) warp.next = end;
    };
    list_.emplace_back(resume);
  }

  void add(const kir::Comment& /*unused*/) {}

  void add(const kir::AwaitPreviousKernel& /*unused*/) {
    list_.emplace_back([](Warp& warp) { warp.may_access_globals |= warp.active; });
  }

  void add(const kir::PrefetchTensorMap& prefetch) { encode(prefetch.map, symbols_); }

  template <typename Statement>
  void add(const Statement& statement) {
    list_.push_back(prepare(statement, symbols_));
  }

  Symbols& symbols_;
  std::vector<Instruction> list_;
};

}  // namespace

std::vector<Instruction> flatten(const kir::Body& body, Symbols& symbols) {
  Flattener flattener(symbols);
  flattener.add(body);
  return flattener.take();
}

}  // namespace tilewright::simulator
