#include "broker/store/store.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <unordered_set>

#include "base/files.hpp"
#include "base/replace_file.hpp"

namespace xb::broker {
namespace {

// Far above any object that the compiler's budget allows.
constexpr off_t kLargestStoredFile = 256 << 20;

}  // namespace

Result<Store> Store::open(const protocol::Signing& settings) {
  Store store;
  store.directory_ = settings.store;
  if (!settings.secret_key.empty()) store.signing_key_ = TRY(SecretKey::read(settings.secret_key));
  for (const std::string& path : settings.trusted_keys) {
    store.trusted_keys_.push_back(TRY(PublicKey::read(path)));
  }
  if (settings.store.empty()) {
    if (store.signing_key_) return fail(EINVAL, "--sign needs --store, to say where to write");
    return store;
  }
  if (!store.signs() && !store.is_readable()) {
    return fail(EINVAL, "--store needs --sign KEY to write it, or --trust KEY.pub to use it");
  }
  if (store.signs() && ::mkdir(settings.store.c_str(), 0755) != 0 && errno != EEXIST) {
    return fail_errno("cannot create the store {}", settings.store);
  }
  TRY(open_file(settings.store, O_RDONLY | O_DIRECTORY));
  return store;
}

std::string Store::path_of(Signed kind, const Subject& subject) const {
  return fmt::format("{}/{:02x}.{}", directory_, fmt::join(subject, ""),
                     kind == Signed::certificate ? "certificate" : "object");
}

// The subject is signed with the contents, so a file cannot stand in for another.
Result<> Store::put(Signed kind, const Subject& subject, ByteView contents) const {
  Bytes payload(subject.begin(), subject.end());
  payload.insert(payload.end(), contents.begin(), contents.end());
  return replace_file(path_of(kind, subject), signing_key_->seal(kind, payload));
}

Result<Bytes> Store::get(Signed kind, const Subject& subject) const {
  const std::string path = path_of(kind, subject);
  const Fd file = TRY(open_file(path, O_RDONLY | O_NONBLOCK));
  struct stat status {};
  if (::fstat(file.get(), &status) != 0 || !S_ISREG(status.st_mode) ||
      status.st_size > kLargestStoredFile) {
    return fail(EBADMSG, "{} is refused: it is not a signed file of xdp-broker", path);
  }
  const std::string envelope = TRY(read_all(file.get()));
  const Result<ByteView> payload = open_envelope(contents_of(envelope), kind, trusted_keys_);
  if (!payload) return fail(payload.error().code, "{} is refused: {}", path, payload.error().why);
  if (payload->size() < subject.size() ||
      !std::equal(subject.begin(), subject.end(), payload->begin())) {
    return fail(EBADMSG, "{} is refused: it was signed under another name", path);
  }
  return Bytes(payload->begin() + subject.size(), payload->end());
}

std::function<bool(const Subject&)> Store::list(Signed kind) const {
  std::unordered_set<std::string> paths;
  std::error_code error;
  for (std::filesystem::directory_iterator each(directory_, error), end; each != end;
       each.increment(error)) {
    paths.insert(fmt::format("{}/{}", directory_, each->path().filename().string()));
  }
  // A directory may be searchable and yet not readable.
  return [this, kind, paths = std::move(paths), error](const Subject& subject) {
    return error || paths.contains(path_of(kind, subject));
  };
}

}  // namespace xb::broker
