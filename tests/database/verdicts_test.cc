#include <gmock/gmock.h>

#include <set>

#include "database/store.h"
#include "support/error.h"
#include "tests/database/samples.h"
#include "tests/support/scratch_folder.h"

namespace tilewright {
namespace {

class Verdicts : public testing::Test {
 protected:
  static std::string revision_of(Store& file) { return file.revision("sm_90", "H100"); }
  std::string revision() { return revision_of(store); }
  std::string digest() const { return store.digest("sm_90", "H100"); }
  void judge(const Subject& subject, const std::string& rival, double ours) {
    store.set_verdict(subject, rival, {ours, std::nullopt, store.serving_stamps(subject)}, subject);
  }

  ScratchFolder folder;
  Store store{folder.path() / "a.db"};
};

TEST_F(Verdicts, TheLatestIsKeptForEachCardAndRival) {
  judge(kOnH100, "it's", 1);
  judge(kOnH100, "it's", 2);
  judge(kOnH100, "another", 3);
  EXPECT_EQ(store.verdict(kOnH100, "it's").value().ours, 2);
  EXPECT_EQ(store.verdict(kOnH100, "it's").value().theirs, std::nullopt);
  EXPECT_FALSE(store.verdict(kOnH200, "it's"));
  EXPECT_THAT(store.subjects(), testing::IsEmpty());
}

TEST_F(Verdicts, TheRevisionFollowsOnlyTheWinnersThatWereJudged) {
  const std::string at_first = revision();
  store.add(kOnH100, right_in(9));
  store.add(kOnH100, right_in(8));
  judge(kOnH100, "rival", 8);
  judge(kOnH200, "rival", 8);
  store.add(kOnH200, right_in(1));
  store.add(kOnH100, right_in(20));
  store.prune(store.subjects());
  store.compact();
  store.together_unrevised(kOnH100, [&] { store.add(kOnH100, right_in(7)); });
  EXPECT_EQ(revision(), at_first);
  EXPECT_TRUE(store.verdict(kOnH100, "rival"));

  Store other(folder.path() / "b.db");
  EXPECT_NE(revision_of(other), at_first);
  other.add(kOnH100, right_in(1));
  store.absorb(std::array{other.record_set(kOnH100)});
  const std::string merged = revision();
  EXPECT_NE(merged, at_first);
  judge(kOnH100, "rival", 1);
  judge(kOnH100, "another", 1);
  EXPECT_EQ(revision(), merged);
  store.add(kOnH100, right_in(0.5));
  EXPECT_THAT(revision(), testing::AllOf(testing::Ne(merged), testing::Ne(at_first)));
}

TEST_F(Verdicts, TheDigestFollowsEveryWinnerAndVerdictOfItsCard) {
  const std::string missing = digest();
  EXPECT_THAT(folder.names(), testing::IsEmpty());
  store.add(kOnH200, right_in(9));
  EXPECT_EQ(digest(), missing);
  store.add(kOnH100, right_in(9));
  const std::string tuned = digest();
  judge(kOnH100, "rival", 9);
  const std::string judged = digest();
  judge(kOnH100, "rival", 8);
  EXPECT_EQ(std::set({missing, tuned, judged, digest()}).size(), 4);
}

TEST_F(Verdicts, AFileOfTheFirstReleaseIsReadUnchangedAndKeepsItsRecordsWhenJudged) {
  std::filesystem::copy_file(TILEWRIGHT_SOURCE_DIR "/tests/fixtures/format1/tuned.db",
                             store.path());
  const std::string bytes = folder.read("a.db");
  const Subject subject = store.subjects().at(0);
  const std::string stamps = store.serving_stamps(subject);
  EXPECT_FALSE(store.verdict(subject, "rival"));
  EXPECT_NE(store.digest(subject.architecture, subject.card), digest());
  EXPECT_EQ(folder.read("a.db"), bytes);

  judge(subject, "rival", 1);
  EXPECT_EQ(Store(store.path()).verdict(subject, "rival").value().stamps, stamps);
  EXPECT_THAT(stamps, testing::Not(testing::IsEmpty()));
}

TEST_F(Verdicts, ChangesThatAreMadeTogetherAreUndoneTogether) {
  EXPECT_THROW(store.together([&] {
    store.add(kOnH100, right_in(9));
    judge(kOnH100, "rival", 9);
    throw Error("no room");
  }),
               Error);
  EXPECT_THAT(store.subjects(), testing::IsEmpty());
  EXPECT_FALSE(store.verdict(kOnH100, "rival"));
}

}  // namespace
}  // namespace tilewright
