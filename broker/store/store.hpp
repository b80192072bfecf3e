#pragma once

#include <functional>
#include <optional>

#include "broker/store/keys.hpp"
#include "broker/store/subject.hpp"
#include "protocol/signing.hpp"

namespace xb::broker {

// The keys that `serve` was given, and the directory of signed files, if it was given one.
class Store {
 public:
  // Reads the keys. A store that it signs is created if it is missing.
  static Result<Store> open(const protocol::Signing& settings);

  [[nodiscard]] bool signs() const { return !directory_.empty() && signing_key_.has_value(); }
  [[nodiscard]] bool is_readable() const { return !directory_.empty() && !trusted_keys_.empty(); }
  [[nodiscard]] std::span<const PublicKey> trusted_keys() const { return trusted_keys_; }
  [[nodiscard]] const std::string& directory() const { return directory_; }

  // Atomic. Only if it signs().
  Result<> put(Signed kind, const Subject& subject, ByteView contents) const;
  // ENOENT if there is none. Any other failure names the file.
  [[nodiscard]] Result<Bytes> get(Signed kind, const Subject& subject) const;
  // Tells which subjects had a file at this moment, for one reading of the directory.
  [[nodiscard]] std::function<bool(const Subject&)> list(Signed kind) const;

 private:
  [[nodiscard]] std::string path_of(Signed kind, const Subject& subject) const;

  std::string directory_;
  std::optional<SecretKey> signing_key_;
  std::vector<PublicKey> trusted_keys_;
};

}  // namespace xb::broker
