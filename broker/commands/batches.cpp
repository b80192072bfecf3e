#include <algorithm>

#include "broker/commands/groups.hpp"
#include "runtime/maps/hash.hpp"

namespace xb::broker {
namespace {

// Entries cross between the processes in pieces of about this size, which stay in the CPU's cache.
constexpr u64 kBatchPieceBytes = 64U << 10;
constexpr u32 kLongBatch = 10'000;

// The progress of one batch command through the client's arrays of keys and values.
class Batch {
 public:
  Batch(Request& request, Elements& elements)
      : request_(request),
        attr_(request.attr.classic.batch),
        elements_(elements),
        key_size_(elements.key_size()),
        value_size_(elements.value_size()),
        piece_(std::clamp<u64>(kBatchPieceBytes / (key_size_ + value_size_), 1, attr_.count)),
        keys_(piece_ * key_size_),
        values_(piece_ * value_size_) {
    if (attr_.count >= kLongBatch) request.call.let_others_run();
  }

  // Tells the client how many entries are done, whatever the outcome.
  Result<Reply> finish(Result<> outcome) {
    attr_.count = done_;
    TRY(request_.write_back(attr_.count));
    TRY(std::move(outcome));
    return Reply::success();
  }

  // Applies the client's entries in turn, up to the first failure.
  Result<> change(bool erase) {
    while (room() > 0) {
      const u32 count = room();
      if (Result<> received = receive(count, !erase); !received) {
        if (count == 1) return received;
        piece_ = 1;  // The entries before a bad address still count.
        continue;
      }
      for (u32 index = 0; index < count; ++index, ++done_) {
        TRY(erase ? elements_.remove(key(index)) : elements_.write(key(index), value(index)));
      }
    }
    return {};
  }

  // The client's token is the last key that it got.
  Result<> read_by_key() {
    Bytes last(key_size_);
    bool has_last = attr_.in_batch != 0;
    if (has_last) TRY(request_.client.read(attr_.in_batch, last));
    bool at_end = false;
    while (room() > 0 && !at_end) {
      u32 count = 0;
      for (const u32 wanted = room(); count < wanted; has_last = true) {
        at_end = !elements_.next_key(has_last ? last.data() : nullptr, key(count));
        if (at_end) break;
        std::copy_n(key(count), key_size_, last.data());
        if (elements_.lookup(key(count), value(count))) ++count;
      }
      TRY(send(count));
    }
    if (done_ > 0) TRY(request_.client.write(attr_.out_batch, last));
    return at_end ? fail(ENOENT) : Result<>();
  }

  // The client's token is a position in the hash table.
  Result<> read_by_position(bool erase) {
    const runtime::Map& view = elements_.map().view();
    const u32 end = runtime::hash::end_position(view);
    u32 position = attr_.in_batch != 0 ? TRY(request_.client.read_value<u32>(attr_.in_batch)) : 0;
    if (position >= end) return fail(ENOENT);
    // What an element holds, and its copy in the kernel, must go with it.
    const Map& map = elements_.map();
    const bool erase_afterwards =
        erase && (map.references() != nullptr || map.way() == Map::Way::mirrored);
    while (room() > 0 && position < end) {
      const u32 count = runtime::hash::scan(view, position,
                                            {.keys = keys_.data(),
                                             .values = values_.data(),
                                             .value_step = value_size_,
                                             .room = room(),
                                             .slice = elements_.slice(),
                                             .flags = elements_.flags(),
                                             .erase = erase && !erase_afterwards});
      for (u32 index = 0; erase_afterwards && index < count; ++index) {
        (void)elements_.remove(key(index));
      }
      TRY(send(count));
    }
    TRY(request_.client.write_value(attr_.out_batch, position));
    return position >= end ? fail(ENOENT) : Result<>();
  }

 private:
  [[nodiscard]] u32 room() const { return std::min(piece_, attr_.count - done_); }
  u8* key(u32 index) { return keys_.data() + index * key_size_; }
  u8* value(u32 index) { return values_.data() + index * value_size_; }

  Result<> receive(u32 count, bool with_values) {
    TRY(request_.client.read(attr_.keys + done_ * key_size_, {key(0), count * key_size_}));
    if (!with_values) return {};
    return request_.client.read(attr_.values + done_ * value_size_,
                                {value(0), count * value_size_});
  }

  Result<> send(u32 count) {
    TRY(request_.client.write(attr_.keys + done_ * key_size_, {key(0), count * key_size_}));
    TRY(request_.client.write(attr_.values + done_ * value_size_, {value(0), count * value_size_}));
    done_ += count;
    return {};
  }

  Request& request_;
  decltype(bpf_attr::batch)& attr_;
  Elements& elements_;
  const u64 key_size_;
  const u64 value_size_;
  u32 piece_;
  u32 done_ = 0;
  Bytes keys_;
  Bytes values_;
};

Result<Reply> read_batch(Request& request, Elements& elements, bool erase) {
  const MapType& type = elements.map().type();
  const auto& attr = request.attr.classic.batch;
  if (!(erase ? type.takes_batches : type.has_batches)) return fail(abi::kENOTSUPP);
  TRY(elements.set_flags(attr.elem_flags, erase ? BPF_F_LOCK : BPF_F_LOCK | abi::kElementCpu));
  const bool is_hash = structure_of(elements.map().shape()) == runtime::Structure::hash;
  if (is_hash && attr.flags != 0) return fail(EINVAL);
  if (attr.count == 0) return Reply::success();
  Batch batch(request, elements);
  return batch.finish(is_hash ? batch.read_by_position(erase) : batch.read_by_key());
}

Result<Reply> change_batch(Request& request, Elements& elements, bool erase) {
  constexpr u32 kUpdateFlags = BPF_F_LOCK | abi::kElementCpu | abi::kElementAllCpus;
  const MapType& type = elements.map().type();
  const auto& attr = request.attr.classic.batch;
  if (!(erase ? type.deletes_batches : type.has_batches)) return fail(abi::kENOTSUPP);
  TRY(elements.set_flags(attr.elem_flags, erase ? BPF_F_LOCK : kUpdateFlags));
  if (attr.count == 0) return Reply::success();
  Batch batch(request, elements);
  return batch.finish(batch.change(erase));
}

}  // namespace

Result<Reply> ElementCommands::lookup_batch(Request& request) const {
  const auto elements = TRY(open(request, request.attr.classic.batch.map_fd, Access::read));
  return read_batch(request, *elements, false);
}

Result<Reply> ElementCommands::take_batch(Request& request) const {
  const auto elements = TRY(open(request, request.attr.classic.batch.map_fd, Access::read_write));
  return read_batch(request, *elements, true);
}

Result<Reply> ElementCommands::update_batch(Request& request) const {
  const auto elements = TRY(open(request, request.attr.classic.batch.map_fd, Access::write));
  return change_batch(request, *elements, false);
}

Result<Reply> ElementCommands::erase_batch(Request& request) const {
  const auto elements = TRY(open(request, request.attr.classic.batch.map_fd, Access::write));
  return change_batch(request, *elements, true);
}

}  // namespace xb::broker
