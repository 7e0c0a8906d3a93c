#include "search/records/binaries.h"

#include <gmock/gmock.h>

#include <atomic>

#include "search/api/load.h"
#include "search/api/search.h"
#include "search/records/queries.h"
#include "tests/search/toy_space.h"
#include "tests/support/scoped_variable.h"
#include "tests/support/scratch_folder.h"

namespace tilewright {
namespace {

class StoredBinaries : public ::testing::Test {
 protected:
  StoredBinaries() {
    space.compile = [this](Candidate& candidate) {
      ++compilations;
      candidate.binary.image = std::string("\0code of ", 9) + candidate.source;
    };
  }

  /// How many kernels a new process would compile to load the winner.
  int compiled_by_load() {
    compilations = 0;
    const Loaded loaded = load_best(space, Store(store.path()));
    EXPECT_EQ(loaded.origin, Origin::kTuned);
    EXPECT_EQ(loaded.largest().binary.image.substr(9), loaded.largest().source);
    return compilations;
  }

  int64_t rows() const {
    const sql::Connection file(store.path(), sql::Connection::Mode::kRead);
    return file.integer("SELECT count(*) FROM binaries").value_or(-1);
  }

  ScratchFolder folder;
  Store store{folder.path() / "a.db"};
  DesignSpace space = toy_space();
  ToyCard card;
  std::atomic<int> compilations = 0;
};

TEST_F(StoredBinaries, OnlyTheWinnersIsKeptAndLoadingCompilesNothing) {
  const auto best_after = [&](int64_t trials) {
    return search(space, store, card, {.trials = trials}, 1).best.value().trial.id;
  };
  const TrialId first = best_after(1);
  EXPECT_EQ(compiled_by_load(), 0);
  ASSERT_NE(best_after(60), first);
  EXPECT_EQ(compiled_by_load(), 0);
  EXPECT_EQ(rows(), 1);
}

TEST_F(StoredBinaries, DamagedCodeAndAnotherUsersAreCompiledAnewUntilTheyAreSettled) {
  search(space, store, card, {.trials = 1}, 1);
  const auto expect_mended = [&] {
    EXPECT_EQ(compiled_by_load(), 1);
    compilations = 0;
    settle_binaries(space, store);
    EXPECT_EQ(compilations, 1);
    EXPECT_EQ(compiled_by_load(), 0);
    EXPECT_EQ(rows(), 1);
  };
  for (const char* damage : {"ptx = 'x'", "recipe = 'x'", "key = 1", "image = substr(image, 2)"}) {
    sql::Connection(store.path(), sql::Connection::Mode::kWriteOrCreate)
        .execute(fmt::format("UPDATE binaries SET {}", damage));
    expect_mended();
  }
  const ScopedVariable another_user("XDG_STATE_HOME", folder.path().c_str());
  expect_mended();
}

TEST_F(StoredBinaries, OtherSourceOrOtherFlagsAreCompiledAnewUntilTheNextSearch) {
  search(space, store, card, {.trials = 3}, 1);
  const auto lower = space.lower;
  for (const bool changes_source : {true, false}) {
    space.lower = [=](Schedule schedule) {
      Candidate candidate = lower(std::move(schedule));
      candidate.source += "// A later printer.";
      if (!changes_source) candidate.plan.arch = 80;
      return candidate;
    };
    EXPECT_EQ(compiled_by_load(), 1);
    search(space, store, card, {.trials = 1}, 1);
    EXPECT_EQ(compiled_by_load(), 0);
    EXPECT_EQ(rows(), 1);
  }
}

}  // namespace
}  // namespace tilewright
