#include "base/versions/catch.hpp"
#include "broker/calls/session.hpp"
#include "broker/containers/kept_pins.hpp"
#include "broker/kernel/loader.hpp"
#include "broker/objects/kernel_objects.hpp"
#include "broker/ports/client_sockets.hpp"
#include "broker/ports/steered_port.hpp"
#include "broker/ports/tap_port.hpp"
#include "broker/streams/perf_arrays.hpp"
#include "broker/tests/rig.hpp"

namespace xb::broker::test {
namespace {

// Spells out how a type is encoded.
struct Layout {
  template <typename... Fields>
  void operator()(Fields&... /*fields*/) {
    (add<Fields>(), ...);
  }

  template <typename T>
  void add() {
    if constexpr (std::is_same_v<T, SharedFd>) {
      text += "f";
    } else if constexpr (std::is_same_v<T, std::string>) {
      text += "s";
    } else if constexpr (wire::kIs<T, std::vector> || wire::kIs<T, std::optional>) {
      text += wire::kIs<T, std::vector> ? "*" : "?";
      add<typename T::value_type>();
    } else if constexpr (requires(T value) { value.wire_fields(*this); }) {
      text += "(";
      T{}.wire_fields(*this);
      text += ")";
    } else {
      static_assert(std::has_unique_object_representations_v<T>, "its padding would be stored");
      text += fmt::format("{},", sizeof(T));
    }
  }

  std::string text;
};

template <typename T>
std::string layout_of() {
  Layout layout;
  layout.add<T>();
  return fmt::format("{} {} {}", T::kType.name, T::kType.version, layout.text);
}

// When one of these fails, give the record a new version, and then change its line.
TEST_CASE("a record's layout changes only with its version", "[broker]") {
  CHECK(layout_of<Btf::Record>() == "btf 1 (4,*1,)");
  CHECK(layout_of<Map::Record>() ==
        "map 1 (4,(s40,4,4,4,4,s)?(s40,4,4,4,4,s)(f8,1,)1,f(4,4,1,1,)(f4,1,1,))");
  CHECK(layout_of<KernelPin::Record>() == "kernel-pin 1 (4,f)");
  CHECK(layout_of<KernelFiles::Record>() == "kernel-files 1 (4,f)");
  CHECK(layout_of<KernelLoader::ProgramRecord>() == "kernel-program 1 (4,f1,)");
  CHECK(layout_of<ElementReferences::Record>() == "map-networks 1 (4,*f)");
  CHECK(layout_of<ProgramRecord>() ==
        "program 1 "
        "(4,4,4,4,s8,1,8,4,4,4,*8,*16,4,4,(s1,*8,*(40,?40,?*1,)*(4,s)*4,?(*1,*s*(s4,?4,)))*4,s4,s4,"
        "4,)");
  CHECK(layout_of<RunStatistics::Handle::Record>() == "statistics-handle 1 (4,)");
  CHECK(layout_of<ExtensionLink::Record>() == "extension-link 1 (4,4,4,4,4,)");
  CHECK(layout_of<XdpLink::Record>() == "xdp-link 1 (4,4,)");
  CHECK(layout_of<Tenants::Claim>() == "claim 1 (4,4,s8,)");
  CHECK(layout_of<Publisher::MapRecord>() == "published-map 1 (4,)");
  CHECK(layout_of<Publisher::CodeRecord>() == "published-code 1 (4,f*4,1,f)");
  CHECK(layout_of<Mirrors::Record>() == "mirroring 1 (1,)");
  CHECK(layout_of<PerfArrays::Record>() == "perf-events 1 (4,f)");
  CHECK(layout_of<SteeredPort::Record>() ==
        "steered-port 1 (4,f4,(1,1,ff1,f)(*4,*(4,s))*((4,4,1,1,1,)(fff))f)");
  CHECK(layout_of<StandIns>() == "stand-ins 1 (4,fffff)");
  CHECK(layout_of<ClientSockets::Record>() == "client-socket 1 (4,8,4,4,4,4,)");
  CHECK(layout_of<Lifeline::Record>() == "lifeline 1 (4,ff)");
  CHECK(layout_of<PortNetworks::Record>() == "port-network 1 (4,*f(f4,))");
  CHECK(layout_of<PortNetworks::ReturnTag>() == "return-tag 1 (4,8,)");
  CHECK(layout_of<TapPort::Record>() == "tap-port 1 (4,sf4,s6,f)");
  CHECK(layout_of<Attachments::Record>() == "attachment 1 (4,(1,4,4,))");
  CHECK(layout_of<Session::Record>() == "session 2 (8,4,(1,fss?8,1,)ff)");
  CHECK(layout_of<KeptPins::Record>() == "kept-pins 1 (ss8,ff)");
  CHECK(layout_of<Leftovers::Record>() == "leftover 1 (8,s8,*1,)");
}

// Stored native objects end with one, marked as version 1.
TEST_CASE("a compile job's layout is that which the store holds", "[broker]") {
  Layout layout;
  layout.add<protocol::CompileJob>();
  CHECK(layout.text == "(s1,*8,*(40,?40,?*1,)*(4,s)*4,?(*1,*s*(s4,?4,)))");
}

}  // namespace
}  // namespace xb::broker::test
