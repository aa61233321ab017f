#pragma once

#include <rdma/fi_collective.h>

#include <cstddef>
#include <cstdint>

// What fi_collective(3) says of a call's arguments, whoever carries it out.
namespace weft {

inline constexpr size_t kMostMembers = size_t{1} << 24;
// Of `count` elements. A block for each member then still fits a size_t.
inline constexpr size_t kMaxCollectiveSize = size_t{1} << 39;

// The arguments of any collective call. Fields that its kind lacks keep these values.
struct CollectiveCall {
  fi_collective_op kind;
  fi_addr_t group;
  void* user;
  uint64_t flags;
  const void* buffer = nullptr;
  void* result = nullptr;  // a broadcast has its one buffer here too
  size_t count = 0;        // if data is split among the members, of each member's block
  fi_datatype datatype = FI_UINT8;
  fi_op op = FI_NOOP;
  fi_addr_t root = FI_ADDR_NOTAVAIL;
};

constexpr bool has_root(fi_collective_op kind) noexcept {
  return kind == FI_BROADCAST || kind == FI_REDUCE || kind == FI_SCATTER || kind == FI_GATHER;
}

// Fails unless this member can make the call.
void check_collective(uint32_t api_version, const CollectiveCall& call, bool is_root);
// Answers fi_query_collective.
void describe_collective(uint32_t api_version, fi_collective_op kind, fi_collective_attr& attr,
                         uint64_t flags);

}  // namespace weft
