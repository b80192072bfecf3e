#pragma once

#include "base/versions/catch.hpp"
#include "compat-tests/support/outcome.hpp"

namespace compat {

class FailsWith : public Catch::Matchers::MatcherBase<Outcome> {
 public:
  explicit FailsWith(int error) : error_(error) {}
  bool match(const Outcome& outcome) const override { return outcome.error == error_; }
  std::string describe() const override {
    return error_ == 0 ? "succeeds" : "fails with " + errno_name(error_);
  }

 private:
  int error_;
};

class Succeeds : public FailsWith {
 public:
  Succeeds() : FailsWith(0) {}
};

}  // namespace compat
