// tilewright-worker: checks and times kernels, or compiles them, for the process that started it,
// over the socket that is its standard input. search/measure/protocol.h has the messages. Its
// arguments are folders in which to look for NVRTC.

#include <poll.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "runtime/nvrtc_library.h"
#include "search/measure/worker/session.h"

namespace {

bool is_socket(int file) {
  struct stat status{};
  return fstat(file, &status) == 0 && S_ISSOCK(status.st_mode);
}

/// Works even while the main thread waits for a kernel that never ends. PR_SET_PDEATHSIG would not
/// do: it fires when the thread that started us ends, rather than its process.
[[noreturn]] void exit_when_abandoned(int socket) {
  pollfd hangup{.fd = socket, .events = POLLRDHUP};
  while (poll(&hangup, 1, -1) <= 0) {
  }
  std::_Exit(EXIT_SUCCESS);
}

}  // namespace

int main(int argc, char** argv) {
  if (!is_socket(STDIN_FILENO)) {
    std::fputs("tilewright-worker is started by Tilewright itself, to measure kernels\n", stderr);
    return 2;
  }
  for (int i = 1; i < argc; ++i) tilewright::add_nvrtc_folder(argv[i]);
  std::signal(SIGINT, SIG_IGN);
  // A CPU kernel that faults takes the worker with it, which should leave no core file behind.
  const rlimit none{};
  setrlimit(RLIMIT_CORE, &none);
  std::thread(exit_when_abandoned, STDIN_FILENO).detach();
  tilewright::Channel channel(STDIN_FILENO);
  tilewright::worker::serve(channel);
  // Exit handlers would wait for the GPU, which may be stuck.
  std::_Exit(EXIT_FAILURE);
}
