#include "prov/verbs/channel/listeners.hpp"

#include "core/log.hpp"

namespace weft::verbs::channel {

bool Listeners::try_bind(const Address& address) {
  const std::lock_guard guard(mutex());
  return try_bind(0, address);
}

bool Listeners::try_bind(size_t port, const Address& address) {
  const Interface& interface = domain_.ports()[port].interface;
  CmId id(domain_.fabric().cm(), interface.device->api, *this, dscp_);
  if (!id.try_bind_tcp_port(*interface.device, address) && !id.try_bind(address)) return false;
  addresses_[port] = interface.narrow(address.with_port(id.local().port()));
  ids_[port] = std::move(id);
  return true;
}

void Listeners::listen(std::vector<Acceptor*> acceptors) {
  const std::lock_guard guard(mutex());
  acceptors_ = std::move(acceptors);
  ids_[0].listen(SOMAXCONN);
  std::vector<FarPort> listed;
  for (size_t i = 0; i < ids_.size(); ++i) {
    const ChosenPort& port = domain_.ports()[i];
    const auto start = [&] {
      if (try_bind(i, port.interface.address)) ids_[i].listen(SOMAXCONN);
    };
    if (i != 0 && attempt(start) != Status::kOk) addresses_[i] = {};
    if (addresses_[i].port() != 0)
      listed.push_back({addresses_[i], port.interface.device->gigabits(), port.role});
  }
  if (listed.size() > 1) introduction_ = write_introduction(listed);
}

void Listeners::close() noexcept {
  const std::lock_guard guard(mutex());
  for (CmId& id : ids_) id = {};
}

// A name that is a wildcard is reached through any device.
void Listeners::on_event(const CmEvent& event) {
  if (event.type != RDMA_CM_EVENT_CONNECT_REQUEST) return;
  CmId id(event);
  const Hello theirs = Hello::parse(event.data).value_or(Hello{});
  if (!theirs.usable()) {
    warn_of_mismatch("turned away", id.peer().host_text(), theirs);
    return id.reject(bytes_of(Hello::refusal(Hello::Answer::kOtherVersion)));
  }
  if (theirs.to_context >= acceptors_.size()) {
    return id.reject(bytes_of(Hello::refusal(Hello::Answer::kNoSuchContext)));
  }
  auto port = static_cast<uint8_t>(addresses_.size() - 1);
  while (port != 0 && !addresses_[port].same_host(id.local())) --port;
  acceptors_[theirs.to_context]->on_request(std::move(id), port, theirs);
}

}  // namespace weft::verbs::channel
