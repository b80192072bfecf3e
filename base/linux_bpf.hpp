#pragma once

#include <linux/bpf.h>

#include "base/types.hpp"

// The bpf() ABI that is newer than the oldest <linux/bpf.h> that we build with (6.1).
namespace xb::abi {

constexpr int kENOTSUPP = 524;  // Internal to the kernel, yet bpf() returns it.

// Commands.
constexpr u32 kTokenCreate = 36;
constexpr u32 kProgStreamReadByFd = 37;
constexpr u32 kProgAssocStructOps = 38;
constexpr u32 kProgStreamOpen = 39;
constexpr u32 kCommonAttrs = 1U << 16;  // Or-ed into a command: two more arguments follow.

// Types.
constexpr u32 kMapTypeCgroupStorage = 32;
constexpr u32 kMapTypeArena = 33;
constexpr u32 kMapTypeInsnArray = 34;
constexpr u32 kMapTypeResizableHash = 35;
constexpr u32 kMapTypeCount = 36;
constexpr u32 kProgTypeNetfilter = 32;
constexpr u32 kProgTypeCount = 33;
constexpr u32 kAttachStructOps = 44;
constexpr u32 kAttachNetfilter = 45;
constexpr u32 kAttachTcxIngress = 46;
constexpr u32 kAttachTcxEgress = 47;
constexpr u32 kAttachCgroupUnixFirst = 49;
constexpr u32 kAttachCgroupUnixLast = 53;
constexpr u32 kAttachNetkitPrimary = 54;
constexpr u32 kAttachNetkitPeer = 55;
constexpr u32 kAttachTypeCount = 62;

// Flags of maps and files.
constexpr u32 kFlagLink = 1U << 13;
constexpr u32 kFlagPathFd = 1U << 14;
constexpr u32 kFlagValueTypeBtfObjFd = 1U << 15;
constexpr u32 kFlagTokenFd = 1U << 16;
constexpr u32 kFlagRingOverwrite = 1U << 19;

// Flags of element operations. With kElementCpu, the upper 32 bits name the CPU.
constexpr u64 kElementCpu = 8;
constexpr u64 kElementAllCpus = 16;

// Flags of programs.
constexpr u32 kProgXdpDevBoundOnly = 1U << 6;
constexpr u32 kProgTestRegInvariants = 1U << 7;

// Flags of helpers.
constexpr u64 kTimerAbsolute = 1U << 0;
constexpr u64 kTimerCpuPin = 1U << 1;
constexpr u32 kFibSkipNeighbour = 1U << 2;
constexpr u32 kFibTableId = 1U << 3;
constexpr u32 kFibSource = 1U << 4;
constexpr u32 kFibMark = 1U << 5;
constexpr int kFibNoSourceAddress = 9;

// Instructions.
constexpr u8 kModeMemSx = 0x80;
constexpr u8 kJumpConditionalPseudo = 0xe0;  // may_goto
constexpr i32 kAtomicLoadAcquire = 0x100;
constexpr i32 kAtomicStoreRelease = 0x110;

// The members of union bpf_attr that have grown.
struct MapCreateAttr {
  u32 map_type, key_size, value_size, max_entries, map_flags, inner_map_fd, numa_node;
  char map_name[BPF_OBJ_NAME_LEN];
  u32 map_ifindex, btf_fd, btf_key_type_id, btf_value_type_id, btf_vmlinux_value_type_id;
  u64 map_extra;
  i32 value_type_btf_obj_fd, map_token_fd;
  u64 excl_prog_hash;
  u32 excl_prog_hash_size;
};

struct ProgLoadAttr {
  u32 prog_type, insn_cnt;
  u64 insns, license;
  u32 log_level, log_size;
  u64 log_buf;
  u32 kern_version, prog_flags;
  char prog_name[BPF_OBJ_NAME_LEN];
  u32 prog_ifindex, expected_attach_type, prog_btf_fd, func_info_rec_size;
  u64 func_info;
  u32 func_info_cnt, line_info_rec_size;
  u64 line_info;
  u32 line_info_cnt, attach_btf_id, attach_prog_fd, core_relo_cnt;
  u64 fd_array, core_relos;
  u32 core_relo_rec_size, log_true_size;
  i32 prog_token_fd;
  u32 fd_array_cnt;
  u64 signature;
  u32 signature_size;
  i32 keyring_id;
  u64 entries;
  u32 entry_cnt, entry_rec_size;
};

struct ObjectPathAttr {
  u64 pathname;
  u32 bpf_fd, file_flags;
  i32 path_fd;
};

struct ByIdAttr {
  u32 id, next_id, open_flags;
  i32 token_fd;
};

struct ProgAttachAttr {
  u32 target, attach_bpf_fd, attach_type, attach_flags, replace_bpf_fd, relative;
  u64 expected_revision;
};

struct ProgQueryAttr {
  u32 target, attach_type, query_flags, attach_flags;
  u64 prog_ids;
  u32 count, type_id;
  u64 prog_attach_flags, link_ids, link_attach_flags, revision;
};

struct RawTracepointAttr {
  u64 name;
  u32 prog_fd, padding;
  u64 cookie;
};

struct BtfLoadAttr {
  u64 btf, btf_log_buf;
  u32 btf_size, btf_log_size, btf_log_level, btf_log_true_size, btf_flags;
  i32 btf_token_fd;
};

struct LinkCreateAttr {
  u32 prog_fd, target, attach_type, flags, target_btf_id, padding;
  u64 cookie;
  u64 for_other_link_types[4];
};

struct CommonAttr {
  u64 log_buf;
  u32 log_size, log_level, log_true_size;
};

union Attr {
  u8 bytes[sizeof(ProgLoadAttr)];
  bpf_attr classic;
  MapCreateAttr map_create;
  ProgLoadAttr prog_load;
  ObjectPathAttr object_path;
  ByIdAttr by_id;
  ProgAttachAttr prog_attach;
  ProgQueryAttr prog_query;
  RawTracepointAttr raw_tracepoint;
  BtfLoadAttr btf_load;
  LinkCreateAttr link_create;
};

// The info structures that have grown.
struct MapInfo {
  bpf_map_info classic;
  u64 hash;
  u32 hash_size;
};

constexpr u32 kLinkInfoSize = 64;

}  // namespace xb::abi
