#include "database/seal.h"

#include <gmock/gmock.h>

#include "database/store.h"
#include "tests/database/samples.h"
#include "tests/support/scoped_variable.h"
#include "tests/support/scratch_folder.h"

namespace tilewright {
namespace {

class Seal : public testing::Test {
 protected:
  static StoredBinary sealed() {
    StoredBinary binary{"recipe", "image", "ptx"};
    binary.image = sealed_image(binary);
    return binary;
  }

  ScratchFolder home;
  ScopedVariable state{"XDG_STATE_HOME", home.path().c_str()};
  std::filesystem::path key = home.path() / "tilewright/key";
};

TEST_F(Seal, ShowsEveryFlippedBitAndCodeThatHasNone) {
  StoredBinary binary = sealed();
  EXPECT_EQ(unsealed(binary).provenance, Provenance::kOwn);
  EXPECT_EQ(unsealed(binary).image, "image");
  for (std::string* bytes : {&binary.recipe, &binary.image, &binary.ptx}) {
    for (char& byte : *bytes) {
      for (int bit = 0; bit < 8; ++bit) {
        byte ^= 1 << bit;
        ASSERT_EQ(unsealed(binary).provenance, Provenance::kDamaged);
        byte ^= 1 << bit;
      }
    }
  }
  for (const size_t bytes : {0, 64, 1000}) {
    EXPECT_EQ(unsealed({"recipe", std::string(bytes, 'x')}).provenance, Provenance::kDamaged);
  }
}

TEST_F(Seal, IsForeignUnderAnotherKeyAndReadingMakesNone) {
  const StoredBinary binary = sealed();
  std::filesystem::remove_all(key.parent_path());
  EXPECT_EQ(unsealed(binary).provenance, Provenance::kForeign);
  EXPECT_THAT(home.names(), testing::IsEmpty());
  EXPECT_EQ(unsealed(sealed()).provenance, Provenance::kOwn);
  EXPECT_EQ(unsealed(binary).provenance, Provenance::kForeign);
}

TEST_F(Seal, AKeyThatOthersCanReadSignsNothing) {
  using std::filesystem::perms;
  const StoredBinary binary = sealed();
  EXPECT_EQ(std::filesystem::status(key).permissions(), perms::owner_read | perms::owner_write);
  std::filesystem::permissions(key, perms{0644});  // As in a checkout.
  EXPECT_EQ(unsealed(binary).provenance, Provenance::kForeign);
}

TEST_F(Seal, WithNoHomeAProcessStillKnowsItsOwn) {
  const ScopedVariable relative("XDG_STATE_HOME", std::filesystem::relative(home.path()).c_str());
  const ScopedVariable unwritable("HOME", "/dev/null");
  EXPECT_EQ(unsealed(sealed()).provenance, Provenance::kOwn);
  EXPECT_THAT(home.names(), testing::IsEmpty());
}

TEST_F(Seal, AStoreGivesTheSoundestOfTwoSubjectsCopies) {
  Store store(home.path() / "a.db");
  store.add_binary(kOnH100, {"recipe", "image"});
  store.add_binary(kOnH200, {"recipe", "image"});
  sql::Connection(store.path(), sql::Connection::Mode::kWriteOrCreate)
      .execute("UPDATE binaries SET ptx = 'changed' WHERE subject = 2");
  EXPECT_EQ(store.binary("recipe").value().provenance, Provenance::kOwn);
}

}  // namespace
}  // namespace tilewright
