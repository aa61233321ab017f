// What can be seen from outside of a process that is an MPI rank.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>

namespace weft::tools::stat {

struct MpiProcess {
  struct Envelope {
    int32_t tag;
    uint32_t communicator;  // the MPI's own number for it. That of MPI_COMM_WORLD is 0
  };

  static MpiProcess of(pid_t pid);
  // Nothing unless it is known how this MPI lays out libfabric's tags.
  std::optional<Envelope> decode(uint64_t tag) const;

  enum class Layout : uint8_t { kUnknown, kOpenMpi, kMpich };

  std::optional<int> rank;
  Layout layout = Layout::kUnknown;
};

}  // namespace weft::tools::stat
