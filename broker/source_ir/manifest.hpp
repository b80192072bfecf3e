#pragma once

#include <string>

#include "base/linux_bpf.hpp"
#include "base/wire.hpp"
#include "broker/store/keys.hpp"

// What `xdp-broker cc` signs: an object's IR, and enough of the object to know its programs again
// after a loader has relocated them. docs/signing.md has the format.
namespace xb::broker {

struct Manifest {
  static constexpr u32 kVersion = 1;

  // An instruction that a loader fills in.
  struct Reference {
    enum class Kind : u32 { function, map, data, external };
    u32 instruction = 0;
    Kind kind = Kind::external;
    std::string name;  // Of the function or external symbol; of the section for a map or data.
    u32 offset = 0;    // In that section.
    XB_WIRE_FIELDS(instruction, kind, name, offset)
  };

  struct Function {
    std::string name;
    std::vector<bpf_insn> instructions;
    std::vector<Reference> references;
    XB_WIRE_FIELDS(name, instructions, references)
  };

  // A map's definition, or a global variable.
  struct Variable {
    std::string name;
    std::string section;
    u32 offset = 0;
    XB_WIRE_FIELDS(name, section, offset)
  };

  // Read-only data. The compiler may have built on all but its volatile variables.
  struct Constants {
    std::string section;
    Bytes contents;
    Bytes settable;  // Nonzero for each byte that a loader may change.
    XB_WIRE_FIELDS(section, contents, settable)
  };

  u32 version = kVersion;
  std::vector<Function> functions;
  std::vector<Variable> variables;
  std::vector<Constants> constants;
  Bytes bitcode;
  XB_WIRE_FIELDS(version, functions, variables, constants, bitcode)
};

// The text of the BTF tag that carries a manifest starts with this.
constexpr std::string_view kSourceIrTagPrefix = "xdp-broker.source-ir:";

std::string seal_manifest(const Manifest& manifest, const SecretKey& key);
// Reads nothing of the manifest unless one of the keys signed it.
Result<Manifest> open_manifest(std::string_view tag, std::span<const PublicKey> trusted);

}  // namespace xb::broker
