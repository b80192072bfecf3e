#include "dataplane/objects/native_code.hpp"

#include <dlfcn.h>
#include <elf.h>

#include <atomic>
#include <cstring>

#include "runtime/control_flow/symbols.hpp"
#include "runtime/helpers/table.hpp"
#include "runtime/maps/shared.hpp"

namespace xb::dataplane {
namespace {

// Well inside the reach of a 32-bit displacement.
constexpr u64 kLargestImage = 1U << 30;
// jmp *0(%rip), and padding: the address follows it.
constexpr u8 kJumpToNextWord[8] = {0xff, 0x25, 0x02, 0x00, 0x00, 0x00, 0xcc, 0xcc};

// Each symbol has one, in the executable part. It serves as both GOT entry and PLT entry.
struct Stub {
  u8 jump[sizeof(kJumpToNextWord)];
  u64 address;
};

// Where in its first page an image starts. If all started alike, the programs of a chain would
// compete for the same few sets of every cache and predictor.
u64 next_colour() {
  constexpr u64 kStep = 7 * runtime::kCacheLine;  // Odd, so that it reaches every line of a page.
  static std::atomic<u64> images = 0;
  return images++ * kStep % kPageSize;
}

Failure malformed(const char* what) { return fail(ENOEXEC, "the compiled object {}", what); }

Result<ByteView> slice(ByteView bytes, u64 offset, u64 size) {
  if (offset > bytes.size() || size > bytes.size() - offset) return malformed("is cut short");
  return bytes.subspan(offset, size);
}

template <typename T>
Result<std::vector<T>> read_array(ByteView bytes, u64 offset, u64 count) {
  const ByteView source = TRY(slice(bytes, offset, count * sizeof(T)));
  std::vector<T> array(count);
  std::copy(source.begin(), source.end(), writable_contents_of(array).begin());
  return array;
}

// Lays the image out as code, stubs, and then constants on pages of their own.
class Linker {
 public:
  explicit Linker(ByteView object) : object_(object) {}

  Result<Mapping> link(const NativeCode::Resolver& resolve) {
    TRY(read_sections());
    TRY(read_symbols());
    TRY(lay_out());
    TRY(copy_sections());
    TRY(bind_symbols(resolve));
    for (const Elf64_Shdr& section : sections_) {
      if (section.sh_type == SHT_RELA) TRY(relocate(section));
    }
    TRY(checked(::mprotect(image_.data(), image_.size(), PROT_READ), "protecting constants"));
    TRY(checked(::mprotect(image_.data(), code_size_, PROT_READ | PROT_EXEC), "protecting code"));
    return std::move(image_);
  }

  std::vector<NativeCode::Function> take_functions() { return std::move(functions_); }

 private:
  static bool is_loaded(const Elf64_Shdr& section) { return (section.sh_flags & SHF_ALLOC) != 0; }
  static bool is_code(const Elf64_Shdr& section) { return (section.sh_flags & SHF_EXECINSTR) != 0; }

  Result<> read_sections() {
    const Elf64_Ehdr header = TRY(read_array<Elf64_Ehdr>(object_, 0, 1)).front();
    if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 ||
        header.e_ident[EI_CLASS] != ELFCLASS64 || header.e_type != ET_REL ||
        header.e_machine != EM_X86_64 || header.e_shentsize != sizeof(Elf64_Shdr)) {
      return malformed("is no x86-64 relocatable ELF file");
    }
    sections_ = TRY(read_array<Elf64_Shdr>(object_, header.e_shoff, header.e_shnum));
    return {};
  }

  Result<> read_symbols() {
    for (const Elf64_Shdr& section : sections_) {
      if (section.sh_type != SHT_SYMTAB || section.sh_link >= sections_.size()) continue;
      const Elf64_Shdr& strings = sections_[section.sh_link];
      names_ = TRY(slice(object_, strings.sh_offset, strings.sh_size));
      symbols_ = TRY(
          read_array<Elf64_Sym>(object_, section.sh_offset, section.sh_size / sizeof(Elf64_Sym)));
      if (!names_.empty() && names_.back() == 0) return {};
    }
    return malformed("has no symbols");
  }

  // From here on, a section's sh_addr is its offset in the image.
  Result<u64> place_sections(bool code, u64 end) {
    for (Elf64_Shdr& section : sections_) {
      if (!is_loaded(section) || is_code(section) != code) continue;
      if (section.sh_addralign > kPageSize || section.sh_size > kLargestImage) {
        return malformed("has an oversized section");
      }
      section.sh_addr = round_up(end, std::max<u64>(section.sh_addralign, 1));
      end = section.sh_addr + section.sh_size;
    }
    return end;
  }

  Result<> lay_out() {
    const u64 stubs_offset =
        round_up(TRY(place_sections(true, next_colour())), runtime::kCacheLine);
    code_size_ = round_up(stubs_offset + symbols_.size() * sizeof(Stub), kPageSize);
    const u64 size = round_up(TRY(place_sections(false, code_size_)), kPageSize);
    if (size > kLargestImage) return malformed("is too large");
    image_ = TRY(Mapping::anonymous(size));
    stubs_ = reinterpret_cast<Stub*>(image_.data() + stubs_offset);
    return {};
  }

