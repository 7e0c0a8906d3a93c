#include <cmath>
#include <limits>

#include "tests/operators/places.h"

namespace tilewright::testing {
namespace {

using ::testing::ElementsAre;

class Scatters : public OnEachTarget {
 protected:
  /// Every strategy must give these outputs, bit for bit.
  void expect_all_give(const std::string& keys, const std::vector<Tensor>& inputs,
                       const Tensor& out, int64_t status = 0) const {
    for (const Candidate& kernel : each_strategy(parse("scatter " + keys))) {
      const std::vector<Tensor> outputs = run(kernel, inputs);
      EXPECT_TRUE(outputs[0] == out)
          << describe(kernel) << " gives " << ::testing::PrintToString(values_in(outputs[0]));
      EXPECT_EQ(outputs[1].get(0).as_int(), status) << describe(kernel);
    }
  }

  /// Random floats of many magnitudes, whose sum depends on its order.
  static std::vector<Tensor> rough_inputs(const std::vector<int64_t>& shape, int64_t targets) {
    Random random(7);
    const auto rough = [&](int64_t) {
      return std::ldexp(random.uniform() - 0.5, random.between(-8, 8));
    };
    return {kir::tabulated(f32, shape, rough),
            kir::tabulated(i64, shape, [&](int64_t) { return random.below(targets); }),
            kir::tabulated(f32, shape, rough)};
  }
};

INSTANTIATE_TEST_SUITE_P(On, Scatters, settings(), ::testing::PrintToStringParamName());

using Reductions = Scatters;
INSTANTIATE_TEST_SUITE_P(On, Reductions, settings({"none", "add", "mul", "min", "max"}),
                         ::testing::PrintToStringParamName());

TEST_P(Scatters, SmallerIndicesChangeOnlyTheirOwnCells) {
  const Tensor data = kir::tabulated(f32, {2, 3, 4}, [](int64_t i) { return i; });
  Tensor out = data;
  for (const auto& [cell, value] : {std::pair{12, 100}, {4, 200}, {20, 300}}) {
    out.set(cell, Scalar::of(f32, value));
  }
  expect_all_give(
      "shape=2x3x4 indices=1x3x1 dtype=f32",
      {data, tensor_of(i64, {1, 3, 1}, {1, 0, 1}), tensor_of(f32, {1, 3, 1}, {100, 200, 300})},
      out);
}

TEST_P(Scatters, AnIndexCountsFromTheEndOrIsReported) {
  expect_all_give("shape=4 indices=6 dtype=i32",
                  {Tensor::zeros(i32, {4}), tensor_of(i64, {6}, {-1, -4, 4, -5, 0x1p32, -0x1p63}),
                   tensor_of(i32, {6}, {1, 2, 3, 4, 5, 6})},
                  tensor_of(i32, {4}, {2, 0, 0, 1}), 3);
}

TEST_P(Scatters, ANegativeIndexMayBeInvalid) {
  const std::string keys = "shape=4 indices=5 dtype=i32 reduce=add negative=invalid index_dtype=";
  for (const DType type : {i32, i64}) {
    expect_all_give(keys + std::string(to_string(type)),
                    {Tensor::zeros(i32, {4}), tensor_of(type, {5}, {3, -1, 0, -4, 4}),
                     tensor_of(i32, {5}, {1, 2, 3, 4, 5})},
                    tensor_of(i32, {4}, {3, 0, 0, 1}), 2);
  }
  const Workload workload = parse("scatter shape=3x40 axis=1 negative=invalid");
  EXPECT_TRUE(is_right(reference(workload)));
  for (const Candidate& kernel : each_strategy(workload)) EXPECT_TRUE(is_right(kernel));
}

TEST_P(Scatters, AddsDuplicatesToTheData) {
  expect_all_give(
      "shape=3x3 indices=2x3 reduce=add dtype=f32",
      {kir::tabulated(f32, {3, 3}, [](int64_t) { return 1; }),
       tensor_of(i64, {2, 3}, {0, 1, 2, 0, 1, 2}), tensor_of(f32, {2, 3}, {1, 2, 3, 4, 5, 6})},
      tensor_of(f32, {3, 3}, {6, 1, 1, 1, 8, 1, 1, 1, 10}));
}

TEST_P(Scatters, NarrowSumsRoundOnce) {
  // One by one, each 1 would be lost in 2048.
  expect_all_give("shape=2 indices=8 reduce=add dtype=f16",
                  {tensor_of(f16, {2}, {2048, 3}), Tensor::zeros(i64, {8}),
                   kir::tabulated(f16, {8}, [](int64_t) { return 1; })},
                  tensor_of(f16, {2}, {2056, 3}));
}

TEST_P(Scatters, KeepsSpecialValues) {
  constexpr double kInf = std::numeric_limits<double>::infinity();
  constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
  const std::vector<Tensor> inputs{
      tensor_of(f32, {8}, {1, 1, 1, 1, -0.0, 0x1p-149, -3e38, kNan}),
      tensor_of(i64, {13}, {0, 0, 1, 1, 2, 2, 3, 3, 4, 5, 5, 6, 7}),
      tensor_of(f32, {13},
                {kInf, 5, 5, -kInf, kInf, -kInf, kNan, 2, -0.0, 0x1p-149, 0x1p-140, 3e38, 1})};
  for (const std::string reduce : {"add", "min", "max"}) {
    const Workload workload = parse("scatter shape=8 indices=13 dtype=f32 reduce=" + reduce);
    const Tensor expected = operator_of(workload)->evaluate(inputs, {})[0];
    for (const Candidate& kernel : each_strategy(workload)) {
      const Tensor out = run(kernel, inputs)[0];
      for (int64_t i = 0; i < 8; ++i) {
        EXPECT_TRUE(std::isnan(expected.get(i).as_double()) ? std::isnan(out.get(i).as_double())
                                                            : out.get(i) == expected.get(i))
            << describe(kernel) << ": element " << i << " is " << out.get(i).as_double();
      }
    }
  }
}

TEST_P(Scatters, SumsAreAsAccurateAsSumsInOrder) {
  constexpr int64_t kLength = 1500;
  const std::vector<Tensor> inputs = rough_inputs({kLength}, 300);
  std::vector<double> exact = values_in(inputs[0]);
  std::vector<double> scale(kLength);
  for (int64_t i = 0; i < kLength; ++i) {
    exact[inputs[1].get(i).as_int()] += inputs[2].get(i).as_double();
    scale[inputs[1].get(i).as_int()] += std::abs(inputs[2].get(i).as_double());
  }
  for (const Candidate& kernel : each_strategy(parse("scatter shape=1500 reduce=add dtype=f32"))) {
    const std::vector<double> out = values_in(run(kernel, inputs)[0]);
    for (int64_t i = 0; i < kLength; ++i) {
      ASSERT_NEAR(out[i], exact[i], 0x1p-21 * (scale[i] + std::abs(exact[i]))) << describe(kernel);
    }
  }
}

TEST_P(Scatters, EmptyTensorsAreNoSpecialCase) {
  for (const std::string keys :
       {"shape=4x0 axis=1 indices=4x2", "shape=4x5 indices=0x5", "shape=0x3 axis=1 reduce=add"}) {
    for (const Candidate& kernel : each_strategy(parse("scatter " + keys)))
      EXPECT_TRUE(is_right(kernel));
  }
}

TEST_P(Scatters, RangesServeEverySizeAndMayPass32Bits) {
  for (const std::string keys :
       {"shape=0..2000000000x20 indices=0..2000000000x0..33 axis=1 reduce=add",
        "shape=0..9x0..300 reduce=none dtype=i8"}) {
    for (const Candidate& kernel : each_strategy(parse("scatter " + keys))) {
      // A device's workspace is for the largest sizes.
      if (device && workspace_bytes(kernel.plan) > int64_t{1} << 30) continue;
      for (const std::vector<int64_t>& sizes : {std::vector<int64_t>{0, 3}, {7, 0}, {9, 33}}) {
        EXPECT_TRUE(is_right(kernel, sizes));
      }
    }
  }
}

TEST_P(Reductions, EveryStrategyAgreesWithTheSequentialReference) {
  const int trials = target.is_cpu() ? 2 : (device ? 5 : 10);
  for (int trial = 0; trial < trials; ++trial) {
    const std::uint64_t seed = (stable_hash(GetParam().reduce) % 1000) + trial;
    Random random(seed);
    const std::vector<int64_t> shape = random_shape(random, 1500);
    const int64_t axis = random.below(std::ssize(shape));
    std::vector<int64_t> indices = shape;
    for (int64_t& extent : indices) {
      if (random.chance(0.25)) extent = random.between(1, extent);
    }
    if (random.chance(0.5)) indices[axis] = random.between(1, 3 * shape[axis]);
    const Workload workload =
        scatter({.shape = {shape.begin(), shape.end()},
                 .indices = {indices.begin(), indices.end()},
                 .axis = random.chance(0.5) ? axis : axis - std::ssize(shape),
                 .reduce = GetParam().reduce,
                 .dtype = kAllTypes[seed % kAllTypes.size()],
                 .index_dtype = random.chance(0.5) ? i32 : i64,
                 .allow = std::vector<std::string>(seed % 3 == 0 ? 1 : 0, "atomics")});
    for (const Candidate& kernel : each_strategy(workload, seed))
      EXPECT_TRUE(is_right(kernel, {}, seed));
  }
}

TEST_P(Reductions, TheDevicesReferenceAgreesWithTheSequentialOne) {
  constexpr std::array kShapes{"shape=3x4x5 indices=2x50x3 axis=1", "shape=7x40 index_dtype=i32",
                               "shape=2x3 indices=2x150 axis=1"};
  for (size_t i = 0; i < kAllTypes.size(); ++i) {
    // Each kernel for a device takes a compilation.
    if (device && i % 4 != 0) continue;
    EXPECT_TRUE(is_right(
        reference(parse(fmt::format("scatter {} dtype={} reduce={}", kShapes[i % kShapes.size()],
                                    to_string(kAllTypes[i]), GetParam().reduce)))));
  }
}

TEST_P(Scatters, TheDevicesReferenceServesEverySize) {
  for (const std::string keys : {"shape=0..9x0..300", "shape=0..9x0 indices=0..9x0..40 axis=1",
                                 "shape=0..9x20 indices=0..9x0..2000000000 axis=1 reduce=mul"}) {
    const Candidate kernel = reference(parse("scatter " + keys));
    for (const std::vector<int64_t>& sizes : {std::vector<int64_t>{0, 3}, {7, 0}, {9, 33}}) {
      EXPECT_TRUE(is_right(kernel, sizes));
    }
  }
}

TEST_P(Scatters, LongListsTakeSeveralTilesPassesAndLevels) {
  if (target.is_cpu()) GTEST_SKIP() << "these are a GPU's decisions";
  target.processors = 1;
  const Choices small{{"sort_threads", "256"}, {"sort_items", "4"}, {"sort_ctas", "2"},
                      {"items", "4"},          {"threads", "128"},  {"buckets", "32"}};
  for (const auto& [strategy, reduce] : {std::pair{"sort", "add"},
                                         {"sort", "none"},
                                         {"winner", "none"},
                                         {"atomics", "min"},
                                         {"shared", "add"}}) {
    Choices choices = small;
    choices["strategy"] = strategy;
    EXPECT_TRUE(is_right(
        built(parse(fmt::format("scatter shape=1024 indices=8300 dtype=f32 reduce={}", reduce)),
              choices)));
  }
}

TEST_P(Scatters, TheLastOfAMillionWinsInParallel) {
  const int64_t count = device ? 1'000'000 : 5000;
  const Workload workload = scatter({.shape = {10}, .indices = {count}, .dtype = i32});
  const std::vector<Tensor> inputs{Tensor::zeros(i32, {10}),
                                   kir::tabulated(i64, {count}, [](int64_t i) { return i % 10; }),
                                   kir::tabulated(i32, {count}, [](int64_t i) { return i; })};
  expect_all_give(workload.text().substr(std::string("scatter ").size()), inputs,
                  kir::tabulated(i32, {10}, [&](int64_t i) { return count - 10 + i; }));
}

TEST_P(Reductions, AHundredRunsGiveTheSameBits) {
  if (!device) GTEST_SKIP() << "the simulator runs threads in one order";
  const std::vector<int64_t> shape{target.is_cpu() ? 2 : 128, 2000};
  const std::vector<Tensor> inputs = rough_inputs(shape, 100);
  for (const Candidate& kernel : each_strategy(scatter({.shape = {shape.begin(), shape.end()},
                                                        .axis = 1,
                                                        .reduce = GetParam().reduce,
                                                        .dtype = f32}))) {
    const Resident resident(*device, kernel);
    resident.upload(inputs);
    resident.launch();
    const Tensor first = resident.download(3);
    for (int run = 1; run < 100; ++run) {
      resident.launch();
      ASSERT_TRUE(resident.download(3) == first) << describe(kernel) << ", run " << run;
    }
  }
}

TEST_P(Scatters, OutMayBeData) {
  if (!device) GTEST_SKIP() << "the simulator gives each tensor its own memory";
  const std::vector<Tensor> inputs = rough_inputs({300, 500}, 300);
  for (const std::string reduce : {"none", "add"}) {
    for (const Candidate& kernel :
         each_strategy(parse("scatter shape=300x500 dtype=f32 reduce=" + reduce))) {
      Resident resident(*device, kernel);
      resident.upload(inputs);
      resident.launch();
      resident.pointers[3] = resident.pointers[0];
      resident.launch();
      EXPECT_TRUE(resident.download(0) == resident.download(3)) << describe(kernel);
    }
  }
}

TEST_P(Scatters, ReachesElementsPast32Bits) {
  if (!is_large()) GTEST_SKIP() << "it takes a GPU, or a host with 64 GiB";
  constexpr int64_t kElements = (int64_t{1} << 31) + 5;
  for (const Candidate& kernel :
       each_strategy(scatter({.shape = {kElements}, .indices = {3}, .dtype = u8}))) {
    // A copy of so large an output for each worker is legal, but never tried.
    if (workspace_bytes(kernel.plan) > 10 * kElements) continue;
    const Resident resident(*device, kernel);
    resident.tensors[0].poison(std::byte{0});
    resident.tensors[1].upload(tensor_of(i64, {3}, {-1, 0x1p31, kElements - 1}));
    resident.tensors[2].upload(tensor_of(u8, {3}, {1, 2, 3}));
    resident.launch();
    Tensor end = Tensor::zeros(u8, {6});
    device->download(end.data, resident.tensors[3].data() + kElements - 6);
    EXPECT_THAT(values_in(end), ElementsAre(0, 2, 0, 0, 0, 3)) << describe(kernel);
  }
}

}  // namespace
}  // namespace tilewright::testing
