#pragma once

#include "protocol/test_run.hpp"
#include "runtime/skb_frame.hpp"

namespace xb::dataplane {

// Room for the longest test frame, and for what helpers may add to it.
constexpr u64 kTestBufferSize = 32 * kPageSize;

// A job's frame, laid out as the kernel would in a buffer of kTestBufferSize below 4 GiB.
template <typename Context>
class TestFrame;

template <>
class TestFrame<protocol::XdpTestContext> {
 public:
  TestFrame(const protocol::XdpTestContext& context, ByteView bytes, ByteSpan buffer);
  TestFrame(const TestFrame&) = delete;
  TestFrame& operator=(const TestFrame&) = delete;

  runtime::XdpFrame& get() { return frame_; }
  // The frame and the context as the program left them.
  [[nodiscard]] Result<protocol::TestOutcome> outcome() const;

 private:
  runtime::XdpFrame frame_;
  runtime::Fragment fragments_[runtime::kMaxFragments];
};

template <>
class TestFrame<protocol::SkbTestContext> {
 public:
  TestFrame(const protocol::SkbTestContext& context, ByteView bytes, ByteSpan buffer);
  TestFrame(const TestFrame&) = delete;
  TestFrame& operator=(const TestFrame&) = delete;

  runtime::SkbFrame& get() { return frame_; }
  // EBADMSG if the program was to keep the checksum up, and did not.
  [[nodiscard]] Result<protocol::TestOutcome> outcome() const;

 private:
  void describe_socket();

  runtime::SkbFrame frame_;
};

}  // namespace xb::dataplane
