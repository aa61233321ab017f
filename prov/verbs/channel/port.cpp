#include "prov/verbs/channel/port.hpp"

#include "core/log.hpp"

namespace weft::verbs::channel {
namespace {

constexpr int kBindAttempts = 64;

}  // namespace

// A port that is free on the first rail may be taken on the second.
void Port::bind(const Address& address) {
  const std::lock_guard guard(mutex());
  if (address == name_) return;
  for (int i = 0; i < (address.port() == 0 ? kBindAttempts : 1); ++i) {
    if (try_bind(address)) return;
  }
  Log().fail(Status::kAddressInUse, "%s is in use", address.text().c_str());
}

bool Port::try_bind(const Address& address) {
  const std::vector<ProtectionDomain>& rails = domain_.rails();
  std::array<CmId, kMaxRails> ids;
  Address bound = address;
  for (size_t i = 0; i < rails.size(); ++i) {
    ids[i] = CmId(domain_.fabric().cm(), rails[i].device.api, listeners_[i], dscp_);
    if (!ids[i].try_bind(bound)) return false;
    bound = address.with_port(ids[i].local().port());
  }
  for (size_t i = 0; i < rails.size(); ++i) {
    listeners_[i].port = this;
    listeners_[i].rail_index = i;
    listeners_[i].id = std::move(ids[i]);
  }
  name_ = domain_.interface().narrow(bound);
  return true;
}

void Port::listen(std::vector<Acceptor*> acceptors) {
  const std::lock_guard guard(mutex());
  acceptors_ = std::move(acceptors);
  for (size_t i = 0; i < rails(); ++i) listeners_[i].id.listen(SOMAXCONN);
}

void Port::close() noexcept {
  const std::lock_guard guard(mutex());
  for (Listener& listener : listeners_) listener.id = {};
}

void Port::on_request(size_t rail_index, const CmEvent& event) {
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
  acceptors_[theirs.to_context]->on_request(rail_index, std::move(id), theirs);
}

}  // namespace weft::verbs::channel
