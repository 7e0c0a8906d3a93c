#include "search/measure/worker/machine/host.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdlib>
#include <cstring>
#include <limits>

#include "support/map_to_vector.h"

namespace tilewright::worker {
namespace {

/// Beside so many microseconds, reading the clock costs nothing.
constexpr double kShortestSample = 20;

}  // namespace

Host::Host(const Target& target) : device_(target) {
  // On a busy machine, the system may put two of our threads on one core, where each spins through
  // its time slice waiting for the other.
  setenv("OMP_PROC_BIND", "spread", /*replace=*/0);
}

// Other processes, sleeping threads and cold caches only ever add time. So a replay is several
// samples, and counts as if each had been the fastest; and so does a series of replays.
Replayable Host::replayable(Series series, double microseconds) const {
  const int64_t in_sample = std::llround(std::ceil(kShortestSample / series.microseconds));
  const double sample = series.microseconds * static_cast<double>(in_sample);
  const int64_t samples =
      sample > kVeryLongReplay ? 1 : std::max<int64_t>(std::llround(microseconds / sample), 2);
  const auto replay = [=, this, launch = std::move(series.launch)] {
    double fastest = std::numeric_limits<double>::infinity();
    double spent = 0;
    // Threads that wait for a busy core can take a thousand times as long as expected.
    for (int64_t taken = 0; taken < samples && (taken < 2 || spent < 2 * microseconds); ++taken) {
      const double took = device_.time([&] {
        for (int64_t i = 0; i < in_sample; ++i) launch(i);
      });
      fastest = std::min(fastest, took);
      spent += took;
    }
    return fastest * static_cast<double>(samples);
  };
  return {.launches = samples * in_sample, .replay = replay, .rank = 0};
}

namespace {

Scalar scalar_at(const std::byte* element, DType type) {
  static_assert(std::endian::native == std::endian::little);
  Scalar value{type};
  std::memcpy(&value.bits, element, byte_size(type));
  return value;
}

}  // namespace

void HostArrays::repeat(const Tensor& pattern, const Placement& placement,
                        std::span<std::byte* const> places) const {
  const int64_t period = std::ssize(pattern.data);
  for (std::byte* place : places) {
    placement.for_each_run([&](int64_t dense, int64_t placed, int64_t bytes) {
      for (int64_t done = 0; done < bytes;) {
        const int64_t phase = (dense + done) % period;
        const int64_t length = std::min(bytes - done, period - phase);
        std::memcpy(place + placed + done, &pattern.data[phase], length);
        done += length;
      }
    });
  }
}

std::vector<Scalar> HostArrays::gather(const std::byte* data, const Placement& placement,
                                       std::span<const int64_t> positions) {
  const Placement merged = placement.merged();
  return map_to_vector(
      positions, [&](int64_t at) { return scalar_at(data + merged.byte_offset(at), merged.type); });
}

Differences HostArrays::compare(const std::byte* actual, const std::byte* expected,
                                const Placement& placement, float typical) {
  const DType type = placement.type;
  const int64_t width = byte_size(type);
  Differences found;
  placement.for_each_run([&](int64_t dense, int64_t placed, int64_t bytes) {
    if (std::memcmp(actual + placed, expected + placed, bytes) == 0) return;
    for (int64_t at = 0; at < bytes; at += width) {
      const Scalar ours = scalar_at(actual + placed + at, type);
      const Scalar theirs = scalar_at(expected + placed + at, type);
      if (ours == theirs) continue;
      const auto got = static_cast<float>(ours.as_double());
      const auto wanted = static_cast<float>(theirs.as_double());
      if (is_float(type) && (got == wanted || (std::isnan(got) && std::isnan(wanted)))) continue;
      float gap = std::abs(got - wanted) / (std::abs(wanted) + typical);
      if (std::isnan(gap)) gap = std::numeric_limits<float>::infinity();
      const int64_t position = (dense + at) / width;
      const int64_t rank = (std::bit_cast<std::int32_t>(gap) >> 8) | 1;
      int64_t& key = found.keys.at(position / Differences::kRun % Differences::kGroups);
      key = std::max(key, (rank << Differences::kPositionBits) | position);
      ++found.count;
    }
  });
  return found;
}

int64_t HostArrays::count_unpoisoned(const DeviceTensor& tensor, std::byte poison) const {
  const std::span bytes(tensor.memory().data(), tensor.memory().size());
  // Bytes that each equal the next are all the same.
  if (bytes[0] == poison && std::memcmp(bytes.data(), &bytes[1], bytes.size() - 1) == 0) return 0;
  return std::ssize(bytes) - std::ranges::count(bytes, poison);
}

}  // namespace tilewright::worker
