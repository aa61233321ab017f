#pragma once

#include "core/progress_source.hpp"
#include "prov/shm/layout.hpp"
#include "util/segment.hpp"

namespace weft::shm {

// A channel's doorbell, which says which of its links need a visit. Peers ring it in shared memory.
// This process rings it in private, where no peer can undo that. Any thread may call it.
class OwnDoorbell {
 public:
  // It stands for the mail, and for links that are closing.
  static constexpr uint64_t kControl = uint64_t{1} << Doorbell::kBits;

  explicit OwnDoorbell(ProgressSource& engine)
      : file_(create_segment_file("weft-doorbell", sizeof(Doorbell), sizeof(Doorbell))),
        mapping_(file_, sizeof(Doorbell), sizeof(Doorbell)),
        engine_(engine) {}

  const Fd& file() const noexcept { return file_; }

  [[gnu::always_inline]] bool is_rung() const noexcept {
    return (shared_.rung.load(std::memory_order_relaxed) | own_.load(std::memory_order_relaxed)) !=
           0;
  }
  uint64_t take() noexcept {
    const uint64_t by_peers = shared_.rung != 0 ? shared_.rung.exchange(0) & ~kControl : 0;
    return by_peers | (own_.load(std::memory_order_relaxed) != 0 ? own_.exchange(0) : 0);
  }
  void ring(uint64_t bits) noexcept { own_ |= bits; }
  void ring_and_wake(uint64_t bits) noexcept {
    ring(bits);
    wake_if_armed();
  }

  // While it is not armed, the engine's descriptor is readable, so whoever sleeps arms it again.
  void arm() noexcept {
    shared_.armed = 1;
    std::atomic_thread_fence(std::memory_order_seq_cst);
  }
  bool is_armed() const noexcept { return shared_.armed != 0; }
  void wake_if_armed() noexcept {
    if (is_armed() && shared_.armed.exchange(0) != 0) engine_.wake();
  }
  void wake() noexcept { engine_.wake(); }

 private:
  Fd file_;
  SegmentMapping mapping_;
  Doorbell& shared_ = *reinterpret_cast<Doorbell*>(mapping_.data());
  std::atomic<uint64_t> own_{0};
  ProgressSource& engine_;
};

}  // namespace weft::shm
