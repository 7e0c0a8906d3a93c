// A kernel between two passes, as text. Nodes are printed like the loop IR, and the kernel
// statements among them like the kernel IR, so a line that ends in a semicolon or a brace is final.

#include <algorithm>
#include <sstream>

#include "ir/kernel_print.h"
#include "ir/loop_printer.h"
#include "ir/print.h"
#include "lower/context.h"
#include "support/text.h"

namespace tilewright::lowering {
namespace {

class ContextPrinter : LoopPrinter {
 public:
  explicit ContextPrinter(const Context& context)
      : LoopPrinter(context.program, ""), context_(context), symbols_(context.symbols) {}

  std::string print() && {
    for (const Var& size : program().sizes) enter(size);
    for (const BufferId id : context_.tf32_buffers) {
      line("{} is rounded to tf32", context_.buffer(id).name);
    }
    for (const auto& [memory, offset] : context_.kernel.shared) {
      line("shared {} at byte {}", array(memory), offset);
    }
    section("entry", context_.entry);
    section("setup, by the first thread", context_.setup);
    if (context_.setup_barrier) print(kir::Stmt{*context_.setup_barrier});
    if (context_.pieces) section("at the start of each piece", context_.pieces->definitions);
    if (context_.balanced) section("at the start of each tile", {context_.balanced->placement});
    for (const Role& role : context_.roles) {
      line("{}, thread < {} from warp {}:", title(role), role.threads,
           role.first_thread / kWarpThreads);
      print_inside(role.body);
    }
    for (const Node& node : context_.body) print(node);
    if (context_.roles.empty() && context_.body.empty()) {
      Program own = program();
      own.body = {program().body[context_.nest]};
      lines(to_string(own, /*free_mark=*/""));
    }
    return take_lines();
  }

 private:
  std::string_view title(const Role& role) const {
    if (context_.roles.size() == 1) return "all threads";
    return &role == context_.roles.data() ? "consumers" : "producer";
  }

  void lines(const std::string& all) {
    std::istringstream stream(all);
    for (std::string each; std::getline(stream, each);) line("{}", each);
  }

  void section(std::string_view heading, const kir::Body& body) {
    if (body.empty()) return;
    line("{}:", heading);
    indent(1);
    for (const kir::Stmt& stmt : body) print(stmt);
    indent(-1);
  }

  void print_inside(const Nodes& nodes) {
    indent(1);
    for (const Node& node : nodes) print(node);
    indent(-1);
  }

  void print(const Node& node) {
    std::visit([&](const auto& kind) { print(kind); }, node.kind);
    print_inside(node.body);
    if (const auto* loop = node.as<For>()) leave(loop->var);
  }

  void print(const For& loop) {
    const std::string name = enter(loop.var);
    outer_names_[symbols_.variable(loop.var).get()] = name;
    const std::string mode = text(loop.mode);
    const std::string range =
        loop.begin ? fmt::format("in {}..{}", kir::to_string(loop.begin, outer_names_),
                                 kir::to_string(loop.end, outer_names_))
                   : "< " + text(loop.extent);
    line("for {} {}{}{}", name, range, mode.empty() ? "" : "  ", mode);
  }

  void print(const When& branch) {
    if (branch.has_cases) {
      line("one of");
    } else {
      line("if {}", to_string(branch.guard, namer()));
    }
  }

  void print(const Team& team) {
    line("teams {} x {} threads{}", team.count, team.threads, suffix(team.guard));
  }

  void print(const Assign& assign) {
    line("{} = {}{}", text(assign.target), text(assign.value), suffix(assign.guard));
  }

  void print(const Move& move) {
    line("move {} to {} from {}", move.count, text(move.to), text(move.from));
  }

  void print(const Issue& issue) {
    std::vector<Var> coordinates;
    for (const TileOperand& operand : issue.operands) {
      for (const Var& var : operand.coordinates) {
        const auto has_it = [&](const Index& index) { return index.mentions(var); };
        if (std::ranges::any_of(operand.access.indices, has_it) &&
            std::ranges::count(coordinates, var) == 0) {
          coordinates.push_back(var);
        }
      }
    }
    std::string notes;
    for (const Var& var : coordinates) {
      notes += fmt::format("{}{} < {}", notes.empty() ? "  over " : ", ", enter(var),
                           var.range().count());
    }
    const auto note = [&](std::string_view words, const kir::Expr& value) {
      if (value) notes += fmt::format("  {} {}", words, kir::to_string(value, outer_names_));
    };
    if (issue.barrier) note("signals", kir::load(*issue.barrier));
    note("multicast", issue.multicast);
    note("from zero unless", issue.accumulates);
    line("{}{}({}){}", issue.prefetches ? "prefetch for " : "", to_string(issue.intrinsic->name),
         join(issue.operands, ", ", [&](const TileOperand& each) { return operand(each); }), notes);
    for (const Var& var : coordinates) leave(var);
  }

  void print(const AllReduce& all_reduce) {
    const std::string digits = join(all_reduce.digits, "", [](const ThreadDigit& part) {
      return fmt::format(", thread / {} % {}", part.lower, part.extent);
    });
    line("all_reduce({}, {}{})", context_.buffer(all_reduce.buffer).name,
         to_string(all_reduce.combine), all_reduce.replicas != 0 ? ", cluster" : digits);
  }

  /// A register buffer is first a region of a tensor, and later each thread's own array.
  void print(const Declare& declare) {
    const Buffer& buffer = context_.buffer(declare.buffer);
    if (buffer.scope == Scope::kRegister && symbols_.is_allocated(declare.buffer)) {
      line("register {}{}", array(symbols_.memory(declare.buffer)),
           context_.target.is_cpu() ? "" : " per thread");
      return;
    }
    line("{} {}: {}[{}]", to_string(buffer.scope), buffer.name, to_string(buffer.type),
         join(context_.allocation(declare.buffer)->region, ", ", &Span::extent));
  }

  void print(const kir::Stmt& stmt) { lines(kir::to_string(stmt, outer_names_)); }

  std::string operand(const TileOperand& tile) const {
    std::string all = text(tile.access);
    if (tile.cut)
      all += fmt::format(" with axis {} cut to {}", tile.cut->axis, text(tile.cut->extent));
    if (!tile.predicate.empty()) all += " where " + to_string(tile.predicate, namer());
    return all;
  }

  static std::string array(const kir::Memory& memory) {
    return fmt::format("{}: {}[{}]", memory->name, to_string(memory->type), memory->elements);
  }

  const Context& context_;
  Symbols symbols_;
  kir::OuterNames outer_names_;
};

}  // namespace

std::string to_string(const Context& context) { return ContextPrinter(context).print(); }

}  // namespace tilewright::lowering
