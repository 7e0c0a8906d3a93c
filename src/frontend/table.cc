// A CSV file whose header names presets' keys.

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <utility>

#include "frontend/cells.h"
#include "frontend/preset.h"
#include "frontend/shape_lists.h"
#include "frontend/spelling.h"
#include "frontend/table_columns.h"
#include "frontend/text_file.h"
#include "ir/dtype.h"
#include "support/text.h"

namespace tilewright {
namespace {

using Row = std::vector<std::string>;

constexpr size_t kMaxColumns = 1024;

/// These come with sizes that are column-major in some files and row-major in others.
constexpr std::array<std::string_view, 8> kTranspositions{
    "transa", "transb", "trans_a", "trans_b", "transpose_a", "transpose_b", "a_t", "b_t"};

/// Those whose values have a number for each axis.
constexpr std::array<std::string_view, 5> kTupleColumns{"shape", "indices", "stride", "dilation",
                                                        "pad"};

bool starts_with_digit(std::string_view cell) {
  return !cell.empty() && cell[0] >= '0' && cell[0] <= '9';
}

/// Empty, or what people, R and pandas write for that.
bool is_vacant(std::string_view cell) {
  constexpr std::array<std::string_view, 5> kWords{"none", "n/a", "na", "nan", "null"};
  return cell.find_first_not_of("-:") == std::string_view::npos ||
         (!starts_with_digit(cell) && std::ranges::count(kWords, lower_case(cell)) > 0);
}

/// Whether two cells look like what is left of 4,096 when its comma is taken for a separator.
bool is_split_number(std::string_view left, std::string_view right) {
  const auto is_numeric = [](std::string_view cell) {
    return starts_with_digit(cell) && cell.find_first_not_of("0123456789.x ") == std::string::npos;
  };
  return is_numeric(left) && is_numeric(right) && right[0] == '0' &&
         starts_with_digit(right.substr(1));
}

bool is_transposition(std::string_view name) {
  return std::ranges::find(kTranspositions, name) != kTranspositions.end();
}

[[noreturn]] void reject_transposition(std::string_view name) {
  fail<InputError>(
      "the column '{}' leaves open whether the matrices are row-major; fill a column layout "
      "with nn, nt, tn or tt for row-major ones",
      name);
}

bool is_total(const Row& row) {
  const auto first = std::ranges::find_if_not(row, is_vacant);
  const std::string label = lower_case(*first);
  return label == "total" || label == "totals" || label == "total:" || label == "grand total";
}

struct TableHeader {
  char separator = ',';
  std::vector<std::string> names;

  bool has(std::string_view name) const { return std::ranges::find(names, name) != names.end(); }
};

/// A header names at least two different things that are read.
std::optional<TableHeader> header_in(std::string_view line) {
  std::optional<TableHeader> best;
  size_t most = 1;
  for (const char separator : kCellSeparators) {
    TableHeader header{separator, cells_of(line, separator)};
    std::set<std::string> read;
    for (std::string& name : header.names) {
      name = column_name(name);
      if (is_read_column(name)) read.insert(name);
    }
    if (read.size() <= most) continue;
    most = read.size();
    best = std::move(header);
  }
  return best;
}

TableHeader checked(TableHeader header) {
  if (header.names.size() > kMaxColumns) {
    fail<InputError>("a table has at most {} columns", kMaxColumns);
  }
  for (const std::string& name : header.names) {
    if (is_read_column(name) && std::ranges::count(header.names, name) > 1) {
      fail<InputError>("two columns give {}", name);
    }
    if (is_transposition(name) && !header.has("layout")) reject_transposition(name);
  }
  return header;
}

/// The digits of `14,336`, if `mark` stands between its thousands.
std::optional<std::string> ungrouped(std::string_view cell, char mark) {
  const std::vector<std::string_view> groups = split(cell, mark);
  if (groups.size() < 2 || groups[0].empty() || cell[0] == '0') return std::nullopt;
  for (size_t i = 0; i < groups.size(); ++i) {
    const bool fits = i == 0 ? groups[i].size() <= 3 : groups[i].size() == 3;
    if (!fits || groups[i].find_first_not_of("0123456789") != std::string::npos) return {};
  }
  return join(groups, "");
}

/// The digits of `4096.0` or `4.096E+03`.
std::optional<std::string> whole_number(std::string_view cell) {
  const std::optional<double> value = parse_number<double>(cell);
  if (!value || *value != std::trunc(*value) || *value > 0x1p53) return std::nullopt;
  return std::to_string(static_cast<int64_t>(*value));
}

/// `2 x 1` and `1 .. 64` without their spaces. Those in `64 32` stay, and make it an error.
std::string closed_up(const std::string& cell) {
  std::string text;
  for (const std::string_view part : split(cell, ' ')) {
    if (starts_with_digit(part) && !text.empty() && starts_with_digit({&text.back(), 1}))
      return cell;
    text += part;
  }
  return text;
}

/// `bias + relu` as `bias,relu`. What is no list of words stays as it is, for the error's sake.
std::string as_word_list(const std::string& cell) {
  std::string commas = cell;
  std::ranges::replace_if(commas, [](char c) { return c == '+' || c == ';' || c == ' '; }, ',');
  std::vector<std::string_view> items = split(commas, ',');
  std::erase(items, "");
  return items.empty() || std::ranges::any_of(items, starts_with_digit) ? cell : join(items, ",");
}

/// `(200, 500)` and `[200, 500]` as `200x500`.
std::string as_axes(std::string_view name, const std::string& cell) {
  std::string_view inner = cell;
  if (inner.size() > 2 && (inner.front() == '(' || inner.front() == '[') &&
      (inner.back() == ')' || inner.back() == ']')) {
    inner = inner.substr(1, inner.size() - 2);
  }
  std::vector<std::string_view> items = split(inner, ',');
  if (items.size() > 1 && trimmed(items.back()).empty()) items.pop_back();
  // Frameworks differ on the order of four sides. The preset's error gives ours.
  if (name == "pad" && items.size() > 2) return cell;
  return join(items, "x", trimmed);
}

bool has_key(const Preset& preset, std::string_view key) {
  return std::ranges::find(preset.keys, key) != preset.keys.end();
}

class TableReader {
 public:
  TableReader(TableHeader header, TextLines& lines, TaskList& list)
      : header_(checked(std::move(header))), lines_(lines), list_(list) {}

