#include "broker/store/keys.hpp"

#include <fmt/format.h>
#include <sodium.h>

#include <algorithm>
#include <cstring>

#include "base/files.hpp"

namespace xb::broker {
namespace {

// A key file is one line: its label, the format's version and 32 bytes in hex.
constexpr std::string_view kSecretLabel = "xdp-broker-secret-key";
constexpr std::string_view kPublicLabel = "xdp-broker-public-key";
constexpr std::string_view kKeyVersion = " 1 ";
using KeyBytes = std::array<u8, 32>;

// The payload follows, and then a signature of all that comes before it.
struct EnvelopeHeader {
  char magic[8] = {'x', 'd', 'p', 'b', 's', 'i', 'g', 'n'};
  u32 version = 1;
  Signed kind{};
  PublicKey signer;
  u64 payload_size = 0;
};
static_assert(sizeof(EnvelopeHeader) == 56);

Result<KeyBytes> read_key_file(const std::string& path, std::string_view label) {
  const Result<std::string> contents = read_file(path);
  if (!contents) {
    const Error cause{contents.error().code};
    return fail(cause.code, "cannot read the key {}: {}; name a file from `xdp-broker keygen`",
                path, cause.text());
  }
  const std::string& text = *contents;
  const size_t start = text.find(label);
  if (start == std::string::npos) {
    return fail(EINVAL, "{} is not {} from `xdp-broker keygen`", path,
                label == kSecretLabel ? "a secret key" : "a public key (FILE.pub)");
  }
  std::string_view rest = std::string_view(text).substr(start + label.size());
  if (!rest.starts_with(kKeyVersion)) {
    return fail(EINVAL, "{} is of a key format that this release does not know", path);
  }
  rest.remove_prefix(kKeyVersion.size());
  KeyBytes key{};
  size_t size = 0;
  if (::sodium_hex2bin(key.data(), key.size(), rest.data(), rest.size(), " \t\r\n", &size,
                       nullptr) != 0 ||
      size != key.size()) {
    return fail(EINVAL, "{} is damaged; copy it again", path);
  }
  return key;
}

Result<> write_key_file(const std::string& path, std::string_view label, const KeyBytes& key,
                        mode_t mode) {
  const Fd file = TRY(open_file(path, O_WRONLY | O_CREAT | O_EXCL, mode));
  const std::string line = fmt::format("{}{}{:02x}\n", label, kKeyVersion, fmt::join(key, ""));
  TRY(write_all(file.get(), contents_of(line)));
  TRY(checked(::fsync(file.get()), path.c_str()));
  return {};
}

}  // namespace

Result<PublicKey> PublicKey::read(const std::string& path) {
  return PublicKey{TRY(read_key_file(path, kPublicLabel))};
}

std::string PublicKey::fingerprint() const {
  return fmt::format("{:02x}", fmt::join(std::span(bytes).first(8), ""));
}

SecretKey::SecretKey(ByteView seed) {
  ::crypto_sign_seed_keypair(public_.bytes.data(), secret_.data(), seed.data());
}

Result<SecretKey> SecretKey::read(const std::string& path) {
  return SecretKey(TRY(read_key_file(path, kSecretLabel)));
}

Result<PublicKey> SecretKey::generate(const std::string& path) {
  const std::string public_path = path + ".pub";
  for (const std::string& taken : {path, public_path}) {
    if (::access(taken.c_str(), F_OK) == 0) {
      return fail(EEXIST, "{} exists; choose another name, or remove it first", taken);
    }
  }
  if (::sodium_init() < 0) return fail(EIO, "libsodium does not start");
  KeyBytes seed{};
  ::randombytes_buf(seed.data(), seed.size());
  const SecretKey key(seed);
  TRY(write_key_file(path, kSecretLabel, seed, 0600));
  TRY(write_key_file(public_path, kPublicLabel, key.public_.bytes, 0644));
  return key.public_;
}

Bytes SecretKey::seal(Signed kind, ByteView payload) const {
  const EnvelopeHeader header{.kind = kind, .signer = public_, .payload_size = payload.size()};
  const size_t signed_size = sizeof(header) + payload.size();
  Bytes envelope(signed_size + crypto_sign_BYTES);
  std::memcpy(envelope.data(), &header, sizeof(header));
  std::copy(payload.begin(), payload.end(), envelope.begin() + sizeof(header));
  ::crypto_sign_detached(&envelope[signed_size], nullptr, envelope.data(), signed_size,
                         secret_.data());
  return envelope;
}

Result<ByteView> open_envelope(ByteView envelope, Signed kind, std::span<const PublicKey> trusted) {
  const EnvelopeHeader expected;
  EnvelopeHeader header;
  if (envelope.size() < sizeof(header) + crypto_sign_BYTES) return fail(EBADMSG, "it is truncated");
  std::memcpy(&header, envelope.data(), sizeof(header));
  if (std::memcmp(header.magic, expected.magic, sizeof(header.magic)) != 0) {
    return fail(EBADMSG, "it is not a signed file of xdp-broker");
  }
  if (header.version != expected.version) {
    return fail(EBADMSG, "its format is version {}, which this release does not know",
                header.version);
  }
  const ByteView signed_part = envelope.first(envelope.size() - crypto_sign_BYTES);
  const ByteView payload = signed_part.subspan(sizeof(header));
  if (header.payload_size != payload.size()) return fail(EBADMSG, "it is truncated or altered");
  if (std::find(trusted.begin(), trusted.end(), header.signer) == trusted.end()) {
    return fail(EKEYREJECTED, "it is signed by key {}, which is not trusted",
                header.signer.fingerprint());
  }
  if (::crypto_sign_verify_detached(&envelope[signed_part.size()], signed_part.data(),
                                    signed_part.size(), header.signer.bytes.data()) != 0) {
    return fail(EBADMSG, "it has been altered since it was signed");
  }
  if (header.kind != kind) return fail(EBADMSG, "it was signed for another purpose");
  return payload;
}

}  // namespace xb::broker
