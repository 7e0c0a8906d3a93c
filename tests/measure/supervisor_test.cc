#include "search/measure/supervisor.h"

#include <cmath>
#include <cstdlib>
#include <fstream>

#include "tests/runtime/hand_plan.h"

namespace tilewright::test {
namespace {

namespace fs = std::filesystem;
using protocol::Step;
using testing::HasSubstr;

/// The shell command with which a mock worker sends a message.
std::string says(const protocol::Reply& reply) {
  const std::string message = protocol::encode(reply);
  std::string command = fmt::format("printf '{}:", message.size());
  for (const unsigned char byte : message) command += fmt::format("\\{:03o}", byte);
  return command + ",' >&0; ";
}

std::string says_ready() { return says(protocol::Ready{}); }
std::string turns_to(int owner, Seconds limit = protocol::kPatience) {
  return says(Step{owner, limit});
}
std::string fails(Status status, std::string why) {
  return says(protocol::Failure{status, std::move(why)});
}
std::string reports(const std::vector<double>& times) {
  Race race;
  for (const double time : times) race.ours.push_back({.timing = Timing{time}});
  return says(race);
}

/// Supervises shell scripts, each of which says its part and then reads until it is killed.
class Supervising : public testing::Test {
 protected:
  void SetUp() override {
    std::string name = fs::temp_directory_path() / "tilewright-XXXXXX";
    ASSERT_NE(mkdtemp(name.data()), nullptr);
    folder = name;
  }
  void TearDown() override {
    supervisor.reset();
    fs::remove_all(folder);
  }

  /// The first worker to be started plays the first part, and so on.
  void cast(const std::vector<std::string>& parts) {
    std::ofstream script(folder / "worker");
    script << "#!/bin/sh\ncd \"${0%/*}\"\n";
    for (size_t i = 0; i < parts.size(); ++i) {
      script << fmt::format("[ -e {0} ] || {{ echo $$ > {0}; {1}exec cat; }}\n", i, parts[i]);
    }
    script.close();
    fs::permissions(folder / "worker", fs::perms::owner_all);
    start(folder / "worker");
  }

  void start(const fs::path& executable, int device = 0) {
    supervisor.emplace(executable, fmt::format("cuda:{}", device))
        .prepare({"workload", {5}, entry});
  }

  Race hold(size_t entries, bool with_vendor = false) {
    return supervisor->hold({.with_vendor = with_vendor, .entries = std::vector(entries, entry)});
  }

  Race hold_again(size_t entries) {
    return supervisor->hold({.entries = std::vector(entries, entry)}, /*have_passed=*/true);
  }

  bool is_running(int part) const {
    std::string id;
    EXPECT_TRUE(std::ifstream(folder / std::to_string(part)) >> id);
    return fs::exists("/proc/" + id);
  }

  /// The candidate that meets `part` fails, and the next gets its time from a new worker.
  void expect_one_lost_trial(const std::string& part, Status status, const std::string& why) {
    cast({says_ready() + turns_to(0) + part, says_ready() + reports({7})});
    const Measurement lost = hold(1).ours.at(0);
    EXPECT_EQ(lost.status, status);
    EXPECT_THAT(lost.message, HasSubstr(why));
    EXPECT_FALSE(lost.timing.has_value());
    EXPECT_FALSE(is_running(0));
    EXPECT_EQ(hold(1).ours.at(0).timing.value().microseconds, 7);
  }

