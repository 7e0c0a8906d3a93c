#pragma once

#include <stdexcept>

namespace tilewright {

/// The base of every exception that Tilewright throws. Thrown as such when the machine fails us:
/// the driver, the compiler or the disk. A bug that Tilewright finds in itself is one too.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A workload, file, option or argument is not acceptable. Nothing was changed.
class InputError : public Error {
 public:
  using Error::Error;
};

/// A scheduling step is not legal here, or a schedule cannot run on its target.
class ScheduleError : public Error {
 public:
  using Error::Error;
};

}  // namespace tilewright
