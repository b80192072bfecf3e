#pragma once

#include <map>
#include <mutex>

#include "broker/objects/object.hpp"
#include "protocol/compile.hpp"
#include "protocol/objects.hpp"

namespace xb::broker {

class CodeSource;
class Map;
class Program;

// Puts maps and compiled programs into the dataplane, and back after either process restarts.
// An object stays there until it is destroyed. Publish one before anything that runs can name it.
class Publisher {
 public:
  explicit Publisher(Broker& broker);
  ~Publisher();

  // Maps and programs are restored by then.
  Result<> restore();
  // Tells a dataplane, new or not, of every published object.
  void resync();

  // Compiles on first use, so it can be slow: hold no lock across it. Publishes the program's maps
  // too. EOPNOTSUPP, with the reason, for a program that we cannot run.
  Result<> publish(const Program& program);
  Result<> publish(const Map& map);
  [[nodiscard]] bool is_published(const Object& object) const;

  // Makes a published program call the extensions that it has now.
  Result<> refresh(const Program& program);
  // If the store signs, puts the program's code there now, whether or not it ever runs here.
  Result<> store_ahead(const Program& program);
  // Before it is published: whether it is going to be.
  [[nodiscard]] bool is_compiled_from_source_ir(const Program& program) const;
  // Its optimised IR and machine code.
  Result<protocol::Listing> list(const Program& program);
  void withdraw(ObjectKind kind, u32 id);

 private:
  struct Code {
    protocol::LoadProgram load;
    std::vector<u32> replaced_functions;
    bool from_source_ir = false;
    XB_WIRE_FIELDS(load, replaced_functions, from_source_ir)
  };
  struct PublishedProgram {
    Code code;
    std::vector<std::shared_ptr<Program>> extensions;  // The code calls them.
  };

  Result<> build(const Program& program);
  Result<> compile(const Program& program, protocol::CompileJob job, Code& code);
  Result<> deliver(const protocol::ObjectRequest& request);

  Broker& broker_;
  std::unique_ptr<CodeSource> code_source_;
  // Held across each change and its message, so that the dataplane sees changes in our order.
  std::mutex sending_;
  // Guards the tables alone: asking never waits for the dataplane.
  mutable std::mutex mutex_;
  std::map<u32, protocol::LoadMap> maps_;
  std::map<u32, PublishedProgram> programs_;
};

}  // namespace xb::broker
