#include <bpf/btf.h>
#include <sys/mman.h>

#include <algorithm>

#include "base/files.hpp"
#include "base/process/process.hpp"
#include "cli/cc/describe.hpp"
#include "cli/commands.hpp"
#include "cli/errors.hpp"

// `xdp-broker cc` runs clang twice: for the object, and for the IR that it then signs into it.
namespace xb::cli {
namespace {

using Arguments = std::vector<std::string>;

// The jit reads the IR, so this is the clang of its LLVM.
constexpr const char* kClang = XB_CLANG;

bool is_among(std::string_view argument, std::initializer_list<std::string_view> options) {
  return std::find(options.begin(), options.end(), argument) != options.end();
}

struct Compilation {
  // Empty unless the arguments ask for an object file.
  std::string object_path;
  // Without those that name files to write.
  Arguments for_ir;
};

Compilation understand(const Arguments& arguments) {
  Compilation compilation;
  std::string source;
  bool compiles = false;
  bool stops_early = false;
  for (auto argument = arguments.begin(); argument != arguments.end(); ++argument) {
    compiles |= *argument == "-c";
    stops_early |= is_among(*argument, {"-E", "-S", "-M", "-MM", "-emit-llvm", "-fsyntax-only"});
    if (argument->ends_with(".c")) source = argument->substr(argument->rfind('/') + 1);
    if (is_among(*argument, {"-o", "-MF", "-MT", "-MQ"}) && argument + 1 != arguments.end()) {
      if (*argument++ == "-o") compilation.object_path = *argument;
    } else if (argument->starts_with("-o")) {
      compilation.object_path = argument->substr(2);
    } else if (!argument->starts_with("-M") && !argument->starts_with("-Wp,-M")) {
      compilation.for_ir.push_back(*argument);
    }
  }
  if (compilation.object_path.empty() && !source.empty()) {
    compilation.object_path = source.substr(0, source.size() - 1) + "o";
  }
  if (!compiles || stops_early) compilation.object_path.clear();
  return compilation;
}

Result<> run_clang(Arguments arguments, const Arguments& more,
                   std::vector<Command::PassedFd> fds = {}) {
  arguments.insert(arguments.begin(), kClang);
  arguments.insert(arguments.end(), more.begin(), more.end());
  const Exit exit = TRY(TRY(spawn({"/usr/bin/env", std::move(arguments), std::move(fds)})).reap());
  if (exit.status != 0 || exit.signal != 0) return fail(ENOEXEC, "{} {}", kClang, exit.text());
  return {};
}

// Without debug information clang makes CO-RE's accesses plain ones, at the offsets that the object
// has before a loader moves them.
Result<Bytes> emit_bitcode(const Arguments& arguments) {
  if (std::find(arguments.begin(), arguments.end(), "-") != arguments.end()) {
    return fail(ESPIPE, "its source came from standard input");
  }
  const Fd output = TRY(owned(::memfd_create("ir", MFD_CLOEXEC), "memfd_create"));
  const Fd silence = TRY(open_file("/dev/null", O_WRONLY));
  if (!run_clang(arguments, {"-g0", "-w", "-emit-llvm", "-o", "-"},
                 {{output.get(), STDOUT_FILENO}, {silence.get(), STDERR_FILENO}})) {
    return fail(ENOEXEC, "it does not compile with -g0, as when it uses CO-RE's builtins");
  }
  const std::string bitcode = TRY(read_all(output.get()));
  return Bytes(bitcode.begin(), bitcode.end());
}

// Loaders pass on the tags of a function, even those that keep only the types that are in use.
Result<> tag_programs(const ObjectFile& object, ::btf& types, const std::string& tag) {
  for (const ObjectFile::Symbol& symbol : object.symbols()) {
    const ObjectFile::Section* section = object.section_of(symbol);
    if (section == nullptr || section->name == ".text") continue;
    const i32 function = ::btf__find_by_name_kind(&types, symbol.name.c_str(), BTF_KIND_FUNC);
    if (GELF_ST_TYPE(symbol.entry.st_info) != STT_FUNC || function <= 0) continue;
    const int added = ::btf__add_decl_tag(&types, tag.c_str(), function, -1);
    if (added < 0) return fail(-added, "its BTF has no room for it");
  }
  return {};
}

using Types = std::unique_ptr<::btf, decltype(&::btf__free)>;

Result<Types> types_with_signed_ir(const ObjectFile& object, const Arguments& arguments,
                                   const broker::SecretKey& key) {
  const ObjectFile::Section* section = object.section_named(".BTF");
  if (section == nullptr) return fail(ENOENT, "it has no BTF");
  Types types(::btf__new(section->contents.data(), section->contents.size()), ::btf__free);
  if (!types) return fail_errno("reading its BTF");
  broker::Manifest manifest = TRY(describe_object(object, *types));
  manifest.bitcode = TRY(emit_bitcode(arguments));
  TRY(tag_programs(object, *types, broker::seal_manifest(manifest, key)));
  return types;
}

}  // namespace

Result<> compile_and_sign(const CcOptions& options) {
  const broker::SecretKey key = TRY(broker::SecretKey::read(options.key_path));
  const Compilation compilation = understand(options.clang_arguments);
  const std::string& path = compilation.object_path;
  if (is_among(path, {"", "-", "/dev/null"})) return run_clang(options.clang_arguments, {});
  // The IR travels in BTF, which clang makes from debug information.
  TRY(run_clang(options.clang_arguments, {"-g"}));

  ObjectFile object = TRY(ObjectFile::open(path));
  if (!object.is_little_endian_bpf()) return {};
  const Result<Types> types = types_with_signed_ir(object, compilation.for_ir, key);
  if (!types) {
    tell_user(fmt::format("{} carries no source IR: {}", path, types.error().text()));
    return {};
  }
  u32 size = 0;
  const auto* blob = static_cast<const u8*>(::btf__raw_data(types->get(), &size));
  if (blob == nullptr) return fail_errno("writing the BTF of {}", path);
  Result<> written = object.replace(*object.section_named(".BTF"), {blob, size});
  // A build must not take half a file for finished.
  if (!written) ::unlink(path.c_str());
  return written;
}

}  // namespace xb::cli
