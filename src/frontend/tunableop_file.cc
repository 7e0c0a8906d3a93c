// PyTorch's TunableOp files, untuned or with results. A row starts with an operation and its
// column-major sizes, in one of these forms, of which older versions lack all from `ld` on:
//
//   GemmTunableOp_Half_TN,tn_M_N_K_ld_A_B_C
//   GemmAndBiasTunableOp_Half_TN,tn_M_N_K_ld_A_B_C[_act_RELU][_bias_None]
//   GemmStridedBatchedTunableOp_Half_TN,tn_M_N_K_B_6_ld_A_B_C
//   ScaledGemmTunableOp_Float8_e4m3fn_Float8_e5m2_Half_TN,tn_M_N_K_ld_A_B_C, and then
//     _rw_0_bias_None, on ROCm and in older versions; or on CUDA
//     _a_TYPE_b_TYPE_c_TYPE_as_TYPE_bs_TYPE_ast_0_bst_0_dscale_0_fast_1_bias_None
//
// PyTorch writes them in ATen/cuda/tunable/GemmCommon.h and TunableGemm.h.

#include <algorithm>

#include "frontend/blas_call.h"
#include "frontend/cells.h"
#include "frontend/shape_lists.h"
#include "frontend/spelling.h"
#include "frontend/text_file.h"
#include "support/error.h"

namespace tilewright {
namespace {

/// The parts of a name between its underscores, taken one by one.
class NameParts {
 public:
  explicit NameParts(std::string_view name) : rest_(name) {}

  /// Whether every part was there, was what it should be, and has been taken.
  bool was_right() const { return is_right_ && rest_.empty(); }

  bool has_more() const { return !rest_.empty(); }

  std::string_view take() {
    // The names of the narrow floats have underscores of their own.
    size_t within = 0;
    for (const std::string_view start : {"float8_", "float4_e2m1fn_"}) {
      if (rest_.starts_with(start)) within = start.size();
    }
    const size_t end = rest_.find('_', within);
    const std::string_view part = rest_.substr(0, end);
    rest_.remove_prefix(std::min(part.size() + 1, rest_.size()));
    is_right_ = is_right_ && !part.empty();
    return part;
  }

  int64_t take_number() {
    const std::optional<int64_t> number = parse_number(take());
    is_right_ = is_right_ && number;
    return number.value_or(0);
  }

  bool accept(std::string_view label) {
    const bool is_next = NameParts(rest_).take() == label;
    if (is_next) take();
    return is_next;
  }

  void expect(std::string_view label) { is_right_ = accept(label) && is_right_; }

