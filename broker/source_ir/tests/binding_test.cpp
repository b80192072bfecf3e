#include "broker/source_ir/binding.hpp"
#include "base/versions/catch.hpp"

namespace xb::broker {
namespace {

using Kind = Manifest::Reference::Kind;

// `main` loads a map and a constant, and calls `leaf`.
struct SignedAndLoaded {
  static constexpr u8 kLoad = BPF_LD | BPF_IMM | BPF_DW;
  static constexpr bpf_insn kMove{.code = BPF_ALU64 | BPF_MOV};
  static constexpr bpf_insn kExit{.code = BPF_JMP | BPF_EXIT};
  static constexpr bpf_insn kCall{.code = BPF_JMP | BPF_CALL, .src_reg = BPF_PSEUDO_CALL, .imm = 1};

  [[nodiscard]] Result<protocol::SourceIr> bind() const {
    return bind_source_ir(manifest, "main", job);
  }

  Manifest manifest{
      .functions = {{"leaf", {kMove, kExit}, {}},
                    {"main",
                     {{.code = kLoad}, {}, {.code = kLoad, .imm = 1}, {}, kCall, kExit},
                     {{0, Kind::map, ".maps", 32},
                      {2, Kind::data, ".rodata", 1},
                      {4, Kind::function, "leaf"}}}},
      .variables = {{"unused", ".maps", 0}, {"flows", ".maps", 32}, {"limit", ".rodata", 1}},
      .constants = {{".rodata", {7, 0}, {0, 1}}},
  };
  protocol::CompileJob job{
      .instructions = {{.code = kLoad, .src_reg = BPF_PSEUDO_MAP_IDX, .imm = 1},
                       {},
                       {.code = kLoad, .src_reg = BPF_PSEUDO_MAP_IDX_VALUE},
                       {.imm = 1},
                       kCall,
                       kExit,
                       kMove,
                       kExit},
      .maps = {{.constant_contents = Bytes{7, 99}}, {}},
  };
};

}  // namespace

TEST_CASE_METHOD(SignedAndLoaded, "relocations tell which map stands behind each global") {
  const protocol::SourceIr source = bind().value();
  CHECK(source.functions == std::vector<std::string>{"main", "leaf"});
  REQUIRE(source.globals.size() == 2);
  CHECK(source.globals[0].name == "flows");
  CHECK(source.globals[0].map == 1);
  CHECK_FALSE(source.globals[0].offset);
  CHECK(source.globals[1].map == 0);
  CHECK(source.globals[1].offset == 1U);
}

TEST_CASE_METHOD(SignedAndLoaded, "no bit of a signed program may change but a map's number") {
  const ByteSpan bytes = writable_contents_of(job.instructions);
  for (size_t bit = 0; bit < bytes.size() * 8; ++bit) {
    const size_t at = bit / 8;
    const bool names_map =
        at % sizeof(bpf_insn) >= offsetof(bpf_insn, imm) && at < 24 && at / 8 != 1;
    if (names_map) continue;
    CAPTURE(bit);
    bytes[at] ^= 1U << bit % 8;
    CHECK_FALSE(bind());
    bytes[at] ^= 1U << bit % 8;
  }
}

TEST_CASE_METHOD(SignedAndLoaded, "constants must be frozen, and only volatile ones may be set") {
  job.maps[0].constant_contents = GENERATE(std::optional<Bytes>(), Bytes{8, 0}, Bytes{7});
  CHECK_THAT(bind().error().text(), Catch::Matchers::ContainsSubstring(".rodata"));
}

}  // namespace xb::broker
