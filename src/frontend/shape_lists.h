// The kinds of file that list workloads (docs/files.md). Each has a test for a line that only such
// a file has, and a reader that goes on to the end. Readers throw InputError about the latest line.
#pragma once

#include <string_view>

#include "frontend/task_list.h"
#include "frontend/text_lines.h"
#include "support/error.h"

namespace tilewright {

/// Calls `read`, and has its InputError name the latest line.
template <typename Read>
auto at_latest_line(const TextLines& lines, Read read) {
  try {
    return read();
  } catch (const InputError& error) {
    fail<InputError>("line {}: {}", lines.number(), error.what());
  }
}

bool is_list_line(std::string_view line);
/// Unlike the others, it names the line itself, since a program has many.
void read_list(TextLines& lines, TaskList& list);
/// How often a workload is called, in a list or a table.
int64_t parse_count(std::string_view text);

bool is_table_header(std::string_view line);
/// Reads the rows that follow `header`.
void read_table(std::string_view header, TextLines& lines, TaskList& list);

bool is_cublaslt_line(std::string_view line);
void read_cublaslt_log(TextLines& lines, TaskList& list);

bool is_tunableop_row(std::string_view line);
void read_tunableop_file(TextLines& lines, TaskList& list);

/// Whether a line is blank, a `#` comment, or the fence of a block that was copied from Markdown.
bool is_blank_or_comment(std::string_view line);

}  // namespace tilewright
