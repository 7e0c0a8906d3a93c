#include "frontend/workload_file.h"

#include <algorithm>
#include <filesystem>

#include "frontend/allowances.h"
#include "frontend/preset.h"
#include "frontend/program_text.h"
#include "frontend/shape_lists.h"
#include "frontend/spelling.h"
#include "frontend/syntax.h"
#include "frontend/text_file.h"
#include "support/text.h"

namespace tilewright {
namespace {

enum class FileKind : std::uint8_t { kUnknown, kProgram, kList, kTable, kLog, kTunableOp };

/// The lines of a file before the first that tells its kind.
struct Opening {
  FileKind kind = FileKind::kUnknown;
  /// Each with its line end, as far as a program could reach.
  std::string text;
  /// For a table.
  std::string header;
  /// Those that are neither blank nor comments, such as a title; and the first of them.
  int64_t strays = 0;
  int64_t stray_number = 0;
  std::string stray;
};

FileKind kind_shown_by(std::string_view line, bool is_first) {
  const std::vector<std::string> words = words_of(line);
  if (words.empty()) return FileKind::kUnknown;
  if (is_list_line(line)) return FileKind::kList;
  if (is_cublaslt_line(line)) return FileKind::kLog;
  const bool has_syntax = line.find_first_of("[=") != std::string_view::npos ||
                          line.find("..") != std::string_view::npos || words[0] == "allow";
  if (is_first && has_syntax && syntax::starts_statement(words[0])) return FileKind::kProgram;
  if (is_tunableop_row(line)) return FileKind::kTunableOp;
  return is_table_header(line) ? FileKind::kTable : FileKind::kUnknown;
}

/// Whether one of the first lines is cuBLASLt's. The application's own output may come before it,
/// and look like any other kind of file. A call that a comment or a cell quotes does not count.
bool opens_log(TextLines& lines) {
  return std::ranges::any_of(
      split(lines.peek(syntax::kMaxTextBytes), '\n'), [](std::string_view line) {
        return is_cublaslt_line(line.substr(0, line.find_first_of("#\",;\t|")));
      });
}

/// Leaves `lines` where the kind's reader starts.
Opening read_opening(TextLines& lines) {
  Opening opening;
  std::string comment;
  while (const std::optional<std::string_view> line = lines.next()) {
    if (is_blank_or_comment(*line)) {
      if (!trimmed(*line).empty()) comment = *line;
    } else {
      opening.kind = kind_shown_by(*line, opening.strays == 0);
      if (opening.kind == FileKind::kTable) {
        opening.header = *line;
        return opening;
      }
      // numpy.savetxt writes its header as a comment, and a column of row numbers is called #.
      const bool is_row = line->find_first_of("0123456789") != std::string_view::npos;
      if (opening.kind == FileKind::kUnknown && is_row && is_table_header(comment)) {
        opening.kind = FileKind::kTable;
        opening.header = comment;
      }
      if (opening.kind != FileKind::kUnknown) {
        lines.put_back();
        return opening;
      }
      comment.clear();
      if (opening.strays++ == 0) {
        opening.stray_number = lines.number();
        opening.stray = *line;
      }
    }
    if (opening.text.size() <= syntax::kMaxTextBytes) opening.text.append(*line) += '\n';
  }
  if (is_program(opening.text)) opening.kind = FileKind::kProgram;
  return opening;
}

/// Stops reading once it is too long, which the parser then reports.
std::string rest_of_program(std::string text, TextLines& lines) {
  while (text.size() <= syntax::kMaxTextBytes + 1) {
    const std::optional<std::string_view> line = lines.next();
    if (!line) break;
    text.append(*line) += '\n';
  }
  text.pop_back();
  return text;
}

/// `opening` is what has been taken from `lines` so far.
Workload read_program(std::string opening, TextLines& lines, const NamedSizes& sizes) {
  const auto read_rest = [&] { return rest_of_program(std::move(opening), lines); };
  return parse_program(at_latest_line(lines, read_rest), sizes);
}

/// A list has no title, since a line with a mistyped preset would pass for one.
[[noreturn]] void reject_stray(const Opening& opening) {
  const std::vector<std::string> words = words_of(opening.stray);
  const bool has_keys = opening.stray.find('=') != std::string::npos;
  try {
    if (!words.empty() && (has_keys || is_preset(words[0]))) parse_preset(words);
  } catch (const InputError& error) {
    fail<InputError>("line {}: {}", opening.stray_number, error.what());
  }
  fail<InputError>("line {}: {}", opening.stray_number,
                   opening.kind == FileKind::kList
                       ? "this is no preset; a comment starts with #"
                       : "this starts no program, list of presets, cuBLASLt log or TunableOp "
                         "file, and no line is a table's header such as m,n,k");
}

void read_shape_list(const Opening& opening, TextLines& lines, TaskList& list) {
  if (opening.strays > 0) {
    if (opening.kind == FileKind::kUnknown || opening.kind == FileKind::kList) {
      reject_stray(opening);
    }
    list.note(opening.stray_number, "skipped, as it stands above the data", opening.strays);
  }
  if (opening.kind == FileKind::kList) return read_list(lines, list);
  at_latest_line(lines, [&] {
    if (opening.kind == FileKind::kTable) read_table(opening.header, lines, list);
    if (opening.kind == FileKind::kLog) read_cublaslt_log(lines, list);
    if (opening.kind == FileKind::kTunableOp) read_tunableop_file(lines, list);
  });
}

bool names_file(const std::string& word) {
  const bool looks_like_path = word.find_first_of("./") != std::string::npos &&
                               word.find_first_of("=[") == std::string::npos;
  std::error_code ignored;
  return looks_like_path || std::filesystem::exists(word, ignored);
}

void read_model_file(const std::string& name, const ModelReader& read_model, TaskList& list,
                     std::span<const std::string> overrides) {
  list.begin_file(name);
  try {
    require_model_reader(read_model);
    read_model(name, parse_model_settings(overrides), list);
  } catch (const InputError& error) {
    fail<InputError>("{}: {}", name, error.what());
  }
}

}  // namespace

bool is_model_file(const std::string& name) { return lower_case(name).ends_with(".onnx"); }

ModelSettings parse_model_settings(std::span<const std::string> words) {
  constexpr std::string_view kKey = "allow=";
  Allowances allowances;
  std::vector<std::string> sizes;
  for (const std::string& word : words_of(decode_text(join(words, " ")))) {
    if (word.starts_with(kKey)) {
      for (const auto name : split(std::string_view(word).substr(kKey.size()), ',')) {
        grant(allowances, name);
      }
    } else {
      sizes.push_back(word);
    }
  }
  return {parse_named_sizes(sizes), names_of(allowances)};
}

void require_model_reader(const ModelReader& read_model) {
  if (read_model) return;
  fail<InputError>("only the command of the Python package reads ONNX; install tilewright[onnx]");
}

bool is_blank_or_comment(std::string_view line) {
  line = trimmed(line);
  return line.empty() || line.starts_with('#') || line.starts_with("```");
}

void read_workload_file(const std::string& name, std::istream& bytes, TaskList& list,
                        std::span<const std::string> overrides) {
  list.begin_file(name);
  TextLines lines(bytes);
  try {
    Opening opening{FileKind::kProgram};
    if (!lower_case(name).ends_with(".tw")) {
      opening = opens_log(lines) ? Opening{FileKind::kLog}
                                 : at_latest_line(lines, [&] { return read_opening(lines); });
    }
    if (opening.kind == FileKind::kProgram) {
      list.add_program(read_program(std::move(opening.text), lines, parse_named_sizes(overrides)),
                       overrides.empty() ? "" : " " + join(overrides, " "));
    } else if (overrides.empty()) {
      read_shape_list(opening, lines, list);
    } else {
      fail<InputError>("'{}' cannot follow a list; only a program's sizes can be overridden",
                       overrides[0]);
    }
  } catch (const InputError& error) {
    fail<InputError>("{}: {}", name, error.what());
  }
}

Workload read(const std::filesystem::path& path, const NamedSizes& sizes) {
  std::ifstream bytes = open_file(path);
  TextLines lines(bytes);
  try {
    return read_program("", lines, sizes);
  } catch (const InputError& error) {
    fail<InputError>("{}: {}", path.string(), error.what());
  }
}

TaskList read_tasks(std::span<const std::string> words, const ModelReader& read_model) {
  if (words.empty()) fail<InputError>("no workload is given: name a preset or a file");
  TaskList list;
  // A preset's name wins over a file's. A whole workload may also come quoted, as one word.
  if (is_preset(words[0]) || !names_file(words[0])) {
    list.add(parse(join(words, " ")));
    return list;
  }
  const auto files = words.first(std::ranges::find_if_not(words, names_file) - words.begin());
  const std::vector<std::string> overrides =
      words_of(decode_text(join(words.subspan(files.size()), " ")));
  for (const std::string& name : files) {
    std::ifstream bytes = open_file(name);
    if (is_model_file(name)) {
      read_model_file(name, read_model, list, overrides);
    } else {
      read_workload_file(name, bytes, list, overrides);
    }
  }
  if (list.tasks().empty() && list.left_out().empty()) {
    fail<InputError>(
        "{}: there is no workload in it{}", join(files, ", "),
        join(list.notes(), "", [](const Remark& note) { return "\n  " + to_string(note); }));
  }
  return list;
}

}  // namespace tilewright
