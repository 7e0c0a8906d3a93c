#include "search/measure/check.h"

#include <algorithm>

#include "ir/evaluate.h"
#include "runtime/device_tensor.h"
#include "search/measure/accuracy.h"
#include "search/measure/inputs.h"
#include "simulate/simulate.h"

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

Difference difference_of(const Tensor& actual, const Tensor& expected, const Accuracy& accuracy) {
  ensure(actual.type == expected.type && actual.shape == expected.shape,
         "compared outputs have one type and shape");
  Difference difference;
  if (actual.data == expected.data) return difference;
  const Tolerance tolerance = accuracy.tolerance(expected);
  const int64_t elements = expected.elements();
  for (int64_t position = 0; position < elements; ++position) {
    const double got = actual.get(position).as_double();
    const double wanted = expected.get(position).as_double();
    if (tolerance.accepts(got, wanted)) continue;
    if (difference.count == 0) difference = {0, position, got, wanted};
    ++difference.count;
  }
  return difference;
}

}  // namespace

std::vector<Tensor> check_inputs(const Program& program, std::span<const int64_t> sizes,
                                 std::uint64_t seed) {
  const std::vector<BufferId> ids = program.with_role(BufferRole::kInput);
  std::vector<Tensor> inputs = check_patterns(program, sizes, seed);
  for (size_t i = 0; i < ids.size(); ++i) {
    inputs[i] = repeated(inputs[i], shape_of(program, ids[i], sizes));
  }
  return inputs;
}

std::string Difference::describe(std::string_view tensor, std::span<const int64_t> shape) const {
  return fmt::format("{} is {:.9g} instead of {:.9g}; wrong elements: {}",
                     element_name(tensor, shape, position), actual, expected, count);
}

std::optional<std::string> compare_outputs(const Program& program, std::span<const Tensor> actual,
                                           std::span<const Tensor> expected) {
  const std::vector<BufferId> ids = program.with_role(BufferRole::kOutput);
  ensure(actual.size() == ids.size() && expected.size() == ids.size(), "each output is compared");
  const std::vector<Accuracy> accuracies = output_accuracies(program);
  for (size_t i = 0; i < ids.size(); ++i) {
    const Difference difference = difference_of(actual[i], expected[i], accuracies[i]);
    if (difference.count > 0) {
      return difference.describe(program.buffer(ids[i]).name, expected[i].shape);
    }
  }
  return std::nullopt;
}

std::optional<std::string> check_in_simulator(const Program& program, const kir::Plan& plan,
                                              std::span<const int64_t> sizes, std::uint64_t seed) {
  const std::vector<Tensor> inputs = check_inputs(program, sizes, seed);
  try {
    const std::vector<Tensor> actual = simulate(plan, inputs, sizes);
    return compare_outputs(program, actual, evaluate(program, inputs, sizes));
  } catch (const SimulationError& error) {
    return error.what();
  }
}

}  // namespace tilewright
