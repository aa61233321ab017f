#pragma once

#include <list>
#include <vector>

#include "prov/verbs/protection_domain.hpp"
#include "util/cache_line.hpp"
#include "util/deadline.hpp"
#include "util/fd.hpp"
#include "util/list.hpp"

namespace weft::verbs::channel {

// Holds a packet that is too large to send inline, or the data of RDMA, until that has arrived.
struct SendBuffer : ListHook<> {
  std::byte* data = nullptr;
  uint32_t key = 0;
  uint32_t packet_size = 0;  // zero unless it holds a packet
  uint64_t request = 0;      // its number in the send queue
};

// The registered send buffers of a rail. Peers that have stopped receiving keep theirs, so it grows
// when none is left.
class SendBuffers {
 public:
  SendBuffers(const ProtectionDomain& protection, size_t stride) noexcept
      : protection_(protection), stride_(stride) {}

  // The first buffers, in memory that outlasts it.
  void start(std::byte* memory, size_t count, uint32_t key);

  bool has_plenty() const noexcept { return free_count_ > least_plenty_; }
  // False if there is none, and no more memory can be registered for now.
  bool has_any() noexcept { return free_count_ != 0 || grow(); }
  SendBuffer& take() noexcept {
    --free_count_;
    return *free_.pop_front();
  }
  void give(SendBuffer& buffer) noexcept {
    ++free_count_;
    free_.push_front(buffer);
  }

 private:
  struct Slab {
    explicit Slab(size_t size) : memory(size) {}

    Mapping memory;
    Handle<ibv_mr> region;
  };

  void add(std::byte* memory, size_t count, uint32_t key);
  bool grow() noexcept;

  size_t free_count_ = 0;
  size_t least_plenty_ = 0;
  List<SendBuffer> free_;
  const ProtectionDomain& protection_;
  size_t stride_;
  Deadline next_growth_{std::chrono::seconds(0)};
  std::vector<LineArray<SendBuffer>> all_;
  std::list<Slab> slabs_;
};

}  // namespace weft::verbs::channel
