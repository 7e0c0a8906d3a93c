#include "codegen/cuda.h"

#include <algorithm>
#include <set>

#include "codegen/cuda_expressions.h"
#include "codegen/source_printer.h"
#include "ir/intrinsic.h"
#include "ir/target.h"
#include "support/math.h"
#include "support/overloaded.h"
#include "support/text.h"

namespace tilewright {
namespace {

using kir::Code;
using kir::Precedence;

/// The type that one access of this many bytes moves.
std::string_view unit_type(int64_t bytes) {
  ensure(bytes == 2 || bytes == 4 || bytes == 8 || bytes == 16, "a move has 2 to 16 bytes");
  if (bytes == 2) return "unsigned short";
  if (bytes == 4) return "unsigned";
  return bytes == 8 ? "uint2" : "uint4";
}

/// A kernel with TMA gains nothing by it, and has no uniform registers to spare for what follows.
int64_t declared_warps(const kir::Kernel& kernel) {
  return kernel.maps.empty() ? ceil_div(kernel.threads, kWarpThreads) : 0;
}

class CudaKernelPrinter final : public CudaExpressionPrinter {
 public:
  CudaKernelPrinter(const kir::Plan& plan, const kir::Kernel& kernel, CudaLibrary& library)
      : CudaExpressionPrinter(library, declared_warps(kernel)), plan_(plan), kernel_(kernel) {
    kir::for_each_statement(kernel.body, [&](const kir::Stmt& stmt) { survey(stmt); });
  }

  CudaKernelText print_kernel() {
    const std::string parameters = declare_parameters();
    declare_shared();
    print(kernel_.body);
    const std::string body = wrap_statements(take_lines());
    define_shared();
    return {attributes(), fmt::format("{}({})", kernel_.name, parameters),
            fmt::format("{{\n{}{}}}\n", take_lines(), body)};
  }

 private:
  void survey(const kir::Stmt& stmt) {
    match(
        stmt.kind, [&](const kir::Let& let) { constants_.insert(let.variable.get()); },
        [&](const kir::Shuffle& shuffle) { constants_.insert(shuffle.result.get()); },
        [&](const kir::Vote& vote) { constants_.insert(vote.result.get()); },
        [&](const kir::Atomic& atomic) {
          constants_.insert(atomic.before.get());
          synchronises_ = synchronises_ || atomic.synchronises;
          written_.insert(atomic.at.memory.get());
        },
        [&](const kir::Store& store) { written_.insert(store.to.memory.get()); },
        [&](const kir::Assign& assign) { assigned_.insert(assign.variable.get()); },
        [&](const kir::For& loop) {
          assigned_.insert(loop.variable.get());
          if (loop.unrolled) unrolled_.insert(loop.variable.get());
        },
        [&](const kir::Move& move) {
          moved_.insert({move.to.memory.get(), move.from.memory.get()});
          written_.insert(move.to.memory.get());
        },
        [](const auto&) {});
  }

  // ---- The kernel's head ----

  std::string attributes() const {
    std::string text = fmt::format("__launch_bounds__({}", kernel_.threads);
    if (kernel_.resident_ctas != 0) text += fmt::format(", {}", kernel_.resident_ctas);
    text += ")";
    if (kernel_.cluster > 1) text += fmt::format(" __cluster_dims__({}, 1, 1)", kernel_.cluster);
    return text;
  }

  std::string declare_parameters() {
    std::string text;
    const auto add = [&](std::string_view type, const auto& object) {
      text += fmt::format("{}\n    {} {}", text.empty() ? "" : ",", type,
                          declare(object.get(), object->name));
    };
    for (const kir::TensorMap& map : kernel_.maps) {
      library().require("TensorMap");
      add("const __grid_constant__ TensorMap", map);
    }
    for (const kir::Memory& memory : kernel_.globals) add(pointer_type(memory), memory);
    for (const kir::Size& size : plan_.sizes) add(variable_type(size.variable), size.variable);
    return text;
  }

