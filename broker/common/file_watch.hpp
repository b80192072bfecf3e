#pragma once

#include <sys/epoll.h>

#include <set>

#include "base/files.hpp"

// Tells when others have closed a file of the kernel's. An epoll set does not keep a file open, and
// lists it until its last fd and mapping have gone.
namespace xb::broker {

inline Result<Fd> create_file_watch() {
  return owned(::epoll_create1(EPOLL_CLOEXEC), "create an epoll set");
}

inline Result<> watch_file(const Fd& watch, const Fd& file, u64 tag) {
  epoll_event entry{.data = {.u64 = tag}};
  TRY(checked(::epoll_ctl(watch.get(), EPOLL_CTL_ADD, file.get(), &entry),
              "watch a file (see fs.epoll.max_user_watches)"));
  return {};
}

// Every close() that has returned counts.
inline Result<std::set<u64>> tags_of_open_files(const Fd& watch) {
  constexpr std::string_view kLabel = "data:";  // As in "tfd: NUMBER events: MASK data: HEX".
  const std::string text = TRY(read_file(fmt::format("/proc/self/fdinfo/{}", watch.get())));
  std::set<u64> tags;
  for (size_t at = text.find(kLabel); at != std::string::npos; at = text.find(kLabel, at + 1)) {
    tags.insert(std::strtoull(&text[at + kLabel.size()], nullptr, 16));
  }
  return tags;
}

}  // namespace xb::broker
