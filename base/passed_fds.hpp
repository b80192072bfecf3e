#pragma once

#include <sys/socket.h>

#include <cstring>
#include <vector>

#include "base/wire.hpp"

namespace xb {

// Takes over the fds that recvmsg() has brought.
inline std::vector<SharedFd> take_passed_fds(msghdr& header) {
  std::vector<SharedFd> fds;
  for (cmsghdr* part = CMSG_FIRSTHDR(&header); part != nullptr; part = CMSG_NXTHDR(&header, part)) {
    if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS) continue;
    for (size_t at = 0; at + sizeof(int) <= part->cmsg_len - CMSG_LEN(0); at += sizeof(int)) {
      int number = -1;
      std::memcpy(&number, CMSG_DATA(part) + at, sizeof(int));
      fds.push_back(share(Fd(number)));
    }
  }
  return fds;
}

}  // namespace xb
