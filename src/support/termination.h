// Ending by a signal without leaving files behind.
#pragma once

#include <vector>

namespace tilewright {

/// While it lives, a signal that would end the process, such as Ctrl-C or SIGTERM, is only noted.
/// The work in hand stops at its next `throw_if_terminating`, undoes itself as for any error, and
/// then the destructor ends the process by that signal. The same signal again ends it at once.
/// Signals that the program handles or ignores are left alone. For one thread at a time.
class DeferredTermination {
 public:
  DeferredTermination();
  DeferredTermination(const DeferredTermination&) = delete;
  DeferredTermination& operator=(const DeferredTermination&) = delete;
  ~DeferredTermination();

 private:
  std::vector<int> signals_;
};

/// Throws Error if a DeferredTermination has noted a signal.
void throw_if_terminating();

}  // namespace tilewright
