// A launch plan as the fields of a message: all that a Runner reads, and no kernel's body.
#pragma once

#include <span>

#include "ir/plan.h"
#include "search/measure/channel.h"

namespace tilewright {

/// Every expression travels as its value at `sizes`, so the plan arrives fit for those alone.
void put_plan(Message& message, const kir::Plan& plan, std::span<const int64_t> sizes);
/// Throws ChannelError.
kir::Plan take_plan(Message& message);

}  // namespace tilewright
