// The launch plan: all that lowering makes of a program, as data. Expressions outside a kernel's
// body are of the dynamic sizes alone.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "ir/kernel.h"
#include "ir/program.h"

namespace tilewright::kir {

/// A shared array and its place in the CTA's shared memory, which starts at a multiple of 1024.
struct SharedArray {
  Memory memory;
  int64_t byte_offset = 0;
};

/// Its parameters are `maps`, then `globals`, then every size of the plan. On a CPU it is one CTA
/// of one thread, and its shared arrays, if it has any, lie in the last of its globals.
struct Kernel {
  /// An identifier, unique in the plan.
  std::string name;
  std::vector<TensorMap> maps;
  /// The global arrays that the body addresses directly.
  std::vector<Memory> globals;

  /// A multiple of `cluster`. The kernel is not launched if this is zero.
  Expr ctas;
  int64_t cluster = 1;
  int64_t threads = 0;
  /// If not zero, the compiler must leave registers for this many CTAs on one processor.
  int64_t resident_ctas = 0;
  std::vector<SharedArray> shared;
  int64_t shared_bytes = 0;
  bool dependent_launch = false;
  /// Whether it writes constant temporaries. It then reads only constants, and need run only once.
  bool prepares = false;

  Body body;
};

/// A global tensor: an input, an output, or a temporary in the workspace.
struct Global {
  Memory memory;
  BufferRole role{};
  std::vector<Expr> shape;
  /// In elements.
  std::vector<Expr> strides;
  /// The bytes that must divide its address.
  int64_t alignment = 1;
  /// As in Buffer.
  bool may_alias = false;
  /// For an output whose length depends on the data: the i64 output that says how many of its rows
  /// there are. Those that fit are written, and the others are left as they were.
  Memory row_count;
  /// As in Buffer.
  bool is_constant = false;
  std::optional<Coding> coding;
};

struct Size {
  Variable variable;
  Interval range;
};

struct Plan {
  /// As Target::arch.
  int arch = 0;
  std::vector<Size> sizes;
  /// The inputs as declared, then the outputs, then the temporaries.
  std::vector<Global> globals;
  /// Launched in order, on one stream.
  std::vector<Kernel> kernels;

  /// The value of one of the plan's expressions, given a value for each size.
  int64_t evaluate(const Expr& expr, std::span<const int64_t> values) const;
  /// The elements from a tensor's first to its last, gaps included; zero if it is empty.
  int64_t span(const Global& global, std::span<const int64_t> values) const;
};

}  // namespace tilewright::kir