  Result<> copy_sections() {
    for (const Elf64_Shdr& section : sections_) {
      if (!is_loaded(section) || section.sh_type == SHT_NOBITS) continue;
      const ByteView contents = TRY(slice(object_, section.sh_offset, section.sh_size));
      std::copy(contents.begin(), contents.end(), image_.data() + section.sh_addr);
    }
    return {};
  }

  Result<> bind_symbols(const NativeCode::Resolver& resolve) {
    for (size_t index = 1; index < symbols_.size(); ++index) {
      const Elf64_Sym& symbol = symbols_[index];
      if (symbol.st_name >= names_.size()) return malformed("has a symbol without a name");
      const std::string name = reinterpret_cast<const char*>(names_.data()) + symbol.st_name;
      std::memcpy(stubs_[index].jump, kJumpToNextWord, sizeof(kJumpToNextWord));
      if (symbol.st_shndx != SHN_UNDEF) {
        stubs_[index].address = TRY(define(symbol, name));
      } else if (const std::optional<u64> value = resolve(name)) {
        stubs_[index].address = *value;
      } else if (name != "_GLOBAL_OFFSET_TABLE_") {
        return fail(ENOEXEC, "the compiled object needs '{}', which the dataplane lacks", name);
      }
    }
    return {};
  }

  Result<u64> define(const Elf64_Sym& symbol, const std::string& name) {
    if (symbol.st_shndx == SHN_ABS) return symbol.st_value;
    if (symbol.st_shndx >= sections_.size()) return malformed("has a symbol in no section");
    const Elf64_Shdr& section = sections_[symbol.st_shndx];
    if (!is_loaded(section)) return 0;
    if (symbol.st_value > section.sh_size) return malformed("has a symbol outside its section");
    u8* address = image_.data() + section.sh_addr + symbol.st_value;
    if (ELF64_ST_TYPE(symbol.st_info) == STT_FUNC && is_code(section)) {
      functions_.push_back({name, address, symbol.st_size});
    }
    return reinterpret_cast<u64>(address);
  }

  Result<> relocate(const Elf64_Shdr& table) {
    if (table.sh_info >= sections_.size()) return malformed("relocates no section");
    const Elf64_Shdr& section = sections_[table.sh_info];
    if (!is_loaded(section)) return {};
    const std::vector<Elf64_Rela> relocations =
        TRY(read_array<Elf64_Rela>(object_, table.sh_offset, table.sh_size / sizeof(Elf64_Rela)));
    for (const Elf64_Rela& relocation : relocations) {
      if (ELF64_R_SYM(relocation.r_info) >= symbols_.size() ||
          relocation.r_offset > section.sh_size) {
        return malformed("has a stray relocation");
      }
      const ByteSpan contents(image_.data() + section.sh_addr, section.sh_size);
      TRY(apply(relocation, contents.subspan(relocation.r_offset)));
    }
    return {};
  }

  Result<> apply(const Elf64_Rela& relocation, ByteSpan place) {
    const size_t index = ELF64_R_SYM(relocation.r_info);
    const Stub& stub = stubs_[index];
    const u64 addend = relocation.r_addend;
    switch (ELF64_R_TYPE(relocation.r_info)) {
      case R_X86_64_64:
        return patch(place, stub.address + addend);
      case R_X86_64_PC32:
        return patch_distance(place, stub.address + addend);
      case R_X86_64_PLT32: {
        const bool is_far = symbols_[index].st_shndx == SHN_UNDEF;
        return patch_distance(place,
                              (is_far ? reinterpret_cast<u64>(stub.jump) : stub.address) + addend);
      }
      case R_X86_64_GOTPCREL:
      case R_X86_64_GOTPCRELX:
      case R_X86_64_REX_GOTPCRELX:
        return patch_distance(place, reinterpret_cast<u64>(&stub.address) + addend);
      default:
        return malformed("has a kind of relocation that we do not know");
    }
  }

  static Result<> patch_distance(ByteSpan place, u64 target) {
    const auto distance = static_cast<i64>(target - reinterpret_cast<u64>(place.data()));
    if (distance != static_cast<i32>(distance)) return malformed("reaches too far");
    return patch(place, static_cast<i32>(distance));
  }

  template <typename T>
  static Result<> patch(ByteSpan place, T value) {
    if (place.size() < sizeof(value)) return malformed("has a stray relocation");
    std::memcpy(place.data(), &value, sizeof(value));
    return {};
  }

  ByteView object_;
  ByteView names_;
  std::vector<Elf64_Shdr> sections_;
  std::vector<Elf64_Sym> symbols_;
  Mapping image_;
  u64 code_size_ = 0;
  Stub* stubs_ = nullptr;
  std::vector<NativeCode::Function> functions_;
};

}  // namespace

Result<NativeCode> NativeCode::load(ByteView object, const Resolver& resolve) {
  Linker linker(object);
  NativeCode code;
  code.image_ = TRY(linker.link(resolve));
  code.functions_ = linker.take_functions();
  return code;
}

std::optional<u64> find_native_function(const std::string& name) {
  void* address = runtime::find_native_symbol(name);
  if (address == nullptr) address = runtime::find_guard_symbol(name);
  if (address == nullptr) address = ::dlsym(RTLD_DEFAULT, name.c_str());
  if (address == nullptr) return std::nullopt;
  return reinterpret_cast<u64>(address);
}

}  // namespace xb::dataplane
