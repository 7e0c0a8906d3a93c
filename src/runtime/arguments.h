// What a launch of a plan needs from its caller. None of this needs a GPU.
#pragma once

#include <span>
#include <vector>

#include "ir/plan.h"

struct CUstream_st;

namespace tilewright {

/// Which of a plan's kernels run.
enum class PlanPart : std::uint8_t {
  kWhole,    ///< All, and the prepared temporaries lie in the workspace.
  kPrepare,  ///< Those that prepare. They need only the constants, and no workspace.
  kLaunch,   ///< The others. A constant that they do not read may be null.
};

struct Arguments {
  /// Device pointers: the inputs as declared, then the outputs. An empty tensor's may be null.
  std::span<void* const> tensors;
  /// A value for each dynamic size.
  std::span<const int64_t> sizes;
  /// `workspace_bytes` of device memory with any contents, at a multiple of kWorkspaceAlignment.
  void* workspace = nullptr;
  /// A CUstream or a cudaStream_t. Null is the default stream.
  CUstream_st* stream = nullptr;
  /// If a graph is being captured from the stream, keeps the machine code loaded for as long as
  /// that graph, or one made from it, exists.
  bool shares_with_capture = false;
  PlanPart part = PlanPart::kWhole;
  /// For the other parts: where the prepared temporaries lie, as they would at the workspace's end.
  void* prepared = nullptr;

  bool runs(const kir::Kernel& kernel) const {
    return part == PlanPart::kWhole || kernel.prepares == (part == PlanPart::kPrepare);
  }
};

inline constexpr int64_t kWorkspaceAlignment = 256;

/// Where each temporary starts in the workspace, and last where the workspace ends. Each has room
/// for the largest that it can be within the ranges of the sizes. Prepared ones come last.
std::vector<int64_t> workspace_offsets(const kir::Plan& plan);
int64_t workspace_bytes(const kir::Plan& plan);
/// Without the prepared temporaries.
int64_t launch_workspace_bytes(const kir::Plan& plan);
/// The most that a tensor spans within the ranges of the sizes.
int64_t largest_bytes(const kir::Plan& plan, const kir::Global& global);

/// The inputs and the outputs: what a caller passes.
std::span<const kir::Global> tensors_of(const kir::Plan& plan);
/// The bytes that must divide a tensor's address.
int64_t alignment_of(const kir::Global& global);
/// Throws InputError, listing them, unless there are so many.
void check_tensor_count(const kir::Plan& plan, size_t count);

/// Throws InputError unless there is a value for each size, within its range.
void check_sizes(const kir::Plan& plan, std::span<const int64_t> sizes);

/// Throws InputError, naming the argument, unless the plan can be launched on these.
void check_arguments(const kir::Plan& plan, const Arguments& arguments);

}  // namespace tilewright
