#include "search/measure/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <system_error>
#include <utility>

namespace tilewright {
namespace {

/// Returns zero, or the number of an error.
int spawn(pid_t& id, std::string executable, int input) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_adddup2(&files, input, STDIN_FILENO);
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);

  const std::array<char*, 2> words{executable.data(), nullptr};
  const int error = posix_spawn(&id, words[0], &files, &attributes, words.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  return error;
}

}  // namespace

std::filesystem::path find_worker() {
  const char* named = std::getenv("TILEWRIGHT_WORKER");
  if (named != nullptr && *named != '\0') return named;
  const std::filesystem::path built = TILEWRIGHT_BUILT_WORKER;
  std::error_code error;
  const std::filesystem::path beside =
      std::filesystem::read_symlink("/proc/self/exe", error).parent_path() / built.filename();
  return !error && std::filesystem::exists(beside, error) ? beside : built;
}

Process::Process(const std::filesystem::path& executable) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    fail<Error>("cannot open a socket to the worker: {}", std::system_category().message(errno));
  }
  const Channel theirs(ends[1]);
  channel_ = std::make_unique<Channel>(ends[0]);
  if (const int error = spawn(id_, executable, theirs.socket()); error != 0) {
    fail<Error>("cannot start the worker {}: {}; set TILEWRIGHT_WORKER to its path",
                executable.string(), std::system_category().message(error));
  }
}

Process::~Process() { stop(); }

std::optional<std::string> Process::stop() {
  if (id_ == 0) return std::nullopt;
  const pid_t id = std::exchange(id_, 0);
  kill(id, SIGKILL);
  int status = 0;
  while (waitpid(id, &status, 0) < 0) {
    if (errno != EINTR) return std::nullopt;  // The application reaps its children itself.
  }
  if (WIFEXITED(status)) return fmt::format("exited with status {}", WEXITSTATUS(status));
  if (WTERMSIG(status) != SIGKILL) return fmt::format("died of signal {}", WTERMSIG(status));
  return std::nullopt;
}

}  // namespace tilewright
