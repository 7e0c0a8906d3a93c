#include "database/seal.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/rand.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <optional>

#include "support/error.h"
#include "support/log.h"

namespace tilewright {
namespace {

constexpr size_t kDigestBytes = 32;
using Digest = std::array<unsigned char, kDigestBytes>;
using SigningKey = std::array<unsigned char, 32>;

std::string text_of(const Digest& digest) { return {digest.begin(), digest.end()}; }

Digest sha256(std::string_view bytes) {
  Digest digest{};
  if (EVP_Digest(bytes.data(), bytes.size(), digest.data(), nullptr, EVP_sha256(), nullptr) != 1) {
    fail<Error>("OpenSSL cannot compute SHA-256");
  }
  return digest;
}

Digest digest_of_code(const StoredBinary& binary) {
  return sha256(text_of(sha256(binary.recipe)) + text_of(sha256(binary.image)) +
                text_of(sha256(binary.ptx)));
}

std::string signature_of(const Digest& code, const SigningKey& key) {
  Digest signature{};
  if (HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), code.data(), code.size(),
           signature.data(), nullptr) == nullptr) {
    fail<Error>("OpenSSL cannot compute HMAC-SHA-256");
  }
  return text_of(signature);
}

std::string checksum_of(const Digest& code, const std::string& signature) {
  return text_of(sha256(text_of(code) + signature));
}

SigningKey random_key() {
  SigningKey key{};
  if (RAND_bytes(key.data(), static_cast<int>(key.size())) != 1) {
    fail<Error>("OpenSSL has no random numbers");
  }
  return key;
}

const SigningKey& key_of_process() {
  static const SigningKey kKey = random_key();
  return kKey;
}

/// Empty for a user with no home. A relative path would lead into the folder that is not trusted.
std::filesystem::path key_file() {
  for (const auto& [variable, rest] : {std::pair("XDG_STATE_HOME", "tilewright/key"),
                                       std::pair("HOME", ".local/state/tilewright/key")}) {
    const char* folder = std::getenv(variable);
    if (folder != nullptr && *folder == '/') return std::filesystem::path(folder) / rest;
  }
  return {};
}

/// A key that another user could have read or written is none.
std::optional<SigningKey> key_of_user() {
  const int file = open(key_file().c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (file < 0) return std::nullopt;
  struct stat status{};
  SigningKey key{};
  const bool is_secret = fstat(file, &status) == 0 && status.st_uid == geteuid() &&
                         (status.st_mode & (S_IRWXG | S_IRWXO)) == 0 &&
                         ::read(file, key.data(), key.size()) == std::ssize(key);
  close(file);
  return is_secret ? std::optional(key) : std::nullopt;
}

/// The key appears whole, and of several processes that make one at once, the first wins.
void make_key_of_user() {
  const std::filesystem::path path = key_file();
  if (path.empty()) return;
  const SigningKey key = random_key();
  std::error_code ignored;
  std::filesystem::create_directories(path.parent_path(), ignored);
  std::string draft = path.string() + ".XXXXXX";
  const int file = mkostemp(draft.data(), O_CLOEXEC);
  if (file < 0) return;
  if (write(file, key.data(), key.size()) == std::ssize(key) && fsync(file) == 0) {
    std::filesystem::create_hard_link(draft, path, ignored);
  }
  close(file);
  unlink(draft.c_str());
}

SigningKey key_to_sign_with() {
  if (!key_of_user()) make_key_of_user();
  if (const std::optional<SigningKey> key = key_of_user()) return *key;
  log(LogLevel::kInfo,
      "cannot keep a private key in '{}', so this machine code will run only where its database "
      "is named",
      key_file().string());
  return key_of_process();
}

}  // namespace

std::string sealed_image(const StoredBinary& binary) {
  const Digest code = digest_of_code(binary);
  const std::string signature = signature_of(code, key_to_sign_with());
  return binary.image + signature + checksum_of(code, signature);
}

StoredBinary unsealed(StoredBinary binary) {
  binary.provenance = Provenance::kDamaged;
  if (binary.image.size() <= 2 * kDigestBytes) return binary;
  const size_t end = binary.image.size() - (2 * kDigestBytes);
  const std::string signature = binary.image.substr(end, kDigestBytes);
  const std::string checksum = binary.image.substr(end + kDigestBytes);
  binary.image.resize(end);
  const Digest code = digest_of_code(binary);
  if (checksum != checksum_of(code, signature)) return binary;
  const std::optional<SigningKey> key = key_of_user();
  const bool is_own = signature == signature_of(code, key ? *key : key_of_process());
  binary.provenance = is_own ? Provenance::kOwn : Provenance::kForeign;
  return binary;
}

}  // namespace tilewright
