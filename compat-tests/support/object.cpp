#include "compat-tests/support/object.hpp"

#include <bpf/btf.h>
#include <bpf/libbpf.h>

#include <algorithm>
#include <cstdio>
#include <stdexcept>
#include <utility>

#include "compat-tests/support/bpf.hpp"
#include "compat-tests/support/host.hpp"

namespace compat {
namespace {

thread_local std::string libbpf_log;

int keep_libbpf_log(libbpf_print_level level, const char* format, va_list arguments) {
  char* text = nullptr;
  if (level == LIBBPF_DEBUG || ::vasprintf(&text, format, arguments) < 0) return 0;
  libbpf_log += text;
  std::free(text);
  return 0;
}

std::string object_path(const std::string& name) {
  if (name.find('/') != std::string::npos) return beside_executable("../" + name + ".bpf.o");
  std::string area = program_invocation_short_name;
  return beside_executable(area.substr(area.find('-') + 1) + "-" + name + ".bpf.o");
}

struct Variable {
  bpf_map* section;
  u32 offset;
};

Variable find_variable(bpf_object* object, const std::string& name, size_t size) {
  const btf* types = bpf_object__btf(object);
  for (u32 id = 1; id < btf__type_cnt(types); ++id) {
    const btf_type* section = btf__type_by_id(types, id);
    if (!btf_is_datasec(section)) continue;
    for (const auto& slot : std::span(btf_var_secinfos(section), btf_vlen(section))) {
      if (name != btf__name_by_offset(types, btf__type_by_id(types, slot.type)->name_off)) continue;
      if (size != slot.size) throw std::runtime_error(name + " has another size");
      const char* section_name = btf__name_by_offset(types, section->name_off);
      return {bpf_object__find_map_by_name(object, section_name), slot.offset};
    }
  }
  throw std::runtime_error("no global variable is named " + name);
}

Bytes current_contents(const bpf_map* section) {
  Bytes contents(bpf_map__value_size(section));
  must(lookup(bpf_map__fd(section), 0, contents.data()), "reading global data");
  return contents;
}

}  // namespace

Object Object::open(const std::string& name) {
  libbpf_set_print(keep_libbpf_log);
  std::string path = object_path(name);
  libbpf_log.clear();
  bpf_object* object = bpf_object__open(path.c_str());
  if (object == nullptr) must({-1, errno, libbpf_log}, "opening " + path);
  return Object(object);
}

Object Object::load(const std::string& name) {
  Object object = open(name);
  must(object.load(), "loading " + name);
  return object;
}

Object Object::load_only(const std::string& name, const std::string& program) {
  Object object = open(name);
  must(object.load_alone(program), "loading " + program);
  return object;
}

Object::Object(Object&& other) noexcept : object_(std::exchange(other.object_, nullptr)) {}
Object::~Object() { bpf_object__close(object_); }

Outcome Object::load() {
  libbpf_log.clear();
  int result = bpf_object__load(object_);
  return {result < 0 ? -1 : 0, -result, libbpf_log};
}

Outcome Object::load_alone(const std::string& program) {
  bpf_program* each = nullptr;
  bpf_object__for_each_program(each, object_) {
    bpf_program__set_autoload(each, program == bpf_program__name(each));
  }
  return load();
}

int Object::program(const std::string& name) const {
  const bpf_program* program = bpf_object__find_program_by_name(object_, name.c_str());
  if (program == nullptr) throw std::runtime_error("no program is named " + name);
  return bpf_program__fd(program);
}

int Object::map(const std::string& name) const {
  const bpf_map* map = bpf_object__find_map_by_name(object_, name.c_str());
  if (map == nullptr) throw std::runtime_error("no map is named " + name);
  return bpf_map__fd(map);
}

void Object::preset_bytes(const std::string& variable, ByteView value) {
  auto [section, offset] = find_variable(object_, variable, value.size());
  size_t size = 0;
  const auto* initial = static_cast<const u8*>(bpf_map__initial_value(section, &size));
  Bytes contents(initial, initial + size);
  std::copy(value.begin(), value.end(), contents.begin() + offset);
  must(outcome_of(bpf_map__set_initial_value(section, contents.data(), size)), variable);
}

void Object::read_bytes(const std::string& variable, ByteSpan value) const {
  auto [section, offset] = find_variable(object_, variable, value.size());
  std::copy_n(current_contents(section).begin() + offset, value.size(), value.begin());
}

void Object::write_bytes(const std::string& variable, ByteView value) const {
  auto [section, offset] = find_variable(object_, variable, value.size());
  Bytes contents = current_contents(section);
  std::copy(value.begin(), value.end(), contents.begin() + offset);
  must(update(bpf_map__fd(section), 0, contents), "writing " + variable);
}

}  // namespace compat
