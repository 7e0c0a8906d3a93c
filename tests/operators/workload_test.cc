// The two presets, and their way through the search, traces and the check.

#include <set>

#include "frontend/ranges.h"
#include "search/api/aliasing.h"
#include "search/space/design_space.h"
#include "tests/operators/places.h"

namespace tilewright::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

std::string key_of(std::string_view line) { return impl_of(parse(line)).canonical; }

TEST(OperatorPresets, HaveOneLineForEachWorkload) {
  EXPECT_EQ(scatter({.shape = {4, 5}, .indices = {4, 5}, .axis = -1, .dtype = f32}).text(),
            "scatter shape=4x5 axis=1 reduce=none dtype=f32 index_dtype=i64");
  EXPECT_EQ(argwhere({.shape = {Range{1, 64}, 500}}).text(), "argwhere shape=1..64x500 dtype=f16");
  EXPECT_EQ(key_of("argwhere shape=4x5 capacity=20"), key_of("argwhere shape=4x5"));
  std::set<std::string> keys;
  for (const std::string more : {"", "axis=1", "reduce=add", "reduce=add allow=atomics",
                                 "index_dtype=i32", "indices=1..4x4", "negative=invalid"}) {
    const Workload workload = parse("scatter shape=1..4x4 " + more);
    EXPECT_EQ(key_of(workload.text()), impl_of(workload).canonical);
    EXPECT_TRUE(keys.insert(impl_of(workload).canonical).second) << more;
  }
}

TEST(OperatorPresets, NameWhatIsWrong) {
  for (const auto& [line, cause] : std::map<std::string, std::string>{
           {"scatter axis=0", "needs the key shape"},
           {"scatter shape=4x", "must be a decimal number"},
           {"scatter shape=4x5 axis=-3", "outside -2..1"},
           {"scatter shape=4x5 indices=4", "as many axes"},
           {"scatter shape=4x5 indices=9x6", "is larger than shape=4x5 on axis 1"},
           {"scatter shape=4x1..5 indices=4x2", "may be larger"},
           {"scatter shape=4 reduce=sum", "it takes none, add, mul, min, max"},
           {"scatter shape=4 negative=clamp", "it takes wrap, invalid"},
           {"scatter shape=4 index_dtype=u8", "it takes i32, i64"},
           {"argwhere shape=1x1x1x1x1x1x1x1x1", "1 to 8 axes"},
           {"argwhere shape=4000000000x4000000000", "too large"},
           {"argwhere shape=4 capacity=-1", "cannot be negative"}}) {
    EXPECT_THAT([line = line] { parse(line); }, ThrowsMessage<InputError>(HasSubstr(cause)))
        << line;
  }
}

TEST(OperatorPresets, ARangeThatBothShapesShareIsOneSize) {
  const Workload whole = parse("scatter shape=1..64x500 indices=1..64x1..9 axis=1");
  EXPECT_EQ(ranges_of(whole), (std::vector<Interval>{{1, 64}, {1, 9}}));
  EXPECT_EQ(ranges_within(parse("scatter shape=7x500 indices=7x2..3 axis=1"), whole),
            (std::vector<Interval>{{7, 7}, {2, 3}}));
  EXPECT_TRUE(ranges_within(parse("argwhere shape=7x5"), parse("argwhere shape=1..9x1..9")));
}

TEST(OperatorSpaces, OfferOnlyStrategiesThatAreRepeatableAndParallel) {
  const auto offered = [](const std::string& keys) {
    return join(
        branches_of(design_space(parse("scatter dtype=f32 " + keys), *architecture("sm_90"))), " ");
  };
  EXPECT_EQ(offered("shape=10 indices=1000000"), "winner sort");
  EXPECT_EQ(offered("shape=10 indices=1000000 reduce=add"), "sort");
  EXPECT_EQ(offered("shape=10 indices=1000000 reduce=add allow=atomics"), "atomics sort");
  EXPECT_EQ(offered("shape=100x20000 reduce=max"), "shared atomics lines sort");
}

