// The listening side of the handshake.

#include "core/log.hpp"
#include "prov/verbs/rdm/connector.hpp"

namespace weft::verbs::rdm {

void Connector::on_request(size_t rail_index, CmId id, const Hello& theirs) {
  Contact& contact = contact_at({id.peer().with_port(theirs.port), theirs.from_context});
  Link& link = contact.links.emplace_back(*this, contact);
  link.state = Link::State::kAccepting;
  link.rail_index = rail_index;
  link.theirs = theirs;
  link.id = std::move(id);
  link.id.set_handler(link);
  if (!make_way(contact, theirs, link.id.local().same_host(port_.name()))) {
    link.id.reject(bytes_of(Hello::refusal(Hello::Answer::kCrossed)));
    return erase(link);
  }
  const Status status = attempt([&] {
    create_qp(link);
    link.id.accept(rails_[rail_index]->device(), bytes_of(hello_for(link)));
  });
  if (status == Status::kOk) return;
  link.id.reject(bytes_of(Hello::refusal(Hello::Answer::kUnable)));
  give_up(link, status);
}

// Ends the links that a request supersedes, or returns false if one of them supersedes it.
// When two endpoints dial each other, the one with the lower name has its way. A request to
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
      if (established || PeerName{port_.name(), ours_.from_context} < contact.name) return false;
      erase(link);
    }
  }
  return true;
}

}  // namespace weft::verbs::rdm