  std::string pointer_type(const kir::Memory& memory) const {
    const auto global = std::ranges::find(plan_.globals, memory, &kir::Global::memory);
    ensure(global != plan_.globals.end(), "a kernel's globals are the plan's");
    // A restricted pointer allows non-coherent loads, which may move above the wait for the kernel
    // or the CTA that writes what they read.
    const bool is_awaited =
        kernel_.dependent_launch || (synchronises_ && global->role != BufferRole::kInput);
    return fmt::format("{}{}*{}", global->role == BufferRole::kInput ? "const " : "",
                       cuda_element_type(memory->type),
                       is_awaited || global->may_alias ? "" : " __restrict__");
  }

  /// A shared array has two names: its memory's, for a pointer, and its own, for its address.
  void declare_shared() {
    if (kernel_.shared.empty()) return;
    for (const kir::SharedArray& array : kernel_.shared) {
      declare(&array, declare(array.memory.get(), array.memory->name) + "_address");
    }
    declare(&kernel_.shared, "shared_memory");
  }

  /// Defines those of the names that the body has used.
  void define_shared() {
    if (kernel_.shared.empty()) return;
    const std::string block = name_of(&kernel_.shared);
    line(fmt::format("  extern __shared__ __align__(1024) unsigned char {}[];", block));
    for (const kir::SharedArray& array : kernel_.shared) {
      if (is_used(array.memory.get())) {
        line(fmt::format("  auto* const {} = reinterpret_cast<{}*>({} + {});",
                         name_of(array.memory.get()), cuda_element_type(array.memory->type), block,
                         array.byte_offset));
      }
      if (is_used(&array)) {
        line(fmt::format("  const unsigned {} = __cvta_generic_to_shared({}) + {};",
                         name_of(&array), block, array.byte_offset));
      }
    }
    line("");
  }

  // ---- Operands ----

  std::string variable_type(const kir::Variable& variable) const override {
    const bool fixed = constants_.contains(variable.get()) && !assigned_.contains(variable.get());
    return (fixed ? "const " : "") + CudaExpressionPrinter::variable_type(variable);
  }

  Code pointer(const kir::Address& address) { return kir::prefix("&", element(address)); }

  /// As an instruction takes it: a shared one as its offset in the shared window.
  Code operand(const kir::Address& address) {
    if (address.memory->scope != Scope::kShared) return pointer(address);
    const auto array = std::ranges::find(kernel_.shared, address.memory, &kir::SharedArray::memory);
    ensure(array != kernel_.shared.end(), "a kernel places each shared array");
    Code base{name_of(&*array)};
    const kir::Expr bytes = byte_size(address.memory->type) * address.offset;
    if (bytes.as_int() == 0) return base;
    return kir::infix(base, "+", Precedence::kSum, print(bytes));
  }
  Code operand(const kir::Expr& expr) { return print(expr); }
  Code operand(const kir::TensorMap& map) { return {name_of(map.get())}; }

  // ---- Statements ----

  std::string_view unroll_directive() const override { return "#pragma unroll"; }

  void print_loop(const kir::For& loop) override {
    if (loop.stays_rolled) line("#pragma unroll 1");
    CudaExpressionPrinter::print_loop(loop);
  }

  // A compiler branches around a guarded load whose address takes some work, and awaits it there.
  // So a guarded copy from global memory is printed as one predicated instruction.

  bool is_only_read(const kir::Address& address) const {
    const auto global = std::ranges::find(plan_.globals, address.memory, &kir::Global::memory);
    return global != plan_.globals.end() && !global->may_alias &&
           !written_.contains(address.memory.get());
  }

  bool is_known_once_unrolled(const kir::Expr& expr) const {
    if (const auto* variable = expr.as<kir::Variable>()) return unrolled_.contains(variable->get());
    const auto* node = expr.as<kir::Arithmetic>();
    const auto is_known = [&](const kir::Expr& part) { return is_known_once_unrolled(part); };
    return node != nullptr ? std::ranges::all_of(node->operands, is_known)
                           : expr.as_int().has_value();
  }

  /// A sum as its terms that vary, and those that unrolling makes constants.
  std::pair<kir::Expr, kir::Expr> parted(const kir::Expr& sum) const {
    if (is_known_once_unrolled(sum)) return {0, sum};
    const auto* node = sum.as<kir::Arithmetic>();
    const bool adds = node != nullptr && node->op == kir::IntOp::kAdd;
    const bool subtracts = node != nullptr && node->op == kir::IntOp::kSub;
    if (!adds && !subtracts) return {sum, 0};
    const auto [a, known_a] = parted(node->operands[0]);
    const auto [b, known_b] = parted(node->operands[1]);
    return {kir::arithmetic(node->op, a, b), kir::arithmetic(node->op, known_a, known_b)};
  }

