// `tune --ray`.

#include "cli/commands.h"
#include "cli/outcome.h"
#include "cli/progress.h"
#include "cli/request.h"
#include "search/remote/driver.h"

namespace tilewright::cli {
namespace {

/// The driver's own devices do not matter, so the target is only a kind.
void check_cluster_options(const Options& options, const TaskList& list) {
  check_limits(options.tuning);
  const std::string& name = options.tuning.target;
  const std::optional<Target> named = architecture(name);
  if (name != "auto" && name != "cuda" && name != "cpu" && !(named && named->is_cpu())) {
    fail<InputError>("with --ray, --target is auto, cuda, cpu or a CPU's architecture, not '{}'",
                     name);
  }
  if (!list.tasks().empty()) {
    design_space(list.tasks().front().workload(), architecture("sm_90").value(),
                 options.tuning.intrinsics);
  }
  if (!options.host.open_cluster) {
    fail<InputError>("only the command of the Python package takes --ray; install tilewright[ray]");
  }
}

}  // namespace

Exit tune_on_cluster_command(const Options& options) {
  const TaskList list = read_and_report_tasks(options);
  check_cluster_options(options, list);
  Store store(options.database);
  Exit exit = list.left_out().empty() ? Exit::kDone : Exit::kFailed;
  const auto print = [&](const remote::Result& result) {
    if (result.error) {
      print_failure(options, result.space, store, *result.error);
      exit = Exit::kFailed;
    } else {
      print_result(describe_outcome(options, result.space, store, result.outcome, result.took));
    }
  };

  std::unique_ptr<remote::Transport> cluster =
      options.host.open_cluster(options.cluster.value(), options.tuning.target);
  const Interruption interruption;
  remote::tune_list(
      *cluster, list.tasks(), store,
      {.tuning = options.tuning, .on_result = print, .is_interrupted = Interruption::is_asked});
  cluster.reset();
  Interruption::exit_if_asked();
  return exit;
}

}  // namespace tilewright::cli
