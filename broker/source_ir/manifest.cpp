#include "broker/source_ir/manifest.hpp"

#include <sodium/utils.h>

#include <cstring>

namespace xb::broker {
namespace {

constexpr u32 kManifestVersion = 1;
constexpr int kBase64 = sodium_base64_VARIANT_ORIGINAL;

// One walk serves both directions. A sequence is a 32-bit count and then its elements.
template <typename Stream>
class ManifestCoder {
 public:
  explicit ManifestCoder(Stream& stream) : stream_(stream) {}

  template <typename... Fields>
  void operator()(Fields&... fields) {
    (code(fields), ...);
  }

 private:
  void code(Manifest& all) { (*this)(all.functions, all.variables, all.constants, all.bitcode); }
  void code(Manifest::Function& one) { (*this)(one.name, one.instructions, one.references); }
  void code(Manifest::Reference& one) { (*this)(one.instruction, one.kind, one.name, one.offset); }
  void code(Manifest::Variable& one) { (*this)(one.name, one.section, one.offset); }
  void code(Manifest::Constants& one) { (*this)(one.section, one.contents, one.settable); }

  template <typename T>
  void code(T& value) {
    if constexpr (std::is_trivially_copyable_v<T>) {
      stream_.pass(writable_bytes_of(value));
    } else {
      u32 count = value.size();
      code(count);
      value.resize(stream_.admit(count));
      for (auto& element : value) code(element);
    }
  }

  Stream& stream_;
};

struct ManifestWriter {
  void pass(ByteView field) { bytes.insert(bytes.end(), field.begin(), field.end()); }
  static u32 admit(u32 count) { return count; }

  Bytes bytes;
};

struct ManifestReader {
  void pass(ByteSpan field) {
    if (admit(field.size()) == 0) return;
    std::memcpy(field.data(), rest.data(), field.size());
    rest = rest.subspan(field.size());
  }
  u32 admit(u32 count) {
    truncated = truncated || count > rest.size();
    return truncated ? 0 : count;
  }

  ByteView rest;
  bool truncated = false;
};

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
  ManifestWriter writer;
  u32 version = kManifestVersion;
  Manifest written = manifest;
  ManifestCoder<ManifestWriter>{writer}(version, written);
  const Bytes envelope = key.seal(Signed::source_ir, writer.bytes);
  std::string text(::sodium_base64_encoded_len(envelope.size(), kBase64), '\0');
  ::sodium_bin2base64(text.data(), text.size(), envelope.data(), envelope.size(), kBase64);
  text.pop_back();
  return std::string(kSourceIrTagPrefix) + text;
}

Result<Manifest> open_manifest(std::string_view tag, std::span<const PublicKey> trusted) {
  const Bytes envelope = TRY(from_base64(tag.substr(kSourceIrTagPrefix.size())));
  ManifestReader reader{TRY(open_envelope(envelope, Signed::source_ir, trusted))};
  ManifestCoder<ManifestReader> read(reader);
  u32 version = 0;
  read(version);
  if (version != kManifestVersion) {
    return fail(EPROTO, "it has version {}, and this broker reads {}", version, kManifestVersion);
  }
  Manifest manifest;
  read(manifest);
  if (reader.truncated || !reader.rest.empty()) return fail(EBADMSG, "it is malformed");
  return manifest;
}

}  // namespace xb::broker
