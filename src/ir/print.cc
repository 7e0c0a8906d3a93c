#include "ir/print.h"

#include <algorithm>
#include <map>

#include "ir/intrinsic.h"
#include "ir/loop_printer.h"
#include "ir/tree.h"
#include "support/overloaded.h"
#include "support/text.h"

namespace tilewright {
namespace {

/// The shortest decimal that reads back as this value. A float always shows that it is one.
std::string literal_text(Scalar value) {
  if (!is_float(value.type)) return std::to_string(value.as_int());
  const std::string text = fmt::format("{}", static_cast<float>(value.as_double()));
  return text.find_first_of(".en") == std::string::npos ? text + ".0" : text;
}

std::string storage_text(const Buffer& buffer) {
  std::string text;
  const auto digit_text = [](const AxisDigit& part) {
    return fmt::format("axis{}{}{}", part.axis,
                       part.lower == 1 ? "" : fmt::format(" / {}", part.lower),
                       part.extent == Term::kUnbounded ? "" : fmt::format(" % {}", part.extent));
  };
  const Layout& layout = buffer.layout;
  if (!buffer.strides.empty()) text += fmt::format(" strides [{}]", join(buffer.strides, ", "));
  if (buffer.alignment > byte_size(buffer.type)) text += fmt::format(" align {}", buffer.alignment);
  if (buffer.eviction != Eviction::kNormal) text += fmt::format(" {}", to_string(buffer.eviction));
  if (!layout.axes.empty()) {
    text += fmt::format(" layout [{}]", join(layout.axes, ", ", digit_text));
  }
  if (layout.swizzle != 0) text += fmt::format(" swizzle {}", layout.swizzle);
  if (layout.row_padding != 0) text += fmt::format(" padding {}", layout.row_padding);
  if (layout.copies != 1) text += fmt::format(" copies {}", layout.copies);
  return text;
}

class ProgramPrinter : LoopPrinter {
 public:
  ProgramPrinter(const Program& program, std::string free_mark)
      : LoopPrinter(program, std::move(free_mark)) {}

  std::string print() && {
    for (const Var& size : program().sizes) {
      line("size {} in {}..{}", enter(size), size.range().min, size.range().max);
    }
    survey();
    for (const BufferId id : program().with_role(BufferRole::kInput)) {
      declare(program().buffer(id).is_constant ? "constant" : "input", id);
    }
    for (const BufferId id : program().with_role(BufferRole::kOutput)) declare("output", id);
    print_settings();
    declare_temporaries(nullptr);
    print(program().body);
    return take_lines();
  }

 private:
  /// Notes where each block runs, and the loops that enclose all the accesses of each buffer.
  void survey() {
    for (const BlockSite& block : blocks_of(program())) {
      run_conditions_[block->id] = run_condition(block);
      note_access(block->target.buffer, block.loops);
      for (const Access& load : loads_of(*block)) note_access(load.buffer, block.loops);
    }
  }

  void note_access(BufferId id, const std::vector<LoopPtr>& loops) {
    std::vector<LoopPtr>& common = homes_.try_emplace(id, loops).first->second;
    common.erase(std::ranges::mismatch(common, loops).in1, common.end());
  }

  void print_settings() {
    const Allowances& allow = program().allow;
    if (allow.tf32) line("allow tf32");
    if (allow.f16_sums) line("allow f16_sums");
    if (allow.fp8_sums) line("allow fp8_sums");
    if (allow.atomics) line("allow atomics");
    if (allow.rescale) line("allow rescale");
    if (program().dependent_launch) line("dependent launch");
  }

  void declare(std::string_view kind, BufferId id) {
    const Buffer& buffer = program().buffer(id);
    line("{} {}: {}[{}]{}", kind, buffer.name, to_string(buffer.type), text(buffer.shape),
         storage_text(buffer));
  }

  void declare_temporaries(const Loop* home) {
    for (const auto& [id, loops] : homes_) {
      const Buffer& buffer = program().buffer(id);
      if (buffer.role != BufferRole::kTemporary) continue;
      const bool is_outermost = buffer.scope == Scope::kGlobal || loops.empty();
      if (home == (is_outermost ? nullptr : loops.back().get()))
        declare(buffer.is_constant ? "prepared" : to_string(buffer.scope), id);
    }
  }

  void print(const Body& body) {
    for (const Stmt& stmt : body) std::visit([this](const auto& node) { print(*node); }, stmt);
  }

  void print(const Loop& loop) {
    const std::string name = enter(loop.var);
    const std::string mode = text(loop.mode);
    line("for {} < {}{}{}{}{}", name, text(loop.extent), mode.empty() ? "" : "  ", mode,
         stream_text(loop), suffix(loop.guard));
    indent(1);
    declare_temporaries(&loop);
    print(loop.body);
    indent(-1);
    leave(loop.var);
  }

  void print(const Tile& tile) {
    line("tile{}{}",
         tile.intrinsic == nullptr
             ? ""
             : (tile.tensorized ? " as " : " for ") + to_string(tile.intrinsic->name),
         tile.init == nullptr ? "" : "  from " + to_string(tile.init->name));
    indent(1);
    print(tile.body);
    indent(-1);
  }

