#include "compat-tests/support/transcript.hpp"

#include <unistd.h>

#include <algorithm>
#include <exception>
#include <map>

#include "base/versions/catch.hpp"
#include "compat-tests/support/host.hpp"

namespace compat {
namespace {

std::string transcript_path(const std::string& directory, int entry) {
  std::string test = Catch::getResultCapture().getCurrentTestName();
  std::replace(test.begin(), test.end(), '/', '_');
  return directory + "/" + test.substr(0, 200) + "." + std::to_string(entry);
}

// Sections and generators enter a test several times, in the same order in both runs.
int next_entry() {
  static std::map<std::string, int> entries;
  return entries[Catch::getResultCapture().getCurrentTestName()]++;
}

}  // namespace

u64 seed() { return number_from_environment("COMPAT_SEED", 1); }

Transcript::Transcript() {
  const char* directory = std::getenv("COMPAT_REPLAY");
  replaying_ = directory != nullptr;
  if (!replaying_) directory = std::getenv("COMPAT_RECORD");
  std::string path = "/dev/null";
  if (directory != nullptr) path = transcript_path(directory, next_entry());
  file_ = std::fopen(path.c_str(), replaying_ ? "re" : "we");
  if (file_ == nullptr) must(outcome_of(-1), "opening the transcript " + path);
}

Transcript::~Transcript() {
  if (replaying_ && std::uncaught_exceptions() == 0) {
    std::string observed_only_on_linux = next_recorded_line();
    CHECK(observed_only_on_linux == "");
  }
  std::fclose(file_);
}

bool Transcript::is_on_record() {
  const char* directory = std::getenv("COMPAT_REPLAY");
  return directory != nullptr && ::access(transcript_path(directory, 0).c_str(), R_OK) == 0;
}

std::string Transcript::next_recorded_line() {
  char* text = nullptr;
  size_t capacity = 0;
  ssize_t size = ::getline(&text, &capacity, file_);
  std::string line = size > 0 ? std::string(text, size - 1) : "";
  std::free(text);
  return line;
}

void Transcript::observe(const std::string& what, const std::string& seen) {
  std::string here = what + ": " + seen;
  std::replace(here.begin(), here.end(), '\n', ' ');
  if (!replaying_) {
    REQUIRE(std::fprintf(file_, "%s\n", here.c_str()) > 0);
    return;
  }
  std::string on_linux = next_recorded_line();
  INFO("COMPAT_SEED=" << seed());
  REQUIRE(here == on_linux);
}

void Transcript::observe(const std::string& what, u64 seen) { observe(what, std::to_string(seen)); }
void Transcript::observe(const std::string& what, ByteView seen) { observe(what, hex(seen)); }

void Transcript::observe(const std::string& what, const Outcome& seen) {
  observe(what, seen.ok() ? "success" : errno_name(seen.error));
}

}  // namespace compat
