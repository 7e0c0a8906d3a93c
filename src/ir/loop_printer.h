// What the text of the loop IR and that of a kernel between two passes of lowering share.
#pragma once

#include <fmt/format.h>

#include <map>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "ir/program.h"

namespace tilewright {

class LoopPrinter {
 protected:
  /// `free_mark` is put before the name of a variable that has not been entered.
  LoopPrinter(const Program& program, std::string free_mark);

  const Program& program() const { return program_; }

  template <typename... Args>
  void line(fmt::format_string<Args...> format, Args&&... args) {
    lines_.append(2 * depth_, ' ');
    lines_ += fmt::format(format, std::forward<Args>(args)...) + '\n';
  }
  void indent(int levels) { depth_ += levels; }
  std::string take_lines() { return std::move(lines_); }

  /// Names a variable unlike any other that has been entered and not left.
  std::string enter(const Var& var);
  void leave(const Var& var) { taken_.erase(names_.at(var.id())); }
  VarNamer namer() const;

  std::string text(const LoopMode& mode);
  std::string text(const Index& index) const;
  std::string text(const std::vector<Index>& indices) const;
  std::string text(const Access& access) const;
  /// With `is_operand`, in parentheses if it has an operator of its own.
  std::string text(const Expr& expr, bool is_operand = false) const;
  /// What follows a statement that runs under the guard.
  std::string suffix(const Guard& guard) const;

 private:
  const Program& program_;
  std::string free_mark_;
  std::string lines_;
  int64_t depth_ = 0;
  std::map<NodeId, std::string> block_names_;
  std::map<NodeId, Var> loop_vars_;
  std::map<int64_t, std::string> names_;
  std::set<std::string> taken_;
};

}  // namespace tilewright
