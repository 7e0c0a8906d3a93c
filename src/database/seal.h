// The 64 bytes that follow machine code in a database: a signature, which says whose tuning stored
// it, and a checksum. docs/database.md has their format.
#pragma once

#include <string>

#include "database/records.h"

namespace tilewright {

/// The binary's image with its seal. Only code that this user has compiled may be sealed. The first
/// call makes the user's key; where that cannot be kept, only this process knows the signature.
std::string sealed_image(const StoredBinary& binary);

/// Takes the seal off the binary's image, and sets its provenance. It writes no file.
StoredBinary unsealed(StoredBinary binary);

}  // namespace tilewright
