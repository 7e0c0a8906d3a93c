// What the measurer and its worker say to each other.
//
//   measurer      worker
//   Opening       nothing, or Failure
//   Preview       nothing
//   Setup         Step*, then Ready or Failure
//   Batch         Step*, then Race or Failure
//
// A process that is never opened is a compiler (compiler_pool.h):
//
//   Compilation   Binary or Failure
//
// A step says whose work comes next, and how long it may take. So the measurer knows when the
// worker hangs, and whom to blame. After a Failure, the worker is not used again.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "ir/plan.h"
#include "runtime/compile.h"
#include "search/measure/channel.h"
#include "search/measure/measurer.h"

namespace tilewright::protocol {

/// Raised with every change to these messages, since a worker of another build may be found.
inline constexpr int kVersion = 5;

/// The limit for work on the host, such as starting the driver or loading a library from disk.
inline constexpr Seconds kPatience{60};

/// Sent apart from the Setup, so that the worker makes its context while the reference compiles.
struct Opening {
  /// A `device_name`.
  std::string device;
};

/// Kernels that are ready to launch. The worker never sees a schedule, so it needs no rule, pass or
/// intrinsic of its caller's. The plan arrives without its kernels' bodies, and with each
/// expression as its value at the Setup's sizes.
struct Entry {
  kir::Plan plan;
  Binary binary;
};

struct Setup {
  std::string workload;
  std::vector<int64_t> sizes;
  Entry reference;
  /// As for `Measurer::time_on`.
  std::vector<std::string> timed_files;
};

/// A Setup's workload and sizes.
using SetupKey = std::pair<std::string, std::vector<int64_t>>;

/// The next Setups. The worker finds their check cases on other threads meanwhile.
struct Preview {
  std::vector<SetupKey> setups;
};

struct Batch {
  /// A race times its entries in turn, and at length. Otherwise there is one entry.
  bool is_race = false;
  bool with_vendor = false;
  /// If not, the one entry is only checked.
  bool is_timed = true;
  std::optional<double> to_beat;
  std::vector<Entry> entries;
  /// What a race may spend on its rounds, beyond the fewest. The supervisor cuts it to the
  /// deadline.
  Seconds race_time{1};
};

struct Step {
  static constexpr int kWorker = -1;
  static constexpr int kVendor = -2;

  /// A position in Batch::entries, or one of the above.
  int owner = kWorker;
  Seconds limit = kPatience;
};

/// It belongs to the owner of the last step.
struct Failure {
  Status status{};
  std::string message;
};

struct Ready {};

struct Compilation {
  std::string source;
  int arch = 0;
  /// Then it only has NVRTC set itself up, and gets no Binary in answer.
  bool is_warm_up = false;
};

using Request = std::variant<Opening, Setup, Batch, Compilation, Preview>;
using Reply = std::variant<Step, Ready, Race, Failure, Binary>;

/// `sizes` are the Setup's. protocol.cc lists the fields of every struct that travels.
std::string encode(const Request& request, std::span<const int64_t> sizes = {});
std::string encode(const Reply& reply);
/// These throw ChannelError.
Request decode_request(const std::string& message);
Reply decode_reply(const std::string& message);

}  // namespace tilewright::protocol
