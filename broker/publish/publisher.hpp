#pragma once

#include "broker/objects/object.hpp"

namespace xb::broker {

class Map;
class Program;

// Puts maps and compiled programs into the dataplane, and back after either process restarts.
// An object stays there until it is destroyed. Publish one before anything that runs can name it.
class Publisher {
 public:
  explicit Publisher(Broker& broker);

  // Compiles on first use, so it can be slow: hold no lock across it. Publishes the program's maps
  // too. EOPNOTSUPP, with the reason, for a program that we cannot run.
  Result<> publish(const Program& program);
  Result<> publish(const Map& map);
  [[nodiscard]] bool is_published(const Object& object) const;
};

}  // namespace xb::broker
