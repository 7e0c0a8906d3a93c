#include "frontend/task_list.h"

#include <filesystem>

#include "frontend/preset.h"

namespace tilewright {

std::string to_string(const Remark& remark) {
  return fmt::format("{}: {}{}: {}", remark.file, remark.first_place,
                     remark.places > 1 ? fmt::format(" and {} more", remark.places - 1) : "",
                     remark.text);
}

void TaskList::Remarks::add(const Remark& remark) {
  const auto [entry, is_new] = positions.try_emplace(remark.text, all.size());
  if (is_new) {
    all.push_back(remark);
  } else {
    all[entry->second].places += remark.places;
  }
  if (all.size() > kMaxEntries) {
    fail<InputError>("more than {} distinct lines cannot be used; the first is {}", kMaxEntries,
                     to_string(all.front()));
  }
}

void TaskList::begin_file(std::string name) {
  file_ = std::move(name);
  left_out_.positions.clear();
  notes_.positions.clear();
}

void TaskList::leave_out(int64_t line, const std::string& why) {
  left_out_.add({file_, fmt::format("line {}", line), 1, why});
}

void TaskList::note(int64_t line, const std::string& text, int64_t lines) {
  notes_.add({file_, fmt::format("line {}", line), lines, text});
}

void TaskList::note_at(const std::string& place, const std::string& text) {
  notes_.add({file_, place, 1, text});
}

size_t TaskList::position_of(const Workload& workload, std::string_view detail) {
  const Workload::Impl& impl = impl_of(workload);
  const auto [entry, is_new] =
      by_text_.try_emplace(impl.op.empty() ? impl.canonical : impl.text, tasks_.size());
  if (is_new) {
    const std::string name = std::filesystem::path(file_).filename();
    tasks_.push_back({workload.text(), 0, name + std::string(detail)});
  }
  if (tasks_.size() > kMaxEntries) {
    fail<InputError>(
        "a command takes at most {} distinct workloads; a range such as m=1..4096 stands for many",
        kMaxEntries);
  }
  return entry->second;
}

void TaskList::add(const Workload& workload, int64_t count, std::span<const std::string> nodes) {
  Task& task = tasks_[position_of(workload)];
  task.count = checked_add(task.count, count);
  task.nodes.insert(task.nodes.end(), nodes.begin(), nodes.end());
}

void TaskList::add_program(const Workload& program, std::string_view detail, int64_t count) {
  Task& task = tasks_[position_of(program, detail)];
  task.count = checked_add(task.count, count);
}

void TaskList::add_preset(std::span<const std::string> words, int64_t count) {
  std::string spelling;
  for (const std::string& word : words) spelling.append(word).push_back('\0');
  auto known = by_spelling_.find(spelling);
  if (known == by_spelling_.end()) {
    const size_t position = position_of(parse_preset(words));
    if (by_spelling_.size() == 2 * kMaxEntries) by_spelling_.clear();
    known = by_spelling_.emplace(std::move(spelling), position).first;
  }
  Task& task = tasks_[known->second];
  task.count = checked_add(task.count, count);
}

}  // namespace tilewright
