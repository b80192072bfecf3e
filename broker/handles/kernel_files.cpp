#include "broker/handles/kernel_files.hpp"

#include <algorithm>
#include <cinttypes>
#include <sstream>

#include "base/files.hpp"
#include "base/procfs.hpp"
#include "broker/common/file_watch.hpp"
#include "broker/objects/kernel_objects.hpp"
#include "broker/peers/bpffs_link.hpp"

namespace xb::broker {
namespace {

std::optional<u32> number_after(const std::string& text, std::string_view label) {
  const size_t at = text.find(label);
  if (at == std::string::npos) return std::nullopt;
  return std::strtoul(&text[at + label.size()], nullptr, 10);
}

// 0 if there is none.
u64 physical_page(const std::string& process, u64 address) {
  constexpr u64 kFrameBits = (u64{1} << 55) - 1;
  u64 entry = 0;
  if (const Result<Fd> pages = open_file(process + "/pagemap", O_RDONLY)) {
    const auto offset = static_cast<off_t>(address / kPageSize * sizeof(entry));
    if (::pread(pages->get(), &entry, sizeof(entry), offset) != sizeof(entry)) return 0;
  }
  return entry & kFrameBits;
}

bool maps_writable(const std::string& process, ByteView memory) {
  std::istringstream lines(read_file(process + "/maps").value_or(""));
  for (std::string line; std::getline(lines, line);) {
    u64 start = 0;
    u64 offset = 0;
    if (!line.ends_with("anon_inode:bpf-map") ||
        std::sscanf(line.c_str(), "%" SCNx64 "-%*x %*cw%*cs %" SCNx64, &start, &offset) != 2 ||
        offset >= memory.size()) {
      continue;
    }
    const u64 ours = physical_page("/proc/self", reinterpret_cast<u64>(&memory[offset]));
    if (physical_page(process, start) == ours) return true;
  }
  return false;
}

}  // namespace

Result<std::vector<u32>> KernelFiles::restore() {
  const Fd any = TRY(create_file_watch());
  anonymous_device_ = TRY(locate(any.get())).device;
  TRY(vault_.restore<Record>([&](Record record) -> Result<> {
    epoll_ = std::move(record.epoll);
    return epoll_ ? Result<>() : fail(ESTALE);
  }));
  if (epoll_) map_ids_ = TRY(list_open());
  std::vector<u32> ids;
  ids.reserve(map_ids_.size());
  for (const auto& [half, id] : map_ids_) ids.push_back(id);
  return ids;
}

Result<Fd> KernelFiles::open(u32 map, u32 half, Access access) {
  if (!epoll_) {
    const SharedFd epoll = share(TRY(create_file_watch()));
    TRY(vault_.keep(Record{.epoll = epoll}));
    epoll_ = epoll;
  }
  Fd file = TRY(open_kernel_object({ObjectKind::map, half}, access));
  TRY(watch_file(*epoll_, file, u64{half} << 32 | map));
  map_ids_[half] = map;
  return file;
}

Result<ObjectKey> KernelFiles::identify(int directory, const std::string& link) {
  const size_t number = link.rfind('/') + 1;
  const std::string text = read_file(fmt::format("{}/{}../fdinfo/{}", path_of_fd(directory),
                                                 link.substr(0, number), link.substr(number)))
                               .value_or("");
  const bool is_map = number_after(text, "\nmap_type:").has_value();
  if (!is_map && !number_after(text, "\nprog_type:")) return fail(EINVAL);
  const u32 id = number_after(text, is_map ? "\nmap_id:" : "\nprog_id:").value_or(0);
  return ObjectKey(is_map ? ObjectKind::map : ObjectKind::program, id);
}

Result<std::map<u32, u32>> KernelFiles::list_open() const {
  std::map<u32, u32> open;
  for (const u64 tag : TRY(tags_of_open_files(*epoll_))) open[tag >> 32] = static_cast<u32>(tag);
  return open;
}

std::vector<u32> KernelFiles::take_released() {
  if (map_ids_.empty()) return {};
  Result<std::map<u32, u32>> open = list_open();
  if (!open) return {};  // Out of fds. They are found the next time.
  std::vector<u32> released;
  for (const auto& [half, id] : map_ids_) {
    if (!open->contains(half)) released.push_back(id);
  }
  map_ids_ = std::move(*open);
  return released;
}

bool is_kernel_array_mapped_writable(ByteView memory, std::span<const pid_t> ignored) {
  const Result<std::vector<pid_t>> processes = numbered_entries("/proc");
  return !processes || std::any_of(processes->begin(), processes->end(), [&](pid_t process) {
    return std::find(ignored.begin(), ignored.end(), process) == ignored.end() &&
           maps_writable(fmt::format("/proc/{}", process), memory);
  });
}

}  // namespace xb::broker
