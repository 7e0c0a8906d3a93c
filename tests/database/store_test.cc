#include "database/store.h"

#include <gmock/gmock.h>
#include <sqlite3.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <set>

#include "database/schema.h"
#include "tests/database/samples.h"
#include "tests/support/scratch_folder.h"
#include "tilewright/error.h"

namespace tilewright {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::ThrowsMessage;

class StoreTest : public testing::Test {
 protected:
  /// As another program would, behind the store's back.
  void execute(const char* statements) const {
    sqlite3* handle = nullptr;
    ASSERT_EQ(sqlite3_open(path.c_str(), &handle), SQLITE_OK);
    EXPECT_EQ(sqlite3_exec(handle, statements, nullptr, nullptr, nullptr), SQLITE_OK);
    sqlite3_close(handle);
  }

  void expect_refused_and_untouched(const testing::Matcher<std::string>& message) const {
    const std::string before = folder.read("a.db");
    EXPECT_THAT([&] { Store(path).add(kOnH100, right_in(1)); }, ThrowsMessage<InputError>(message));
    EXPECT_THAT([&] { open_to_write(path); }, ThrowsMessage<InputError>(message));
    EXPECT_EQ(folder.read("a.db"), before);
    EXPECT_THAT(folder.names(), ElementsAre("a.db"));
  }

