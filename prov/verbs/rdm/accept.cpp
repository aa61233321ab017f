// The listening side of the handshake.

#include "core/log.hpp"
#include "prov/verbs/rdm/connector.hpp"

namespace weft::verbs::rdm {

void Connector::on_request(size_t rail_index, CmId id, const Hello& theirs) {
  Contact& contact = contact_at({id.peer().with_port(theirs.port), theirs.from_context});
  Link& link = add_link(contact);
  link.state = Link::State::kAccepting;
  link.rail_index = rail_index;
  link.theirs = theirs;
  link.id = std::move(id);
  link.id.set_handler(link);
  link.by_our_name = link.id.local().same_host(port_.name());
  if (!make_way(link)) {
    link.id.reject(bytes_of(Hello::refusal(Hello::Answer::kCrossed)));
    return erase(link);
  }
  bool accepted = false;
  const Status status = attempt([&] {
    create_qp(link);
    accepted = link.id.try_accept(rails_[rail_index]->device(), bytes_of(hello_for(link)));
  });
  if (accepted) return;
  link.id.reject(bytes_of(Hello::refusal(Hello::Answer::kUnable)));
  give_up(link, status);
}

// Ends the links that a request supersedes, or returns false if one of them supersedes it.
// When two endpoints dial each other, the one with the lower name has its way. A request to
// ourselves, or to another address of ours, is nobody's rival: its sender is not waiting for ours.
bool Connector::make_way(const Link& request) {
  using State = Link::State;
  Contact& contact = request.contact;
  const Hello& theirs = request.theirs;
  const bool rival = request.by_our_name && theirs.instance != ours_.instance;
  for (auto next = contact.links.begin(); next != contact.links.end();) {
    Link& link = *next++;
    if (link.state == State::kLost) continue;
    const bool established = link.state == State::kEstablished;
    if (link.theirs.instance != 0 && link.theirs.instance != theirs.instance) {
      established ? lose(link, Status::kConnectionReset) : erase(link);
    } else if (rival && link.outbound && !established) {
      if (name() < contact.name) return false;
      erase(link);
    }
  }
  return true;
}

// The peer has lost a connection without our hearing of it, as when the network was down. Only a
// request that has become a connection shows that: one that crossed ours may arrive late.
void Connector::lose_forgotten(const Link& newest) {
  if (newest.theirs.alone == 0 || !newest.by_our_name || newest.theirs.instance == ours_.instance)
    return;
  for (Link& link : newest.contact.links) {
    if (link.state == Link::State::kEstablished && link.by_our_name)
      lose(link, Status::kConnectionReset);
  }
}

}  // namespace weft::verbs::rdm