  fs::path folder;
  protocol::Entry entry{doubling_plan(), {.image = "image"}};
  std::optional<Supervisor> supervisor;
};

TEST_F(Supervising, KeepsASoundWorkerUntilTheEnd) {
  cast({says_ready() + turns_to(0) + reports({3}) + reports({4}) + says_ready() + reports({5})});
  EXPECT_EQ(hold(1).ours.at(0).timing.value().microseconds, 3);
  EXPECT_EQ(hold(1).ours.at(0).timing.value().microseconds, 4);
  supervisor->warm_up();
  supervisor->prepare({"another", {6}, entry});
  EXPECT_EQ(hold(1).ours.at(0).timing.value().microseconds, 5);
  EXPECT_TRUE(is_running(0));
  supervisor.reset();
  EXPECT_FALSE(is_running(0));
}

TEST_F(Supervising, AWrongResultCostsOneTrial) {
  expect_one_lost_trial(fails(Status::kWrong, "C is off"), Status::kWrong, "C is off");
}

TEST_F(Supervising, AFaultCostsOneTrial) {
  expect_one_lost_trial(fails(Status::kFaulted, "bad address"), Status::kFaulted, "bad address");
}

TEST_F(Supervising, AHangCostsOneTrial) {
  expect_one_lost_trial(turns_to(0, Seconds(0.05)), Status::kTimedOut, "within 0.05 s");
}

TEST_F(Supervising, ACrashCostsOneTrial) {
  expect_one_lost_trial("ulimit -c 0; kill -SEGV $$; ", Status::kFaulted,
                        "the worker died of signal");
}

TEST_F(Supervising, AnExitCostsOneTrial) {
  expect_one_lost_trial("exit 3; ", Status::kFaulted, "the worker exited with status 3");
}

TEST_F(Supervising, AResultWithoutItsTimeCostsOneTrial) {
  expect_one_lost_trial(reports({}), Status::kFaulted, "a result lacks a time");
}

TEST_F(Supervising, AnImpossibleTimeCostsOneTrial) {
  expect_one_lost_trial(reports({std::nan("")}), Status::kFaulted, "a result lacks a time");
}

TEST_F(Supervising, ARaceIsHeldAgainWithoutThoseThatFailed) {
  cast({says_ready() + turns_to(0) + turns_to(1) + fails(Status::kWrong, "second"),
        says_ready() + turns_to(1) + fails(Status::kFaulted, "third"),
        says_ready() + reports({10, 40})});
  const Race race = hold(4);
  EXPECT_EQ(race.ours.at(0).timing.value().microseconds, 10);
  EXPECT_EQ(race.ours.at(1).message, "second");
  EXPECT_EQ(race.ours.at(2).message, "third");
  EXPECT_EQ(race.ours.at(3).timing.value().microseconds, 40);
}

TEST_F(Supervising, TheVendorsCrashIsNotOurKernelsFault) {
  cast({says_ready() + turns_to(Step::kVendor) + "exit 9; ", says_ready() + reports({2})});
  const Race race = hold(1, true);
  EXPECT_EQ(race.ours.at(0).timing.value().microseconds, 2);
  EXPECT_FALSE(race.vendor_timing.has_value());
  EXPECT_THAT(race.no_vendor_because, HasSubstr("exited with status 9"));
}

TEST_F(Supervising, AWorkerLostWhileIdleCostsNoTrial) {
  cast({says_ready() + "exit; ", says_ready() + reports({2})});
  EXPECT_EQ(hold(1).ours.at(0).timing.value().microseconds, 2);
}

TEST_F(Supervising, AWorkerThatIsKilledFromOutsideCostsNoTrial) {
  cast({"kill -TERM $$; ", says_ready() + turns_to(0) + "kill -KILL $$; ",
        says_ready() + reports({2})});
  EXPECT_EQ(hold(1).ours.at(0).timing.value().microseconds, 2);
}

TEST_F(Supervising, NoKernelIsBlamedForWorkersThatAreAlwaysKilled) {
  cast(std::vector(3, says_ready() + turns_to(0) + "kill -KILL $$; "));
  EXPECT_THAT([&] { hold_again(1); },
              throws_with<Error>("cannot measure: the worker was killed by signal 9"));
}

TEST_F(Supervising, AKernelThatHasPassedIsBlamedOnlyForAFaultThatRepeats) {
  cast({says_ready() + turns_to(0, Seconds(0.05)),
        says_ready() + turns_to(1) + fails(Status::kFaulted, "once"),
        says_ready() + turns_to(1) + fails(Status::kFaulted, "twice"),
        says_ready() + turns_to(1) + fails(Status::kWrong, "wrong once"),
        says_ready() + reports({3})});
  const Race race = hold_again(3);
  EXPECT_EQ(race.ours.at(0).timing.value().microseconds, 3);
  EXPECT_EQ(race.ours.at(1).message, "twice");
  EXPECT_EQ(race.ours.at(2).message, "wrong once");
}

TEST_F(Supervising, ADeadlineEndsTheWorkerAndKeepsTheStatusesSoFar) {
  cast({says_ready() + turns_to(1) + fails(Status::kWrong, "off"),
        says_ready() + turns_to(0) + ": > busy; ", says_ready() + reports({3})});
  std::vector<Measurement> so_far;
  try {
    const Deadline::Scope scope(Deadline().asking([&] { return !fs::exists(folder / "busy"); }));
    hold(2);
  } catch (const RaceInterrupted& cut) {
    so_far = cut.ours;
  }
  ASSERT_EQ(so_far.size(), 2);
  EXPECT_EQ(so_far[0].message, "");
  EXPECT_EQ(so_far[1].message, "off");
  EXPECT_FALSE(is_running(1));
  EXPECT_EQ(hold(1).ours.at(0).timing.value().microseconds, 3);
}

TEST_F(Supervising, GivesUpOnWorkersThatAlwaysDie) {
  cast({says_ready() + "exit 4; ", says_ready() + "exit 5; "});
  EXPECT_THAT([&] { hold(1); },
              throws_with<Error>("cannot measure: the worker exited with status 5"));
}

TEST_F(Supervising, AFailureToPrepareIsNoCandidates) {
  cast({fails(Status::kFaulted, "out of memory")});
  EXPECT_THAT([&] { hold(1); }, throws_with<Error>("cannot prepare to measure: out of memory"));
}

TEST_F(Supervising, SaysHowToNameAMissingWorker) {
  EXPECT_THAT([&] { start(folder / "absent"); }, throws_with<Error>("set TILEWRIGHT_WORKER"));
}

TEST_F(Supervising, TheRealWorkerNamesAMissingDevice) {
  start(find_worker(), 999);
  EXPECT_THAT([&] { hold(1); }, throws_with<Error>("no target 'cuda:999'"));
}

}  // namespace
}  // namespace tilewright::test
