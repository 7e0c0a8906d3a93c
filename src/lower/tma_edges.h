// TMA fills the rows beyond a tensor with zeros far more slowly than it loads real ones. Where no
// result depends on those zeros, a box that would cross the tensor's edge is replaced by a shorter
// one that ends at the edge, through a second tensor map. The end of a balanced tile is such an
// edge too.
#pragma once

#include "lower/context.h"

namespace tilewright::lowering {

/// A TMA load as one branch for each way in which its box can lie to the edge; or as it is.
Nodes keep_within_tensor(const Context& context, const Node& copy);

/// The bytes that the load then brings in, with `fixed` substituted for loops around it.
kir::Expr bytes_within_tensor(Context& context, const Issue& copy, const Substitution& fixed);

}  // namespace tilewright::lowering
