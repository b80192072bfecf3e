#pragma once

#include <string>

#include "compat-tests/support/outcome.hpp"

struct bpf_object;

namespace compat {

// A compiled *.bpf.c file, opened with libbpf.
class Object {
 public:
  // "timers" is this area's timers.bpf.c, and "examples/drop" is examples/drop.bpf.c.
  static Object open(const std::string& name);
  // Opens and loads, or throws with libbpf's log.
  static Object load(const std::string& name);
  // Opens and loads just one of its programs.
  static Object load_only(const std::string& name, const std::string& program);

  Object(Object&& other) noexcept;
  ~Object();

  Outcome load();
  Outcome load_alone(const std::string& program);
  [[nodiscard]] bpf_object* get() const { return object_; }

  // Fds that stay the object's. Global data goes by its section, such as ".bss".
  [[nodiscard]] int program(const std::string& name) const;
  [[nodiscard]] int map(const std::string& name) const;

  // Sets a global variable, constant or not, before the load.
  template <typename T>
  void preset(const std::string& variable, const T& value) {
    preset_bytes(variable, bytes_of(value));
  }

  // A global variable after the load.
  template <typename T>
  [[nodiscard]] T read(const std::string& variable) const {
    T value{};
    read_bytes(variable, writable_bytes_of(value));
    return value;
  }

  template <typename T>
  void write(const std::string& variable, const T& value) const {
    write_bytes(variable, bytes_of(value));
  }

 private:
  explicit Object(bpf_object* object) : object_(object) {}
  void preset_bytes(const std::string& variable, ByteView value);
  void read_bytes(const std::string& variable, ByteSpan value) const;
  void write_bytes(const std::string& variable, ByteView value) const;

  bpf_object* object_;
};

}  // namespace compat