  ScratchFolder folder;
  std::filesystem::path path = folder.path() / "a.db";
};

TEST_F(StoreTest, ReadingCreatesNoFile) {
  const Store store(path);
  EXPECT_THAT(store.subjects(), IsEmpty());
  EXPECT_THAT(store.winners(kOnH100), IsEmpty());
  EXPECT_EQ(store.counts(kOnH100).trials, 0);
  EXPECT_THAT(folder.names(), IsEmpty());
}

TEST_F(StoreTest, ATrialComesBackWholeWhateverItsTextHolds) {
  using namespace std::string_literals;
  const Subject subject{"it's \0 \"odd\""s, "'); DROP TABLE trials; --", "sm_90", "Kärtchen"};
  const Trial trial{.status = Status::kWrong,
                    .message = "C[3] is ? instead of 100%",
                    .size_range = "1..8",
                    .sizes = "8",
                    .source_hash = 0xFEDCBA9876543210,
                    .intrinsics = {"tma_load", "wgmma"},
                    .decisions = {{"tile", "64"}, {"store", "a \"b\""}},
                    .trace = R"({"steps":[]})"};
  Store(path).add(subject, trial);

  const Store store(path);
  ASSERT_EQ(store.subjects().size(), 1);
  EXPECT_EQ(store.subjects()[0].canonical, subject.canonical);
  EXPECT_EQ(store.subjects()[0].workload, subject.workload);
  const Trial back = store.trials(subject).at(0);
  const auto fields = [](const Trial& t) {
    return std::tie(t.status, t.message, t.size_range, t.sizes, t.source_hash, t.intrinsics,
                    t.decisions, t.trace);
  };
  EXPECT_EQ(fields(back), fields(trial));
  EXPECT_FALSE(back.time);
  EXPECT_THAT(folder.names(), ElementsAre("a.db"));
}

TEST_F(StoreTest, WithOnlyFailedRecordsTheLookUpMisses) {
  Store store(path);
  for (const Status status : {Status::kWrong, Status::kFaulted, Status::kTimedOut}) {
    store.crown(store.add(kOnH100, {.status = status}), {1, 0});
  }
  EXPECT_THAT(store.winners(kOnH100), IsEmpty());
  EXPECT_EQ(store.counts(kOnH100).failed, 3);
}

TEST_F(StoreTest, TheFastestTrialWinsUntilARaceSaysOtherwise) {
  Store store(path);
  const TrialId slower = store.add(kOnH100, right_in(105));
  store.add(kOnH100, right_in(100));
  store.add(kOnH100, right_in(300));
  EXPECT_THAT(times_of(store.winners(kOnH100)), ElementsAre(100));

  store.crown(slower, {110, 0});
  store.add(kOnH100, right_in(104));  // Perhaps only a cooler card.
  EXPECT_EQ(store.winners(kOnH100).at(0).trial.id, slower);
  store.add(kOnH100, right_in(60));
  EXPECT_THAT(times_of(store.winners(kOnH100)), ElementsAre(60));
}

TEST_F(StoreTest, ADisqualifiedWinnerYieldsToTheNextBest) {
  Store store(path);
  const TrialId second = store.add(kOnH100, right_in(20));
  store.disqualify(store.add(kOnH100, right_in(10)), Status::kWrong, "a race");
  EXPECT_THAT(times_of(store.winners(kOnH100)), ElementsAre(20));
  store.disqualify(second, Status::kFaulted, "a fault");
  EXPECT_THAT(store.winners(kOnH100), IsEmpty());
}

TEST_F(StoreTest, EachCardHasItsOwnRecords) {
  Store store(path);
  store.add(kOnH100, right_in(100));
  store.add(kOnH200, right_in(80));
  store.add({"canonical", "workload", "sm_80", "A100"}, right_in(1));
  store.add({"another", "workload", "sm_90", "H200"}, right_in(2));
  EXPECT_THAT(times_of(store.winners(kOnH100)), ElementsAre(100));
  EXPECT_THAT(times_of(store.winners(kOnH200)), ElementsAre(80));
}

TEST_F(StoreTest, KeepsPiecesUntilTheyAreReplacedOrOneFails) {
  Store store(path);
  Piece small{right_in(5), 1, {{1, 8}, {17, 24}}, 32, ~0ULL, {3, 24}, {7.5, 0.25}};
  Piece large{right_in(50), 1, {{9, 16}, {25, 99}}, 99, 2, {3, 99}};
  small.trial.id = store.add(kOnH100, small.trial);
  large.trial.id = store.add(kOnH100, large.trial);
  store.set_pieces(kOnH100, {large});
  store.set_pieces(kOnH100, {small, large});

  const std::vector<Piece> read = Store(path).pieces(kOnH100);
  ASSERT_EQ(read.size(), 2);
  const auto fields = [](const Piece& piece) {
    return std::tuple(piece.trial.id, piece.axis, piece.serves, piece.reach, piece.source_hash,
                      piece.sizes, piece.time.microseconds, piece.time.spread);
  };
  EXPECT_TRUE(fields(read[0]) == fields(small));
  EXPECT_THAT(store.pieces(kOnH200), IsEmpty());
  store.disqualify(small.trial.id, Status::kWrong, "a race");
  EXPECT_THAT(store.pieces(kOnH100), IsEmpty());
}

TEST_F(StoreTest, RefusesPiecesWhoseTrialAnotherProcessHasPruned) {
  Store store(path);
  Piece piece{right_in(5), 0, {{1, 8}}, 8};
  store.add(kOnH100, right_in(1));
  piece.trial.id = store.add(kOnH100, piece.trial);
  Store(path).prune(std::array{kOnH100});
  EXPECT_NE(store.add(kOnH100, right_in(7)), piece.trial.id);
  EXPECT_THAT([&] { store.set_pieces(kOnH100, {piece}); },
              ThrowsMessage<Error>(HasSubstr("pruned")));
}

TEST_F(StoreTest, KeepsTheLatestBaselineOfEachKind) {
  Store store(path);
  store.set_baseline(kOnH100, {Baseline::Kind::kVendor, "", "old", {5, 0}});
  store.set_baseline(kOnH100, {Baseline::Kind::kVendor, "", "new", {7, 0}});
  EXPECT_EQ(store.baseline(kOnH100, Baseline::Kind::kVendor, "").value_or(Baseline{}).name, "new");
  EXPECT_FALSE(store.baseline(kOnH100, Baseline::Kind::kDefaultSchedule, ""));
}

TEST_F(StoreTest, AReaderSeesAFileThatIsCreatedLaterAndLeavesItAsItIs) {
  const Store reader(path);
  Store(path).add(kOnH100, right_in(3));
  const std::string before = folder.read("a.db");
  EXPECT_THAT(times_of(reader.winners(kOnH100)), ElementsAre(3));
  EXPECT_EQ(folder.read("a.db"), before);
}

TEST_F(StoreTest, RefusesANewerFileNamingBothVersions) {
  Store(path).add(kOnH100, right_in(3));
  execute("PRAGMA user_version = 7");
  expect_refused_and_untouched(AllOf(HasSubstr("version 7"), HasSubstr("version 1")));
}

TEST_F(StoreTest, RefusesAnotherProgramsDatabase) {
  execute("CREATE TABLE notes (text)");
  expect_refused_and_untouched(HasSubstr("a.db is not a Tilewright database"));
}

TEST_F(StoreTest, RefusesTextOfAnyLength) {
  for (const size_t length : {1, 100, 5000}) {
    folder.write("a.db", std::string(length, 'x'));
    expect_refused_and_untouched(HasSubstr("a.db is not a Tilewright database"));
  }
}

TEST_F(StoreTest, RefusesAFileThatIsCutShort) {
  Store(path).add(kOnH100, right_in(3));
  folder.write("a.db", folder.read("a.db").substr(0, 6000));
  expect_refused_and_untouched(HasSubstr("a.db is damaged"));
}

TEST_F(StoreTest, RefusesAFileThatHasLostATable) {
  Store(path).add(kOnH100, right_in(3));
  execute("DROP TABLE winners");
  expect_refused_and_untouched(HasSubstr("a.db is damaged"));
}

TEST_F(StoreTest, RefusesAFileThatHasLostAColumn) {
  Store(path).add(kOnH100, right_in(3));
  execute("ALTER TABLE winners RENAME COLUMN raced TO other");
  const std::string before = folder.read("a.db");
  EXPECT_THAT([&] { Store(path).add(kOnH100, right_in(2)); },
              ThrowsMessage<InputError>(HasSubstr("a.db is damaged: no such column")));
  EXPECT_EQ(folder.read("a.db"), before);
}

TEST_F(StoreTest, RefusesAFolderAndAFileInAMissingOne) {
  EXPECT_THAT([&] { Store{folder.path()}; },
              ThrowsMessage<InputError>(HasSubstr("not a Tilewright database")));
  EXPECT_THAT([&] { Store(folder.path() / "no" / "a.db").prepare_to_write(); },
              ThrowsMessage<InputError>(HasSubstr("cannot open the database")));
}

/// Adds trials in a new process, and writes each one's hash to `finished` once it is stored.
pid_t start_tuner(const std::filesystem::path& file, std::uint64_t first, std::uint64_t count,
                  int finished) {
  const pid_t child = fork();
  if (child != 0) return child;
  try {
    Store store(file);
    for (std::uint64_t hash = first; hash < first + count; ++hash) {
      Trial trial = right_in(static_cast<double>(hash));
      trial.source_hash = hash;
      store.add(kOnH100, trial);
      if (write(finished, &hash, sizeof(hash)) != sizeof(hash)) _exit(1);
    }
  } catch (const Error&) {
    _exit(1);
  }
  _exit(0);
}

TEST_F(StoreTest, FourTunersLoseNoFinishedRecordThoughOneIsKilled) {
  constexpr std::uint64_t kEach = 20;
  constexpr std::uint64_t kFirstOfVictim = 1000;
  std::array<int, 2> ends{};
  ASSERT_EQ(pipe(ends.data()), 0);
  const pid_t victim = start_tuner(path, kFirstOfVictim, 1'000'000, ends[1]);
  const std::array others{start_tuner(path, 100, kEach, ends[1]),
                          start_tuner(path, 200, kEach, ends[1]),
                          start_tuner(path, 300, kEach, ends[1])};
  close(ends[1]);
  std::set<std::uint64_t> finished;
  for (std::uint64_t hash = 0; ::read(ends[0], &hash, sizeof(hash)) == sizeof(hash);) {
    finished.insert(hash);
    if (hash == kFirstOfVictim + 5) kill(victim, SIGKILL);
  }
  close(ends[0]);
  int status = 0;
  waitpid(victim, &status, 0);
  EXPECT_TRUE(WIFSIGNALED(status));
  for (const pid_t other : others) {
    waitpid(other, &status, 0);
    EXPECT_EQ(status, 0);
  }

  const Store store(path);
  std::set<std::uint64_t> stored;
  for (const Trial& trial : store.trials(kOnH100)) stored.insert(trial.source_hash);
  EXPECT_GT(finished.size(), 3 * kEach);
  EXPECT_THAT(stored, testing::IsSupersetOf(finished));
  EXPECT_EQ(store.subjects().size(), 1);
  EXPECT_THAT(times_of(store.winners(kOnH100)), ElementsAre(100));
}

}  // namespace
}  // namespace tilewright
