#include "search/measure/process.h"

#include <sys/socket.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <fstream>
#include <sstream>
#include <system_error>
#include <utility>

#include "runtime/build_folder.h"
#include "runtime/nvrtc_library.h"
#include "runtime/processor.h"

namespace tilewright {
namespace {

/// The folder of the file that holds this code: the shared library, or a program. The kernel's
/// record is absolute, unlike the loader's, which a change of the working folder may have outdated.
std::filesystem::path own_folder() {
  const auto here = reinterpret_cast<std::uintptr_t>(&own_folder);
  std::ifstream mappings("/proc/self/maps");
  for (std::string line; std::getline(mappings, line);) {
    std::uintptr_t begin = 0;
    std::uintptr_t end = 0;
    char dash = 0;
    std::istringstream(line) >> std::hex >> begin >> dash >> end;
    const size_t file = line.find('/');
    if (begin <= here && here < end && file != std::string::npos) {
      return std::filesystem::path(line.substr(file)).parent_path();
    }
  }
  fail<Error>("cannot tell where Tilewright is; set TILEWRIGHT_WORKER to the worker's path");
}

}  // namespace

std::filesystem::path find_worker() {
  const char* named = std::getenv("TILEWRIGHT_WORKER");
  if (named != nullptr && *named != '\0') return named;
  constexpr std::string_view kName = "tilewright-worker";
  const std::filesystem::path own = own_folder();
  for (const char* way : {".", TILEWRIGHT_LIB_TO_WORKER, TILEWRIGHT_BIN_TO_WORKER}) {
    std::error_code error;
    std::filesystem::path worker = (own / way / kName).lexically_normal();
    if (std::filesystem::exists(worker, error)) return worker;
  }
  return own / kName;
}

Process::Process(const std::filesystem::path& executable) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    fail<Error>("cannot open a socket to the worker: {}", std::system_category().message(errno));
  }
  const Channel theirs(ends[1]);
  channel_ = std::make_unique<Channel>(ends[0]);
  Spawning worker{.words = {executable}, .input = theirs.socket(), .keeps_errors = true};
  for (const std::filesystem::path& folder : added_nvrtc_folders()) worker.words.push_back(folder);
  const Unpinned unpinned;
  if (const int error = spawn(id_, std::move(worker)); error != 0) {
    fail<Error>("cannot start the worker {}: {}; set TILEWRIGHT_WORKER to its path",
                executable.string(), std::system_category().message(error));
  }
}

Process::~Process() { stop(); }

void Process::kill() const {
  if (id_ != 0) ::kill(id_, SIGKILL);
}

std::optional<Process::End> Process::stop() {
  if (id_ == 0) return std::nullopt;
  kill();
  const pid_t id = std::exchange(id_, 0);
  int status = 0;
  while (waitpid(id, &status, 0) < 0) {
    if (errno != EINTR) return std::nullopt;
  }
  if (WIFEXITED(status)) return End{fmt::format("exited with status {}", WEXITSTATUS(status))};
  constexpr std::array kFaults{SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP, SIGSYS};
  const int signal = WTERMSIG(status);
  if (std::ranges::count(kFaults, signal) > 0) return End{fmt::format("died of signal {}", signal)};
  return End{fmt::format("was killed by signal {}", signal), true};
}

}  // namespace tilewright
