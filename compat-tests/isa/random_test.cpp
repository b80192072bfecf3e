#include "compat-tests/isa/generator.hpp"
#include "compat-tests/support/compat.hpp"

namespace compat {

// $COMPAT_RANDOM_PROGRAMS asks for more.
TEST_CASE("random programs compute what they do in the kernel") {
  constexpr int kInputsForEach = 6;
  const u64 wanted = number_from_environment("COMPAT_RANDOM_PROGRAMS", 200);
  const Handle array = create_array({.value_size = Generator::kAreaSize, .max_entries = 1});
  Transcript transcript;
  u64 accepted = 0;
  for (u64 number = 0; accepted < wanted; ++number) {
    const std::string name = "program " + std::to_string(number);
    Generator generator(seed() + number, array);
    const Handle program = load_program(generator.program());
    transcript.observe(name, program);
    if (program.error != 0) {
      // The verifier may find one too complex, but a test of refusals alone would show nothing.
      INFO(program.log);
      REQUIRE(number - accepted < 3 + number / 20);
      continue;
    }
    ++accepted;
    for (int round = 0; round < kInputsForEach; ++round) {
      Bytes value = generator.input(Generator::kAreaSize);
      REQUIRE_THAT(update(array, 0, value), Succeeds());
      const Run run = test_run(program, {.data = generator.input(Generator::kPacketSize)});
      INFO(name);
      REQUIRE_THAT(run, Succeeds());
      REQUIRE_THAT(lookup(array, 0, value.data()), Succeeds());
      transcript.observe(name + ": packet", run.data);
      transcript.observe(name + ": value", value);
      transcript.observe(name + ": result", run.retval);
    }
  }
}

}  // namespace compat
