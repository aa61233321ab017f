#pragma once

#include <list>
#include <map>
#include <memory>
#include <unordered_map>

#include "softverbs/agent.hpp"

namespace weft::softverbs {

class Device;
class Qp;

// Gives queue pairs numbers that are unique in the network namespace, and lets a peer reach one
// by its number alone. A process claims numbers a block at a time, by listening on the block's
// name. Everything here is under the device's mutex.
class Directory {
 public:
  explicit Directory(Device& device) noexcept : device_(device) {}

  uint32_t add(Qp& qp);
  void remove(uint32_t number) noexcept { qps_.erase(number); }

  // A new connection to the process that has the number. Empty if there is none of this user's.
  static Fd call(uint32_t number);
  // One that carries datagrams, kept for the next. Null if there is none.
  std::shared_ptr<Fd> datagram_route(uint32_t number);
  void forget_datagram_route(uint32_t number) noexcept;

 private:
  struct Block final : Watcher {
    Block(Directory& owner, Fd socket, uint32_t number) noexcept
        : directory(owner), listener(std::move(socket)), first(number) {}
    void on_readable() override;

    Directory& directory;
    Fd listener;
    uint32_t first;
    uint32_t next = 0;
  };

  // Its first message says whether it offers a link or will send datagrams.
  struct Visitor final : Watcher {
    Visitor(Directory& owner, Fd connection) noexcept
        : directory(owner), socket(std::move(connection)) {}
    void on_readable() override;
    void leave() noexcept;

    Directory& directory;
    Fd socket;
    bool sends_datagrams = false;
  };

  Block& claim_block();
  Qp* find(uint32_t number) const noexcept;
  bool receive_datagrams(const Fd& socket) const noexcept;

  Device& device_;
  std::list<Block> blocks_;
  std::list<Visitor> visitors_;
  std::unordered_map<uint32_t, Qp*> qps_;
  std::map<uint32_t, std::shared_ptr<Fd>> datagram_routes_;
};

}  // namespace weft::softverbs
