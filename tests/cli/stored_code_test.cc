// Which of a database's machine code is run.

#include "database/store.h"
#include "frontend/npy.h"
#include "ir/target.h"
#include "runtime/compile.h"
#include "tests/cli/cli.h"
#include "tests/support/scoped_variable.h"
#include "tests/support/tensors.h"

namespace tilewright {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

/// `tilewright.db` has the winner of a small product, which this user has tuned.
class StoredCode : public Cli {
 protected:
  void SetUp() override {
    write_npy(folder.path() / "a.npy", tensor_of(f32, {1, 2}, {1, 2}));
    write_npy(folder.path() / "b.npy", tensor_of(f32, {2, 1}, {10, 100}));
    output_of("tune --sample 1 " + product);
  }

  /// Gives the product's one element, which should be 210, and keeps the log.
  double result(const std::string& flags = "") {
    const Finished finished = run("run " + product + flags + " --in A=a.npy B=b.npy --out C=c.npy");
    EXPECT_EQ(finished.exit, 0) << finished.err;
    log = finished.err;
    return numbers_in(read_npy(folder.path() / "c.npy", f32)).at(0);
  }

  std::string column(const std::string& name) const {
    const sql::Connection file(path, sql::Connection::Mode::kRead);
    sql::Rows rows = file.query("SELECT " + name + " FROM binaries");
    return rows.next() ? rows.text(0) : "";
  }

  void set_image(const std::string& image) const {
    sql::Connection(path, sql::Connection::Mode::kWriteOrCreate)
        .execute("UPDATE binaries SET image = ?", {sql::Blob{image}});
  }

  /// Has somebody else seal code that gives 7 in the place of the winner's.
  void store_another_users_code() const {
    const ScratchFolder their_home;
    const ScopedVariable theirs("XDG_STATE_HOME", their_home.path().c_str());
    Store store(path);
    StoredBinary binary = store.binary(column("recipe")).value();
    binary.image =
        compile_c("void tilewright_run(float** arrays) { *arrays[2] = 7; }", kPortable).image;
    store.add_binary(store.subjects().at(0), binary);
  }

  ScratchFolder home;
  ScopedVariable state{"XDG_STATE_HOME", home.path().c_str()};
  std::filesystem::path path = folder.path() / "tilewright.db";
  std::string product = "matmul m=1 n=1 k=2 dtype=f32";
  std::string log;
};

TEST_F(StoredCode, AFlippedBitIsNoticedAndTuningMendsIt) {
  std::string image = column("image");
  image[1] ^= 1;
  set_image(image);
  for (const char* flags : {"", " --db tilewright.db"}) {
    EXPECT_EQ(result(flags), 210);
    EXPECT_THAT(log, HasSubstr("is damaged"));
  }
  const Finished audit = run("replay");
  EXPECT_EQ(audit.exit, 0);
  EXPECT_THAT(audit.err, HasSubstr("is damaged"));
  {
    const ScopedVariable compiler("CC", "no-such-compiler");
    expect_bad_input("run --db tilewright.db " + product, "is damaged");
  }

  output_of("tune --trials 1 " + product);
  const ScopedVariable compiler("CC", "no-such-compiler");
  EXPECT_EQ(result(), 210);
  EXPECT_THAT(log, Not(HasSubstr("compiled anew")));
}

TEST_F(StoredCode, AnotherUsersRunsOnlyWhereTheFileIsNamedAndReplayChecksIt) {
  store_another_users_code();
  EXPECT_EQ(result(), 210);
  EXPECT_THAT(log, HasSubstr("not from this user's tuning"));
  EXPECT_EQ(run("replay").exit, 0);
  {
    const ScopedVariable compiler("CC", "no-such-compiler");
    expect_bad_input("run " + product, "--db");
  }

  EXPECT_EQ(result(" --db tilewright.db"), 7);
  const Finished audit = run("replay --db tilewright.db");
  EXPECT_EQ(audit.exit, 1);
  EXPECT_THAT(audit.out, HasSubstr("wrong"));
}

TEST_F(StoredCode, TuningNeverSignsAnotherUsers) {
  store_another_users_code();
  output_of("tune --sample 1 --db tilewright.db " + product);
  const ScopedVariable compiler("CC", "no-such-compiler");
  EXPECT_EQ(result(), 210);
}

}  // namespace
}  // namespace tilewright
