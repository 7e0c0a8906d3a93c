#include "ir/kernel_print.h"

#include <array>

#include "ir/intrinsic.h"
#include "ir/kernel_printer.h"
#include "support/overloaded.h"
#include "support/text.h"

namespace tilewright::kir {
namespace {

template <typename Enum, typename... Names>
std::string_view spell(Enum value, Names... names) {
  return std::array{names...}.at(static_cast<size_t>(value));
}

std::string swizzle_suffix(int64_t swizzle) {
  return swizzle == 0 ? "" : fmt::format(" swizzle {}", swizzle);
}

std::string im2col_suffix(const std::optional<Im2col>& im2col) {
  if (!im2col) return "";
  return fmt::format(" im2col {} pixels lower [{}] upper [{}] steps [{}]", im2col->pixels,
                     join(im2col->lower, ", "), join(im2col->upper, ", "),
                     join(im2col->steps, ", "));
}

std::string eviction_suffix(Eviction eviction) {
  return eviction == Eviction::kNormal ? "" : fmt::format(" {}", to_string(eviction));
}

/// The dialect that belongs to no machine.
class PlanPrinter final : public KernelPrinter {
 public:
  PlanPrinter() = default;
  explicit PlanPrinter(const OuterNames& outer) : outer_(&outer) {}

  using KernelPrinter::print;
  using KernelPrinter::take_lines;

  std::string print_plan(const Plan& plan) {
    line(fmt::format("target {}", arch_name(plan.arch)));
    for (const auto& [variable, range] : plan.sizes) {
      line(fmt::format("size {} in {}..{}", declare(variable.get(), variable->name), range.min,
                       range.max));
    }
    for (const Global& global : plan.globals) {
      const Memory& memory = global.memory;
      line(fmt::format("{} {}: {}{} strides {} aligned {}{}",
                       spell(global.role, "input", "output", "temporary"),
                       declare(memory.get(), memory->name), to_string(memory->type),
                       list(global.shape), list(global.strides), global.alignment,
                       global.row_count ? " up to row " + global.row_count->name : ""));
    }
    for (const Kernel& kernel : plan.kernels) print_kernel(kernel);
    return take_lines();
  }

 private:
  void print_kernel(const Kernel& kernel) {
    line("");
    line(fmt::format("kernel {}: {} CTAs of {} threads, cluster {}, {} shared bytes{} {{",
                     kernel.name, print(kernel.ctas).text, kernel.threads, kernel.cluster,
                     kernel.shared_bytes, kernel.dependent_launch ? ", dependent launch" : ""));
    for (const TensorMap& map : kernel.maps) {
      line(fmt::format("  map {} of {}{} strides {} box {}{}{}{}{}", declare(map.get(), map->name),
                       name_of(map->memory.get()), list(map->extents), list(map->strides),
                       list(map->box), swizzle_suffix(map->swizzle), im2col_suffix(map->im2col),
                       eviction_suffix(map->eviction), map->rounds_to_tf32 ? " as tf32" : ""));
    }
    for (const auto& [memory, byte_offset] : kernel.shared) {
      line(fmt::format("  shared {} at byte {}", declare_array(memory), byte_offset));
    }
    print(kernel.body);
    line("}");
  }

  std::string outer_name(const void* object, std::string_view hint) const override {
    if (outer_ == nullptr) return KernelPrinter::outer_name(object, hint);
    return outer_->contains(object) ? outer_->at(object) : std::string(hint);
  }

  std::string variable_type(const Variable& variable) const override {
    return std::string(to_string(variable->type));
  }

  Code constant(Scalar value) override {
    if (value.type == DType::kBool) return {value.bits != 0 ? "true" : "false"};
    if (!is_float(value.type)) return {std::to_string(value.as_int())};
    return {fmt::format("{}({})", to_string(value.type), static_cast<float>(value.as_double()))};
  }

  Code builtin(Builtin builtin) override {
    return function_call(spell(builtin, "lane", "warp", "cta", "ctas", "unelected"), {});
  }

  Code load(const Address& address) override {
    if (!address.rank) return element(address);
    return function_call("in_rank",
                         {print(address.rank), element({address.memory, address.offset})});
  }

  Code resize(DType type, const Code& value) override {
    return function_call(to_string(type), {value});
  }

  Code minimum(const Code& a, const Code& b) override { return function_call("min", {a, b}); }

  Code compute(const Compute& node, DType result) override {
    const std::vector<Code> operands = print(node.operands);
    if (Code code = native(node.op, operands); !code.text.empty()) return code;
    if (node.op == Op::kMod) return function_call("mod", operands);
    return function_call(node.op == Op::kCast ? to_string(result) : to_string(node.op), operands);
  }

  std::string_view unroll_directive() const override { return "unrolled"; }

  void print_loop(const For& loop) override {
    if (loop.threads != 0) line(fmt::format("on {} threads", loop.threads));
    if (loop.lanes != 0) line(fmt::format("in {} lanes", loop.lanes));
    KernelPrinter::print_loop(loop);
  }

  void special(const Stmt& stmt) override {
    line(std::visit([&](const auto& kind) { return describe(kind); }, stmt.kind) + ";");
  }

  std::string describe(const Declare& array) { return "registers " + declare_array(array.memory); }

