#pragma once

#include <infiniband/verbs.h>

#include <memory>
#include <optional>

#include "softverbs/cable.hpp"
#include "softverbs/device.hpp"
#include "util/bytes.hpp"

namespace weft::softverbs {

// What one end of a connection tells the other about its queue pair.
struct QpInfo {
  uint32_t number;
  uint32_t pd;
  uint32_t doorbell;  // of its receive CQ
  uint32_t member;    // its bit in that doorbell
  uint32_t gigabits;  // of its NIC, or zero
};

// One end of a connection: a socket to the peer's agent, the two lanes, and the peer's node.
// Created and destroyed under the device's mutex.
class Link : public ListHook<> {
 public:
  Link(Device& device, Fd socket, pid_t peer_pid, const Fd& segment, bool connecting);
  ~Link();

  void set_peer(const Fd& node_file, const QpInfo& info);

  int socket() const noexcept { return socket_.get(); }
  bool connecting() const noexcept { return &own_ == segment_->lanes.data(); }
  Lane& own() const noexcept { return own_; }
  Lane& peer() const noexcept { return peer_; }
  const QpInfo& peer_qp() const noexcept { return peer_qp_; }

  // For a connection from a NIC. Call it before set_peer().
  void lay_cable(const Nic& own, const Address& far) noexcept { cable_.emplace(own, far); }
  Cable* cable() noexcept { return cable_ ? &*cable_ : nullptr; }
  bool is_cut() const noexcept { return cable_ && cable_->is_cut(); }
  // Whether that is so, or either end is offline.
  bool severed() const noexcept {
    return device_.node().offline != 0 || (peer_node_ && (*peer_node_)->offline != 0) || is_cut();
  }

  // Has a peer that does not poll this ring look at it.
  void ring_peer() noexcept;

  // Wakes the peer's agent, which advances the queue pair there.
  void kick() noexcept;

  enum class Copy { kDone, kRefused, kFault, kPeerDown, kForbidden };
  bool can_copy() const noexcept { return can_copy_.load(std::memory_order_relaxed); }
  // RDMA without the target's help. It copies the start of the range, as far as `local` goes.
  // kForbidden means that the kernel does not allow it.
  Copy copy(bool write, Iovs local, const RemoteRange& remote) noexcept;

  // Calls `copy` with the range's memory, if one of this process's keys gives the peer `access`.
  template <class Fn>
  bool use_own_key(const QpInfo& qp, const RemoteRange& range, uint32_t access, Fn copy) noexcept {
    return use_key(device_.node(), qp, range, access, own_.serving, copy);
  }

  // Returns once no copy on this link goes through our `key` (any key, for zero).
  void wait_for_copy(uint32_t key) noexcept;

 private:
  Copy transfer(bool write, Iovs local, const iovec& remote) noexcept;

  // The copier announces itself before it checks the key, and the owner kills the key before it
  // looks for copiers, so one of the two always sees the other.
  template <class Fn>
  static bool use_key(NodeSegment& node, const QpInfo& owner, const RemoteRange& range,
                      uint32_t access, std::atomic<uint32_t>& announcement, Fn copy) noexcept {
    KeyEntry& entry = entry_of(node, range.key);
    announcement = range.key;
    ++entry.copiers;
    const bool allowed = key_allows(node, owner.pd, range, access) ||
                         key_allows(node, window_owner(owner.number), range, access);
    if (allowed) copy(reinterpret_cast<std::byte*>(range.address + shift_of(node, range.key)));
    --entry.copiers;
    announcement = 0;
    return allowed;
  }

  Device& device_;
  Fd socket_;
  Segment<LinkSegment> segment_;
  Lane& own_;
  Lane& peer_;
  std::shared_ptr<Device::Node> peer_node_;
  QpInfo peer_qp_{};
  pid_t peer_pid_;
  std::atomic<bool> can_copy_;
  std::optional<Cable> cable_;
};

// Where a chunk starts in a lane's data ring. Chunks never wrap, and both ends compute the place.
struct Chunk {
  Chunk(uint32_t position, uint32_t length) noexcept : start(position) {
    const uint32_t room = Lane::kDataBytes - position % Lane::kDataBytes;
    if (length > room) start += room;
    end = start + static_cast<uint32_t>(whole_lines(length));
  }
  std::byte* in(Lane& lane) const noexcept { return &lane.data[start % Lane::kDataBytes]; }

  uint32_t start;
  uint32_t end;
};

}  // namespace weft::softverbs
