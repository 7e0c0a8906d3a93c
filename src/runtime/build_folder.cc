#include "runtime/build_folder.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <system_error>
#include <thread>

#include "runtime/compile.h"
#include "support/deadline.h"

namespace tilewright {
namespace {

/// The guard's input ends only when our process does. It then ends its group, and removes the
/// folder, which is its argument. It is a shell since `load` compiles where there is no worker.
constexpr const char* kGuardScript =
    R"(trap '' HUP INT TERM; read -r _; kill -TERM 0; command -p rm -rf -- "$1"; kill -KILL 0)";

/// Ours, but with the compiler's own temporary files in `folder`.
std::vector<std::string> environment_in(const std::string& folder) {
  std::vector<std::string> variables{"TMPDIR=" + folder};
  for (char** variable = environ; variable != nullptr && *variable != nullptr; ++variable) {
    if (!std::string_view(*variable).starts_with("TMPDIR=")) variables.emplace_back(*variable);
  }
  return variables;
}

void reap(pid_t id) {
  while (id != 0 && waitpid(id, nullptr, 0) < 0 && errno == EINTR) {
  }
}

std::vector<char*> c_strings(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) pointers[i] = words[i].data();
  return pointers;
}

}  // namespace

int spawn(pid_t& id, Spawning what) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  if (what.input >= 0) {
    posix_spawn_file_actions_adddup2(&files, what.input, STDIN_FILENO);
  } else {
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  }
  posix_spawn_file_actions_addopen(&files, STDOUT_FILENO, what.output.c_str(), O_WRONLY | O_CREAT,
                                   0600);
  if (!what.keeps_errors) posix_spawn_file_actions_adddup2(&files, STDOUT_FILENO, STDERR_FILENO);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP);
  posix_spawnattr_setpgroup(&attributes, what.group);
  const int error = (what.searches_path ? posix_spawnp : posix_spawn)(
      &id, what.words[0].c_str(), &files, &attributes, c_strings(what.words).data(),
      what.environment ? c_strings(*what.environment).data() : environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  if (error != 0) id = 0;
  return error;
}

BuildFolder::BuildFolder() {
  const char* parent = std::getenv("TMPDIR");
  if (parent == nullptr || *parent == '\0') parent = "/tmp";
  std::string name = std::filesystem::absolute(parent) / "tilewright-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) {
    fail<Error>("cannot make a folder in {} to compile in: {}", parent,
                std::system_category().message(errno));
  }
  path_ = name;
  start_guard();
}

void BuildFolder::start_guard() {
  std::array<int, 2> ends{};
  int error = pipe2(ends.data(), O_CLOEXEC) == 0 ? 0 : errno;
  if (error == 0) {
    error = spawn(guard_, {.words = {"/bin/sh", "-c", kGuardScript, "sh", path_},
                           .environment = std::vector<std::string>(),
                           .input = ends[0]});
    close(ends[0]);
    lifeline_ = ends[1];
    if (error == 0) return;
    close(lifeline_);
  }
  rmdir(path_.c_str());
  fail<NoCompiler>("cannot run /bin/sh, which cleans up after the C compiler: {}",
                   std::system_category().message(error));
}

BuildFolder::~BuildFolder() {
  // Once the compiler has ended, the folder goes before its guard. One that runs must be ended
  // first.
  std::error_code ignored;
  if (compiler_ == 0) std::filesystem::remove_all(path_, ignored);
  kill(-guard_, SIGKILL);
  reap(compiler_);
  reap(guard_);
  close(lifeline_);
  if (compiler_ != 0) std::filesystem::remove_all(path_, ignored);
}

bool BuildFolder::run_compiler(const std::vector<std::string>& words) {
  const int error = spawn(compiler_, {.words = words,
                                      .environment = environment_in(path_),
                                      .output = log(),
                                      .group = guard_,
                                      .searches_path = true});
  if (error != 0) {
    fail<NoCompiler>("cannot run the C compiler '{}': {}; install GCC or Clang, or set CC to one",
                     words[0], std::system_category().message(error));
  }
  // If the application reaps its children itself, only the output tells.
  int status = 0;
  while (waitpid(compiler_, &status, WNOHANG) == 0) {
    check_deadline();
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
  compiler_ = 0;
  return status == 0;
}

}  // namespace tilewright
