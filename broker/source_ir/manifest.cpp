#include "broker/source_ir/manifest.hpp"

#include <sodium/utils.h>

#include <cstring>

namespace xb::broker {
namespace {

constexpr int kBase64 = sodium_base64_VARIANT_ORIGINAL;

Result<Bytes> from_base64(std::string_view text) {
  Bytes bytes(text.size());
  size_t size = 0;
  if (::sodium_base642bin(bytes.data(), bytes.size(), text.data(), text.size(), nullptr, &size,
                          nullptr, kBase64) != 0) {
    return fail(EBADMSG, "it is damaged");
  }
  bytes.resize(size);
  return bytes;
}

}  // namespace

std::string seal_manifest(const Manifest& manifest, const SecretKey& key) {
  const Bytes envelope = key.seal(Signed::source_ir, encode<Manifest, u32>(manifest).bytes);
  std::string text(::sodium_base64_encoded_len(envelope.size(), kBase64), '\0');
  ::sodium_bin2base64(text.data(), text.size(), envelope.data(), envelope.size(), kBase64);
  text.pop_back();
  return std::string(kSourceIrTagPrefix) + text;
}

Result<Manifest> open_manifest(std::string_view tag, std::span<const PublicKey> trusted) {
  const Bytes envelope = TRY(from_base64(tag.substr(kSourceIrTagPrefix.size())));
  const ByteView payload = TRY(open_envelope(envelope, Signed::source_ir, trusted));
  const u32 version = leading_value<u32>(payload).value_or(0);
  if (version != Manifest::kVersion) {
    return fail(EPROTO, "it has version {}, and this broker reads {}", version, Manifest::kVersion);
  }
  Result<Manifest> manifest = decode<Manifest, u32>({{payload.begin(), payload.end()}});
  return manifest ? manifest : fail(EBADMSG, "it is malformed");
}

}  // namespace xb::broker
