#include <gmock/gmock.h>

#include <array>
#include <ranges>

#include "database/record_lines.h"
#include "database/store.h"
#include "tests/database/samples.h"
#include "tests/support/scratch_folder.h"

namespace tilewright {
namespace {

using testing::ElementsAre;

std::vector<std::string> lines_of(const RecordSet& record_set) {
  std::vector<std::string> lines;
  write_records(record_set, [&](const std::string& line) { lines.push_back(line); });
  return lines;
}

class Upkeep : public testing::Test {
 protected:
  /// Gives `theirs` a record of every kind.
  Upkeep() {
    Piece piece{right_in(30), 1, {{1, 8}, {17, 24}}, 32, ~0ULL, {3, 24}, {7.5, 0.25}};
    piece.trial.source_hash = 30;
    piece.trial.id = theirs.add(kOnH100, piece.trial);
    theirs.set_pieces(kOnH100, {piece});
    theirs.add(kOnH100, {.status = Status::kFaulted, .message = "a \"b\"\n\u00a0", .trace = "{}"});
    theirs.add(kOnH100, right_in(19.5));
    winner = theirs.add(kOnH100, right_in(0.1 + 20));
    theirs.crown(winner, {21, 0.5});
    theirs.set_baseline(kOnH100, {Baseline::Kind::kVendor, "3,24", "BLAS", {25, 0}, {{~1ULL, 22}}});
    theirs.add_search(kOnH100, {1.5, 900, "converged", {1e15, 3e12}, {{"it spills", 4}}});
  }

  int64_t copy_to_ours() { return ours.absorb(std::array{theirs.record_set(kOnH100)}).at(0); }

  ScratchFolder folder;
  Store ours{folder.path() / "ours.db"};
  Store theirs{folder.path() / "theirs.db"};
  TrialId winner{};
};

TEST_F(Upkeep, EveryRecordSurvivesItsLinesInAnyOrderAndNumber) {
  const std::vector<std::string> lines = lines_of(theirs.record_set(kOnH100));
  ASSERT_EQ(lines.size(), 8);
  RecordReader reader;
  for (const std::string& line : lines) reader.read(line);
  for (const std::string& line : std::views::reverse(lines)) reader.read(line);
  std::vector<RecordSet> read = std::move(reader).finish();
  read.at(0).subject.canonical = kOnH100.canonical;
  EXPECT_THAT(ours.absorb(read), ElementsAre(4));
  EXPECT_EQ(lines_of(ours.record_set(kOnH100)), lines);
}

TEST_F(Upkeep, AbsorbingTwiceLeavesEveryByte) {
  ours.add(kOnH100, right_in(50));
  EXPECT_EQ(copy_to_ours(), 4);
  const std::string once = folder.read("ours.db");
  EXPECT_EQ(copy_to_ours(), 0);
  EXPECT_TRUE(folder.read("ours.db") == once);
}

TEST_F(Upkeep, TheBetterWinnerStaysWhicheverWayTheyAreMerged) {
  ours.crown(ours.add(kOnH100, right_in(23)), {20.5, 0});
  const RecordSet before = ours.record_set(kOnH100);
  copy_to_ours();
  theirs.absorb(std::array{before});
  // Neither race's winner yields to the lone timing of 19.5.
  EXPECT_THAT(times_of(ours.winners(kOnH100)), ElementsAre(20.5));
  EXPECT_THAT(times_of(theirs.winners(kOnH100)), ElementsAre(20.5));
}

TEST_F(Upkeep, AnOldCopyUndoesNoLaterRaceBaselineOrSharing) {
  RecordSet old = theirs.record_set(kOnH100);
  old.pieces.at(0).finished = old.baselines.at(0).finished = "2020-01-01T00:00:00.000Z";
  Piece piece{right_in(22), 0, {{1, 24}}, 24};
  piece.trial.id = theirs.add(kOnH100, piece.trial);
  theirs.crown(piece.trial.id, {22, 0});
  theirs.set_pieces(kOnH100, {piece});
  theirs.set_baseline(kOnH100, {Baseline::Kind::kVendor, "3,24", "BLAS 2", {26, 0}});
  const std::vector<std::string> before = lines_of(theirs.record_set(kOnH100));
  theirs.absorb(std::array{old});
  EXPECT_EQ(lines_of(theirs.record_set(kOnH100)), before);

  ours.absorb(std::array{old});
  copy_to_ours();
  EXPECT_EQ(ours.pieces(kOnH100).at(0).reach, 24);
  EXPECT_EQ(ours.baselines(kOnH100).at(0).name, "BLAS 2");
}

TEST_F(Upkeep, AFailureTravelsAndAnOldCopyDoesNotUndoIt) {
  const RecordSet old = theirs.record_set(kOnH100);
  copy_to_ours();
  theirs.disqualify(winner, Status::kWrong, "a data race");
  copy_to_ours();
  ours.absorb(std::array{old});
  EXPECT_THAT(times_of(ours.winners(kOnH100)), ElementsAre(19.5));
  EXPECT_EQ(ours.counts(kOnH100).failed, 2);
}

TEST_F(Upkeep, PruningKeepsWinnersPiecesAndTheirBinaries) {
  theirs.add(kOnH200, {.status = Status::kWrong, .trace = std::string(100'000, ' ')});
  theirs.add_binary(kOnH100, {"of the piece", "image", "", ~0ULL});
  theirs.add_binary(kOnH100, {"of a loser", "image", "", 77});
  const auto bytes = std::filesystem::file_size(theirs.path());

  EXPECT_THAT(theirs.prune(theirs.subjects()), ElementsAre(2, 1));
  theirs.compact();
  EXPECT_THAT(times_of(theirs.winners(kOnH100)), ElementsAre(21));
  EXPECT_EQ(theirs.pieces(kOnH100).size(), 1);
  EXPECT_EQ(theirs.baselines(kOnH100).size(), 1);
  EXPECT_EQ(theirs.subjects().size(), 1);
  EXPECT_TRUE(theirs.binary("of the piece"));
  EXPECT_FALSE(theirs.binary("of a loser"));
  EXPECT_LT(std::filesystem::file_size(theirs.path()), bytes - 90'000);
}

}  // namespace
}  // namespace tilewright
