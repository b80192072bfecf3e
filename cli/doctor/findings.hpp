#pragma once

#include <string>
#include <vector>

#include "base/result.hpp"

namespace xb::cli {

struct Finding {
  enum class Grade {
    ok,
    note,     // A feature or some speed is missing.
    problem,  // The broker cannot work.
  };

  Grade grade = Grade::ok;
  std::string subject;
  std::string text;  // What was found and, unless it is ok, the cure.
};

using Findings = std::vector<Finding>;

// `good` if the condition holds, and else `bad` with the given grade.
inline Finding judge(std::string subject, bool condition, std::string good,
                     Finding::Grade otherwise, std::string bad) {
  if (condition) return {Finding::Grade::ok, std::move(subject), std::move(good)};
  return {otherwise, std::move(subject), std::move(bad)};
}

// These only look: they change nothing on the host.
Findings examine_host();
Result<Findings> examine_interface(const std::string& name);

}  // namespace xb::cli
