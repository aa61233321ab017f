#pragma once

#include "prov/shm/hello.hpp"
#include "prov/shm/key_table.hpp"
#include "prov/shm/peer_memory.hpp"

namespace weft::shm {

// What the two ends of a link share: a segment, each other's doorbell and keys, and a socket. The
// socket carries kicks for the peer's service thread, and its end shows that the peer has gone.
// Any thread may call it, but memory() is the engine's.
class Connection final : private KeyTable::User {
 public:
  struct Parts {
    Fd socket;
    const Fd& segment;
    const Greeting& theirs;
    PacketSizes sizes;
    KeyTable* own_keys;  // null if the peer's RMA has to come as requests
  };

  explicit Connection(Parts parts);
  Connection(const Connection&) = delete;
  ~Connection();

  const Fd& socket() const noexcept { return socket_; }
  Lane& own() const noexcept { return own_; }
  Lane& peer() const noexcept { return peer_; }
  RingPlace ring_of(Lane& lane) const noexcept {
    return {in(lane, sizeof lane), in(lane, sizes_.small_end), in(lane, sizes_.large_end),
            sizes_.largest_payload};
  }
  RingPlace spill_of(Lane& lane) const noexcept {
    return {in(lane, sizes_.large_end), in(lane, sizes_.spill_end), in(lane, sizes_.spill_end),
            sizes_.largest_payload};
  }
  Stage& stage_of(Lane& lane) const noexcept {
    return *reinterpret_cast<Stage*>(in(lane, sizes_.spill_end));
  }
  PeerMemory& memory() noexcept { return memory_; }
  // Null if RMA has to go as requests.
  const Keys* peer_keys() const noexcept { return peer_keys_ ? &*peer_keys_ : nullptr; }

  bool peer_sleeps() const noexcept { return peer_doorbell().armed != 0; }
  // Has the peer's next poll visit the link, and wakes it if it sleeps.
  void ring() noexcept;
  // Wakes the peer's service thread.
  void kick() noexcept;

  [[gnu::always_inline]] bool has_staged_pieces() const noexcept {
    return peer_.staged.load(std::memory_order_relaxed) != served_.load(std::memory_order_acquire);
  }
  void serve_staged_pieces() noexcept;
  uint32_t served() const noexcept { return served_; }

  // Returns once the peer can no longer write into this process.
  void close() noexcept;

 private:
  static std::byte* in(Lane& lane, size_t offset) noexcept {
    return reinterpret_cast<std::byte*>(&lane) + offset;
  }
  Doorbell& peer_doorbell() const noexcept {
    return *reinterpret_cast<Doorbell*>(peer_doorbell_.data());
  }
  void finish_with(uint64_t key) noexcept override;
  void serve() noexcept;

  Fd socket_;
  Half sizes_;
  SegmentMapping segment_;
  Lane& own_;
  Lane& peer_;
  std::atomic<uint32_t> served_{0};
  SegmentMapping peer_doorbell_;
  uint64_t peer_bit_;
  std::optional<Keys> peer_keys_;
  KeyTable* own_keys_;
  PeerMemory memory_;
};

}  // namespace weft::shm
