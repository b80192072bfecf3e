#pragma once

#include <gelf.h>

#include <memory>
#include <string>
#include <vector>

#include "base/bytes.hpp"
#include "base/fd.hpp"

namespace xb::cli {

// An ELF object, opened to be read and to have a section replaced.
class ObjectFile {
 public:
  struct Section {
    std::string name;
    GElf_Shdr header{};
    ByteView contents;
  };
  struct Symbol {
    std::string name;
    GElf_Sym entry{};
  };

  static Result<ObjectFile> open(const std::string& path);

  [[nodiscard]] bool is_little_endian_bpf() const;
  // Both are indexed as in the file.
  [[nodiscard]] const std::vector<Section>& sections() const { return sections_; }
  [[nodiscard]] const std::vector<Symbol>& symbols() const { return symbols_; }
  // Null if there is none.
  [[nodiscard]] const Section* section_named(std::string_view name) const;
  [[nodiscard]] const Section* section_of(const Symbol& symbol) const;

  // Writes the file. Nothing else may be called afterwards.
  Result<> replace(const Section& section, ByteView contents);

 private:
  ObjectFile(Fd file, Elf* elf) : file_(std::move(file)), elf_(elf, ::elf_end) {}
  Result<> read_sections();
  void read_symbols(Elf_Data& table, const GElf_Shdr& header);

  Fd file_;
  std::unique_ptr<Elf, int (*)(Elf*)> elf_;
  std::vector<Section> sections_;
  std::vector<Symbol> symbols_;
};

}  // namespace xb::cli
