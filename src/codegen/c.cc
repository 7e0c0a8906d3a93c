#include "codegen/c.h"

#include <algorithm>
#include <set>

#include "codegen/c_expressions.h"
#include "codegen/source_printer.h"
#include "ir/cpu_entry.h"
#include "ir/intrinsic.h"
#include "support/overloaded.h"
#include "support/text.h"

namespace tilewright {
namespace {

size_t position_among_globals(const kir::Plan& plan, const kir::Memory& memory) {
  const auto global = std::ranges::find(plan.globals, memory, &kir::Global::memory);
  ensure(global != plan.globals.end(), "a kernel's globals are the plan's");
  return global - plan.globals.begin();
}

class CKernelPrinter final : public CExpressionPrinter {
 public:
  CKernelPrinter(const kir::Plan& plan, const kir::Kernel& kernel, CLibrary& library)
      : plan_(plan), kernel_(kernel), library_(library) {}

  std::string print_kernel() {
    std::vector<std::string> parameters;
    for (const kir::Memory& memory : kernel_.globals) {
      const kir::Global& global = plan_.globals[position_among_globals(plan_, memory)];
      const bool is_scratch = !kernel_.shared.empty() && memory == kernel_.globals.back();
      parameters.push_back(fmt::format(
          "{}{}*{} {}", global.role == BufferRole::kInput ? "const " : "",
          c_element_type(memory->type), global.may_alias || is_scratch ? "" : " restrict",
          declare(memory.get(), memory->name)));
    }
    for (const auto& [size, range] : plan_.sizes) {
      parameters.push_back("i64 " + declare(size.get(), size->name));
    }
    line(fmt::format("static void {}({}) {{", kernel_.name,
                     parameters.empty() ? "void" : join(parameters, ", ")));
    for (const auto& [memory, byte_offset] : kernel_.shared) {
      line(fmt::format("  {0}* restrict {1} = ({0}*)({2} + {3});", c_element_type(memory->type),
                       declare(memory.get(), memory->name), name_of(kernel_.globals.back().get()),
                       byte_offset));
    }
    print(kernel_.body);
    line("}");
    return wrap_statements(take_lines());
  }

 private:
  /// With counters as wide as addresses, the compiler can step a pointer in their place.
  std::string variable_type(const kir::Variable& variable) const override {
    return counters_.contains(variable.get()) ? "i64" : CExpressionPrinter::variable_type(variable);
  }

  /// It takes no word for "all".
  std::string_view unroll_directive() const override { return "#pragma GCC unroll 256"; }

  void print_loop(const kir::For& loop) override {
    if (loop.lanes != 0) return print_vector(loop);
    if (loop.threads != 0) {
      line(fmt::format("#pragma omp parallel for num_threads(threads_up_to({})) schedule(static)",
                       loop.threads));
    }
    counters_.insert(loop.variable.get());
    KernelPrinter::print_loop(loop);
  }

  void print_vector(const kir::For& loop) {
    const std::string store = vector_store(loop).text + ";";
    if (runs_all_lanes(loop)) return line(store);
    line("{");
    line(fmt::format("  const u32 {} = lanes_between({}, {});", kActiveLanes,
                     print(loop.begin).text, print(loop.end).text));
    line(fmt::format("  if ({}) {}", kActiveLanes, store));
    line("}");
  }

  void special(const kir::Stmt& stmt) override {
    match(
        stmt.kind, [&](const kir::Declare& array) { print_array(array.memory); },
        [&](const kir::Call& call) { print_call(call); },
        [](const auto&) { bug("a CPU's kernel has no statement that only a GPU has"); });
  }

  void print_array(const kir::Memory& memory) {
    constexpr int64_t kLineBytes = 64;
    const bool fills_line = memory->elements * byte_size(memory->type) >= kLineBytes;
    line(fmt::format("{}{} {}[{}];", fills_line ? fmt::format("_Alignas({}) ", kLineBytes) : "",
                     c_element_type(memory->type), declare(memory.get(), memory->name),
                     memory->elements));
  }

  void print_call(const kir::Call& call) {
    const Emission emission = call.intrinsic->emit(call);
    library_.define(emission.function, emission.definition);
    std::vector<kir::Code> arguments;
    arguments.reserve(emission.arguments.size());
    for (const Emission::Argument& argument : emission.arguments) {
      arguments.push_back(match(
          argument, [&](const kir::Expr& value) { return print(value); },
          [&](const kir::Address& address) { return kir::prefix("&", element(address)); },
          [](const kir::TensorMap&) -> kir::Code { bug("a CPU has no tensor maps"); }));
    }
    line(kir::function_call(emission.function, arguments).text + ";");
  }

  const kir::Plan& plan_;
  const kir::Kernel& kernel_;
  CLibrary& library_;
  std::set<const kir::VariableInfo*> counters_;
};

std::string kernel_call(const kir::Plan& plan, const kir::Kernel& kernel) {
  std::vector<std::string> arguments;
  arguments.reserve(kernel.globals.size() + plan.sizes.size());
  for (const kir::Memory& memory : kernel.globals) {
    arguments.push_back(fmt::format("arrays[{}]", position_among_globals(plan, memory)));
  }
  for (size_t i = 0; i < plan.sizes.size(); ++i) arguments.push_back(fmt::format("sizes[{}]", i));
  return fmt::format("  {}({});\n", kernel.name, join(arguments, ", "));
}

}  // namespace

std::string print_c_functions(const kir::Plan& plan, std::string_view entry, bool is_static,
                              CLibrary& library) {
  std::string text;
  for (const kir::Kernel& kernel : plan.kernels) {
    text += CKernelPrinter(plan, kernel, library).print_kernel() + "\n";
  }
  for (const bool prepares : {true, false}) {
    std::string calls;
    for (const kir::Kernel& kernel : plan.kernels) {
      if (kernel.prepares == prepares) calls += kernel_call(plan, kernel);
    }
    if (prepares && calls.empty()) continue;
    text +=
        fmt::format("{}void {}{}(void* const* arrays, const i64* sizes) {{\n{}}}\n{}",
                    is_static ? "static " : "", entry, prepares ? kir::kCpuPreparationSuffix : "",
                    wrap_statements(calls), prepares ? "\n" : "");
  }
  library.require_for(text);
  return text;
}

std::string print_c(const kir::Plan& plan) {
  CLibrary library;
  const std::string functions = print_c_functions(plan, kir::kCpuEntry, false, library);
  return fmt::format("// Generated by Tilewright for {}.\n\n{}{}{}", arch_name(plan.arch),
                     library.text(), library.text().ends_with("\n\n") ? "" : "\n", functions);
}

}  // namespace tilewright
