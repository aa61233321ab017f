#include "prov/verbs/channel/side_links.hpp"

#include "core/log.hpp"

namespace weft::verbs::channel {

using State = CmLink::State;

SideLinks::Link::Link(SideLinks& of, Connection& beside) noexcept
    : owner(of), main(&beside), main_rail(beside.rail()), association_id(beside.lineage->id) {}

// The main link has counted all of the message.
Status SideLinks::Link::expose(Context& send, rdm::Exposure& exposure) noexcept {
  const Status status = CmLink::expose(send, exposure);
  if (status == Status::kOk && exposure.readable) main_rail.count_bytes(-send.capacity, false);
  return status;
}

auto SideLinks::of(const Connection& main) -> std::vector<Link*> {
  std::vector<Link*> found;
  for (auto [next, last] = links_.equal_range(&main); next != last; ++next)
    found.push_back(&next->second);
  return found;
}

auto SideLinks::add(Connection& main, const Route& route, std::chrono::seconds patience) -> Link& {
  Link& link = links_
                   .emplace(std::piecewise_construct, std::forward_as_tuple(&main),
                            std::forward_as_tuple(*this, main))
                   ->second;
  link.route = route;
  link.deadline = Deadline(patience);
  return link;
}

// Each call starts further down the list, in case the best of the pairs that are left does not
// work.
void SideLinks::widen(Connection& main) {
  std::vector<Route> taken{main.route};
  for (const Link* link : of(main)) {
    if (link->outbound && link->state != State::kLost) taken.push_back(link->route);
  }
  const auto is_taken = [&](const Route& route) {
    return std::ranges::any_of(taken, [&](const Route& other) { return other.meets(route); });
  };
  if (taken.size() > rdm::kMostSideLinks) return;
  std::vector<Route> routes =
      routes_between(context_.domain.ports(), main.lineage->ways->ports, Role::kStripes);
  std::erase_if(routes, is_taken);
  if (routes.empty()) return;
  std::rotate(routes.begin(), routes.begin() + main.turns++ % std::ssize(routes), routes.end());
  for (const Route& route : routes) {
    if (taken.size() > rdm::kMostSideLinks || is_taken(route) || !context_.is_usable(route.port))
      continue;
    taken.push_back(route);
    dial(main, route);
  }
}

void SideLinks::dial(Connection& main, const Route& route) {
  Link& link = add(main, route, std::chrono::seconds(3));
  link.outbound = true;
  const Status status = attempt([&] {
    link.name = static_cast<uint32_t>(Hello::random_name());
    context_.cm.start_timer(link, link.deadline);
    context_.resolve(link);
  });
  if (status != Status::kOk) erase(link);
}

Hello SideLinks::hello_for(const Link& link) const noexcept {
  Hello hello = link.main->association_hello(context_, &link);
  hello.purpose = Hello::Purpose::kSide;
  hello.key = link.name;
  return hello;
}

// A peer asks again for a port only when it has lost the link that it had there.
void SideLinks::on_request(Connection& main, CmId id, const Route& route, const Hello& theirs) {
  for (Link* other : of(main)) {
    if (!other->outbound && other->route.port == route.port) end(*other, Status::kConnectionReset);
  }
  Link& link = add(main, route, std::chrono::seconds(context_.settings.peer_timeout));
  link.state = State::kAccepting;
  link.name = static_cast<uint32_t>(theirs.key);
  link.theirs = theirs;
  link.id = std::move(id);
  link.id.set_handler(link);
  bool accepted = false;
  static_cast<void>(attempt([&] {
    context_.cm.start_timer(link, link.deadline);
    accepted = context_.create_qp(link) &&
               link.id.try_accept(context_.device_on(route.port), bytes_of(hello_for(link)));
  }));
  if (accepted) return;
  context_.refuse(link.id, Hello::Answer::kUnable);
  erase(link);
}

void SideLinks::on_event(Link& link, const CmEvent& event) {
  link.awaits_iwarp_reply = false;
  if (link.state == State::kDialing) return on_dialing_event(link, event);
  if (link.state == State::kAccepting && event.type == RDMA_CM_EVENT_REJECTED) return erase(link);
  if (link.state == State::kAccepting && event.type == RDMA_CM_EVENT_ESTABLISHED)
    return on_timer(link);
  if (link.state == State::kAccepting || event.ends_connection()) end(link, event.cause());
}

void SideLinks::on_dialing_event(Link& link, const CmEvent& event) {
  bool goes_on = false;
  static_cast<void>(attempt([&] {
    if (event.type == RDMA_CM_EVENT_ADDR_RESOLVED) {
      link.id.resolve_route();
    } else if (event.type == RDMA_CM_EVENT_ROUTE_RESOLVED) {
      if (!context_.create_qp(link)) return;
      context_.connect(link, hello_for(link));
    } else {
      if (event.type != RDMA_CM_EVENT_ESTABLISHED) return;
      link.id.learn_scratch(event);
      link.theirs = Hello::parse(event.data).value_or(Hello{});
      if (!link.theirs.usable() ||
          SendQueue::speak_first(link.qp, link.id.scratch()) != Status::kOk)
        return;
      queries_.equip(link, link.main->association_hello(context_, &link));
      announce(link);
    }
    goes_on = true;
  }));
  if (!goes_on) erase(link);
}

// It is also how an accepted one waits for its greeting.
void SideLinks::on_timer(Link& link) {
  if (link.deadline.passed()) return end(link, Status::kTimedOut);
  link.id.awaits_greeting() ? context_.cm.start_timer(link, Deadline(CmId::kGreetingPause))
                            : announce(link);
}

void SideLinks::announce(Link& link) {
  context_.mail.post({.kind = rdm::Event::Kind::kSideLink,
                      .peer = link.main->contact.name,
                      .association = link.association_id,
                      .link = &link});
  context_.establish(link);
  link.become_side(link.outbound ? rdm::Side::kOurs : rdm::Side::kPeers, link.name);
}

// One that was accepted may have left completions, and so has to be closed by the channel.
void SideLinks::end(Link& link, Status status) {
  if (link.state == State::kDialing) return erase(link);
  if (link.state == State::kAccepting) announce(link);
  if (link.state == State::kEstablished) context_.lose(link, status);
}

void SideLinks::end_all_of(const Connection& main) {
  for (Link* link : of(main)) end(*link, Status::kConnectionReset);
}

void SideLinks::lose_all_on(uint8_t port, Status status) {
  for (auto& [main, link] : links_) {
    if (link.route.port == port && link.state == State::kEstablished) context_.lose(link, status);
  }
}

bool SideLinks::will_announce(const ibv_wc& completion, const Rail& rail) {
  for (auto& [main, link] : links_) {
    if (link.outbound || !link.is_source_of(completion, rail)) continue;
    static_cast<void>(attempt([&, &found = link] { announce(found); }));
    return true;
  }
  return false;
}

void SideLinks::erase(CmLink& link) noexcept {
  context_.drop_qp(link);
  const auto [first, last] = links_.equal_range(static_cast<Link&>(link).main);
  links_.erase(
      std::find_if(first, last, [&](const auto& entry) { return &entry.second == &link; }));
}

void SideLinks::clear() noexcept {
  for (auto& [main, link] : links_) link.id.disconnect();
  links_.clear();
}

}  // namespace weft::verbs::channel
