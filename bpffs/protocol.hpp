#pragma once

#include <sys/types.h>

#include "base/wire.hpp"

// What a broker asks of the file system. The server answers each request, after it has handled
// everything that the kernel had queued for it.
namespace xb::bpffs {

// Names an object for the broker. The server only counts its open files and pins. Never 0.
using ObjectRef = u64;

// An object has several files, its views, which the broker tells apart by their inode numbers.
// A file's name is that number in decimal.
constexpr u64 kViews = 4;
constexpr u64 file_number(ObjectRef object, u64 view) { return object * kViews + view; }
constexpr ObjectRef object_of_file(u64 number) { return number / kViews; }
constexpr u64 view_of_file(u64 number) { return number % kViews; }

// A file that is opened with this flag does not hold its object.
constexpr int kOpenUncounted = O_NOATIME;

struct Ownership {
  mode_t mode = 0;
  uid_t uid = 0;
  gid_t gid = 0;
};

// An inode of one of the bpffs mounts.
struct Location {
  dev_t device = 0;
  u64 inode = 0;
};

// A broker's first request. Only that process may open object files from then on.
struct Hello {
  pid_t broker = 0;
};
struct Welcome {
  SharedFd object_files;   // A directory that is attached nowhere.
  SharedFd default_mount;  // Attached in the server's mount namespace, so that it can be cloned.
  SharedFd has_released;   // An eventfd: send TakeReleased.
  SharedFd has_questions;  // An eventfd: send TakeQuestions.
  std::vector<ObjectRef> held;
  XB_WIRE_FIELDS(object_files, default_mount, has_released, has_questions, held)
};

// Answered with the objects whose last open file or pin has gone, a std::vector<ObjectRef>.
struct TakeReleased {};

// Answered with a SharedFd: a detached mount of a new, empty bpffs, which lasts while it is
// mounted.
struct CreateMount {
  Ownership root{.mode = 01777};
  u32 attributes = 0;       // MOUNT_ATTR_*
  bool as_context = false;  // Not a mount, but the file system context for fsmount().
};

// Answered with a SharedFd: a file system context of that bpffs. It keeps the bpffs alive, and
// fsmount() makes a mount of it.
struct OpenContext {
  dev_t device = 0;
};

// Answered with a bool: whether the device is one of the bpffs mounts.
struct IsBpffs {
  dev_t device = 0;
};

// The broker has checked the permissions. EPERM if the directory is not on a bpffs mount.
struct Pin {
  Location directory;
  std::string name;
  Ownership ownership;
  ObjectRef object = 0;
  XB_WIRE_FIELDS(directory, name, ownership, object)
};

// Answered with an ObjectRef; EACCES for what is not a pin.
struct FindPin {
  Location file;
};

// Makes the object's files mappable until it is released. Answered with a bool: true if they map
// `memory` itself. If false they map a file of the same size, which the broker has to keep current.
struct BackWithMemory {
  ObjectRef object = 0;
  SharedFd memory;
  XB_WIRE_FIELDS(object, memory)
};

// Has all that poll the object's files ask again.
struct WakePollers {
  ObjectRef object = 0;
};

// What a client waits for and only the broker knows. It is asked again if the broker dies.
struct Question {
  enum class Kind : u32 {
    text,       // A pin is being opened: what does it read as?
    readiness,  // A file with memory is being polled.
  };
  u64 ticket = 0;
  Kind kind = Kind::text;
  ObjectRef object = 0;
};

// Answered with a std::vector<Question>.
struct TakeQuestions {};

struct Answer {
  u64 ticket = 0;
  int error = 0;
  SharedFd text;
  u32 poll_events = 0;
  XB_WIRE_FIELDS(ticket, error, text, poll_events)
};

using Request = std::variant<Hello, TakeReleased, CreateMount, OpenContext, IsBpffs, Pin, FindPin,
                             BackWithMemory, WakePollers, TakeQuestions, Answer>;

}  // namespace xb::bpffs
