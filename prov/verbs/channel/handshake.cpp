// The two sides of making a connection. Each sends the other a Hello, as rdma_cm's private data.

#include "core/log.hpp"
#include "prov/verbs/channel/connector.hpp"
#include "prov/verbs/channel/route_choice.hpp"
#include "prov/verbs/route_lookup.hpp"

namespace weft::verbs::channel {
namespace {

using namespace std::chrono_literals;

// After requests have crossed, the peer's own normally arrives long before we would try again.
constexpr std::chrono::milliseconds kPauseAfterAnswer = 50ms;
constexpr std::chrono::milliseconds kPauseInOutage = 200ms;

}  // namespace

Hello Connector::hello_for(const Connection& connection) const noexcept {
  Hello hello = connection.association_hello(context_);
  hello.set(Hello::kAlone, connection.contact.lineages.empty());
  if (!connection.outbound) return hello;
  if (!connection.resumes) {
    if (hello.has(Hello::kAway)) hello.put_name(context_.listeners.name());
    return hello;
  }
  hello.generation = connection.lineage->generation + 1;
  hello.purpose = Hello::Purpose::kResume;
  if (connection.handover)
    hello.handover = static_cast<uint32_t>(connection.handover->data()->size());
  return hello;
}

void Connector::start_dialing(Contact& contact, Lineage* lineage) {
  Connection& connection = add_connection(contact, lineage);
  connection.outbound = true;
  connection.route = {contact.name.address};
  take_next_route(connection);
  dial(connection);
}

// If memory is short, the route stays as it is.
void Connector::take_next_route(Connection& connection) {
  std::vector<Route> routes;
  static_cast<void>(
      attempt([&] { routes = routes_for(context_, connection.contact, connection.lineage); }));
  if (!routes.empty()) connection.route = routes[connection.turns++ % routes.size()];
  connection.has_other_routes = routes.size() > 1;
}

void Connector::dial(Connection& connection) {
  context_.drop_qp(connection);
  connection.route_failures = 0;
  if (std::exchange(connection.has_traffic, false)) context_.mail.wake();
  look_up(connection);
}

// In an outage, rdma_cm's own retries may be many seconds apart. So an attempt to resume is begun
// anew after a while, which doubles for the sake of a peer that is only slow.
void Connector::look_up(Connection& connection) {
  connection.state = State::kDialing;
  Deadline end = connection.deadline;
  if (connection.resumes) {
    const bool has_choice = connection.lineage->ways != nullptr;
    const auto first = std::min<std::chrono::milliseconds>(has_choice ? 1s : 2s, settings_.tick());
    const uint32_t doublings = std::min(connection.attempts++ / (has_choice ? 4 : 1), 2U);
    end = std::min(end, Deadline(first * (1 << doublings)));
  } else if (connection.has_other_routes) {
    end = std::min(end, Deadline(2s * (1 << std::min<int>(connection.turns, 3))));
  }
  const Status status = attempt([&] {
    cm_.start_timer(connection, end);
    if (connection.route_failures != 0) return connection.id.resolve_route();
    if (!connection.resumes) connection.token = static_cast<uint32_t>(Hello::random_name());
    context_.resolve(connection);
  });
  if (status != Status::kOk) on_dialing_error(connection, status);
}

void Connector::pause(Connection& connection, std::chrono::milliseconds time) {
  context_.drop_qp(connection);
  connection.route_failures = 0;
  connection.state = State::kPaused;
  cm_.start_timer(connection, std::min(connection.deadline, Deadline(time)));
}

// An association that is under way does not wait as long as one that has yet to begin.
void Connector::back_off(Connection& connection) {
  connection.pauses = std::min<uint8_t>(connection.pauses + 1, connection.resumes ? 3 : 5);
  pause(connection, pause_after(connection.pauses));
}

// Locked memory comes back as transfers end and idle connections close.
bool Connector::is_passing_lack(Status status) const noexcept {
  return is_passing(status) ||
         (status == Status::kNoMemory && context_.rails.home().sizes().is_cramped);
}

void Connector::on_dialing_event(Connection& connection, const CmEvent& event) {
  Status status = Status::kOk;
  switch (event.type) {
    case RDMA_CM_EVENT_ADDR_RESOLVED:
      status = attempt([&] { connection.id.resolve_route(); });
      break;
    case RDMA_CM_EVENT_ROUTE_RESOLVED:
      status = attempt([&] {
        if (connection.resumes && connection.lineage->handover) {
          // If this fails, the next attempt is for a link.
          const Handover::Data data = std::exchange(connection.lineage->handover, nullptr);
          connection.handover =
              std::make_unique<Handover>(context_.domain.protection(connection.route.port), data);
          connection.lineage->handover = data;
        }
        if (!context_.create_qp(connection)) return pause(connection, kPauseAfterAnswer);
        ++context_.dials;
        context_.connect(connection, hello_for(connection));
      });
      break;
    case RDMA_CM_EVENT_ESTABLISHED: return on_accepted(connection, event);
    case RDMA_CM_EVENT_REJECTED: return on_rejected(connection, event);
    case RDMA_CM_EVENT_DEVICE_REMOVAL:
      take_next_route(connection);
      return connection.has_other_routes ? back_off(connection)
                                         : give_up(connection, event.cause());
    case RDMA_CM_EVENT_CONNECT_ERROR: return pause(connection, kPauseAfterAnswer);
    default: return on_unreachable(connection, event);
  }
  if (status != Status::kOk) on_dialing_error(connection, status);
}

// Under load both lookups fail at times, so an address that has been found is not given up with the
// first route. Nor is it kept for long, as it may be out of date.
void Connector::on_unreachable(Connection& connection, const CmEvent& event) {
  constexpr uint8_t kMostRouteFailures = 4;
  connection.last_error = Status::kHostUnreachable;
  if (connection.resumes) connection.lineage->disturbed = true;
  const Route failed = connection.route;
  take_next_route(connection);
  if (event.type != RDMA_CM_EVENT_ROUTE_ERROR || connection.route != failed ||
      ++connection.route_failures == kMostRouteFailures)
    return back_off(connection);
  connection.state = State::kPaused;
  cm_.start_timer(connection,
                  std::min(connection.deadline, Deadline(pause_after(connection.route_failures))));
}

// For a call that has failed, on this host or the peer's. An association has too much to lose to
// give up on that.
void Connector::on_dialing_error(Connection& connection, Status status) {
  constexpr uint32_t kMostFirstAttempts = 3;
  take_next_route(connection);
  if (is_passing_lack(status)) {
    connection.last_error = is_passing(status) ? Status::kHostUnreachable : status;
    if (connection.resumes && is_passing(status)) connection.lineage->disturbed = true;
    return back_off(connection);
  }
  if (!connection.resumes && ++connection.attempts == kMostFirstAttempts)
    return give_up(connection, status);
  pause(connection, std::min<std::chrono::milliseconds>(connection.attempts * 5ms, kPauseInOutage));
}

void Connector::on_accepted(Connection& connection, const CmEvent& event) {
  connection.id.learn_scratch(event);
  connection.theirs = Hello::parse(event.data).value_or(Hello{});
  if (!connection.theirs.usable()) {
    warn_of_mismatch("cannot use", connection.contact.name.text(), connection.theirs);
    return give_up(connection, Status::kProtocol);
  }
  if (connection.handover) {
    if (attempt([&] { connection.handover->post_sends(connection.qp, connection.id.scratch()); }) !=
        Status::kOk)
      return pause(connection, kPauseInOutage);
    connection.state = State::kHandingOver;
    return poll_handover(connection, false);
  }
  if (!connection.resumes) {
    begin_lineage(connection);
    const Bytes ports = event.data.subspan(std::min(event.data.size(), CmId::kAfterGap));
    static_cast<void>(
        attempt([&] { learn_ports(connection.contact, *connection.lineage, ports); }));
  }
  const Status status = SendQueue::speak_first(connection.qp, connection.id.scratch());
  status == Status::kOk ? announce(connection, true) : announce_broken(connection, status);
}

void Connector::on_rejected(Connection& connection, const CmEvent& event) {
  const std::optional<Hello> theirs = Hello::parse(event.data);
  // Intel's iWARP driver gives our own request back.
  if (!theirs || CmId::is_echo(event)) return on_bare_rejection(connection, event);
  connection.refusals = 0;
  switch (theirs->answer) {
    case Hello::Answer::kRetry:
      return connection.resumes ? pause(connection, kPauseAfterAnswer) : back_off(connection);
    case Hello::Answer::kNoSuchContext:
      return on_peer_gone(connection, Status::kAddressNotAvailable);
    case Hello::Answer::kOtherVersion:
      warn_of_mismatch("turned away by", connection.contact.name.text(), *theirs);
      return on_peer_gone(connection, Status::kProtocol);
    case Hello::Answer::kUnknownToken:
      if (connection.resumes && theirs->instance == connection.lineage->peer_instance)
        return give_up(connection, Status::kConnectionAborted);
      return on_peer_gone(connection, event.cause());
    default:
      if (connection.resumes) connection.lineage->handover.reset();
      return on_dialing_error(connection, event.cause());
  }
}

// A kernel also rejects for passing reasons: a full backlog, or a queue pair number that it still
// knows from an earlier connection.
void Connector::on_bare_rejection(Connection& connection, const CmEvent& event) {
  if (event.finds_no_listener(++connection.refusals) ||
      (event.is_from_process() && !connection.resumes))
    return on_peer_gone(connection, event.cause());
  if (!connection.resumes) connection.last_error = event.cause();
  back_off(connection);
}

// One port alone may have lost its device, or lead to another host.
bool Connector::wants_second_opinion(const Connection& connection) {
  Lineage::Ways* ways = connection.lineage->ways.get();
  if (ways == nullptr) return false;
  const Address earlier = std::exchange(ways->refused_by, connection.route.to);
  return (earlier.port() == 0 || earlier == connection.route.to) &&
         std::ranges::any_of(routes_for(context_, connection.contact, connection.lineage),
                             [&](const Route& other) { return other.to != connection.route.to; });
}

// `status` is for a first connection. The statuses of a later one are in rdm::Channel::reconnect().
void Connector::on_peer_gone(Connection& connection, Status status) {
  if (connection.resumes && wants_second_opinion(connection))
    return take_next_route(connection), back_off(connection);
  if (connection.resumes)
    status = connection.lineage->disturbed ? Status::kConnectionReset : Status::kConnectionRefused;
  give_up(connection, status);
}

void Connector::on_request(CmId id, uint8_t port, Hello theirs) {
  const Route route{id.peer().with_port(theirs.port), port};
  const bool resumes = theirs.purpose != Hello::Purpose::kFirst;
  const bool has_name = !resumes && theirs.has(Hello::kAway);
  const rdm::PeerName sender{has_name ? theirs.take_name(route.to.family()) : route.to,
                             theirs.from_context};
  const auto [known, lineage] = resumes
                                    ? find_lineage(sender, theirs)
                                    : std::pair<Contact*, Lineage*>(&contact_at(sender), nullptr);
  if (resumes && lineage == nullptr) return context_.refuse(id, Hello::Answer::kUnknownToken);
  if (theirs.purpose > Hello::Purpose::kResume)
    return on_auxiliary_request(id, route, known->established_for(*lineage), theirs);
  if (resumes && !make_way_for_next(*known, *lineage, route, theirs))
    return context_.refuse(id, Hello::Answer::kRetry);
  Connection& connection = add_connection(*known, lineage);
  connection.state = State::kAccepting;
  connection.token = theirs.token;
  connection.theirs = theirs;
  connection.route = route;
  connection.id = std::move(id);
  connection.id.set_handler(connection);
  connection.by_our_name = connection.id.local().same_host(context_.listeners.name());
  Hello::Answer reply = Hello::Answer::kUnable;
  const Status status = attempt([&] { reply = answer(connection); });
  if (reply == Hello::Answer::kYes) return;
  if (is_passing_lack(status)) reply = Hello::Answer::kRetry;
  context_.refuse(connection.id, reply);
  give_up(connection, status);
}

// Its main link may be about to be established here too, so the peer tries again.
void Connector::on_auxiliary_request(CmId& id, const Route& route, Connection* main,
                                     const Hello& theirs) {
  if (theirs.purpose == Hello::Purpose::kKey) return queries_.on_request(id, route.port, theirs);
  if (main == nullptr || main->theirs.generation != theirs.generation ||
      context_.rails.home().sizes().is_cramped)
    return context_.refuse(id, Hello::Answer::kRetry);
  sides_.on_request(*main, std::move(id), route, theirs);
}

Hello::Answer Connector::answer(Connection& request) {
  if (!request.resumes && !make_way_for_first(request)) return Hello::Answer::kRetry;
  if (const size_t size = request.resumes ? request.theirs.handover : 0; size != 0) {
    size_t total = size;
    std::erase_if(handovers_, [&](const auto& other) {
      const Handover::Data data = other.lock();
      return total += data ? data->size() : 0, !data;
    });
    if (total > Handover::kMostBytes) return Hello::Answer::kUnable;
    const auto data = std::make_shared<std::vector<std::byte>>(size);
    handovers_.emplace_back(data);
    request.handover =
        std::make_unique<Handover>(context_.domain.protection(request.route.port), data);
    request.state = State::kHandingOver;
  }
  if (!context_.create_qp(request)) return Hello::Answer::kRetry;
  if (request.handover) request.handover->post_receives(request.qp);
  if (!request.resumes) begin_lineage(request);
  std::array<std::byte, CmId::kMaxReplyData> reply{};
  static_assert(CmId::kAfterGap + kMostIntroductionBytes <= reply.size());
  const Hello hello = hello_for(request);
  const Bytes ports = request.resumes ? Bytes() : context_.listeners.introduction();
  std::ranges::copy(bytes_of(hello), reply.begin());
  std::ranges::copy(ports, reply.begin() + CmId::kAfterGap);
  const size_t size = ports.empty() ? sizeof hello : CmId::kAfterGap + ports.size();
  const bool accepted =
      request.id.try_accept(context_.device_on(request.route.port), {reply.data(), size});
  return accepted ? Hello::Answer::kYes : Hello::Answer::kUnable;
}

// The request may come from another of the peer's addresses than the one that we know it by.
std::pair<Contact*, Lineage*> Connector::find_lineage(const rdm::PeerName& sender,
                                                      const Hello& theirs) noexcept {
  const auto search = [&](Contact& contact) -> Lineage* {
    for (Lineage& lineage : contact.lineages) {
      if (lineage.token == theirs.token && lineage.peer_instance == theirs.instance &&
          lineage.ours != theirs.has(Hello::kBegan)) {
        return &lineage;
      }
    }
    return nullptr;
  };
  if (const auto known = contacts_.find(sender); known != contacts_.end()) {
    if (Lineage* lineage = search(known->second)) return {&known->second, lineage};
  }
  for (auto& [name, contact] : contacts_) {
    if (Lineage* lineage = search(contact)) return {&contact, lineage};
  }
  return {};
}

// Ends the connections that a request supersedes, or returns false if one of them supersedes it.
// When two endpoints dial each other, the request of the one with the lower name wins. A request to
// ourselves, or to another address of ours, is no rival: its sender is not waiting for ours.
bool Connector::make_way_for_first(const Connection& request) {
  Contact& contact = request.contact;
  const Hello& theirs = request.theirs;
  const bool rival = request.by_our_name && theirs.instance != context_.instance();
  const auto has_superseded = [&](const Lineage& lineage) {
    return lineage.peer_instance == theirs.instance && theirs.dials - 1 < lineage.peer_dials;
  };
  if (rival && std::ranges::any_of(contact.lineages, has_superseded)) return false;
  for (auto next = contact.connections.begin(); next != contact.connections.end();) {
    Connection& other = *next++;
    const bool of_predecessor = other.theirs.instance != theirs.instance;
    if (other.state == State::kEstablished && of_predecessor) {
      lose(other, Status::kConnectionReset);
    } else if (other.state == State::kAccepting && of_predecessor) {
      announce_broken(other, Status::kConnectionReset);
    } else if (rival && other.outbound && other.is_attempt() && !other.resumes) {
      if (context_.name() < contact.name) return false;
      erase(other);
    }
  }
  return true;
}

// The same within a lineage. A request that has crossed ours may arrive late, and then has the
// generation of the connection that is up. Of two that cross, one with a handover wins, and
// then takes the route that the other has shown to work.
bool Connector::make_way_for_next(Contact& contact, Lineage& lineage, const Route& route,
                                  const Hello& theirs) {
  if (Connection* other = contact.attempt_for(lineage)) {
    const bool we_hand_over = lineage.handover != nullptr;
    const bool ours_wins = we_hand_over != (theirs.handover != 0) ? we_hand_over : lineage.ours;
    if (other->state == State::kHandingOver) return false;
    if (other->state == State::kAccepting) {
      announce_broken(*other, Status::kConnectionReset);
    } else if (ours_wins && (we_hand_over || other->state == State::kDialing)) {
      if (lineage.ways && std::exchange(other->route, route) != route) dial(*other);
      return false;
    } else {
      erase(*other);
    }
  }
  Connection* current = contact.established_for(lineage);
  if (current == nullptr) return true;
  if (theirs.generation <= lineage.generation) return false;
  lose(*current, Status::kConnectionReset);
  return true;
}

// The peer has given up an association without our hearing of it, as after a long outage. Only a
// request that has become a connection shows that: one that crossed ours may arrive late.
void Connector::lose_forgotten(const Connection& newest) {
  if (!newest.theirs.has(Hello::kAlone) || !newest.by_our_name ||
      newest.theirs.instance == context_.instance())
    return;
  for (Connection& other : newest.contact.connections) {
    if (other.state == State::kEstablished && other.by_our_name)
      lose(other, Status::kConnectionReset);
  }
}

// The receiving side waits for the disconnect, so that the sender has had its receipt.
void Connector::poll_handover(Connection& connection, bool for_the_last_time) {
  if (!connection.outbound && !for_the_last_time) return;
  const Status status = connection.handover->poll();
  if (status == Status::kAgain && !for_the_last_time)
    return cm_.start_timer(connection, Deadline(1ms));
  connection.id.disconnect();
  if (status != Status::kOk)
    return connection.outbound ? pause(connection, kPauseInOutage) : give_up(connection, status);
  conclude(connection, connection.outbound ? Notice{.kind = rdm::Event::Kind::kHandedOver}
                                           : Notice{.kind = rdm::Event::Kind::kHandover,
                                                    .handover = connection.handover->data()});
}

}  // namespace weft::verbs::channel