  /// The constants are added to the pointer, or they would not become the instruction's offset.
  Code source(const kir::Address& address) {
    const auto [varying, known] = parted(address.offset);
    const Code base = pointer({address.memory, varying});
    return known.as_int() == 0 ? base : kir::infix(base, "+", Precedence::kSum, print(known));
  }

  /// All of a conjunction is evaluated, which takes no branch either. Its lookups guard themselves.
  Code predicate(const kir::Expr& condition) {
    const auto* both = condition.as<kir::Arithmetic>();
    if (both == nullptr || both->op != kir::IntOp::kAnd) return print(condition);
    const auto side = [&](size_t i) {
      const Code code = predicate(both->operands[i]);
      return code.precedence == Precedence::kMask ? code : Code{"(" + code.text + ")"};
    };
    return kir::infix(side(0), "&", Precedence::kMask, side(1));
  }

  void print_branch(const kir::If& branch) override {
    const bool is_single = branch.then.size() == 1 && branch.otherwise.empty();
    const auto* move = is_single ? std::get_if<kir::Move>(&branch.then[0].kind) : nullptr;
    if (move == nullptr || move->to.memory->scope != Scope::kRegister ||
        !is_only_read(move->from)) {
      CudaExpressionPrinter::print_branch(branch);
      return;
    }
    run(fmt::format("load_if<{}>", unit_type(move->count * byte_size(move->to.memory->type))),
        {pointer(move->to), source(move->from), predicate(branch.condition)});
  }

  void print_store(const kir::Store& store) override {
    const auto* select = store.value.as<kir::Compute>();
    const bool is_padded = select != nullptr && select->op == Op::kSelect &&
                           select->operands[2].as<Scalar>() != nullptr;
    const auto* from = is_padded ? select->operands[1].as<kir::Address>() : nullptr;
    if (from == nullptr || !is_only_read(*from) || from->memory->type == DType::kBool) {
      CudaExpressionPrinter::print_store(store);
      return;
    }
    const Code value =
        call(fmt::format("load_or<{}>", cuda_element_type(from->memory->type)),
             {source(*from), predicate(select->operands[0]), print(select->operands[2])});
    line(fmt::format("{} = {};", element(store.to).text, value.text));
  }

  void special(const kir::Stmt& stmt) override {
    std::visit([&](const auto& kind) { emit(kind); }, stmt.kind);
  }

  void run(std::string_view function, const std::vector<Code>& arguments = {}) {
    line(call(function, arguments).text + ";");
  }

  void pin(const std::vector<kir::Memory>& arrays) {
    for (const kir::Memory& array : arrays) run("pin_registers", {{name_of(array.get())}});
  }

  void emit(const kir::Declare& array) {
    const kir::Memory& memory = array.memory;
    line(fmt::format("{}{} {}[{}];", moved_.contains(memory.get()) ? "alignas(16) " : "",
                     cuda_element_type(memory->type), declare(memory.get(), memory->name),
                     memory->elements));
  }

  void emit(const kir::Move& move) {
    run(fmt::format("copy_as<{}>", unit_type(move.count * byte_size(move.to.memory->type))),
        {pointer(move.to), kir::prefix("&", readable(move.from))});
  }

  void emit(const kir::Shuffle& shuffle) {
    const kir::Expr lane = shuffle.from ? shuffle.from : shuffle.xor_lanes;
    const Code value = call(shuffle.from ? "shuffle" : "shuffle_xor", print({shuffle.value, lane}));
    line(defining(shuffle.result, value) + ";");
  }

  void emit(const kir::Vote& vote) {
    line(defining(vote.result, call("vote", {print(vote.condition)})) + ";");
  }

  void emit(const kir::Atomic& atomic) {
    const std::string function = atomic.synchronises
                                     ? "synchronising_add"
                                     : fmt::format("atomic_{}_{}", to_string(atomic.kind),
                                                   to_string(atomic.at.memory->type));
    line(defining(atomic.before, call(function, {pointer(atomic.at), print(atomic.value)})) + ";");
  }

