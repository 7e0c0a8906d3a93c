// A writer that is killed, a disk that is full, and a file that may not be written.

#include <gmock/gmock.h>
#include <sqlite3.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "database/store.h"
#include "support/file.h"
#include "support/termination.h"
#include "tests/database/samples.h"
#include "tests/support/scratch_folder.h"

namespace tilewright {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

/// While it lives, SQLite's writes succeed so many times, and each later one meets `trouble`.
class FailingDisk {
 public:
  FailingDisk(int good_writes, ssize_t (*trouble)()) {
    state() = {good_writes, trouble};
    int replaced = 0;
    for (const char* name : {"pwrite", "pwrite64"}) {
      if (files()->xGetSystemCall(files(), name) == nullptr) continue;
      files()->xSetSystemCall(files(), name, reinterpret_cast<sqlite3_syscall_ptr>(write_at));
      ++replaced;
    }
    ensure(replaced > 0, "SQLite writes with pwrite");
  }
  FailingDisk(const FailingDisk&) = delete;
  FailingDisk& operator=(const FailingDisk&) = delete;
  ~FailingDisk() { files()->xSetSystemCall(files(), nullptr, nullptr); }

  static ssize_t be_full() {
    errno = ENOSPC;
    return -1;
  }
  static ssize_t kill_writer() { return std::raise(SIGKILL); }

 private:
  struct State {
    int good_writes = 0;
    ssize_t (*trouble)() = nullptr;
  };

