// Real tuners, on the CPU: interrupted, killed, sharing a file, and audited afterwards.

#include <thread>

#include "search/records/queries.h"
#include "tests/cli/cli.h"

namespace tilewright {
namespace {

using testing::AllOf;
using testing::HasSubstr;

class CliTuning : public Cli {
 protected:
  static std::string small(int k) { return fmt::format("matmul m=16 n=32 k={} dtype=f32", k); }

  /// The stamps of the first workload with that `k`, once it has a right trial.
  std::vector<Stamp> await_trials(int k) const {
    for (int polls = 0; polls < 6000; ++polls) {
      for (const Subject& subject : store.subjects()) {
        if (subject.workload != parse(small(k)).text() || store.winners(subject).empty()) continue;
        std::vector<Stamp> stamps;
        for (const Trial& trial : store.trials(subject)) stamps.push_back(trial.stamp);
        return stamps;
      }
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
    ADD_FAILURE() << "no trial was stored";
    return {};
  }

  Store store{folder.path() / "tilewright.db"};
};

TEST_F(CliTuning, CtrlCKeepsAndPrintsTheBestSoFarAndStartsNoOtherWorkload) {
  folder.write("list.txt", small(8) + "\n" + small(9) + "\n");
  const Running tuner = start("tune list.txt --target cpu --time 1000");
  await_trials(8);
  kill(tuner.id, SIGINT);
  const Finished finished = tuner.finish();
  EXPECT_EQ(finished.exit, -SIGINT);
  EXPECT_THAT(finished.out, AllOf(HasSubstr("best "), HasSubstr("interrupted")));
  const auto listed = objects_of("list");
  ASSERT_EQ(listed.size(), 1);
  EXPECT_GT(listed[0]["best_us"], 0);
  EXPECT_THAT(folder.names(), testing::ElementsAre("list.txt", "tilewright.db"));
}

TEST_F(CliTuning, FourTunersShareAFileThoughOneIsKilled) {
  const Running victim = start("tune --target cpu --time 1000 " + small(8));
  std::vector<Running> others;
  for (const int k : {9, 9, 10})
    others.push_back(start("tune --target cpu --trials 1 " + small(k)));
  const std::vector<Stamp> finished_trials = await_trials(8);
  kill(victim.id, SIGKILL);
  EXPECT_EQ(victim.finish().exit, -SIGKILL);
  for (const Running& other : others) {
    const Finished finished = other.finish();
    EXPECT_EQ(finished.exit, 0) << finished.err;
  }
  EXPECT_THAT(await_trials(8), testing::IsSupersetOf(finished_trials));
  EXPECT_EQ(await_trials(9).size(), 2);
  EXPECT_EQ(await_trials(10).size(), 1);
}

TEST_F(CliTuning, BenchStoresItsBaselinesAndAVerificationFailsOnlyForWhatIsBroken) {
  const auto benched = objects_of("bench --target cpu --trials 2 " + small(8)).at(0);
  EXPECT_GT(benched["default_us"], 0);
  EXPECT_GT(benched["roofline_share"], 0);
  EXPECT_NE(benched["software"], "");
  const auto reported = objects_of("report --to page.html").at(0);
  for (const char* member : {"best_us", "default_us", "vendor_us", "roofline_share"}) {
    EXPECT_EQ(reported[member], benched[member]) << member;
  }

  const Winner winner = store.winners(store.subjects().at(0)).at(0);
  store.crown(winner.trial.id, {1e-6, 0});
  const auto slowed = objects_of("replay --target cpu").at(0);
  EXPECT_EQ(slowed["status"], "slowed");
  EXPECT_EQ(slowed["same_source"], true);
  EXPECT_EQ(slowed["software"], benched["software"]);
  expect_bad_input("replay --target cuda", "no target 'cuda'");

  Store damaged(folder.path() / "damaged.db");
  damaged.add({"", "matmul m=", winner.subject.architecture, winner.subject.card}, winner.trial);
  damaged.add(winner.subject, winner.trial);
  const Finished audit = run("replay --db damaged.db --simulate --json");
  EXPECT_EQ(audit.exit, 1);
  EXPECT_THAT(audit.out,
              AllOf(HasSubstr(R"("status":"does not build")"), HasSubstr(R"("status":"right")")));
  EXPECT_THAT(audit.err, HasSubstr("1 does not build, 1 right"));
}

}  // namespace
}  // namespace tilewright