  std::string describe(const Move& move) {
    return fmt::format("move {} to {} from {}", move.count, element(move.to).text,
                       load(move.from).text);
  }

  std::string describe(const Shuffle& shuffle) {
    const Expr lane = shuffle.from ? shuffle.from : shuffle.xor_lanes;
    return defining(shuffle.result, function_call(shuffle.from ? "shuffle" : "shuffle_xor",
                                                  print({shuffle.value, lane})));
  }

  std::string describe(const Vote& vote) {
    return defining(vote.result, function_call("vote", {print(vote.condition)}));
  }

  std::string describe(const Atomic& atomic) {
    const std::string name = fmt::format("{}_{}", atomic.synchronises ? "synchronising" : "atomic",
                                         to_string(atomic.kind));
    return defining(atomic.before, function_call(name, {element(atomic.at), print(atomic.value)}));
  }

  std::string describe(const Barrier& barrier) {
    if (barrier.kind != Barrier::Kind::kNamed) {
      return fmt::format("barrier {}{}{}", spell(barrier.kind, "warp", "", "cta", "cluster"),
                         barrier.relaxed ? " relaxed" : "",
                         barrier.is_for_shared ? " for shared" : "");
    }
    return fmt::format("barrier {} of {} threads", print(barrier.id).text, barrier.threads);
  }

  std::string describe(const Fence& fence) {
    return fmt::format("fence {}{}", spell(fence.kind, "async_proxy", "mbarrier_init", "mma"),
                       registers_suffix(fence.registers));
  }

  static std::string describe(const Commit& commit) {
    return fmt::format("commit {}", to_string(commit.queue));
  }

  std::string describe(const Wait& wait) {
    return fmt::format("wait {} until {} pending{}", to_string(wait.queue), wait.pending,
                       registers_suffix(wait.registers));
  }

  std::string describe(const MbarrierInit& init) {
    return fmt::format("init {} for {} arrivals", element(init.barrier).text, init.arrivals);
  }

  std::string describe(const MbarrierArrive& arrive) {
    std::string text = "arrive " + element(arrive.barrier).text;
    if (arrive.follows_copies) text += " after copies";
    if (arrive.rank) text += " in rank " + print(arrive.rank).text;
    if (arrive.expect_bytes) text += " expecting " + print(arrive.expect_bytes).text + " bytes";
    return text;
  }

  std::string describe(const MbarrierWait& wait) {
    return fmt::format("wait {} parity {}", element(wait.barrier).text, print(wait.parity).text);
  }

  static std::string describe(const SetRegisters& set) {
    return fmt::format("{} registers to {}", set.increase ? "raise" : "lower", set.count);
  }

  static std::string describe(const AwaitPreviousKernel& /*unused*/) {
    return "await previous kernel";
  }

  std::string describe(const PrefetchTensorMap& prefetch) {
    return "prefetch " + name_of(prefetch.map.get());
  }

  std::string describe(const Call& call) {
    if (call.prefetches) return "prefetch " + operand(call.operands.back());
    std::string text =
        fmt::format("{}({})", to_string(call.intrinsic->name),
                    join(call.operands, ", ", [&](const Operand& each) { return operand(each); }));
    if (call.barrier) text += " signals " + element(*call.barrier).text;
    if (call.multicast) text += " multicast " + print(call.multicast).text;
    if (call.accumulates) text += " from zero unless " + print(call.accumulates).text;
    if (call.predicate) text += " zero unless " + print(call.predicate).text;
    return text;
  }

  template <typename Plain>
  static std::string describe(const Plain& /*unused*/) {
    bug("the base prints the statements that C has");
  }

  std::string operand(const Operand& operand) {
    return match(
        operand, [&](const RegisterTile& tile) { return element(tile.first).text; },
        [&](const MemoryTile& tile) {
          return fmt::format("{} + <{}{}>", element(tile.first).text, to_string(tile.layout.offset),
                             swizzle_suffix(tile.layout.swizzle));
        },
        [&](const MappedTile& tile) {
          const std::string box = name_of(tile.map.get()) + list(tile.corner);
          return tile.offsets.empty() ? box : box + " + " + list(tile.offsets);
        });
  }

  std::string declare_array(const Memory& memory) {
    return fmt::format("{}: {}[{}]", declare(memory.get(), memory->name), to_string(memory->type),
                       memory->elements);
  }

  std::string list(const std::vector<Expr>& exprs) {
    return fmt::format("[{}]", join(print(exprs), ", ", &Code::text));
  }

  std::string registers_suffix(const std::vector<Memory>& arrays) {
    if (arrays.empty()) return "";
    return " for " + join(arrays, ", ",
                          [&](const Memory& array) { return name_of(array.get(), array->name); });
  }

  /// Null for a whole plan.
  const OuterNames* outer_ = nullptr;
};

}  // namespace

std::string to_string(const Plan& plan) { return PlanPrinter().print_plan(plan); }

std::string to_string(const Stmt& stmt, const OuterNames& names) {
  PlanPrinter printer(names);
  printer.print(stmt);
  return printer.take_lines();
}

std::string to_string(const Expr& expr, const OuterNames& names) {
  return PlanPrinter(names).print(expr).text;
}

}  // namespace tilewright::kir