  static State& state() {
    static State held;
    return held;
  }
  static sqlite3_vfs* files() { return sqlite3_vfs_find(nullptr); }
  static ssize_t write_at(int file, const void* bytes, size_t count, off_t offset) {
    return state().good_writes-- > 0 ? pwrite(file, bytes, count, offset) : state().trouble();
  }
};

/// Runs `work` in a new process, and gives its status as `waitpid` does.
int status_of_child(const std::function<void()>& work) {
  const pid_t child = fork();
  if (child == 0) {
    work();
    _exit(testing::Test::HasFailure() ? 1 : 0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return status;
}

class Hardship : public testing::Test {
 protected:
  Hardship() {
    Store(path).add(kOnH100, right_in(3));
    before = folder.read("a.db");
    large.trace = std::string(20'000, ' ');
  }

  /// Any reader first undoes what a writer has left half done.
  void expect_as_before() const {
    EXPECT_THAT(times_of(Store(path).winners(kOnH100)), ElementsAre(3));
    EXPECT_TRUE(folder.read("a.db") == before);
  }

  ScratchFolder folder;
  std::filesystem::path path = folder.path() / "a.db";
  std::string before;
  Trial large = right_in(2);
};

TEST_F(Hardship, AWriterThatIsKilledAtAnyWriteLosesOnlyTheTrialInHand) {
  int good_writes = 0;
  const auto add = [&] {
    Store store(path);
    store.prepare_to_write();
    const FailingDisk disk(good_writes, FailingDisk::kill_writer);
    store.add(kOnH100, large);
  };
  for (; WIFSIGNALED(status_of_child(add)); ++good_writes) expect_as_before();
  EXPECT_GT(good_writes, 10);
  EXPECT_THAT(times_of(Store(path).winners(kOnH100)), ElementsAre(2));
  EXPECT_THAT(folder.names(), ElementsAre("a.db"));
}

TEST_F(Hardship, ADiskThatFillsAtAnyWriteIsNamedAndLosesNothing) {
  large.stamp = Stamp{1};
  const std::array record_sets{RecordSet{kOnH200, {right_in(9)}}, RecordSet{kOnH100, {large}}};
  Store store(path);
  int good_writes = 0;
  for (;; ++good_writes) {
    try {
      const FailingDisk disk(good_writes, FailingDisk::be_full);
      store.absorb(record_sets);
      break;
    } catch (const Error& error) {
      ASSERT_THAT(error.what(), HasSubstr("a.db: the disk is full"));
    }
    expect_as_before();
  }
  EXPECT_GT(good_writes, 10);
  EXPECT_EQ(store.counts(kOnH100).trials, 2);
}

/// Beyond that size, no file of this process can grow, as on a full disk.
void limit_file_size(rlim_t bytes) {
  std::signal(SIGXFSZ, SIG_IGN);
  const rlimit limit{bytes, bytes};
  setrlimit(RLIMIT_FSIZE, &limit);
}

TEST_F(Hardship, AnImportThatOutgrowsTheCacheAndTheDiskLeavesNoJournal) {
  RecordSet record_set{kOnH100};
  for (std::uint64_t i = 1; i <= 200; ++i) record_set.trials.emplace_back(large).stamp = Stamp{i};
  const int status = status_of_child([&] {
    limit_file_size(2 * before.size());
    EXPECT_THAT([&] { Store(path).absorb({&record_set, 1}); },
                ThrowsMessage<Error>(HasSubstr("what it held before is intact")));
  });
  EXPECT_EQ(status, 0);
  EXPECT_THAT(folder.names(), ElementsAre("a.db"));
  EXPECT_TRUE(folder.read("a.db") == before);
}

TEST_F(Hardship, ASignalRollsATransactionBackAndRemovesADraft) {
  const auto in_transaction = [&](int signal) {
    const DeferredTermination deferred;
    const sql::Connection file(path, sql::Connection::Mode::kWriteOrCreate);
    const sql::Transaction transaction(file);
    file.execute("DELETE FROM winners");
    std::raise(signal);
    transaction.commit();
  };
  const auto in_draft = [&](int signal) {
    replace_file(path, [&](std::ostream& file) {
      file << "half";
      std::raise(signal);
      file << "whole";
    });
  };
  for (const std::function<void(int)>& work :
       {std::function<void(int)>(in_transaction), {in_draft}}) {
    for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
      const int status = status_of_child([&] {
        std::signal(signal, SIG_DFL);
        try {
          work(signal);
        } catch (const Error&) {
          ADD_FAILURE() << "the signal has not ended the process";
        }
      });
      EXPECT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == signal) << status;
      EXPECT_THAT(folder.names(), ElementsAre("a.db"));
      EXPECT_TRUE(folder.read("a.db") == before);
    }
  }
}

TEST_F(Hardship, AFullDiskIsNamedThoughTheWriterGoesOnToChangeErrno) {
  const auto write = [](std::ostream& file) {
    file << std::string(1 << 20, 'x');
    errno = 0;
  };
  EXPECT_THAT([&] { replace_file("/dev/full", write); },
              ThrowsMessage<Error>(HasSubstr("/dev/full: the disk is full")));
}

TEST_F(Hardship, AReadOnlyFileOrFolderCanBeReadAndRefusesAWriterAtOnce) {
  using std::filesystem::perms;
  const auto expect_refusal = [&](perms of_file, perms of_folder, const char* message) {
    std::filesystem::permissions(path, of_file);
    std::filesystem::permissions(folder.path(), of_folder);
    const int status = status_of_child([&] {
      constexpr uid_t kNobody = 65534;  // Root may write anything.
      ASSERT_TRUE(geteuid() != 0 || setuid(kNobody) == 0);
      Store store(path);
      EXPECT_THAT([&] { store.prepare_to_write(); }, ThrowsMessage<InputError>(HasSubstr(message)));
      EXPECT_THAT(times_of(store.winners(kOnH100)), ElementsAre(3));
    });
    std::filesystem::permissions(folder.path(), perms::owner_all);
    EXPECT_EQ(status, 0) << message;
    expect_as_before();
    EXPECT_THAT(folder.names(), ElementsAre("a.db"));
  };
  expect_refusal(perms{0444}, perms{0777}, "a.db is read-only");
  expect_refusal(perms{0666}, perms{0555}, "its folder must be writable too");
}

}  // namespace
}  // namespace tilewright
