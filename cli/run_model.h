#pragma once

#include "cli/options.h"

namespace tilewright::cli {

/// Whether `run` is given a model and arrays. With no arrays, it checks each of the model's
/// kernels.
bool runs_whole_model(const Options& options);
Exit run_whole_model(const Options& options);

}  // namespace tilewright::cli
