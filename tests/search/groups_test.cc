#include "search/space/groups.h"

#include <gmock/gmock.h>

#include <atomic>
#include <set>

#include "rules/contraction/chain.h"
#include "rules/statement_groups.h"
#include "search/evolve/default_schedule.h"
#include "search/evolve/proposer.h"
#include "search/records/queries.h"
#include "search/space/mutators.h"
#include "tests/support/checking.h"
#include "tests/support/random_matmul.h"
#include "tests/support/random_program.h"

namespace tilewright::testing {
namespace {

using ::testing::ElementsAre;

/// Each is followed by an epilogue. Their widths are equal, or else all different, and too great
/// for two to share a kernel.
std::string chained_products(int count, bool differ = false) {
  const auto width = [&](int i) { return kWidestChain + 16 + (differ ? 8 * i : 0); };
  std::string text = fmt::format("input T0: f16[64, {}]\n", width(0));
  for (int i = 1; i <= count; ++i) {
    text += fmt::format(
        "input W{0}: f16[{2}, {3}]\n"
        "let P{0}: f32[i: 64, j: {2}] = sum(k: {3}) T{1}[i, k] * W{0}[j, k]\n"
        "{4}: f16[i: 64, j: {2}] = relu(P{0}[i, j])\n",
        i, i - 1, width(i), width(i - 1), i == count ? "output Y" : fmt::format("let T{}", i));
  }
  return text;
}

std::string chained_norms(int count) {
  std::string text = "input T0: f32[8, 256]\ninput gain: f32[256]\n";
  for (int i = 1; i <= count; ++i) {
    text += fmt::format(
        "let S{0}: f32[i: 8] = sum(j: 256) T{1}[i, j] * T{1}[i, j]\n"
        "{2} T{0}: f32[i: 8, j: 256] = T{1}[i, j] * rsqrt(S{0}[i] / 256 + 1e-6) * gain[j]\n",
        i, i - 1, i == count ? "output" : "let");
  }
  return text;
}

std::vector<size_t> group_sizes(const std::string& text) {
  std::vector<size_t> sizes;
  const Workload workload = parse(text);
  for (const auto& [first, end] : partition_statements(impl_of(workload).program)) {
    sizes.push_back(end - first);
  }
  return sizes;
}

/// Counts the derivations that reach the analytical model, and compiles nothing.
struct CountingSpace {
  explicit CountingSpace(const std::string& text,
                         const std::vector<std::string>& families = {"wmma"})
      : space(design_space(parse(text), hopper(), families)) {
    space.estimate = [this, estimate = space.estimate](const Schedule& schedule, auto sizes) {
      statements += std::ssize(impl_of(schedule.workload()).program.body);
      return estimate(schedule, sizes);
    };
    space.compile = [](Candidate& candidate) { candidate.binary.image = "cubin"; };
  }

