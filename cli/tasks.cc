#include <algorithm>

#include "cli/options.h"
#include "cli/output.h"
#include "cli/request.h"
#include "frontend/workload_file.h"
#include "support/error.h"

namespace tilewright::cli {

Exit tasks_command(const Options& options) {
  const TaskList list = read_and_report_tasks(options);
  constexpr std::string_view kTitle = "COUNT";
  size_t width = kTitle.size();
  for (const Task& task : list.tasks()) width = std::max(width, std::to_string(task.count).size());
  if (!options.json && !list.tasks().empty()) {
    print_result(fmt::format("{:>{}}  WORKLOAD", kTitle, width));
  }
  for (const Task& task : list.tasks()) {
    const Workload workload = task.workload();
    print_result(options.json ? Object(workload).set("count", task.count).set_nodes(task).line()
                              : list_entry(workload, fmt::format("{:>{}}  ", task.count, width)));
  }
  return list.left_out().empty() ? Exit::kDone : Exit::kFailed;
}

}  // namespace tilewright::cli
