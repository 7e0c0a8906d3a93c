// The log that CUBLASLT_LOG_MASK=2 asks for. Each matmul is one line of `name=value` fields, in
// which a descriptor's own fields stand in brackets and are left out where they have their
// defaults:
//
//   [DATE][cublasLt][PID][Trace][cublasLtMatmul] A=0X7F00 Adesc=[type=R_16F rows=8 cols=4 ld=8] ...

#include <algorithm>
#include <array>
#include <span>

#include "frontend/blas_call.h"
#include "frontend/shape_lists.h"
#include "frontend/spelling.h"
#include "frontend/text_file.h"
#include "support/error.h"

namespace tilewright {
namespace {

/// Text that is compared without regard to letter case, and quoted as it was written.
class Caseless {
 public:
  explicit Caseless(std::string_view text) : text_(text) {}

  std::string_view text() const { return text_; }

  bool operator==(std::string_view other) const {
    return other.size() == text_.size() && starts_with(other);
  }

  bool starts_with(std::string_view start) const {
    return start.size() <= text_.size() &&
           std::equal(start.begin(), start.end(), text_.begin(), is_same_letter);
  }

  bool ends_with(std::string_view end) const {
    return end.size() <= text_.size() && Caseless(text_.substr(text_.size() - end.size())) == end;
  }

  size_t find(std::string_view part) const {
    const auto found = std::ranges::search(text_, part, is_same_letter);
    return found.empty() ? std::string_view::npos : found.begin() - text_.begin();
  }

  // NOLINTNEXTLINE(readability-container-contains): this is that.
  bool contains(std::string_view part) const { return find(part) != std::string_view::npos; }

  /// The size of `words` if it is none of them.
  size_t place_in(std::span<const std::string_view> words) const {
    return std::ranges::find_if(words, [&](std::string_view word) { return *this == word; }) -
           words.begin();
  }

 private:
  static bool is_same_letter(char a, char b) {
    const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };
    return a == b || lower(a) == lower(b);
  }

  std::string_view text_;
};

/// Calls `visit(name, value)` for each field. Returns false if the text is not all fields.
template <typename Visit>
bool for_each_field(std::string_view text, Visit visit) {
  while (!text.empty()) {
    if (text.front() == ' ' || text.front() == '\t') {
      text.remove_prefix(1);
      continue;
    }
    const size_t equals = text.find('=');
    if (equals == std::string_view::npos) return false;
    const Caseless name(text.substr(0, equals));
    text.remove_prefix(equals + 1);
    if (!text.starts_with('[')) {
      const size_t end = std::min(text.find(' '), text.size());
      visit(name, Caseless(text.substr(0, end)));
      text.remove_prefix(end);
      continue;
    }
    size_t end = 1;
    for (int depth = 1; depth > 0; ++end) {
      if (end == text.size()) return false;
      depth += (text[end] == '[' ? 1 : 0) - (text[end] == ']' ? 1 : 0);
    }
    visit(name, Caseless(text.substr(1, end - 2)));
    text.remove_prefix(end);
  }
  return true;
}

void rule_out_field(BlasCall& call, Caseless name, Caseless value) {
  // An address would make a different reason of every call.
  const bool is_address = name.ends_with("Pointer");
  call.rule_out(is_address ? fmt::format("it has {}", name.text())
                           : fmt::format("it has {}={}", name.text(), value.text()));
}

std::optional<BlasMatrix> read_layout(std::string_view fields, BlasCall& call) {
  BlasMatrix matrix{.rows = -1, .columns = -1, .pitch = -1, .batch_stride = 0};
  bool is_whole = true;
  const auto number = [&](Caseless value) {
    const std::optional<int64_t> read = parse_number(value.text());
    is_whole = is_whole && read;
    return read.value_or(0);
  };
  const bool is_fields = for_each_field(fields, [&](Caseless name, Caseless value) {
    if (name == "type") {
      matrix.type = value.text();
    } else if (name == "rows") {
      matrix.rows = number(value);
    } else if (name == "cols") {
      matrix.columns = number(value);
    } else if (name == "ld") {
      matrix.pitch = number(value);
    } else if (name == "batchCount") {
      matrix.batch = number(value);
    } else if (name == "stridedBatchOffset") {
      matrix.batch_stride = number(value);
    } else if (name == "order" && (value == "ORDER_ROW" || value == "ORDER_COL")) {
      matrix.is_row_major = value == "ORDER_ROW";
    } else {
      rule_out_field(call, name, value);
    }
  });
  const bool has_all =
      !matrix.type.empty() && matrix.rows >= 0 && matrix.columns >= 0 && matrix.pitch != -1;
  if (matrix.batch == 1) matrix.batch_stride.reset();
  return is_fields && is_whole && has_all ? std::optional(matrix) : std::nullopt;
}

/// Those that change how the result is reached, and not what it is.
constexpr std::array<std::string_view, 4> kIdleFields{"scaleType", "smCountTarget", "biasPointer",
                                                      "emulationDesc"};

/// Reads `computeDesc`, once the call has its matrices and `adds_c`.
class ComputeFields {
 public:
  ComputeFields(BlasCall& call, const BlasMatrix& c) : call_(call), c_(c) {}

