// `run model.onnx --in ... --out ...`. The Python package does the work.

#include "cli/run_model.h"

#include "cli/arrays.h"
#include "cli/output.h"
#include "runtime/device.h"
#include "support/error.h"

namespace tilewright::cli {

bool runs_whole_model(const Options& options) {
  return !options.workload.empty() && is_model_file(options.workload.front()) &&
         !(options.inputs.empty() && options.outputs.empty());
}

Exit run_whole_model(const Options& options) {
  const std::string& path = options.workload.front();
  if (options.simulate || options.sample || options.trace || !options.tuning.intrinsics.empty()) {
    fail<InputError>("a model's run takes none of --simulate, --sample, --trace and --intrinsics");
  }
  ModelRun run;
  run.path = path;
  run.inputs = named_files(BufferRole::kInput, options.inputs);
  run.outputs = named_files(BufferRole::kOutput, options.outputs);
  run.database = options.database;
  run.names_database = options.names_database;
  run.target = options.tuning.target;
  const Target target = resolve_target(run.target);
  ModelOutcome outcome;
  try {
    require_model_reader(options.host.read_model);
    run.settings = parse_model_settings(std::span(options.workload).subspan(1));
    outcome = options.host.run_model(run);
  } catch (const InputError& error) {
    fail<InputError>("{}: {}", path, error.what());
  }

  std::string summary = fmt::format("{}\n  ran on {}: {}, {} of them tuned", path,
                                    name_of_target(target.card, target.arch_name()),
                                    counted(outcome.programs, "program"), outcome.tuned);
  for (const auto& [name, file] : run.outputs) summary += "\n  saved " + file.string();
  print_result(options.json ? Object()
                                  .set("model", path)
                                  .set("target", target.arch_name())
                                  .set("programs", outcome.programs)
                                  .set("tuned", outcome.tuned)
                                  .line()
                            : summary);
  return Exit::kDone;
}

}  // namespace tilewright::cli
