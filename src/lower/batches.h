#pragma once

#include "lower/draft.h"

namespace tilewright::lowering {

/// Runs `statement` in every thread of the role that may issue an asynchronous store. Each has its
/// own queue of them.
Node in_storing_threads(const Role& role, kir::Stmt statement);

/// Whether the node closes a batch of asynchronous stores.
bool commits_stores(const Node& node);

}  // namespace tilewright::lowering