  bool read(std::string_view fields) {
    const bool is_fields = for_each_field(fields, [&](Caseless name, Caseless value) {
      if (!read_field(name, value)) rule_out_field(call_, name, value);
    });
    call_.has_tensor_scale = (scales_a_ && !a_scales_are_vector_) || scales_b_;
    call_.has_row_scales = call_.has_row_scales || (scales_a_ && a_scales_are_vector_);
    if (has_bias_) call_.bias_type = bias_type_.empty() ? default_bias_type() : bias_type_;
    return is_fields;
  }

 private:
  /// Returns whether a preset can do the same.
  bool read_field(Caseless name, Caseless value) {
    if (name == "computeType") return read_compute_type(value);
    if (name == "transa") return read_transposition(value, call_.a);
    if (name == "transb") return read_transposition(value, call_.b);
    if (name == "transc") return value == "OP_N" || !call_.adds_c;
    if (name == "epilogue") return read_epilogue(value);
    if (name == "cScalePointer") return !call_.adds_c;
    // A scale that only an 8-bit output applies.
    if (name == "dScalePointer") return !Caseless(call_.d.type).starts_with("R_8");
    if (name == "biasDataType") {
      bias_type_ = value.text();
    } else if (name == "fastAccumulationFlag") {
      call_.allows_fp8_sums = value != "0";
    } else if (name == "aScalePointer") {
      scales_a_ = true;
    } else if (name == "bScalePointer") {
      scales_b_ = true;
    } else if (name == "aScaleMode" && value == "OUTER_VEC_32F") {
      a_scales_are_vector_ = true;
    } else if (name == "pointerMode" && value.starts_with("ALPHA_DEVICE_VECTOR")) {
      call_.has_row_scales = true;
    } else {
      return name.place_in(kIdleFields) < kIdleFields.size() ||
             (name == "pointerMode" && value == "MODE_DEVICE") || value == "SCALAR_32F";
    }
    return true;
  }

  bool read_compute_type(Caseless value) {
    call_.allows_f16_sums = value.starts_with("COMPUTE_16F");
    // Each of the fast kinds lets cuBLAS use TF32.
    call_.allows_tf32 = value.starts_with("COMPUTE_32F_FAST");
    return call_.allows_f16_sums || value.starts_with("COMPUTE_32");
  }

  static bool read_transposition(Caseless value, BlasMatrix& matrix) {
    // Of a real matrix, the conjugate transpose is the transpose.
    matrix.is_transposed = value == "OP_T" || value == "OP_C";
    return matrix.is_transposed || value == "OP_N";
  }

  bool read_epilogue(Caseless value) {
    has_bias_ = value.ends_with("_BIAS");
    if (has_bias_) value = Caseless(value.text().substr(0, value.text().rfind('_')));
    if (value == "EPILOGUE_RELU") call_.activation = "relu";
    if (value == "EPILOGUE_GELU") call_.activation = "gelu_tanh";
    return !call_.activation.empty() || value == "EPILOGUE" || value == "EPILOGUE_DEFAULT";
  }