  void emit(const kir::Barrier& barrier) {
    switch (barrier.kind) {
      case kir::Barrier::Kind::kWarp:
        run("__syncwarp");
        break;
      case kir::Barrier::Kind::kNamed:
        run(fmt::format("named_barrier<{}>", barrier.threads), {print(barrier.id)});
        break;
      case kir::Barrier::Kind::kCta:
        run("__syncthreads");
        break;
      case kir::Barrier::Kind::kCluster:
        if (barrier.relaxed) {
          run("relaxed_cluster_barrier");
        } else {
          run(barrier.is_for_shared ? "shared_cluster_barrier" : "cluster_barrier");
        }
        break;
    }
  }

  void emit(const kir::Fence& fence) {
    pin(fence.registers);
    switch (fence.kind) {
      case kir::Fence::Kind::kAsyncProxy:
        run("fence_async_proxy");
        break;
      case kir::Fence::Kind::kMbarrierInit:
        run("fence_mbarrier_init");
        break;
      case kir::Fence::Kind::kMma:
        run("fence_mma");
        break;
    }
  }

  void emit(const kir::Commit& commit) { run(fmt::format("commit_{}", to_string(commit.queue))); }

  void emit(const kir::Wait& wait) {
    run(fmt::format("wait_{}<{}>", to_string(wait.queue), wait.pending));
    pin(wait.registers);
  }

  void emit(const kir::MbarrierInit& init) {
    run("mbarrier_init", {operand(init.barrier), print(kir::Expr(init.arrivals))});
  }

  void emit(const kir::MbarrierArrive& arrive) {
    std::string function =
        arrive.follows_copies ? "mbarrier_arrive_after_copies" : "mbarrier_arrive";
    std::vector<Code> arguments{operand(arrive.barrier)};
    if (arrive.rank) {
      function += "_remote";
      arguments.push_back(print(arrive.rank));
    }
    if (arrive.expect_bytes) {
      function += "_expect";
      arguments.push_back(print(arrive.expect_bytes));
    }
    run(function, arguments);
  }

  void emit(const kir::MbarrierWait& wait) {
    run("mbarrier_wait", {operand(wait.barrier), print(wait.parity)});
  }

  void emit(const kir::SetRegisters& set) {
    run(fmt::format("{}_registers<{}>", set.increase ? "raise" : "lower", set.count));
  }

  void emit(const kir::AwaitPreviousKernel& /*unused*/) { run("await_previous_kernel"); }

  void emit(const kir::PrefetchTensorMap& prefetch) {
    run("prefetch_tensor_map", {operand(prefetch.map)});
  }

  void emit(const kir::Call& issue) {
    const Emission emission = issue.intrinsic->emit(issue);
    library().define(emission.function.substr(0, emission.function.find('<')), emission.definition);
    std::vector<Code> arguments;
    arguments.reserve(emission.arguments.size());
    for (const Emission::Argument& argument : emission.arguments) {
      arguments.push_back(std::visit([&](const auto& kind) { return operand(kind); }, argument));
    }
    run(emission.function, arguments);
  }

  template <typename Plain>
  static void emit(const Plain& /*unused*/) {
    bug("the base prints the statements that C has");
  }

  const kir::Plan& plan_;
  const kir::Kernel& kernel_;
  std::set<const kir::VariableInfo*> constants_;
  std::set<const kir::VariableInfo*> assigned_;
  std::set<const kir::VariableInfo*> unrolled_;
  std::set<const kir::MemoryInfo*> moved_;
  std::set<const kir::MemoryInfo*> written_;
  bool synchronises_ = false;
};

}  // namespace

CudaKernelText print_cuda_kernel(const kir::Plan& plan, const kir::Kernel& kernel,
                                 CudaLibrary& library) {
  return CudaKernelPrinter(plan, kernel, library).print_kernel();
}

std::string print_cuda(const kir::Plan& plan) {
  CudaLibrary library(plan.arch);
  const std::string kernels = join(plan.kernels, "\n", [&](const kir::Kernel& kernel) {
    const auto [attributes, signature, body] = print_cuda_kernel(plan, kernel, library);
    return fmt::format("extern \"C\" __global__ void {}\n{} {}", attributes, signature, body);
  });
  return fmt::format("// Generated by Tilewright for sm_{}.\n\n{}{}", plan.arch, library.text(),
                     kernels);
}

}  // namespace tilewright
