#include <algorithm>

#include "base/files.hpp"
#include "cli/commands.hpp"
#include "cli/doctor/findings.hpp"
#include "cli/table.hpp"

namespace xb::cli {

Result<> doctor(const std::vector<std::string>& interfaces) {
  Findings findings = examine_host();
  for (const std::string& name : interfaces) {
    for (Finding& finding : TRY(examine_interface(name))) findings.push_back(std::move(finding));
  }
  constexpr const char* kGradeNames[] = {"ok", "note", "PROBLEM"};
  Table table({"RESULT", "CHECK", "FINDING"});
  for (const Finding& finding : findings) {
    table.add({kGradeNames[static_cast<int>(finding.grade)], finding.subject, finding.text});
  }
  TRY(write_all(STDOUT_FILENO, contents_of(table.text())));
  const auto problem = std::find_if(findings.begin(), findings.end(), [](const Finding& finding) {
    return finding.grade == Finding::Grade::problem;
  });
  if (problem == findings.end()) return {};
  return fail(ENOTSUP, "the broker cannot work here: {}: {}", problem->subject, problem->text);
}

}  // namespace xb::cli
