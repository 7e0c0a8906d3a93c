#include "search/measure/check.h"

#include <algorithm>
#include <numeric>

#include "ir/evaluate.h"
#include "runtime/device_tensor.h"
#include "search/check/cases.h"
#include "search/measure/candidate.h"
#include "simulate/simulate.h"
#include "support/map_to_vector.h"
#include "support/text.h"

namespace tilewright {
namespace {

Tensor repeated(const Tensor& pattern, std::vector<int64_t> shape) {
  Tensor tensor = Tensor::zeros(pattern.type, std::move(shape));
  for (size_t begin = 0; begin < tensor.data.size(); begin += pattern.data.size()) {
    std::copy_n(pattern.data.begin(), std::min(pattern.data.size(), tensor.data.size() - begin),
                &tensor.data[begin]);
  }
  return tensor;
}

/// What the elements of an output may be, from a position on.
using Allowed = std::function<std::vector<Enclosure>(std::span<const int64_t> positions)>;

std::optional<std::string> compare(std::string_view name, const Tensor& actual,
                                   const std::vector<int64_t>& shape, const Allowed& allowed) {
  if (actual.shape != shape) {
    return fmt::format("{} has the shape [{}] instead of [{}]", name, join(actual.shape, ", "),
                       join(shape, ", "));
  }
  constexpr int64_t kBatch = 4096;
  std::string first;
  int64_t wrong = 0;
  for (int64_t begin = 0; begin < actual.elements(); begin += kBatch) {
    std::vector<int64_t> positions(std::min(kBatch, actual.elements() - begin));
    std::iota(positions.begin(), positions.end(), begin);
    const std::vector<Enclosure> enclosures = allowed(positions);
    for (size_t i = 0; i < positions.size(); ++i) {
      const double value = actual.get(positions[i]).as_double();
      if (enclosures[i].contains(value) || wrong++ > 0) continue;
      first = describe_miss(element_name(name, shape, positions[i]), value, enclosures[i]);
    }
  }
  if (wrong == 0) return std::nullopt;
  return fmt::format("{}; wrong elements: {}", first, wrong);
}

std::optional<std::string> check_exactly(const Computation& computation, const RunKernel& run,
                                         std::span<const int64_t> sizes, std::uint64_t seed) {
  const Program& program = computation.program();
  const std::vector<BufferId> ids = program.with_role(BufferRole::kOutput);
  for (const Patterns& patterns : computation.check_cases(sizes, seed)) {
    const std::vector<Tensor> inputs = inputs_from(patterns, program, sizes);
    const std::vector<Tensor> actual = run(inputs);
    const std::vector<Tensor> expected = computation.evaluate(inputs, sizes);
    for (size_t i = 0; i < ids.size(); ++i) {
      if (actual.at(i) == expected[i]) continue;
      const auto exactly = [&](std::span<const int64_t> positions) {
        return map_to_vector(
            positions, [&](int64_t at) { return Enclosure::of(expected[i].get(at).as_double()); });
      };
      if (auto miss = compare(program.buffer(ids[i]).name, actual[i], expected[i].shape, exactly)) {
        return miss;
      }
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<Tensor> inputs_from(const Patterns& patterns, const Program& program,
                                std::span<const int64_t> sizes) {
  std::vector<Tensor> inputs;
  for (const BufferId id : program.with_role(BufferRole::kInput)) {
    inputs.push_back(repeated(patterns.at(inputs.size()), shape_of(program, id, sizes)));
  }
  return inputs;
}

std::optional<std::string> check_on_host(const Workload& workload, const RunKernel& run,
                                         std::span<const int64_t> sizes, std::uint64_t seed,
                                         size_t cases) {
  const std::shared_ptr<const Computation> computation = computation_of(workload);
  if (computation->is_exact()) return check_exactly(*computation, run, sizes, seed);
  const Program& program = computation->program();
  const std::vector<BufferId> ids = program.with_role(BufferRole::kOutput);
  for (CheckCase& each : find_cases(program, sizes, seed)) {
    if (cases-- == 0) break;
    const std::vector<Tensor> actual = run(inputs_from(each.patterns(), program, sizes));
    for (size_t i = 0; i < ids.size(); ++i) {
      const auto allowed = [&](std::span<const int64_t> at) { return each.allowed(i, at); };
      if (auto miss = compare(program.buffer(ids[i]).name, actual.at(i),
                              shape_of(program, ids[i], sizes), allowed)) {
        return miss;
      }
    }
  }
  return std::nullopt;
}

std::optional<std::string> check_in_simulator(const Workload& workload, const kir::Plan& plan,
                                              std::span<const int64_t> sizes, std::uint64_t seed,
                                              size_t cases) {
  const auto run = [&](std::span<const Tensor> inputs) { return simulate(plan, inputs, sizes); };
  try {
    return check_on_host(workload, run, sizes, seed, cases);
  } catch (const SimulationError& error) {
    return error.what();
  }
}

}  // namespace tilewright
