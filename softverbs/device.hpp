#pragma once

#include <infiniband/verbs.h>

#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "softverbs/agent.hpp"
#include "softverbs/directory.hpp"
#include "softverbs/keys.hpp"
#include "softverbs/segment.hpp"
#include "util/deadline.hpp"
#include "util/list.hpp"
#include "util/spinlock.hpp"

namespace weft::softverbs {

class Cq;
class Link;
class Mw;

// What a process's objects share, on all of its devices. It lasts while any of them does.
//
// Lock order: the device's mutex, then one CQ's lock, then the window lock or a receive queue's,
// then an event queue's.
// The data path never takes the mutex. Everything below that is not const needs it.
class Device {
 public:
  using Node = Segment<NodeSegment>;

  std::mutex& mutex() noexcept { return mutex_; }
  Agent& agent() noexcept { return agent_; }
  NodeSegment& node() const noexcept { return *node_; }
  const Fd& node_file() const noexcept { return node_file_; }

  // Maps a peer's node segment once, however many connections lead to that process.
  std::shared_ptr<Node> map_peer(const Fd& file);

  uint32_t next_pd_number() noexcept { return ++pds_; }
  Directory& directory() noexcept { return directory_; }

  // By the fixed part of their keys. Under window_lock(), not the mutex.
  std::map<uint32_t, Mw*>& windows() noexcept { return windows_; }
  Spinlock& window_lock() noexcept { return window_lock_; }

  uint32_t grant_key(uint32_t pd, const Extent& extent, uint32_t access) {
    return keys_.grant(pd, extent, access);
  }
  // Returns once no peer is copying through the key.
  void revoke_key(uint32_t key) noexcept;

  // Returns the index of the CQ's doorbell.
  uint32_t add_cq(Cq& cq);
  void remove_cq(uint32_t index) noexcept { cqs_[index] = nullptr; }
  void add_link(Link& link) noexcept;

  // As if the cable were cut, for good. Takes the mutex.
  // Connections that exist then stay down, even if it comes back at `until`.
  void go_offline(const Deadline& until) noexcept;

 private:
  Deadline offline_until_;
  void tick() noexcept;

  std::mutex mutex_;
  Fd node_file_ = Node::create_file();
  Node node_{node_file_};
  KeyTable keys_{*node_, keys_within(node_.shared_size())};
  std::map<ino_t, std::weak_ptr<Node>> peers_;
  std::vector<Cq*> cqs_;
  List<Link> links_;
  uint32_t pds_ = 0;
  Directory directory_{*this};
  Spinlock window_lock_;
  std::map<uint32_t, Mw*> windows_;
  Agent agent_{mutex_, [this] { tick(); }};  // last, so that it stops first
};

}  // namespace weft::softverbs
