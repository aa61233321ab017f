#include "prov/verbs/channel/port.hpp"

#include "core/log.hpp"

namespace weft::verbs::channel {

bool Port::try_bind(const Address& address) {
  const std::lock_guard guard(mutex());
  CmId id(domain_.fabric().cm(), domain_.protection().device.api, *this, dscp_);
  if (!id.try_bind_tcp_port(domain_.protection().device, address) && !id.try_bind(address))
    return false;
  name_ = domain_.interface().narrow(address.with_port(id.local().port()));
  listener_ = std::move(id);
  return true;
}

void Port::listen(std::vector<Acceptor*> acceptors) {
  const std::lock_guard guard(mutex());
  acceptors_ = std::move(acceptors);
  listener_.listen(SOMAXCONN);
}

void Port::close() noexcept {
  const std::lock_guard guard(mutex());
  listener_ = {};
}

void Port::on_event(const CmEvent& event) {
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
  acceptors_[theirs.to_context]->on_request(std::move(id), theirs);
}

}  // namespace weft::verbs::channel
