#include "base/files.hpp"
#include "broker/commands/table.hpp"
#include "broker/map_types/table.hpp"
#include "cli/commands.hpp"
#include "runtime/helpers/table.hpp"

namespace xb::cli {
namespace {

constexpr std::string_view kIntroduction = R"(# Compatibility

What the broker offers, from the tables in the code. After changing one, run
`build/xdp-broker compatibility > docs/compatibility.md`.

**full** is as in Linux, **partial** differs as its note says, and **absent** fails with an errno and a
line in the log.
)";

// Any row with a name, a support level and a note.
template <typename Row>
std::string markdown_row(const Row& row) {
  constexpr const char* kSupportNames[] = {"full", "partial", "absent"};
  std::string note;
  for (const char c : std::string_view(row.note)) note += c == '|' ? "\\|" : std::string(1, c);
  return fmt::format("| `{}` | {} | {} |\n", row.name, kSupportNames[static_cast<int>(row.support)],
                     note);
}

std::string markdown_section(std::string_view title, std::string_view text,
                             const std::string& rows) {
  return fmt::format("\n## {}\n\n{}\n\n| Name | Support | Note |\n|---|---|---|\n{}", title, text,
                     rows);
}

}  // namespace

Result<> print_compatibility() {
  std::string commands;
  std::string map_types;
  std::string helpers;
  std::string kfuncs;
  std::string skb_helpers;
  for (const broker::Command& command : broker::commands()) commands += markdown_row(command);
  for (const broker::MapType& type : broker::map_types()) map_types += markdown_row(type);
  for (const runtime::Helper& helper : runtime::helpers()) {
    const bool is_skb_only = helper.xdp_symbol == nullptr && helper.skb_symbol != nullptr;
    (is_skb_only ? skb_helpers : helper.id == 0 ? kfuncs : helpers) += markdown_row(helper);
  }
  const std::string page =
      std::string(kIntroduction) +
      markdown_section("Commands", "The first argument of `bpf()`.", commands) +
      markdown_section(
          "Map types",
          "A map of an absent type lives in the kernel, for the programs that run there.",
          map_types) +
      markdown_section("Helpers",
                       "An XDP program that can reach an absent helper is refused at load, by the "
                       "helper's name.",
                       helpers) +
      markdown_section("Kfuncs", "Any that is not listed is absent.", kfuncs) +
      markdown_section("Helpers for test runs of socket filters and tc programs",
                       "Attached, such programs run in the kernel, with all its helpers.",
                       skb_helpers);
  return write_all(STDOUT_FILENO, contents_of(page));
}

}  // namespace xb::cli
