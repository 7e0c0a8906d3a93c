// The devices of this machine: its GPUs and its CPU.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "ir/target.h"
#include "runtime/device_memory.h"

struct CUstream_st;

namespace tilewright {

/// Zero if there is no usable driver. Creates no context.
int gpu_count();

/// The ordinal of the GPU of the calling thread's current context, if it has one.
std::optional<int> current_gpu();

/// Reads `--target`: auto, cuda, cuda:N, cpu or an architecture. A CPU's architecture means this
/// CPU, if it has those instructions. Creates no context. Throws InputError for another word, for
/// a GPU that is not there, and for auto under a driver that is installed but unusable.
Target resolve_target(std::string_view name);

/// What `resolve_target` takes for a device of this machine: "cuda:1" or "cpu".
std::string device_name(const Target& device);

/// A device of this machine that runs the target's architecture: its own, else one of its name,
/// else any.
std::optional<Target> find_device(const Target& target);

/// A device with one queue of work, which runs in order.
class Device {
 public:
  explicit Device(Target target) : target_(std::move(target)) {}
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  const Target& target() const { return target_; }
  /// What a launch takes to join the queue.
  virtual CUstream_st* queue() const = 0;

  virtual DeviceMemory allocate(int64_t bytes) const = 0;
  virtual void fill(std::byte* to, int64_t bytes, std::byte value) const = 0;
  virtual void copy(std::byte* to, const std::byte* from, int64_t bytes) const = 0;

  // These wait for all that is in the queue.
  virtual void upload(std::byte* to, std::span<const std::byte> from) const = 0;
  virtual void download(std::span<std::byte> to, const std::byte* from) const = 0;
  virtual void synchronize() const = 0;
  /// The microseconds taken by the work that `enqueue` adds.
  virtual double time(const std::function<void()>& enqueue) const = 0;

 private:
  Target target_;
};

/// `device` must be in this machine.
std::unique_ptr<Device> open_device(const Target& device);

}  // namespace tilewright