  void print(const Block& block) {
    const Substitution bindings = bindings_of(block);
    std::string assign = "=";
    if (block.combine) assign.insert(0, to_string(*block.combine));
    line("{}: {} {} {}{}{}", block.name,
         text(Access{block.target.buffer, bindings(block.target.indices)}), assign,
         text(substitute(block.value, bindings)),
         block.init ? "  from " + literal_text(*block.init) : "",
         suffix(run_conditions_[block.id]));
  }

  /// A distribution names its streamed loop, which is printed later.
  std::string stream_text(const Loop& loop) {
    if (const auto* spread = std::get_if<Distributed>(&loop.mode)) stream_ = spread->stream;
    if (!stream_ || stream_->loop != loop.id) return "";
    return fmt::format("  streamed(waves {}, least {})", stream_->waves, stream_->least);
  }

  std::map<BufferId, std::vector<LoopPtr>> homes_;
  std::map<NodeId, Guard> run_conditions_;
  std::optional<Streamed> stream_;
};

}  // namespace

LoopPrinter::LoopPrinter(const Program& program, std::string free_mark)
    : program_(program), free_mark_(std::move(free_mark)) {
  for (const BlockSite& block : blocks_of(program)) {
    block_names_[block->id] = block->name;
    for (const LoopPtr& loop : block.loops) loop_vars_.try_emplace(loop->id, loop->var);
  }
}

std::string LoopPrinter::enter(const Var& var) {
  std::string name = var.name();
  for (int n = 2; !taken_.insert(name).second; ++n) name = fmt::format("{}_{}", var.name(), n);
  return names_[var.id()] = name;
}

std::string LoopPrinter::text(const LoopMode& mode) {
  const auto block_name = [&](NodeId id) { return block_names_[id]; };
  const auto loop_name = [&](NodeId id) {
    return loop_vars_.contains(id) ? namer()(loop_vars_.at(id)) : "?";
  };
  return match(
      mode, [](Serial) { return std::string(); }, [](Unrolled) { return std::string("unrolled"); },
      [](Vectorized) { return std::string("vectorized"); },
      [](Parallel) { return std::string("parallel"); },
      [](Bound bound) { return fmt::format("on {}", to_string(bound.unit)); },
      [](Distributed spread) {
        return fmt::format(
            "distributed(workers {}, band {}{}{})", spread.workers, spread.band,
            spread.granule != 0 ? fmt::format(", balanced by {}", spread.granule) : "",
            spread.is_paired ? ", paired" : "");
      },
      [](Overlapped overlap) {
        return fmt::format("overlapped{}", overlap.takes_turns ? "(ping-pong)" : "");
      },
      [&](Multicast cast) { return fmt::format("multicast({})", loop_name(cast.rank)); },
      [&](const Pipelined& pipeline) {
        return fmt::format(
            "pipeline(fill {{{}}}, depth {}, lag {}, producer {}{})",
            join(pipeline.fills, ", ", block_name), pipeline.depth, pipeline.lag,
            pipeline.producer ? to_string(*pipeline.producer) : "none",
            pipeline.prefetched != 0 ? fmt::format(", prefetch {}", pipeline.prefetched) : "");
      });
}

VarNamer LoopPrinter::namer() const {
  return [this](const Var& var) {
    const auto found = names_.find(var.id());
    return found == names_.end() ? free_mark_ + var.name() : found->second;
  };
}

std::string LoopPrinter::suffix(const Guard& guard) const {
  return guard.empty() ? "" : "  if " + to_string(guard, namer());
}

std::string LoopPrinter::text(const Index& index) const { return to_string(index, namer()); }

std::string LoopPrinter::text(const std::vector<Index>& indices) const {
  return join(indices, ", ", [&](const Index& index) { return text(index); });
}

std::string LoopPrinter::text(const Access& access) const {
  return fmt::format("{}[{}]", program_.buffer(access.buffer).name, text(access.indices));
}

std::string LoopPrinter::text(const Expr& expr, bool is_operand) const {
  const auto grouped = [&](const std::string& inner) {
    return is_operand ? "(" + inner + ")" : inner;
  };
  return match(
      expr.node().kind, [](const Scalar& value) { return literal_text(value); },
      [&](const Index& index) { return index.as_var() ? text(index) : grouped(text(index)); },
      [&](const Access& access) { return text(access); },
      [&](const Where& where) {
        return grouped(fmt::format("{} where {} else {}", text(where.inside, true),
                                   to_string(where.guard, namer()), text(where.outside, true)));
      },
      [&](const Apply& apply) {
        const std::string_view name =
            apply.op == Op::kCast ? to_string(expr.type()) : to_string(apply.op);
        const bool is_call = apply.op == Op::kMin || apply.op == Op::kMax || apply.op == Op::kPow;
        if (apply.operands.size() == 2 && !is_call) {
          return grouped(fmt::format("{} {} {}", text(apply.operands[0], true), name,
                                     text(apply.operands[1], true)));
        }
        const auto argument = [&](const Expr& operand) { return text(operand); };
        return fmt::format("{}({})", name, join(apply.operands, ", ", argument));
      });
}

std::string to_string(const Program& program, std::string free_mark) {
  return ProgramPrinter(program, std::move(free_mark)).print();
}

}  // namespace tilewright
