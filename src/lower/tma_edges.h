// A tensor map fills rows beyond its tensor with zeros far more slowly than it loads real ones.
// Where nothing depends on those zeros, a box that would cross the edge loads the tensor's last box
// instead, through a second map whose box ends with the tensor. The end of a balanced tile is such
// an edge too.
#pragma once

#include "lower/context.h"

namespace tilewright::lowering {

/// A copy that signals an mbarrier, as a branch for each side of its edge if it has one.
Nodes keep_within_tensor(const Context& context, const Node& copy);

/// The bytes that such a copy then brings in, with `fixed` put for some loops around it.
kir::Expr bytes_within_tensor(Context& context, const Issue& copy, const Substitution& fixed);

}  // namespace tilewright::lowering
