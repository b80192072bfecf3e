#include "bpffs/stranded_files.hpp"

#include "base/procfs.hpp"
#include "bpffs/locate.hpp"

namespace xb::bpffs {
namespace {

StrandedFiles::File file_at(const std::string& link) {
  const Location location = locate(AT_FDCWD, link).value_or(Location{});
  return {location.device, object_of_file(location.inode)};
}

}  // namespace

Result<> StrandedFiles::search() {
  for (const int process : TRY(numbered_entries("/proc"))) {
    const std::string directory = fmt::format("/proc/{}/fd", process);
    const Result<std::vector<int>> fds = numbered_entries(directory);
    if (!fds && fds.error().code == EMFILE) return fail(fds.error());
    for (const int fd : fds.value_or(std::vector<int>())) {
      const std::string link = fmt::format("{}/{}", directory, fd);
      const auto place = places_.find(file_at(link));
      if (place != places_.end()) place->second = link;
    }
  }
  return {};
}

std::set<StrandedFiles::File> StrandedFiles::take_closed() {
  bool is_any_missing = false;
  for (auto& [file, place] : places_) {
    if (!place.empty() && file_at(place) == file) continue;
    place.clear();
    is_any_missing = true;
  }
  // One search can miss a holder that forks and exits just then.
  if (!is_any_missing || !search() || !search()) return {};
  std::set<File> closed;
  std::erase_if(places_, [&](const auto& entry) {
    return entry.second.empty() && closed.insert(entry.first).second;
  });
  return closed;
}

}  // namespace xb::bpffs
