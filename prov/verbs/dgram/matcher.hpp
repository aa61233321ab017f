#pragma once

#include <optional>
#include <vector>

#include "core/progress.hpp"

namespace weft::verbs::dgram {

struct ReceiveBuffer;

// An endpoint, as its matcher sees it.
class Receiver {
 public:
  // Copies the datagram, reposts its buffer, and completes the receive.
  virtual void deliver(Held& held, Context& receive, ReceiveBuffer& buffer) noexcept = 0;
  // Reports a receive whose status is set, and frees it.
  virtual void complete_receive(Held& held, Context& receive) noexcept = 0;

 protected:
  ~Receiver() = default;
};

// One of the buffers that an endpoint posts to its queue pair, and the datagram that is in it.
struct ReceiveBuffer : ListHook<> {
  Receiver* owner;
  std::byte* memory;  // The routing header comes first.
  size_t size;        // The datagram's length, without that header.
  std::optional<uint32_t> cq_data;
};

// Pairs the application's receives with datagrams, each in order of arrival. It serves one
// endpoint, or all the endpoints of a shared receive context.
class Matcher {
 public:
  void add(Receiver& receiver) { receivers_.push_back(&receiver); }
  // Also drops the unexpected datagrams that are in this receiver's buffers.
  void remove(Receiver& receiver) noexcept;

  Status post(Held& held, const Transfer& transfer);
  void on_datagram(Held& held, ReceiveBuffer& buffer) noexcept;
  // A shared receive belongs to no endpoint, so the first endpoint reports its cancellation.
  Status cancel(Held& held, const void* user);
  // Removes the oldest posted receive. Returns null if there is none.
  Context* take_receive() noexcept;
  void discard_receives(Held& held) noexcept;

  // These are references so that `weft stat` can load them from another thread.
  const size_t& posted_count() const noexcept { return posted_count_; }
  const size_t& unexpected_count() const noexcept { return unexpected_count_; }

 private:
  List<Context> posted_;
  List<ReceiveBuffer> unexpected_;
  size_t posted_count_ = 0;
  size_t unexpected_count_ = 0;
  std::vector<Receiver*> receivers_;
};

}  // namespace weft::verbs::dgram
