#include "cli/cc/object_file.hpp"

#include <algorithm>

#include "base/files.hpp"

namespace xb::cli {
namespace {

Failure elf_failure() { return fail(ENOEXEC, "libelf: {}", ::elf_errmsg(-1)); }

std::string elf_string(Elf* elf, size_t table, size_t offset) {
  const char* text = ::elf_strptr(elf, table, offset);
  return text != nullptr ? text : "";
}

}  // namespace

Result<ObjectFile> ObjectFile::open(const std::string& path) {
  ::elf_version(EV_CURRENT);
  Fd file = TRY(open_file(path, O_RDWR));
  Elf* elf = ::elf_begin(file.get(), ELF_C_RDWR, nullptr);
  if (elf == nullptr) return elf_failure();
  ObjectFile object(std::move(file), elf);
  if (object.is_little_endian_bpf()) TRY(object.read_sections());
  return object;
}

bool ObjectFile::is_little_endian_bpf() const {
  GElf_Ehdr header{};
  return ::gelf_getehdr(elf_.get(), &header) != nullptr && header.e_machine == EM_BPF &&
         header.e_ident[EI_DATA] == ELFDATA2LSB;
}

Result<> ObjectFile::read_sections() {
  size_t names = 0;
  if (::elf_getshdrstrndx(elf_.get(), &names) != 0) return elf_failure();
  sections_.emplace_back();
  for (Elf_Scn* each = nullptr; (each = ::elf_nextscn(elf_.get(), each)) != nullptr;) {
    Section& section = sections_.emplace_back();
    if (::gelf_getshdr(each, &section.header) == nullptr) return elf_failure();
    section.name = elf_string(elf_.get(), names, section.header.sh_name);
    Elf_Data* data = ::elf_getdata(each, nullptr);
    if (data == nullptr || data->d_buf == nullptr) continue;
    section.contents = {static_cast<const u8*>(data->d_buf), data->d_size};
    if (section.header.sh_type == SHT_SYMTAB) read_symbols(*data, section.header);
  }
  return {};
}

void ObjectFile::read_symbols(Elf_Data& table, const GElf_Shdr& header) {
  GElf_Sym entry{};
  for (int index = 0; ::gelf_getsym(&table, index, &entry) != nullptr; ++index) {
    symbols_.push_back({elf_string(elf_.get(), header.sh_link, entry.st_name), entry});
  }
}

const ObjectFile::Section* ObjectFile::section_named(std::string_view name) const {
  const auto found = std::find_if(sections_.begin(), sections_.end(),
                                  [&](const Section& section) { return section.name == name; });
  return found != sections_.end() ? &*found : nullptr;
}

const ObjectFile::Section* ObjectFile::section_of(const Symbol& symbol) const {
  const size_t index = symbol.entry.st_shndx;
  return index != SHN_UNDEF && index < sections_.size() ? &sections_[index] : nullptr;
}

Result<> ObjectFile::replace(const Section& section, ByteView contents) {
  Elf_Data* data = ::elf_getdata(::elf_getscn(elf_.get(), &section - sections_.data()), nullptr);
  if (data == nullptr) return elf_failure();
  data->d_buf = const_cast<u8*>(contents.data());  // libelf only reads it.
  data->d_size = contents.size();
  ::elf_flagelf(elf_.get(), ELF_C_SET, ELF_F_DIRTY);
  if (::elf_update(elf_.get(), ELF_C_WRITE) < 0) return elf_failure();
  return {};
}

}  // namespace xb::cli
