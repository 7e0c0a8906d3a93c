#include "frontend/blas_call.h"

#include <vector>

#include "frontend/spelling.h"
#include "ir/dtype.h"
#include "support/text.h"

namespace tilewright {
namespace {

/// A matrix as a row-major matmul sees it. Column-major memory is its own transpose in row-major
/// order, so a column-major D = A B is computed as D' = B' A'.
struct RowMajor {
  std::string_view type;
  /// As it takes part in the product.
  int64_t rows = 0;
  int64_t columns = 0;
  int64_t pitch = 0;
  char layout = 'n';
};

RowMajor as_row_major(const BlasMatrix& given, char name, BlasCall& call) {
  const BlasMatrix matrix = given.without_idle_pitch();
  const int64_t lines = matrix.is_row_major ? matrix.rows : matrix.columns;
  const int64_t length = matrix.is_row_major ? matrix.columns : matrix.rows;
  RowMajor seen{own_type_name(matrix.type), lines, length, matrix.pitch};
  if (matrix.is_transposed != (matrix.is_row_major != call.d.is_row_major)) {
    std::swap(seen.rows, seen.columns);
    seen.layout = 't';
  }

  if (matrix.batch != call.d.batch) call.rule_out("its matrices differ in their batch counts");
  if (matrix.batch == 1 || !matrix.batch_stride) return seen;
  const int64_t stride = *matrix.batch_stride;
  int64_t adjoining = 0;
  if (lines == 1 && stride >= length) {
    seen.pitch = stride;
  } else if (__builtin_mul_overflow(lines, matrix.pitch, &adjoining) || stride != adjoining) {
    call.rule_out(fmt::format("the batch stride of its {} is {}, so its matrices do not adjoin",
                              name, stride));
  }
  return seen;
}

std::string epilogue_of(BlasCall& call, std::string_view out_type) {
  std::vector<std::string_view> steps;
  if (call.has_row_scales || call.has_tensor_scale) steps.emplace_back("scale");
  if (!call.bias_type.empty()) {
    steps.emplace_back("bias");
    const std::optional<DType> out = parse_dtype(out_type);
    const std::string_view ours = out && byte_size(*out) == 1 ? "f32" : out_type;
    if (const std::string_view theirs = own_type_name(call.bias_type); theirs != ours) {
      call.rule_out(fmt::format("its bias is {}, and the preset's is {}", theirs, ours));
    }
  }
  if (call.d.is_row_major && (call.has_row_scales || !call.bias_type.empty())) {
    call.rule_out("its bias or scales vary by row, and the preset's by column");
  }
  if (call.adds_c) steps.emplace_back("residual");
  if (!call.activation.empty()) steps.push_back(call.activation);
  return join(steps, ",");
}

std::string_view allowance_of(const BlasCall& call, std::string_view type) {
  if (call.allows_tf32 && type == "f32") return "tf32";
  if (call.allows_f16_sums && type == "f16") return "f16_sums";
  return call.allows_fp8_sums && (type == "e4m3" || type == "e5m2") ? "fp8_sums" : "";
}

std::vector<std::string> preset_words(BlasCall& call) {
  RowMajor first = as_row_major(call.a, 'A', call);
  RowMajor second = as_row_major(call.b, 'B', call);
  const RowMajor out = as_row_major(call.d, 'D', call);
  if (!call.d.is_row_major) std::swap(first, second);
  if (first.rows != out.rows || second.columns != out.columns || first.columns != second.rows) {
    call.rule_out("the shapes of its matrices do not fit together");
  }

  std::vector<std::string> words{"matmul"};
  words.reserve(16);
  const auto add = [&](std::string_view key, std::string_view value) {
    if (!value.empty()) words.emplace_back(key).append("=").append(value);
  };
  const auto add_pitch = [&](std::string_view key, const RowMajor& matrix) {
    const int64_t dense = matrix.layout == 'n' ? matrix.columns : matrix.rows;
    if (matrix.pitch != dense) add(key, std::to_string(matrix.pitch));
  };
  add("m", std::to_string(out.rows));
  add("n", std::to_string(out.columns));
  add("k", std::to_string(first.columns));
  if (call.d.batch != 1) add("batch", std::to_string(call.d.batch));
  add("dtype", first.type);
  if (second.type != first.type) words.back().append(",").append(second.type);
  add("out_dtype", out.type);
  add("layout", std::string{first.layout, second.layout});
  add_pitch("lda", first);
  add_pitch("ldb", second);
  add_pitch("ldc", out);
  add("epilogue", epilogue_of(call, out.type));
  add("allow", allowance_of(call, first.type));
  return words;
}

}  // namespace

BlasMatrix BlasMatrix::without_idle_pitch() const {
  BlasMatrix same = *this;
  if ((is_row_major ? rows : columns) == 1) same.pitch = is_row_major ? columns : rows;
  return same;
}

void add_call(BlasCall call, int64_t line, TaskList& list) {
  const std::vector<std::string> words = preset_words(call);
  try {
    if (call.obstacle.empty()) list.add_preset(words);
  } catch (const InputError& error) {
    if (list.tasks().size() > TaskList::kMaxEntries) throw;
    call.rule_out(error.what());
  }
  if (!call.obstacle.empty()) {
    list.leave_out(
        line, fmt::format("cannot express a call like `{}`: {}", join(words, " "), call.obstacle));
  } else if (call.has_tensor_scale) {
    list.note(
        line,
        "scales of whole tensors become the epilogue `scale`, to be filled with their product");
  }
}

}  // namespace tilewright