  std::string_view default_bias_type() const {
    const Caseless out(call_.d.type);
    if (out == "R_8I") return "R_32F";
    if (out.starts_with("R_8F")) return c_.type;
    return Caseless(call_.a.type).starts_with("R_8F") && out == "R_32F" ? "R_16BF" : call_.d.type;
  }

  BlasCall& call_;
  const BlasMatrix& c_;
  bool has_bias_ = false;
  std::string_view bias_type_;
  bool scales_a_ = false;
  bool scales_b_ = false;
  bool a_scales_are_vector_ = false;
};

/// Nothing if the line is cut short, or if two threads wrote it at once.
std::optional<BlasCall> read_logged_call(std::string_view fields) {
  static constexpr std::array<std::string_view, 6> kWanted{"Adesc", "Bdesc",       "Cdesc",
                                                           "Ddesc", "computeDesc", "beta"};
  std::array<std::string_view, kWanted.size()> found;
  bool has_repeats = false;
  for_each_field(fields, [&](Caseless name, Caseless value) {
    const size_t which = name.place_in(kWanted);
    if (which == kWanted.size()) return;
    has_repeats = has_repeats || !found[which].empty();
    found[which] = value.text();
  });
  if (has_repeats || std::ranges::any_of(found, &std::string_view::empty)) return std::nullopt;

  BlasCall call;
  std::array<BlasMatrix, 4> matrices;
  for (size_t i = 0; i < matrices.size(); ++i) {
    const std::optional<BlasMatrix> matrix = read_layout(found[i], call);
    if (!matrix) return std::nullopt;
    matrices[i] = *matrix;
  }
  auto& [a, b, c, d] = matrices;
  if (Caseless(c.type) == d.type) c.type = d.type;
  call.a = a;
  call.b = b;
  call.d = d;
  const std::string_view beta = trimmed(found[5]);
  call.adds_c = beta != "0";
  if (call.adds_c && beta != "1") call.rule_out("its beta is not known to be 0 or 1");
  if (call.adds_c && c.without_idle_pitch() != d.without_idle_pitch())
    call.rule_out("its C differs from its D in type or layout");
  if (!ComputeFields(call, c).read(found[4])) return std::nullopt;
  return call;
}

constexpr std::string_view kLogTag = "[cublasLt][";

/// What follows the name of the function, if the line traces a matmul.
std::optional<std::string_view> traced_matmul(std::string_view line) {
  constexpr std::string_view kLevel = "[Trace][";
  const size_t level = Caseless(line).find(kLevel);
  if (level == std::string_view::npos) return std::nullopt;
  line.remove_prefix(level + kLevel.size());
  const size_t end = line.find(']');
  if (end == std::string_view::npos) return "";
  if (!Caseless(line.substr(0, end)).contains("Matmul")) return std::nullopt;
  return line.substr(end + 1);
}

}  // namespace

bool is_cublaslt_line(std::string_view line) { return Caseless(line).contains(kLogTag); }

void read_cublaslt_log(TextLines& lines, TaskList& list) {
  lines.allow_controls();
  bool has_trace = false;
  while (const std::optional<std::string_view> line = lines.next()) {
    // What is left of a line when a log is rotated or cut by bytes lacks the tag.
    const bool is_tagged = is_cublaslt_line(*line);
    if (!is_tagged && !Caseless(*line).contains("computeDesc=[")) {
      if (!is_blank_or_comment(*line)) list.note(lines.number(), "skipped, as not cuBLASLt's");
      continue;
    }
    const std::optional<std::string_view> fields = is_tagged ? traced_matmul(*line) : "";
    if (!fields) continue;
    has_trace = true;
    if (std::optional<BlasCall> call = read_logged_call(*fields)) {
      add_call(*std::move(call), lines.number(), list);
    } else {
      list.leave_out(lines.number(), "the call is cut short, or mixed with other output");
    }
  }
  if (!has_trace) {
    fail<InputError>("the log ends without a [Trace] of a matmul; set CUBLASLT_LOG_MASK=2");
  }
}

}  // namespace tilewright
