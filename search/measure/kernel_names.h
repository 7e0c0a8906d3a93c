#pragma once

#include "ir/plan.h"
#include "tilewright/workload.h"

namespace tilewright {

/// Names each kernel of a workload's plan after what it computes, for a profiler's reader:
///
///   tw_matmul_m1024_nN_k768_f16_nt_bias    a preset's keys, where N stands for a range
///   tw_addmm_gelu_Mx3072                   a program's main statements, and the last one's shape
///
/// A name has no range's ends in it, so that the parts of a range can share their machine code.
void name_kernels(kir::Plan& plan, const Workload& workload);

}  // namespace tilewright
