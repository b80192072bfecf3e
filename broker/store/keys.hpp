#pragma once

#include <array>
#include <span>
#include <string>

#include "base/bytes.hpp"
#include "base/result.hpp"

// Ed25519 keys, and the envelope in which all that they sign travels. docs/signing.md has the
// formats, which every later release must read.
namespace xb::broker {

struct PublicKey {
  std::array<u8, 32> bytes{};

  static Result<PublicKey> read(const std::string& path);
  // Enough of it to tell keys apart in a message.
  [[nodiscard]] std::string fingerprint() const;
  bool operator==(const PublicKey&) const = default;
};

// What a signature vouches for. It is signed too, so one kind cannot pass for another.
enum class Signed : u32 { certificate = 1, native_object = 2, source_ir = 3 };

class SecretKey {
 public:
  static Result<SecretKey> read(const std::string& path);
  // Writes a new key to `path` and `path`.pub, neither of which may exist.
  static Result<PublicKey> generate(const std::string& path);

  [[nodiscard]] Bytes seal(Signed kind, ByteView payload) const;
  [[nodiscard]] const PublicKey& public_key() const { return public_; }

 private:
  explicit SecretKey(ByteView seed);

  std::array<u8, 64> secret_{};
  PublicKey public_;
};

// The payload, a part of `envelope`, if one of the keys signed it as `kind`.
Result<ByteView> open_envelope(ByteView envelope, Signed kind, std::span<const PublicKey> trusted);

}  // namespace xb::broker