  void read() {
    while (const std::optional<std::string_view> next = lines_.next()) {
      const std::string line(*next);
      number_ = lines_.number();
      if (is_blank_or_comment(line)) {
        if (std::ranges::count(line, header_.separator) + 1 >= std::ssize(header_.names)) {
          if (!trimmed(line).empty()) note("a row that starts with # is a comment");
        }
        continue;
      }
      Row row = cells_of(line, header_.separator, lines_);
      if (lines_.number() > number_) note("a quoted cell runs over several lines");
      if (std::ranges::all_of(row, is_vacant)) continue;
      if (std::ranges::none_of(row, starts_with_digit)) {
        if (std::optional<TableHeader> header = header_in(line)) {
          header_ = checked(*std::move(header));
          continue;
        }
      }
      if (is_total(row)) {
        note("a row of totals is skipped");
        continue;
      }
      fit_to_header(row);
      read_row(row);
    }
  }

 private:
  void note(const std::string& text) { list_.note(number_, text); }

  void fit_to_header(Row& row) {
    const size_t width = header_.names.size();
    if (row.size() < width) note("the row is shorter than the header, so its last cells are empty");
    if (const auto first = std::ranges::adjacent_find(row, is_split_number); first != row.end()) {
      fail<InputError>(
          "'{0}{2}{1}' could be one number or two; drop the leading zero if it is two, and else a "
          "cell that holds '{2}' needs quotes",
          first[0], first[1], header_.separator);
    }
    if (row.size() > width && !std::all_of(row.begin() + width, row.end(), is_vacant)) {
      fail<InputError>(
          "the row has {} cells, and the header {}; a cell that holds '{}' needs quotes",
          row.size(), width, header_.separator);
    }
    row.resize(width);
  }

  /// As a preset line would have it.
  std::string value_of(const std::string& name, const std::string& cell) {
    const bool is_tuple = std::ranges::count(kTupleColumns, name) != 0;
    if (is_tuple && cell.find_first_of(",([ ") != std::string::npos) {
      return closed_up(as_axes(name, cell));
    }
    if (!starts_with_digit(cell)) return as_word_list(cell);
    if (cell.find_first_not_of("0123456789") == std::string::npos) return cell;
    // Where commas do not divide cells, they may be decimal points.
    for (const char mark : {' ', ',', '.'}) {
      const std::optional<std::string> digits = ungrouped(cell, mark);
      if (!digits) continue;
      if (mark != ' ' && mark != header_.separator) {
        fail<InputError>(
            "{} is '{}', where '{}' could mark thousands or a fraction; write plain digits", name,
            cell, mark);
      }
      note(fmt::format("'{}' within {} is read as a mark between thousands", mark, name));
      return *digits;
    }
    return whole_number(cell).value_or(closed_up(cell));
  }

  /// Empty if the cell is vacant, or if there is no such column.
  std::string cell_in(const Row& row, std::string_view name) const {
    const size_t column = std::ranges::find(header_.names, name) - header_.names.begin();
    return column < row.size() && !is_vacant(row[column]) ? row[column] : "";
  }

