#pragma once

#include "database/records.h"

namespace tilewright {

/// Makes records from elsewhere fit to be stored. Whatever follows from a workload or a trace, the
/// key included, is derived from it anew, and the rest must agree with them. Only a time and a
/// status are taken on trust. Throws InputError.
void validate_import(RecordSet& record_set);

}  // namespace tilewright
