// What a launch of a plan needs from its caller. None of this needs a GPU.
#pragma once

#include <span>
#include <vector>

#include "ir/plan.h"

struct CUstream_st;

namespace tilewright {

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
};

inline constexpr int64_t kWorkspaceAlignment = 256;

/// Where each temporary starts in the workspace, and last where the workspace ends. Each has room
/// for the largest that it can be within the ranges of the sizes.
std::vector<int64_t> workspace_offsets(const kir::Plan& plan);
int64_t workspace_bytes(const kir::Plan& plan);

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