  bool fills(const Row& row, std::string_view name) const { return !cell_in(row, name).empty(); }

  /// Moves the cells of `stride_h` and `stride_w`, and the like, into a word such as `stride=2x1`.
  void take_axes(Row& row, const Preset& preset, std::vector<std::string>& words) {
    for (const std::string_view key : kKeysByAxis) {
      if (!has_key(preset, key)) continue;
      const std::array names{fmt::format("{}_h", key), fmt::format("{}_w", key)};
      const auto given = std::ranges::count_if(names, [&](auto& name) { return fills(row, name); });
      if (given == 0) continue;
      if (given == 1 || fills(row, key)) {
        fail<InputError>("give either {}, or both {} and {}", key, names[0], names[1]);
      }
      words.push_back(fmt::format("{}={}", key, join(names, "x", [&](const std::string& name) {
                                    const auto column = std::ranges::find(header_.names, name) -
                                                        header_.names.begin();
                                    return value_of(name, std::exchange(row[column], {}));
                                  })));
    }
  }

  /// The key that a type in another column could be meant for; empty if the row leaves no doubt.
  std::string_view key_for_type(const Row& row, const Preset& preset, std::string_view name,
                                std::string_view type) const {
    if (!fills(row, "dtype")) return "dtype";
    // Sums are always of 32 bits.
    const bool is_of_sums = name.starts_with("acc") || name.starts_with("comput");
    if (is_of_sums && (type == "f32" || type == "i32")) return "";
    const std::string_view second = has_key(preset, "index_dtype") ? "index_dtype" : "out_dtype";
    const std::string known = cell_in(row, "dtype") + "," + cell_in(row, second);
    const auto is_it = [&](std::string_view other) {
      return own_type_name(trimmed(other)) == type;
    };
    if (std::ranges::any_of(split(known, ','), is_it)) return "";
    return has_key(preset, second) && !fills(row, second) ? second : "dtype";
  }

  /// Refuses to fall back on a default where another column could hold the value.
  void ignore(const Row& row, size_t column, const Preset& preset) {
    const std::string& name = header_.names[column];
    const std::string& cell = row[column];
    if (is_transposition(name) && !fills(row, "layout")) reject_transposition(name);
    const auto reject = [&](std::string_view key) {
      fail<InputError>(
          "the column '{}' holds '{}'; name it {} if it gives that, and else remove it", name, cell,
          key);
    };
    const std::string value = lower_case(cell);
    if (const std::string_view type = own_type_name(value); parse_dtype(type)) {
      if (const std::string_view key = key_for_type(row, preset, name, type); !key.empty())
        reject(key);
    }
    const bool is_layout = value == "nt" || value == "tn" || value == "tt" || value == "nchw";
    if (is_layout && !fills(row, "layout")) reject("layout");
    for (const std::string_view key : keys_resembling(name, cell)) {
      if (has_key(preset, key) && !fills(row, key)) reject(key);
    }
    note(fmt::format("the column '{}' is ignored, as {} has no such key", name, preset.name));
  }

  void read_row(Row& row) {
    const size_t op = std::ranges::find(header_.names, "op") - header_.names.begin();
    const bool names_op = fills(row, "op");
    const Preset& preset = names_op ? preset_named(row[op]) : kMatmulPreset;
    std::vector<std::string> words{std::string(preset.name)};
    take_axes(row, preset, words);
    int64_t count = 1;
    bool has_values = false;
    for (size_t i = 0; i < row.size(); ++i) {
      const std::string& name = header_.names[i];
      if (is_vacant(row[i])) continue;
      has_values = has_values || is_read_column(name);
      if (name == "count") {
        count = parse_count(value_of(name, row[i]));
      } else if (has_key(preset, name)) {
        words.push_back(name + "=" + value_of(name, row[i]));
      } else if (i != op) {
        ignore(row, i, preset);
      }
    }
    if (!has_values) {
      note("a row with no key in it is skipped");
    } else if (count == 0) {
      note("a row with a count of 0 is skipped");
    } else {
      add(words, count, names_op);
    }
  }

  void add(const std::vector<std::string>& words, int64_t count, bool names_op) {
    try {
      list_.add_preset(words, count);
    } catch (const InputError& error) {
      if (names_op || header_.has("m")) throw;
      fail<InputError>("{}; a row of another preset needs its name in a column op", error.what());
    }
  }

  TableHeader header_;
  TextLines& lines_;
  TaskList& list_;
  /// The line on which the current row starts.
  int64_t number_ = 0;
};

}  // namespace

bool is_table_header(std::string_view line) { return header_in(line).has_value(); }

void read_table(std::string_view header, TextLines& lines, TaskList& list) {
  TableReader(header_in(header).value(), lines, list).read();
}

}  // namespace tilewright
