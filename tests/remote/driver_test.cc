#include "search/remote/driver.h"

#include <gmock/gmock.h>

#include <deque>
#include <map>
#include <set>

#include "search/evolve/default_schedule.h"
#include "search/records/queries.h"
#include "search/remote/messages.h"
#include "search/remote/pool.h"
#include "support/random.h"
#include "tests/support/scratch_folder.h"

namespace tilewright::remote {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::UnorderedElementsAre;
using Kind = Transport::Event::Kind;

Target card_named(const std::string& card) {
  Target target = architecture("avx2").value();
  target.card = card;
  return target;
}

/// One trial of the default schedule, which is never compiled or run.
RecordSet made_up_records(const std::string& text, const std::string& card, double microseconds,
                          Ending ending) {
  DesignSpace space = design_space(parse(text), card_named(card));
  space.compile = [](Candidate&) {};
  const Measurement measured{.status = Status::kRight, .timing = Timing{microseconds, 0}};
  const ScratchFolder folder;
  Store store(folder.path() / "member.db");
  const Subject subject = subject_of(space);
  store.crown(store.add(subject, trial_of(sample_candidate(space, 0), measured)), {microseconds});
  store.add_search(subject, {.ending = std::string(to_string(ending))});
  return store.record_set(subject);
}

/// Its members answer in the order in which they were asked.
class FakeTransport : public Transport {
 public:
  void join(const std::string& member, const std::string& card) {
    cards_[member] = card;
    events_.push_back({Kind::kGreeted, member, encode(Greeting{"avx2", card})});
  }
  void say(Event event) { events_.push_back(std::move(event)); }

  int64_t starting() override { return std::ranges::count(events_, Kind::kGreeted, &Event::kind); }

  std::optional<Event> next(Seconds /*wait*/) override {
    if (events_.empty()) throw std::logic_error("the driver waits for what will never come");
    Event event = std::move(events_.front());
    events_.pop_front();
    return event;
  }

  void send(const std::string& member, const std::string& text) override {
    const Slice& slice = sent.emplace_back(decode_slice(text));
    if (dies(member, slice)) return say({Kind::kLost, member, "its node is gone"});
    if (fails(member, slice)) {
      return say({Kind::kAnswered, member, encode(Answer{.error = "the disk is full"})});
    }
    const Ending ending = slice.options.trials ? Ending::kTrials : Ending::kConverged;
    say({Kind::kAnswered, member,
         encode(Answer{.found = made_up_records(slice.workload, cards_[member], time, ending),
                       .ending = ending,
                       .trials = slice.options.trials.value_or(1)})});
  }

  void interrupt(const std::string& member) override { interrupted.push_back(member); }
  void dismiss(const std::string& member) override { dismissed.push_back(member); }

  std::function<bool(const std::string&, const Slice&)> dies = [](auto&, auto&) { return false; };
  std::function<bool(const std::string&, const Slice&)> fails = dies;
  double time = 10;
  std::vector<Slice> sent;
  std::vector<std::string> interrupted;
  std::vector<std::string> dismissed;

 private:
  std::map<std::string, std::string> cards_;
  std::deque<Event> events_;
};

class OnCluster : public testing::Test {
 protected:
  OnCluster() {
    for (const int m : {8, 16, 24}) {
      tasks.push_back({parse(fmt::format("matmul m={} n=16 k=16 dtype=f32", m)).text()});
    }
    options.on_result = [this](const Result& result) { results.push_back(result); };
  }

  void run() {
    results.clear();
    cluster.sent.clear();
    tune_list(cluster, tasks, store, options);
  }

  std::optional<double> stored_time(size_t task, const std::string& card) const {
    const Workload workload = tasks[task].workload();
    const auto winner = standing_winner(subject_of(workload, card_named(card)), workload, store);
    return winner ? std::optional(winner->time.microseconds) : std::nullopt;
  }

  std::vector<std::string> errors() const {
    std::vector<std::string> found;
    for (const Result& result : results) {
      if (result.error) found.push_back(*result.error);
    }
    return found;
  }

