#pragma once

#include "compat-tests/support/compat.hpp"
#include "compat-tests/traffic/traffic.h"

namespace compat {

// A veth pair whose host end runs a program of traffic.bpf.c.
struct Rig {
  explicit Rig(const std::string& program = "obey", const VethSpec& spec = {}, u32 flags = 0)
      : veth(spec), link(link_xdp(object.program(program), veth.ifindex(), flags)) {
    must(link, "attach");
  }

  void set(const plan& next) const { object.write("plan", next); }
  [[nodiscard]] sighting seen(const std::string& where) const {
    return object.read<sighting>(where);
  }

  // Whether nothing has reached the host's stack of what was sent so far.
  [[nodiscard]] bool stack_got_nothing() const {
    wire.send(test_frame(64, ORDER_WITNESS));
    return stack.receive() == test_frame(64, ORDER_WITNESS);
  }

  VethPair veth;
  Object object = Object::load("traffic");
  Handle link;
  RawSocket wire = veth.peer_socket();
  RawSocket stack = veth.host_socket();
};

// A further pair between the rig's namespaces: NAME in the host, and NAME-far in the peer.
struct Branch {
  Branch(const Rig& rig, const std::string& name, u32 mtu = 1500)
      : ifindex(create(rig.veth, name, std::to_string(mtu))), wire(rig.veth.peer, name + "-far") {}

  static u32 create(const VethPair& veth, const std::string& name, const std::string& mtu) {
    const std::string far = name + "-far";
    veth.host.run("ip link add " + name + " mtu " + mtu + " up type veth peer name " + far +
                  " mtu " + mtu + " netns " + veth.peer.path());
    veth.peer.run("ip link set " + far + " up && ethtool -K " + far + " gro on");
    wait_until([&] {
      return veth.host.run("ip link show " + name).find("state UP") != std::string::npos;
    });
    return ifindex_of(name);
  }

  u32 ifindex;
  RawSocket wire;
};

}  // namespace compat