 private:
  std::string_view rest_;
  bool is_right_ = true;
};

BlasMatrix dense_matrix(std::string_view type, int64_t rows, int64_t columns, char layout) {
  if (layout != 'n') std::swap(rows, columns);
  // Both name a way to multiply f32. bfx9 emulates it by nine products of bf16, and is as exact.
  return {
      type == "tf32" || type == "bfx9" ? "f32" : type, rows, columns, rows, false, layout != 'n'};
}

void read_fused_steps(NameParts& size, BlasCall& call) {
  if (size.accept("act")) {
    const std::string_view name = size.take();
    // cuBLASLt's GELU is the approximation by tanh.
    if (name == "relu" || name == "gelu") {
      call.activation = name == "relu" ? "relu" : "gelu_tanh";
    } else {
      call.rule_out(fmt::format("it has the activation {}", name));
    }
  }
  // An addend that is no vector goes in as C, with a beta of 1.
  call.adds_c = size.accept("bias");
  if (call.adds_c) {
    size.expect("none");
  } else {
    call.bias_type = call.d.type;
  }
}

void read_scaling(NameParts& size, BlasCall& call) {
  // Values of at::blas::ScalingType. Those after them are by block.
  constexpr int64_t kByTensor = 0;
  constexpr int64_t kByRow = 1;
  int64_t a_scaling = kByTensor;
  int64_t b_scaling = kByTensor;
  if (size.accept("rw")) {
    a_scaling = b_scaling = size.take_number();
  } else if (size.accept("a")) {
    const auto after = [&](std::string_view label) -> NameParts& {
      size.expect(label);
      return size;
    };
    call.a.type = size.take();
    call.b.type = after("b").take();
    call.d.type = after("c").take();
    after("as").take();
    after("bs").take();
    a_scaling = after("ast").take_number();
    b_scaling = after("bst").take_number();
    // Only an 8-bit output applies that scale.
    if (after("dscale").take_number() != 0 && call.d.type.starts_with("float8")) {
      call.rule_out("it scales its output");
    }
    call.allows_fp8_sums = after("fast").take_number() != 0;
  }
  if (size.accept("bias") && !size.accept("none")) call.bias_type = size.take();
  const bool is_swizzled = size.accept("swz");
  while (is_swizzled && size.has_more()) size.take();

  if (is_swizzled || std::max(a_scaling, b_scaling) > kByRow)
    call.rule_out("it has scales by block");
  if (b_scaling == kByRow) {
    call.rule_out("it has a scale for each row, and the preset's vary by column alone");
  }
  call.has_row_scales = a_scaling == kByRow;
  call.has_tensor_scale = true;
}

/// The two cells are in lower case, and must outlive the call. Nothing if they have no known form.
std::optional<BlasCall> read_tunableop_call(std::string_view operation, std::string_view sizes) {
  NameParts op(operation);
  const std::string_view kind = op.take();
  const bool is_scaled = kind == "scaledgemmtunableop";
  const bool is_batched = kind == "gemmstridedbatchedtunableop";
  const bool has_bias = kind == "gemmandbiastunableop";
  if (!is_scaled && !is_batched && !has_bias && kind != "gemmtunableop") return std::nullopt;
  const std::string_view a_type = op.take();
  const std::string_view b_type = is_scaled ? op.take() : a_type;
  const std::string_view d_type = is_scaled ? op.take() : a_type;
  const std::string_view layout = op.take();

  NameParts size(sizes);
  if (!op.was_right() || !size.accept(layout) || layout.size() != 2 ||
      layout.find_first_not_of("nt") != std::string_view::npos) {
    return std::nullopt;
  }
  const int64_t m = size.take_number();
  const int64_t n = size.take_number();
  const int64_t k = size.take_number();
  BlasCall call{dense_matrix(a_type, m, k, layout[0]), dense_matrix(b_type, k, n, layout[1]),
                dense_matrix(d_type, m, n, 'n')};
  if (is_batched != size.accept("b")) return std::nullopt;
  if (is_batched) call.a.batch = call.b.batch = call.d.batch = size.take_number();
  if (size.accept("ld")) {
    for (BlasMatrix* matrix : {&call.a, &call.b, &call.d}) matrix->pitch = size.take_number();
  }
  call.allows_tf32 = a_type == "tf32";
  if (size.accept("compute")) {
    size.expect("bf16x9");
    size.expect("r");
  }
  if (has_bias) read_fused_steps(size, call);
  if (is_scaled) read_scaling(size, call);
  return size.was_right() ? std::optional(call) : std::nullopt;
}

/// Those of a row, whichever separator a spreadsheet has saved it with.
std::vector<std::string> lower_case_cells(std::string_view line) {
  const size_t separator = line.find_first_of(kCellSeparators);
  return cells_of(lower_case(line), separator == std::string_view::npos ? ',' : line[separator]);
}

bool names_tunableop(std::string_view cell) {
  return cell.find("gemm") != std::string_view::npos &&
         cell.find("tunableop_") != std::string_view::npos &&
         cell.find_first_of(" ./") == std::string_view::npos;
}

bool gives_tunableop_sizes(std::string_view cell) {
  return cell.find_first_not_of("nt") == 2 && cell[2] == '_';
}

bool is_validator(const std::vector<std::string>& cells) {
  return cells.size() > 1 && (cells.front() == "validator" || cells.back() == "validator");
}

}  // namespace

bool is_tunableop_row(std::string_view line) {
  const std::vector<std::string> cells = lower_case_cells(line);
  return is_validator(cells) || std::ranges::any_of(cells, names_tunableop);
}

void read_tunableop_file(TextLines& lines, TaskList& list) {
  while (const std::optional<std::string_view> line = lines.next()) {
    if (is_blank_or_comment(*line)) continue;
    const std::vector<std::string> cells = lower_case_cells(*line);
    if (is_validator(cells) || std::ranges::all_of(cells, &std::string::empty)) continue;
    // A spreadsheet's user may have added columns, or moved them.
    const auto operation = std::ranges::find_if(cells, names_tunableop);
    const auto sizes = std::ranges::find_if(cells, gives_tunableop_sizes);
    std::optional<BlasCall> call;
    if (operation != cells.end() && sizes != cells.end()) {
      call = read_tunableop_call(*operation, *sizes);
    }
    if (call) {
      add_call(*std::move(call), lines.number(), list);
    } else if (sizes == cells.end() && lower_case(*line).find("tunableop_") == std::string::npos) {
      list.note(lines.number(), "skipped, as it names no operation");
    } else {
      constexpr size_t kShown = 160;
      list.leave_out(lines.number(), fmt::format("'{}' is no TunableOp row of a known form",
                                                 trimmed(line->substr(0, kShown))));
    }
  }
}

}  // namespace tilewright