  ScratchFolder folder;
  Store store{folder.path() / "driver.db"};
  std::vector<Task> tasks;
  Options options;
  FakeTransport cluster;
  std::vector<Result> results;
};

TEST_F(OnCluster, EachKindOfCardTunesEachTaskOnce) {
  cluster.join("a", "Big");
  cluster.join("b", "Big");
  cluster.join("c", "Small");
  run();
  EXPECT_EQ(cluster.sent.size(), 6);
  EXPECT_EQ(results.size(), 6);
  for (size_t task = 0; task < tasks.size(); ++task) {
    EXPECT_EQ(stored_time(task, "Big"), 10);
    EXPECT_EQ(stored_time(task, "Small"), 10);
  }
}

TEST_F(OnCluster, ALostMemberCostsOnlyItsSlice) {
  cluster.join("a", "Big");
  cluster.join("b", "Big");
  cluster.dies = [](const std::string& member, const Slice&) { return member == "a"; };
  run();
  EXPECT_EQ(cluster.sent.size(), 4);
  EXPECT_THAT(errors(), ElementsAre());
  for (size_t task = 0; task < tasks.size(); ++task) EXPECT_EQ(stored_time(task, "Big"), 10);
}

TEST_F(OnCluster, TheTasksOfACardThatIsGoneFailAndTheOthersGoOn) {
  cluster.join("a", "Big");
  cluster.join("b", "Small");
  cluster.dies = [](const std::string& member, const Slice&) { return member == "b"; };
  run();
  EXPECT_EQ(results.size(), 6);
  EXPECT_EQ(errors(), std::vector<std::string>(3, "the cluster has no Small left"));
}

TEST_F(OnCluster, ATaskThatKillsItsMembersDoesNotKillThemAll) {
  for (const char* member : {"a", "b", "c", "d"}) cluster.join(member, "Big");
  cluster.dies = [&](auto&, const Slice& slice) { return slice.workload == tasks[1].text; };
  run();
  EXPECT_THAT(errors(), ElementsAre(HasSubstr("3 members were lost")));
  EXPECT_EQ(stored_time(0, "Big"), 10);
  EXPECT_EQ(stored_time(2, "Big"), 10);
}

TEST_F(OnCluster, MembersThatFailWhereAnotherSucceedsAreDismissed) {
  for (const char* member : {"a", "b", "c"}) cluster.join(member, "Big");
  cluster.fails = [](const std::string& member, const Slice&) { return member != "b"; };
  run();
  EXPECT_THAT(errors(), ElementsAre());
  EXPECT_EQ(results.size(), 3);
  EXPECT_THAT(cluster.dismissed, UnorderedElementsAre("a", "c"));
}

TEST_F(OnCluster, ATaskThatFailsEverywhereCostsNoMember) {
  cluster.join("a", "Big");
  cluster.join("b", "Big");
  cluster.fails = [&](auto&, const Slice& slice) { return slice.workload == tasks[2].text; };
  run();
  EXPECT_THAT(errors(), ElementsAre(testing::MatchesRegex("on [ab]: the disk is full")));
  EXPECT_EQ(results.size(), 3);
  EXPECT_THAT(cluster.dismissed, ElementsAre());
}

TEST_F(OnCluster, EachTaskIsReportedOnceWhateverBefallsTheMembers) {
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    cluster = {};
    for (const char* member : {"a", "b", "c", "d"}) cluster.join(member, "Big");
    cluster.dies = [&](auto&, auto&) { return random.uniform() < 0.3; };
    cluster.fails = [&](auto&, auto&) { return random.uniform() < 0.7; };
    options.tuning.trials = 1;
    run();
    std::multiset<std::string> reported;
    for (const Result& result : results) reported.insert(result.space.workload.text());
    EXPECT_THAT(reported, UnorderedElementsAre(tasks[0].text, tasks[1].text, tasks[2].text));
  }
}

TEST_F(OnCluster, ARestartedDriverPassesOverWhatHasConverged) {
  store.absorb(std::array{made_up_records(tasks[0].text, "Big", 7, Ending::kConverged),
                          made_up_records(tasks[2].text, "Big", 7, Ending::kCancelled)});
  cluster.join("a", "Big");
  run();
  ASSERT_EQ(cluster.sent.size(), 2);
  EXPECT_EQ(cluster.sent[0].workload, tasks[1].text) << "it has no winner yet";
  EXPECT_EQ(cluster.sent[1].known.value().trials.size(), 1);
  EXPECT_EQ(results.size(), 3);
  EXPECT_EQ(stored_time(0, "Big"), 7);
  EXPECT_EQ(stored_time(2, "Big"), 10) << "a member's race outranks an earlier one";
}

TEST_F(OnCluster, ManyTrialsComeInSlicesThatEachKnowTheEarlierOnes) {
  tasks.resize(1);
  options.tuning.trials = 600;
  cluster.join("a", "Big");
  run();
  ASSERT_EQ(cluster.sent.size(), 3);
  EXPECT_EQ(cluster.sent[0].options.trials, 256);
  EXPECT_EQ(cluster.sent[2].options.trials, 88);
  EXPECT_EQ(cluster.sent[2].known.value().trials.size(), 2);
  EXPECT_EQ(results.at(0).outcome.trials, 600);
}

TEST_F(OnCluster, AnInterruptionKeepsTheSlicesInFlightAndSendsNoOther) {
  cluster.join("a", "Big");
  cluster.join("b", "Big");
  options.is_interrupted = [&] { return cluster.sent.size() == 2 && !results.empty(); };
  run();
  EXPECT_THAT(cluster.interrupted, ElementsAre("b"));
  EXPECT_EQ(store.subjects().size(), 2);
}

TEST_F(OnCluster, AMemberOfAnotherVersionIsRefused) {
  cluster.say({Kind::kGreeted, "a", R"({"version": "99.0", "architecture": "avx2", "card": "X"})"});
  EXPECT_THAT([&] { run(); },
              testing::ThrowsMessage<Error>(HasSubstr("can tune: it has Tilewright 99.0")));
}

TEST_F(OnCluster, TheTimeIsPooledAndCutIntoSlices) {
  tasks = {tasks[0], tasks[0]};
  options.tuning.time = Seconds(150);
  Pool pool(card_named("Big"), tasks, store, options);
  pool.add("a");
  pool.add("b");
  for (const auto& [member, slice] : pool.deal(Seconds(0))) {
    EXPECT_EQ(slice.options.time, Seconds(50));
  }
  EXPECT_THAT(pool.busy_members(), UnorderedElementsAre("a", "b"));

  pool.take("a", {.ending = Ending::kTime, .trials = 9}, Seconds(40));
  EXPECT_EQ(pool.deal(Seconds(40)).at(0).second.options.time, Seconds(55));
  pool.take("a", {.ending = Ending::kTime, .trials = 9}, Seconds(149));
  EXPECT_EQ(results.at(0).outcome.trials, 18);
}

}  // namespace
}  // namespace tilewright::remote
