// The kernels that compare tensors on a GPU, in the simulator and against the host's results.

#include "search/measure/worker/machine/array_plan.h"

#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "search/measure/worker/machine/host.h"
#include "simulate/simulate.h"
#include "tests/support/kernel_builder.h"

namespace tilewright::test {
namespace {

using worker::ArrayGlobal;
using worker::Differences;

Tensor as_byte_tensor(const Tensor& tensor) { return {u8, {std::ssize(tensor.data)}, tensor.data}; }

/// Runs one of the kernels on `actual` as the tensor and `source`, and returns its results.
std::vector<int64_t> simulated(worker::ArrayKernel which, const worker::ArrayScalars& scalars,
                               const Tensor& actual, const Tensor& source, const Tensor& words,
                               int64_t results) {
  const DType type = scalars.type;
  const int64_t bytes = std::ssize(actual.data);
  const int64_t patterns = byte_size(type) > 2 ? 0 : int64_t{1} << (8 * byte_size(type));
  const auto value_of = [&](int64_t bits) {
    return Scalar{type, static_cast<std::uint64_t>(bits)}.as_double();
  };
  const std::vector<Tensor> inputs{
      kir::tabulated(i64, {2}, [&](int64_t i) { return i == 0 ? actual.elements() : 1; }),
      as_byte_tensor(source), kir::tabulated(f32, {patterns}, value_of), as_byte_tensor(actual),
      words};

  kir::Plan plan = worker::array_plan(90);
  const auto global = [&](ArrayGlobal each) -> kir::Global& {
    return plan.globals[static_cast<size_t>(each)];
  };
  global(ArrayGlobal::kAxes).shape = {2};
  global(ArrayGlobal::kSource).shape = global(ArrayGlobal::kTensor).shape = {bytes};
  global(ArrayGlobal::kTensor).role = BufferRole::kInput;
  global(ArrayGlobal::kValues).shape = {patterns};
  global(ArrayGlobal::kWords).shape = {words.elements()};
  global(ArrayGlobal::kResults).shape = {results};
  kir::KernelBuilder b("clear", 1, 1);
  b.loop("i", 0, results, 1,
         [&](const kir::Expr& i) { b.store(global(ArrayGlobal::kResults).memory, i, 0); });
  plan.kernels = {std::move(b).finish(), plan.kernels[static_cast<size_t>(which)]};
  plan.kernels.back().ctas = ceil_div(scalars.items, Differences::kRun);
  const Tensor found = simulate(plan, inputs, scalars.sizes()).at(0);
  std::vector<int64_t> values(results);
  for (int64_t i = 0; i < results; ++i) values[i] = found.get(i).as_int();
  return values;
}

TEST(ArrayPlan, ComparesAndGathersAsTheHostDoes) {
  constexpr double kInf = std::numeric_limits<double>::infinity();
  const std::vector<double> values{0,    -0.0,   1,          -1,       2,    100,   101,
                                   -100, 0x1p24, 0x1p24 + 1, 0x1p-130, kInf, -kInf, std::nan("")};
  // Each pair of them lies in a run of its own, or nearly.
  const int64_t count = std::ssize(values);
  const int64_t gap = Differences::kRun / count;
  const int64_t elements = count * count * gap;
  worker::HostArrays host;
  for (const DType type : {f32, f16, e4m3, i8, i32, i64}) {
    SCOPED_TRACE(to_string(type));
    const Placement place = Placement::flat("X", type, elements);
    const Tensor actual = kir::tabulated(
        type, {elements}, [&](int64_t i) { return i % gap == 0 ? values[i / gap / count] : 0; });
    const Tensor expected = kir::tabulated(
        type, {elements}, [&](int64_t i) { return i % gap == 0 ? values[i / gap % count] : 0; });
    const Differences found = host.compare(actual.data.data(), expected.data.data(), place, 0.5);
    EXPECT_GT(found.count, count);
    std::vector wanted{found.count};
    wanted.insert(wanted.end(), found.keys.begin(), found.keys.end());
    EXPECT_EQ(simulated(worker::ArrayKernel::kCompare,
                        {.items = elements, .rank = 1, .type = type, .typical = 0.5}, actual,
                        expected, Tensor::zeros(i64, {0}), std::ssize(wanted)),
              wanted);

    const std::vector<int64_t> suspects = found.suspects();
    const Tensor offsets = kir::tabulated(
        i64, {std::ssize(suspects)}, [&](int64_t i) { return place.byte_offset(suspects[i]); });
    std::vector<int64_t> bits;
    for (const Scalar each : host.gather(expected.data.data(), place, suspects)) {
      bits.push_back(static_cast<int64_t>(each.bits));
    }
    EXPECT_EQ(simulated(worker::ArrayKernel::kGather, {.items = offsets.elements(), .type = type},
                        actual, expected, offsets, offsets.elements()),
              bits);
  }
}

TEST(HostArrays, NameTheWorstDifferenceFirst) {
  const Tensor expected =
      kir::tabulated(f32, {1000}, [](int64_t i) { return i == 700 ? 1e-3 : 8; });
  Tensor actual = expected;
  actual.set(3, Scalar::of(f32, 8.5));
  actual.set(300, Scalar::of(f32, std::nan("")));
  actual.set(700, Scalar::of(f32, -1e-3));
  const Differences found = worker::HostArrays().compare(actual.data.data(), expected.data.data(),
                                                         Placement::flat("X", f32, 1000), 8);
  EXPECT_EQ(found.count, 3);
  EXPECT_THAT(found.suspects(), ::testing::ElementsAre(300, 3, 700));
}

}  // namespace
}  // namespace tilewright::test
