#pragma once

#include "core/shared_contexts.hpp"
#include "prov/verbs/domain.hpp"

namespace weft::verbs::dgram {

class Endpoint;

// One of an endpoint's receive buffers, and the datagram in it.
struct Arrival : ListHook<> {
  Endpoint* endpoint;
  std::byte* buffer;
  size_t size;
  std::optional<uint32_t> data;
};

// Posted receives, or else datagrams that wait for one, of one endpoint or of several.
class Mailbox {
 public:
  void join(Endpoint& endpoint) { members_.push_back(&endpoint); }
  void leave(Endpoint& endpoint) noexcept;

  Status post(Held& held, const Transfer& transfer);
  void arrive(Held& held, Arrival& arrival) noexcept;
  // The first member reports it.
  Status cancel(Held& held, const void* user);
  const size_t& receive_count() const noexcept { return receive_count_; }
  const size_t& arrival_count() const noexcept { return arrival_count_; }
  Context* take_receive() noexcept;
  void discard_receives(Held& held) noexcept;

 private:
  List<Context> receives_;
  List<Arrival> arrivals_;
  size_t receive_count_ = 0;
  size_t arrival_count_ = 0;
  std::vector<Endpoint*> members_;
};

// The shared receive context of DGRAM endpoints.
class SharedRx : public SharedRxBase {
 public:
  SharedRx(Domain& domain, const fi_rx_attr& attr, void* context);
  ~SharedRx();

  Mailbox& mailbox() noexcept { return mailbox_; }

  Status receive(Held& held, const Transfer& transfer) { return mailbox_.post(held, transfer); }
  Status cancel(Held& held, void* user) { return mailbox_.cancel(held, user); }
  Status control(int command, void* argument) { return control_flags(command, argument); }

 private:
  Mailbox mailbox_;
};

}  // namespace weft::verbs::dgram
