#pragma once

namespace tilewright::detail {

/// The library's own way into the private parts of its public classes.
struct Internals;

}  // namespace tilewright::detail
