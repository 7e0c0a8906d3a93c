#include "search/measure/protocol.h"

#include <cereal/archives/binary.hpp>
#include <cereal/types/array.hpp>
#include <cereal/types/chrono.hpp>
#include <cereal/types/memory.hpp>
#include <cereal/types/optional.hpp>
#include <cereal/types/string.hpp>
#include <cereal/types/utility.hpp>
#include <cereal/types/variant.hpp>
#include <cereal/types/vector.hpp>
#include <sstream>

// Lists the fields of a struct that travels, in order. It does not compile if one is missing.
// NOLINTBEGIN(bugprone-macro-parentheses)
#define TILEWRIGHT_FIELDS(Type, ...)              \
  template <typename Archive>                     \
  void serialize(Archive& archive, Type& whole) { \
    auto& [__VA_ARGS__] = whole;                  \
    archive(__VA_ARGS__);                         \
  }
// NOLINTEND(bugprone-macro-parentheses)

namespace tilewright {

TILEWRIGHT_FIELDS(Binary, image, ptx, registers, arch, slowness)
TILEWRIGHT_FIELDS(Timing, microseconds, spread, apart)
TILEWRIGHT_FIELDS(Measurement, status, message, timing)
TILEWRIGHT_FIELDS(Race, ours, vendor, vendor_timing, no_vendor_because, spent)

namespace protocol {

TILEWRIGHT_FIELDS(Opening, device)
TILEWRIGHT_FIELDS(Entry, plan, binary)
TILEWRIGHT_FIELDS(Setup, workload, sizes, reference, timed_files)
TILEWRIGHT_FIELDS(Preview, setups)
TILEWRIGHT_FIELDS(Batch, is_race, with_vendor, is_timed, to_beat, entries, race_time)
TILEWRIGHT_FIELDS(Compilation, source, arch, is_warm_up)
TILEWRIGHT_FIELDS(Step, owner, limit)
TILEWRIGHT_FIELDS(Failure, status, message)

template <typename Archive>
void serialize(Archive& /*archive*/, Ready& /*ready*/) {}

namespace {

/// Knows what it takes to write a plan's expression as its value.
struct MessageWriter : cereal::BinaryOutputArchive {
  using cereal::BinaryOutputArchive::BinaryOutputArchive;

  std::span<const int64_t> sizes;
  const kir::Plan* plan = nullptr;
};

}  // namespace
}  // namespace protocol

// A plan travels with all that a Runner reads. cereal keeps the identity of shared pointers.
namespace kir {

TILEWRIGHT_FIELDS(MemoryInfo, name, type, scope, elements)
TILEWRIGHT_FIELDS(Global, memory, role, shape, strides, alignment, may_alias, row_count,
                  is_constant, coding)
TILEWRIGHT_FIELDS(Im2col, lower, upper, steps, pixels)
TILEWRIGHT_FIELDS(TensorMapInfo, name, memory, extents, strides, box, swizzle, im2col, eviction,
                  rounds_to_tf32)

template <typename Archive>
void serialize(Archive& archive, Kernel& kernel) {
  archive(kernel.name, kernel.maps, kernel.globals, kernel.ctas, kernel.cluster, kernel.threads,
          kernel.shared_bytes, kernel.dependent_launch, kernel.prepares);
}

template <typename Archive>
void serialize(Archive& archive, Plan& plan) {
  if constexpr (Archive::is_saving::value) {
    static_cast<protocol::MessageWriter&>(archive).plan = &plan;
  }
  archive(plan.arch, plan.sizes, plan.globals, plan.kernels);
}

void save(cereal::BinaryOutputArchive& archive, const Expr& expr) {
  const auto& writer = static_cast<protocol::MessageWriter&>(archive);
  archive(writer.plan->evaluate(expr, writer.sizes));
}

void load(cereal::BinaryInputArchive& archive, Expr& expr) {
  int64_t value = 0;
  archive(value);
  expr = value;
}

void save(cereal::BinaryOutputArchive& archive, const Size& size) { archive(Expr(size.variable)); }

void load(cereal::BinaryInputArchive& archive, Size& size) {
  int64_t value = 0;
  archive(value);
  size = {make_variable("size"), {value, value}};
}

}  // namespace kir

#undef TILEWRIGHT_FIELDS

namespace protocol {
namespace {

template <typename Message>
std::string write_message(const Message& message, std::span<const int64_t> sizes) {
  std::ostringstream bytes;
  MessageWriter writer(bytes);
  writer.sizes = sizes;
  writer(kVersion, message);
  return std::move(bytes).str();
}

template <typename Message>
Message read_message(const std::string& text) {
  std::istringstream bytes(text);
  cereal::BinaryInputArchive reader(bytes);
  int version = 0;
  Message message;
  try {
    reader(version);
    if (version == kVersion) reader(message);
  } catch (const std::exception& error) {
    fail<ChannelError>("a message is damaged: {}", error.what());
  }
  if (version != kVersion) {
    fail<ChannelError>("the worker is of another build: protocol {} met protocol {}", kVersion,
                       version);
  }
  return message;
}

}  // namespace

std::string encode(const Request& request, std::span<const int64_t> sizes) {
  return write_message(request, sizes);
}
std::string encode(const Reply& reply) { return write_message(reply, {}); }

Request decode_request(const std::string& message) { return read_message<Request>(message); }
Reply decode_reply(const std::string& message) { return read_message<Reply>(message); }

}  // namespace protocol
}  // namespace tilewright
