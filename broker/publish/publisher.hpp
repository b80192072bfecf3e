#pragma once

#include <set>

#include "broker/code/code_source.hpp"
#include "broker/programs/program.hpp"
#include "broker/routing/mirrors.hpp"
#include "broker/tenants/tenants.hpp"

namespace xb::broker {

// Keeps the dataplane's maps and code equal to what has been published, with the extensions that
// are linked now. An object stays there until it is destroyed. Publish one before anything that
// runs can name it.
//
// Which extension runs is no part of the code or of a record: it is read from the links each time
// that code is sent. So an unlink needs no compiler, and no interruption can leave one running.
class Publisher {
 public:
  struct MapRecord {
    static constexpr RecordType kType{"published-map", 1};
    u32 id = 0;
    XB_WIRE_FIELDS(id)
  };
  struct CodeRecord {
    static constexpr RecordType kType{"published-code", 1};
    u32 id = 0;
    SharedFd object;
    std::vector<u32> replaceable;  // The functions for which it looks for an extension.
    bool from_source_ir = false;
    SharedFd cookie_program;
    XB_WIRE_FIELDS(id, object, replaceable, from_source_ir, cookie_program)
  };

  Publisher(Vault& vault, const Registry& registry, const Tenants& tenants,
            DataplaneLink& dataplane, Mirrors& mirrors, CodeSource& code_source)
      : vault_(vault),
        registry_(registry),
        tenants_(tenants),
        dataplane_(dataplane),
        mirrors_(mirrors),
        code_source_(code_source) {}

  // Maps, programs and extensions' links are restored by then.
  Result<> restore();
  // Tells a dataplane, new or not, of every published object.
  void resync();

  // These succeed only if the dataplane has the object. A program is compiled on first use, so hold
  // no lock. Its maps are published too. EOPNOTSUPP, with the reason, for one that we cannot run.
  Result<> publish(const Program& program);
  Result<> publish(const Map& map);
  // Once it is shared with the kernel. It does nothing for a map that is not published.
  Result<> publish_again(const Map& map);
  // After a link: makes a published program call the extensions that it has now. It may compile.
  Result<> add_extensions(const Program& target);
  // After an unlink. Neither of these compiles.
  void drop_extensions(const Program& target);
  void withdraw(const Object& object);

  // Does what no client waits for: sends again what was refused, and compiles programs again whose
  // code was made for other links. Returns whether any refusal stands.
  bool converge();
  [[noreturn]] void converge_forever();

  void wait_for_running_programs();

  [[nodiscard]] bool is_published(const Object& object) const;
  // Why the dataplane lacks a published object, if it does.
  [[nodiscard]] std::optional<Error> refusal_of(const Object& object) const;
  // Before it is published: whether it is going to be.
  [[nodiscard]] bool is_compiled_from_source_ir(const Program& program) const;
  // What it is compiled from, with its extensions as they are now.
  static Result<protocol::CompileJob> job_for(const Program& program);

 private:
  struct Published {
    protocol::ObjectRequest load;
    CodeRecord code;  // Of a program.
    std::optional<Error> refusal;
  };

  [[nodiscard]] std::optional<Published> find(ObjectKey key) const;
  [[nodiscard]] bool is_live(const Object& object) const;
  [[nodiscard]] bool suits(const CodeRecord& code, const Program& program) const;
  [[nodiscard]] protocol::LoadProgram load_request(const Program& program,
                                                   const CodeRecord& code) const;
  Result<> bring_up_to_date(const Program& program);
  Result<> fit_to_links(u32 program_id);
  Result<CodeRecord> compile(u32 program_id, CodeOrder order);
  Result<bool> install(const Program& program, const CodeRecord& code);
  Result<> when_ready(const std::function<Result<>()>& change);
  void enter(ObjectKey key, Published published);
  void resend(ObjectKey key, Published published);

  Vault& vault_;
  const Registry& registry_;
  const Tenants& tenants_;
  DataplaneLink& dataplane_;
  Mirrors& mirrors_;
  CodeSource& code_source_;
  Turns<u32> updating_;  // By program, so that a second caller is not charged for the same code.
  // Held across each change and its message, so that the dataplane sees changes in our order.
  Mutex sending_{Rank::sending};
  // Guards the table alone: asking never waits for the dataplane.
  mutable Mutex mutex_{Rank::table};
  std::map<ObjectKey, Published> published_;  // Maps come first, as programs need them.
  std::set<ObjectKey> unsettled_;             // What converge() has yet to look at.
  std::condition_variable_any became_unsettled_;
};

}  // namespace xb::broker
