#pragma once

#include <memory>
#include <vector>

#include "core/collective.hpp"

namespace weft::rdm::collective {

struct Step {
  enum class Kind : uint8_t {
    kSend,
    kReceive,
    kWait,  // for all sends and receives before it. Between two, a member has at most one of each
    kCopy,
    kReduce,  // combines `from` into `to`
  };

  Kind kind;
  uint32_t rank = 0;  // of the other end of a send or a receive
  std::byte* to = nullptr;
  const std::byte* from = nullptr;
  size_t size = 0;
};

// One member's part in one collective. It ends with a kWait.
struct Schedule {
  std::vector<Step> steps;
  std::vector<std::unique_ptr<std::byte[]>> scratch;
};

// Ranks are places in the group's AV set.
struct Ranks {
  uint32_t count;
  uint32_t own;
  uint32_t root;
};

// The call must have passed check_collective(). Its two buffers may overlap.
Schedule make_schedule(const CollectiveCall& call, const Ranks& ranks, bool ends_with_barrier);

}  // namespace weft::rdm::collective
