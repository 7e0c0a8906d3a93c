#pragma once

#include "search/measure/channel.h"

namespace tilewright::worker {

/// Answers requests until one fails, or the channel closes.
void serve(Channel& channel);

}  // namespace tilewright::worker
