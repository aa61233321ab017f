#pragma once

#include "prov/shm/layout.hpp"
#include "util/process_memory.hpp"

namespace weft::shm {

// Copies by the kernel between this process and a link's peer.
//
// A write must never land in memory that its owner has taken back, and a writer that is stopped
// must not hold the owner up. So the writer announces a key in its lane, checks that the key is
// alive, and gives the kernel a list of destinations that also lies in the lane. The owner kills
// the key, and empties the list if it finds that key announced. Then it need wait only for a system
// call that is under way, and a stopped process is in none.
class PeerMemory {
 public:
  // The key of a write into the buffer of a receive.
  static constexpr uint64_t kReceives = UINT64_MAX;
  static constexpr size_t kLongestCopy = size_t{16} << 20;

  enum class Result : uint8_t {
    kDone,
    kFault,   // a buffer is not mapped
    kUnable,  // the kernel refuses, or the peer has closed the link
    kDeadKey,
  };

  // `process` is zero if we cannot see its id. The socket hangs up when the peer is gone.
  PeerMemory(pid_t process, int socket, Lane& own, Lane& peer) noexcept
      : process_(process), socket_(socket), own_(own), peer_(peer), permitted_(process > 0) {}

  // False once the kernel has refused.
  bool is_permitted() const noexcept { return permitted_; }

  Result read(Iovs to, Iovs from, size_t size) noexcept;
  // `alive` says whether the key is. `to` has kMostExtents buffers at most.
  template <class Fn>
  Result write(Iovs to, Iovs from, size_t size, uint64_t key, Fn alive) noexcept;

  // For a key that has been killed, or with none, for a link that has been closed. It returns once
  // the peer can no longer write through it. Any thread may call it.
  void stop_writes(std::optional<uint64_t> key) const noexcept;

 private:
  Result copy(bool write, Iovs local, Iovs remote, size_t size) noexcept;
  void announce(Iovs to, uint64_t key) noexcept;

  pid_t process_;
  int socket_;
  Lane& own_;
  Lane& peer_;
  bool permitted_;
};

// The owner may have been slow, and have emptied the list of the write after the one that it meant.
template <class Fn>
auto PeerMemory::write(Iovs to, Iovs from, size_t size, uint64_t key, Fn alive) noexcept -> Result {
  constexpr int kMostTries = 8;
  for (int tries = 0; tries < kMostTries; ++tries) {
    announce(to, key);
    const Result result = peer_.state != Lane::kOpen ? Result::kUnable
                          : alive() ? copy(true, from, {own_.write_to.data(), to.size()}, size)
                                    : Result::kDeadKey;
    own_.writing.store(0, std::memory_order_release);
    const iovec& last = own_.write_to[to.size() - 1];
    if (result != Result::kFault || __atomic_load_n(&last.iov_len, __ATOMIC_RELAXED) != 0)
      return result;
  }
  return Result::kUnable;
}

}  // namespace weft::shm