  DesignSpace space;
  /// Over all those derivations.
  std::atomic<int64_t> statements = 0;
};

TEST(Groups, EndWhereNoRuleCouldJoinTwoStatements) {
  EXPECT_THAT(group_sizes(chained_products(3)), ElementsAre(2, 2, 2));
  EXPECT_THAT(group_sizes(chained_norms(3)), ElementsAre(6));
  EXPECT_THAT(group_sizes(R"(
      input X: f16[64, 64]
      input W: f16[3, 64, 64]
      let Gate: f32[i: 64, j: 64] = sum(k: 64) X[i, k] * W[0, j, k]
      let Up: f32[i: 64, j: 64] = sum(k: 64) X[i, k] * W[1, j, k]
      let H: f16[i: 64, j: 64] = silu(Gate[i, j]) * Up[i, j]
      let Down: f32[i: 64, j: 64] = sum(k: 64) H[i, k] * W[2, j, k]
      output Top: f32[i: 64] = amax(j: 64) Down[i, j]
      output Total: f32[i: 64] = sum(j: 64) Down[i, j])"),
              ElementsAre(3, 5));
}

TEST(Groups, AreBoundedWhereEverythingCouldBeOneKernel) {
  EXPECT_THAT(group_sizes(chained_norms(20)), ElementsAre(16, 16, 8));
}

TEST(Groups, ThatAreEqualAreRankedOnce) {
  CountingSpace two(chained_products(2));
  CountingSpace most(chained_products(128));
  default_candidate(two.space);
  EXPECT_EQ(default_candidate(most.space).plan.kernels.size(), 128);
  EXPECT_EQ(most.statements, two.statements);
}

TEST(Groups, ThatDifferCostInStepWithTheirCount) {
  CountingSpace one(chained_products(1));
  CountingSpace four(chained_products(4, /*differ=*/true));
  top_pick(one.space);
  top_pick(four.space);
  EXPECT_EQ(group_kinds(four.space).size(), 4);
  EXPECT_LT(four.statements, 6 * one.statements);
}

TEST(Groups, LeaveOneTraceThatRebuildsTheProgram) {
  for (const std::string& text : {chained_products(3), chained_norms(17)}) {
    const CountingSpace counting(text, {});
    const Candidate candidate = sample_candidate(counting.space, 1);
    EXPECT_EQ(make_candidate(Schedule::from_json(candidate.schedule.to_json())).source,
              candidate.source);
    EXPECT_TRUE(is_right_in_simulator(candidate.schedule));

    Rejections rejections;
    const Decisions decisions = decisions_of(state_of(candidate.schedule).trace);
    EXPECT_EQ(try_lower(counting.space, decisions, rejections).value().source, candidate.source);
  }
}

TEST(Groups, TakeTheDecisionsThatNameNoGroup) {
  const CountingSpace counting(chained_products(2, /*differ=*/true), {});
  Rejections rejections;
  const Decisions taken = decisions_of(
      derive(counting.space, keeping({{"group", "mma"}, {"T1/group", "wmma"}}), rejections).path);
  EXPECT_THAT(taken,
              ::testing::IsSupersetOf({Decision{"Y/group", "mma"}, Decision{"T1/group", "wmma"}}));
}

TEST(Groups, AreNotHiddenFromAUsersRule) {
  const Extensions own{.rules = {[](Schedule&, BlockRef) {}}};
  EXPECT_TRUE(
      is_undivided(group_kinds(design_space(parse(chained_products(3)), hopper(), {}, own))));
}

TEST(Groups, OfRandomProgramsJoinWhereverEachLowers) {
  const Seeds seeds(150);
  int64_t divided = 0;
  for (int64_t seed = seeds.first; seed < seeds.end; ++seed) {
    Random random(seed);
    const RandomProgram program = random_program(random);
    DesignSpace space = design_space(
        parse(program.text), *architecture(random.pick(std::array{"sm_90", "sm_80", "avx2"})));
    space.compile = [](Candidate&) {};
    if (is_undivided(group_kinds(space))) continue;
    ++divided;
    try {
      const Schedule schedule = sample_candidate(space, seed).schedule;
      if (space.target.is_cpu()) continue;
      EXPECT_TRUE(is_right_in_simulator(schedule, program.sizes)) << "\nseed " << seed;
    } catch (const Error& error) {
      ADD_FAILURE() << error.what() << "\n" << program.text << "seed " << seed;
    }
  }
  EXPECT_GT(divided, 10);
}

TEST(Groups, AreSearchedOneAtATime) {
  CountingSpace counting(chained_products(3, /*differ=*/true));
  LearnedModel model;
  Rejections rejections;
  Proposer proposer(counting.space, model, rejections, {}, 0);
  const Proposal first = proposer.attempt(0, {}).value();
  EXPECT_EQ(first.individual->decisions, decisions_of(state_of(first.candidate.schedule).trace));

  std::set<std::string> known;
  std::set<std::string> varied;
  const auto new_parts = [&](const Individual& individual) {
    std::map<std::string, Decisions> parts;
    for (const Decision& decision : individual.decisions) {
      parts[decision.name.substr(0, decision.name.find('/'))].push_back(decision);
    }
    std::erase_if(parts,
                  [&](const auto& part) { return !known.insert(to_string(part.second)).second; });
    return parts;
  };
  EXPECT_EQ(new_parts(*first.individual).size(), 3);
  for (int64_t number = 1; number <= 8; ++number) {
    const int64_t before = counting.statements;
    const std::optional<Proposal> proposal = proposer.attempt(number, {});
    EXPECT_LE(counting.statements - before, 2 * 130) << "a brood of one group of two statements";
    if (!proposal) continue;
    const auto parts = new_parts(*proposal->individual);
    ASSERT_EQ(parts.size(), 1);
    varied.insert(parts.begin()->first);
  }
  EXPECT_GT(varied.size(), 1);
}

TEST(Groups, AreRankedByWhatTheWholeProgramsTimesShow) {
  const auto features = [](const char* name, const char* choice) {
    return features_of({10e-6}, {{name, choice}});
  };
  const std::array first{features("A/depth", "2"), features("A/depth", "4")};
  const std::array second{features("B/depth", "2"), features("B/depth", "4")};
  LearnedModel model;
  for (int trial = 0; trial < 40; ++trial) {
    const int a = trial % 2;
    const int b = trial / 2 % 2;
    // A deeper ring helps the first group, and hurts the second.
    model.learn_time(
        features_of_groups(std::array{GroupFeatures{&first.at(a)}, GroupFeatures{&second.at(b)}}),
        20 - a + b);
  }
  Random random(0);
  const Ranking ranking = model.draw(0, random);
  EXPECT_LT(ranking.cost(first[1]), ranking.cost(first[0]) - 0.03);
  EXPECT_GT(ranking.cost(second[1]), ranking.cost(second[0]) + 0.03);
}

}  // namespace
}  // namespace tilewright::testing
