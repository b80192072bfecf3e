#pragma once

#include <cstring>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <variant>
#include <vector>

#include "base/bytes.hpp"
#include "base/fd.hpp"

// Encodes values for another process, or for a record. Reading is strict: it takes only what
// writing can give.
//
// Trivially copyable types travel as their bytes. Any other struct lists its members:
//
//   struct Hello { std::string name; SharedFd log; XB_WIRE_FIELDS(name, log) };
#define XB_WIRE_FIELDS(...)        \
  template <typename Coder>        \
  void wire_fields(Coder& coder) { \
    coder(__VA_ARGS__);            \
  }

namespace xb {

// How a message holds an fd: sending one does not take it from its owner. May be null.
using SharedFd = std::shared_ptr<const Fd>;
inline SharedFd share(Fd fd) { return std::make_shared<const Fd>(std::move(fd)); }

struct Message {
  Bytes bytes;
  std::vector<SharedFd> fds;
};

namespace wire {

template <typename T, template <typename...> typename Template>
inline constexpr bool kIs = false;
template <template <typename...> typename Template, typename... Args>
inline constexpr bool kIs<Template<Args...>, Template> = true;

// One walk over a value serves both directions.
template <bool kReading, typename Count = u64>
class Coder {
 public:
  using Target = std::conditional_t<kReading, const Message, Message>;
  explicit Coder(Target& message) : message_(message) {}

  template <typename... Values>
  void operator()(Values&... values) {
    (code(values), ...);
  }
  [[nodiscard]] bool has_read_exactly_all() const {
    return ok_ && offset_ == message_.bytes.size() && next_fd_ == message_.fds.size();
  }

 private:
  template <typename T>
  void code(T& value) {
    if constexpr (std::is_same_v<T, SharedFd>) {
      code_fd(value);
    } else if constexpr (std::is_same_v<T, bool>) {
      const bool is_set = flag(value);
      if constexpr (kReading) value = is_set;
    } else if constexpr (std::is_same_v<T, Error>) {
      (*this)(value.code, value.why);
    } else if constexpr (kIs<T, std::vector> || kIs<T, std::basic_string>) {
      code_sequence(value);
    } else if constexpr (kIs<T, std::optional>) {
      if (!flag(value.has_value())) return;
      if constexpr (kReading) value = typename T::value_type{};
      code(*value);
    } else if constexpr (kIs<T, std::variant>) {
      u64 index = value.index();
      code(index);
      code_alternative<0>(value, index);
    } else if constexpr (requires { value.wire_fields(*this); }) {
      value.wire_fields(*this);
    } else {
      static_assert(std::is_trivially_copyable_v<T>, "list the members with XB_WIRE_FIELDS");
      raw(&value, sizeof(T));
    }
  }

  bool flag(bool written) {
    u8 byte = written ? 1 : 0;
    code(byte);
    ok_ = ok_ && byte <= 1;
    return byte != 0;
  }

  void code_fd(SharedFd& fd) {
    if (!flag(fd != nullptr)) return;
    if constexpr (kReading) {
      ok_ = ok_ && next_fd_ < message_.fds.size();
      if (ok_) fd = message_.fds[next_fd_++];
    } else {
      message_.fds.push_back(fd);
    }
  }

  template <typename Sequence>
  void code_sequence(Sequence& sequence) {
    using Element = typename Sequence::value_type;
    Count count = sequence.size();
    code(count);
    if constexpr (kReading) {
      // Every element takes at least a byte, which bounds what a false count can allocate.
      ok_ = ok_ && count <= message_.bytes.size() - offset_;
      if (!ok_) return;
      sequence.resize(count);
    }
    if constexpr (std::is_trivially_copyable_v<Element>) {
      raw(sequence.data(), count * sizeof(Element));
    } else {
      for (Element& element : sequence) code(element);
    }
  }

  template <size_t kIndex, typename Variant>
  void code_alternative(Variant& variant, u64 index) {
    if constexpr (kIndex == std::variant_size_v<Variant>) {
      ok_ = false;
    } else if (index != kIndex) {
      code_alternative<kIndex + 1>(variant, index);
    } else {
      if constexpr (kReading) variant.template emplace<kIndex>();
      code(*std::get_if<kIndex>(&variant));
    }
  }

  void raw(void* data, size_t size) {
    if (size == 0) return;
    if constexpr (kReading) {
      ok_ = ok_ && size <= message_.bytes.size() - offset_;
      if (!ok_) return;
      std::memcpy(data, message_.bytes.data() + offset_, size);
      offset_ += size;
    } else {
      message_.bytes.insert(message_.bytes.end(), static_cast<u8*>(data),
                            static_cast<u8*>(data) + size);
    }
  }

  Target& message_;
  size_t offset_ = 0;
  size_t next_fd_ = 0;
  bool ok_ = true;
};

}  // namespace wire

// `Count` is how the length of a sequence is written.
template <typename T, typename Count = u64>
Message encode(const T& value) {
  Message message;
  wire::Coder<false, Count> writer(message);
  writer(const_cast<T&>(value));  // Writing changes nothing.
  return message;
}

template <typename T, typename Count = u64>
Result<T> decode(const Message& message) {
  T value{};
  wire::Coder<true, Count> reader(message);
  reader(value);
  if (!reader.has_read_exactly_all()) return fail(EPROTO, "a malformed message");
  return value;
}

}  // namespace xb
