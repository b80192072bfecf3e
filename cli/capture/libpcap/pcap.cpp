#include "cli/capture/libpcap/pcap.hpp"

#include <pcap/pcap.h>

namespace xb::cli {
namespace {

constexpr int kLargestFrame = 262'144;

}  // namespace

struct PcapFilter::Code : bpf_program {
  ~Code() { ::pcap_freecode(this); }
};

Result<PcapFilter> PcapFilter::compile(const std::string& expression) {
  const std::shared_ptr<pcap> link(::pcap_open_dead(DLT_EN10MB, kLargestFrame), ::pcap_close);
  PcapFilter filter;
  filter.code_ = std::make_shared<Code>();
  if (::pcap_compile(link.get(), filter.code_.get(), expression.c_str(), 1, PCAP_NETMASK_UNKNOWN) !=
      0) {
    return fail(EINVAL, "the filter '{}': {}; see pcap-filter(7)", expression,
                ::pcap_geterr(link.get()));
  }
  return filter;
}

bool PcapFilter::matches(const Passage::Frame& frame) const {
  const pcap_pkthdr header{.caplen = static_cast<u32>(frame.bytes.size()), .len = frame.length};
  return ::pcap_offline_filter(code_.get(), &header, frame.bytes.data()) != 0;
}

Result<FrameReader> read_pcap(File file, const std::string& path) {
  char problem[PCAP_ERRBUF_SIZE] = "";
  pcap* opened =
      ::pcap_fopen_offline_with_tstamp_precision(file.get(), PCAP_TSTAMP_PRECISION_NANO, problem);
  if (opened == nullptr)
    return fail(EINVAL, "{} is not a whole, uncompressed pcap or pcapng file: {}", path, problem);
  std::ignore = file.release();  // libpcap closes it.
  const std::shared_ptr<pcap> handle(opened, ::pcap_close);
  if (const int link = ::pcap_datalink(opened); link != DLT_EN10MB) {
    return fail(EINVAL,
                "{} has the link type {}, and XDP needs Ethernet; capture on one Ethernet "
                "interface, not on `any`",
                path, ::pcap_datalink_val_to_description_or_dlt(link));
  }
  return [handle, path, count = u64{0}]() mutable -> Result<std::optional<RecordedFrame>> {
    pcap_pkthdr* header = nullptr;
    const u8* data = nullptr;
    const int status = ::pcap_next_ex(handle.get(), &header, &data);
    if (status == PCAP_ERROR_BREAK) return std::nullopt;
    if (status != 1) {
      return fail(EINVAL, "{} is cut off or damaged after frame {}: {}", path, count,
                  ::pcap_geterr(handle.get()));
    }
    ++count;
    // The field holds nanoseconds, as we asked.
    return RecordedFrame{header->ts.tv_sec * u64{1'000'000'000} + header->ts.tv_usec,
                         {{data, header->caplen}, header->len}};
  };
}

}  // namespace xb::cli
