#include "cli/spelling.hpp"

#include <algorithm>
#include <cctype>
#include <numeric>
#include <utility>

namespace xb::cli {
namespace {

// Levenshtein's, ignoring case.
size_t edit_distance(const std::string& from, const std::string& to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const unsigned char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const bool same = std::tolower(letter) == std::tolower(static_cast<unsigned char>(to[i - 1]));
      const size_t best = std::min({diagonal + (same ? 0 : 1), row[i] + 1, row[i - 1] + 1});
      diagonal = std::exchange(row[i], best);
    }
  }
  return row.back();
}

}  // namespace

std::string suggest_spelling(const std::string& typed, const std::vector<std::string>& choices) {
  size_t least = std::max<size_t>(2, typed.size() / 3) + 1;
  std::string closest;
  std::string all;
  for (const std::string& choice : choices) {
    all += (all.empty() ? "" : ", ") + choice;
    const size_t distance = edit_distance(typed, choice);
    if (distance >= least) continue;
    least = distance;
    closest = choice;
  }
  return closest.empty() ? "choose from " + all : "did you mean " + closest + "?";
}

}  // namespace xb::cli