TEST(OperatorTraces, RebuildTheSameSourceOrSayWhichDecisionDoesNotApply) {
  const Target target = *architecture("sm_90");
  const Schedule schedule = decided(parse("scatter shape=64x64 dtype=f32 reduce=add allow=atomics"),
                                    target, {{"strategy", "atomics"}}, 1);
  EXPECT_EQ(make_candidate(Schedule::from_json(schedule.to_json())).source,
            make_candidate(schedule).source);
  EXPECT_THAT(
      [&] {
        make_candidate(replay(state_of(schedule).trace,
                              parse("scatter shape=64x64 dtype=f32 reduce=add"), target));
      },
      ThrowsMessage<ScheduleError>(
          HasSubstr("strategy=atomics does not apply; here it takes shared")));
}

TEST(OperatorTraces, ATileWhosePositionsWouldOverflowIsRefused) {
  const auto with_columns = [](const std::string& columns) {
    decided(parse("scatter shape=16x64 indices=100000000x1"), *architecture("sm_90"),
            {{"strategy", "shared"}, {"columns", columns}}, 1);
  };
  EXPECT_NO_THROW(with_columns("16"));
  EXPECT_THAT([&] { with_columns("64"); },
              ThrowsMessage<ScheduleError>(HasSubstr("too large to number in i32")));
}

TEST(OperatorChecks, CatchLostUpdatesInALineMuchLongerThanTheAxis) {
  constexpr int64_t kKept = 90000;
  for (const std::string keys :
       {"min dtype=f32", "max dtype=i8", "add dtype=u8", "add dtype=bool", "mul dtype=bool"}) {
    const Workload workload = parse("scatter shape=32 indices=120000 reduce=" + keys);
    const auto loses_the_end = [&](std::span<const Tensor> given) {
      std::vector<Tensor> inputs(given.begin(), given.end());
      inputs[1].shape = {kKept};
      inputs[1].data.resize(kKept * byte_size(i64));
      return operator_of(workload)->evaluate(inputs, {});
    };
    EXPECT_THAT(check_on_host(workload, loses_the_end, {}, 1).value_or("right"), HasSubstr("out["))
        << keys;
  }
}

TEST(OperatorChecks, CatchAKernelThatMishandlesDuplicatesOrADensity) {
  const auto status = [](const std::string& line,
                         const std::function<void(std::vector<Tensor>&)>& spoil) {
    const Workload workload = parse(line);
    const auto run = [&](std::span<const Tensor> given) {
      std::vector<Tensor> inputs(given.begin(), given.end());
      spoil(inputs);
      return operator_of(workload)->evaluate(inputs, {});
    };
    return check_on_host(workload, run, {}, 1).value_or("right");
  };
  const auto first_wins = [](std::vector<Tensor>& inputs) {
    for (const Tensor given = inputs[2]; const int64_t i : {0, 1, 2, 3}) {
      for (int64_t j = i; j-- > 0;) {
        if (inputs[1].get(j) == inputs[1].get(i)) inputs[2].set(i, given.get(j));
      }
    }
  };
  // So few updates in so long a line have no duplicates by chance.
  EXPECT_THAT(status("scatter shape=50000 indices=4", first_wins), HasSubstr("out["));
  const auto wraps = [](std::vector<Tensor>& inputs) {
    for (int64_t i = 0; i < 4; ++i) {
      if (inputs[1].get(i).as_int() == -1) inputs[1].set(i, Scalar::of_int(i64, 49999));
    }
  };
  EXPECT_THAT(status("scatter shape=50000 indices=4 negative=invalid", wraps), HasSubstr("out["));
  for (const double all : {0.0, 1.0}) {
    const auto one_differs = [&](std::vector<Tensor>& inputs) {
      const std::vector<double> mask = values_in(inputs[0]);
      if (std::ranges::count(mask, all) == 99) inputs[0].set(0, Scalar::of(DType::kBool, 1 - all));
    };
    EXPECT_THAT(status("argwhere shape=99 dtype=bool", one_differs),
                HasSubstr("out has the shape"));
  }
}

TEST(OperatorLaunches, OnlyDataMayBeTheOutput) {
  EXPECT_THAT(AliasingRule(parse("scatter shape=8 dtype=i64")).in_place(),
              ::testing::ElementsAre(std::pair<size_t, size_t>(0, 3)));
  EXPECT_THAT(AliasingRule(parse("argwhere shape=8x1 dtype=i64")).in_place(), ::testing::IsEmpty());
}

}  // namespace
}  // namespace tilewright::testing
