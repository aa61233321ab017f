// The listening side of the handshake.

#include "core/log.hpp"
#include "prov/verbs/rdm/connector.hpp"

namespace weft::verbs::rdm {
namespace {

constexpr int kBindAttempts = 64;

}  // namespace

// A port that is free on the first rail may be taken on the second.
void Connector::bind(const Address& address) {
  const std::lock_guard guard(cm_.mutex());
  if (address == name_) return;
  for (int i = 0; i < (address.port() == 0 ? kBindAttempts : 1); ++i) {
    if (try_bind(address)) return;
  }
  Log().fail(Status::kAddressInUse, "%s is in use", address.text().c_str());
}

bool Connector::try_bind(const Address& address) {
  std::array<CmId, kMaxRails> ids;
  Address bound = address;
  for (size_t i = 0; i < rails_.size(); ++i) {
    ids[i] = CmId(cm_, rails_[i]->device().api, listeners_[i]);
    if (!ids[i].try_bind(bound)) return false;
    bound = address.with_port(ids[i].local().port());
  }
  for (size_t i = 0; i < rails_.size(); ++i) {
    listeners_[i].connector = this;
    listeners_[i].rail_index = i;
    listeners_[i].id = std::move(ids[i]);
  }
  name_ = bound.is_wildcard() ? host_.with_port(bound.port()) : bound;
  ours_.port = bound.port();
  return true;
}

void Connector::listen() {
  const std::lock_guard guard(cm_.mutex());
  for (size_t i = 0; i < rails_.size(); ++i) listeners_[i].id.listen(SOMAXCONN);
}

void Connector::reject(CmId& id, Hello::Answer answer) const noexcept {
  Hello hello = ours_;
  hello.answer = answer;
  id.reject(bytes_of(hello));
}

void Connector::on_request(size_t rail_index, const CmEvent& event) {
  if (event.type != RDMA_CM_EVENT_CONNECT_REQUEST) return;
  CmId id(event);
  const Hello theirs = Hello::parse(event.data).value_or(Hello{});
  if (!theirs.usable()) {
    Log().warn("turned away %s, which is not an RDM endpoint of this version of weft",
               id.peer().host_text().c_str());
    return reject(id, Hello::Answer::kOtherVersion);
  }
  Contact& contact = contact_at(id.peer().with_port(theirs.port));
  Link& link = contact.links.emplace_back(*this, contact);
  link.state = Link::State::kAccepting;
  link.rail_index = rail_index;
  link.theirs = theirs;
  link.id = std::move(id);
  link.id.set_handler(link);
  if (!make_way(contact, theirs, link.id.local().same_host(name_))) {
    reject(link.id, Hello::Answer::kCrossed);
    return erase(link);
  }
  const Status status = attempt([&] {
    create_qp(link);
    link.id.accept(rails_[rail_index]->device(), bytes_of(hello_for(link)));
  });
  if (status == Status::kOk) return;
  reject(link.id, Hello::Answer::kUnable);
  give_up(link, status);
}

// Ends the links that a request supersedes, or returns false if one of them supersedes it.
// When two endpoints dial each other, the one with the lower address has its way. A request to
// ourselves, or to another address of ours, is nobody's rival: its sender is not waiting for ours.
bool Connector::make_way(Contact& contact, const Hello& theirs, bool by_our_name) {
  using State = Link::State;
  const bool rival = by_our_name && theirs.instance != ours_.instance;
  for (auto next = contact.links.begin(); next != contact.links.end();) {
    Link& link = *next++;
    if (link.state == State::kLost) continue;
    const bool established = link.state == State::kEstablished;
    if (link.theirs.instance != 0 && link.theirs.instance != theirs.instance) {
      established ? lose(link, Status::kConnectionReset) : erase(link);
    } else if (rival && link.outbound) {
      if (established || name_ < contact.address) return false;
      erase(link);
    }
  }
  return true;
}

}  // namespace weft::verbs::rdm
