#include "prov/verbs/channel/connector.hpp"

#include "core/log.hpp"
#include "prov/verbs/channel/route_choice.hpp"

namespace weft::verbs::channel {

namespace {

using NoticeKind = rdm::Event::Kind;

bool is_side(const QueuePair& link) noexcept { return link.limits().side != rdm::Side::kNo; }

}  // namespace

Connection::~Connection() { connector.cm_.cancel_timer(*this); }
void Connection::on_event(const CmEvent& event) { connector.on_event(*this, event); }
void Connection::on_timer() { connector.on_timer(*this); }

// Dialing takes the mutex, so it is done once a second at most, from when the peer's ports are
// known.
void Connection::widen() noexcept {
  if (deadline.passed()) static_cast<void>(attempt([this] { connector.widen(*this); }));
}

Hello Connection::association_hello(const CmContext& context, const CmLink* link) const noexcept {
  Hello hello = context.hello_for(link != nullptr ? *link : *this, contact.name);
  hello.token = token;
  hello.generation = theirs.generation;
  hello.set(Hello::kBegan, lineage != nullptr && lineage->ours);
  return hello;
}

Connector::Connector(CmContext& context, std::atomic<bool>& in_use)
    : context_(context), cm_(context.cm), settings_(context.settings), in_use_(in_use) {
  if (context.rails.count() > 1)
    port_ticker_.emplace(cm_, std::chrono::milliseconds(400), [this] { look_at_ports(); });
}

Connector::~Connector() {
  port_ticker_.reset();
  const std::lock_guard guard(cm_.mutex());
  queries_.clear();
  sides_.clear();
  for (auto& contact : contacts_) {
    for (Connection& connection : contact.second.connections) connection.id.disconnect();
  }
  contacts_.clear();
  context_.abandoned.clear();
}

Contact& Connector::contact_at(const rdm::PeerName& name) {
  Contact& contact = contacts_[name];
  contact.name = name;
  return contact;
}

std::pair<Contact*, Lineage*> Connector::find_lineage(const rdm::PeerName& peer,
                                                      rdm::AssociationId id) noexcept {
  const auto known = contacts_.find(peer);
  if (known == contacts_.end()) return {};
  std::list<Lineage>& lineages = known->second.lineages;
  const auto found = std::ranges::find(lineages, id, &Lineage::id);
  return {&known->second, found != lineages.end() ? &*found : nullptr};
}

// All attempts after one break share a deadline.
Connection& Connector::add_connection(Contact& contact, Lineage* lineage) {
  const Deadline deadline(std::chrono::seconds(settings_.peer_timeout));
  in_use_ = true;
  Connection& connection = contact.connections.emplace_back(*this, contact);
  connection.deadline = deadline;
  if (lineage != nullptr) {
    if (!lineage->is_recovering()) lineage->deadline = deadline;
    connection.lineage = lineage;
    connection.resumes = true;
    connection.token = lineage->token;
    connection.deadline = lineage->deadline;
  }
  cm_.start_timer(connection, connection.deadline);
  return connection;
}

void Connector::begin_lineage(Connection& first) {
  Lineage lineage{++last_id_, first.theirs.instance, first.token, first.outbound};
  if (context_.has_several_ports() || first.theirs.has(Hello::kHasPorts) ||
      first.theirs.has(Hello::kAway))
    lineage.ways = std::make_unique<Lineage::Ways>(Lineage::Ways{first.route});
  first.lineage = &first.contact.lineages.emplace_back(std::move(lineage));
  if (first.outbound) first.lineage->peer_dials = first.theirs.dials;
}

// The caller sees to the contact, which may be left unused.
void Connector::end_lineage(Contact& contact, Lineage& lineage) noexcept {
  for (Connection& connection : contact.connections) {
    if (connection.lineage == &lineage) connection.lineage = nullptr;
  }
  contact.lineages.remove_if([&](const Lineage& other) { return &other == &lineage; });
}

Status Connector::connect(const rdm::PeerName& peer) {
  if (context_.device_on(0).host_only && !peer.address.is_local()) {
    const bool warned = std::exchange(warned_of_remote_peer_, true);
    return warned ? Status::kHostUnreachable : refuse_remote_peer(peer.address);
  }
  const std::lock_guard guard(cm_.mutex());
  if (context_.mail.announces([&](const Notice& notice) {
        return notice.kind == NoticeKind::kConnected && notice.peer == peer && !notice.resumes;
      }))
    return Status::kOk;
  Contact& contact = contact_at(peer);
  withdraw_early(contact);
  contact.wanted = true;
  if (!contact.is_making_first_connection()) start_dialing(contact, nullptr);
  return Status::kOk;
}

bool Connector::send_early(const rdm::PeerName& peer, std::vector<std::byte> packet) {
  if (!context_.rails.home().has_room()) return false;
  const std::lock_guard guard(cm_.mutex());
  const auto found = contacts_.find(peer);
  if (found == contacts_.end() || !found->second.wanted) return false;
  if (offered_early_ == Rail::kMostEarlyRequests) return false;
  found->second.early.push_back(std::move(packet));
  ++offered_early_;
  return true;
}

void Connector::withdraw_early(Contact& contact) noexcept {
  offered_early_ -= std::exchange(contact.early, {}).size();
}

// A lineage that is missing has a notice in the mail. A handover is for a closing endpoint, which
// may linger for longer than an outage.
void Connector::reconnect(const rdm::PeerName& peer, rdm::AssociationId id,
                          std::vector<std::byte> handover) {
  const std::lock_guard guard(cm_.mutex());
  const auto [contact, lineage] = find_lineage(peer, id);
  if (lineage == nullptr || contact->established_for(*lineage) != nullptr) return;
  lineage->wanted = true;
  Connection* attempt = contact->attempt_for(*lineage);
  // The time for which the application did not call was no outage.
  if (attempt == nullptr && lineage->deadline.passed()) lineage->deadline = {};
  if (!handover.empty() && handover.size() <= Handover::kMostBytes && !lineage->handover) {
    lineage->handover = std::make_shared<std::vector<std::byte>>(std::move(handover));
    lineage->deadline =
        Deadline(std::chrono::seconds(std::max(settings_.linger, settings_.peer_timeout)));
    if (attempt != nullptr && attempt->outbound) erase(*std::exchange(attempt, nullptr));
  }
  if (attempt == nullptr) start_dialing(*contact, lineage);
}

void Connector::forget(const rdm::PeerName& peer, rdm::AssociationId id) noexcept {
  const std::lock_guard guard(cm_.mutex());
  const auto [contact, lineage] = find_lineage(peer, id);
  if (lineage == nullptr) return;
  if (Connection* attempt = contact->attempt_for(*lineage)) erase(*attempt);
  end_lineage(*contact, *lineage);
  erase_if_unused(*contact);
}

void Connector::on_introduction(const rdm::PeerName& peer, rdm::AssociationId id,
                                Bytes introduction) {
  const std::lock_guard guard(cm_.mutex());
  const auto [contact, lineage] = find_lineage(peer, id);
  if (lineage != nullptr) learn_ports(*contact, *lineage, introduction);
}

void Connector::learn_ports(const Contact& contact, Lineage& lineage, Bytes introduction) {
  if (lineage.ways)
    lineage.ways->ports =
        read_introduction(introduction, contact.name.address, context_.domain.ports());
}

void Connector::widen(Connection& main) {
  const std::lock_guard guard(cm_.mutex());
  const Lineage* lineage = main.state == State::kEstablished ? main.lineage : nullptr;
  if (lineage == nullptr || !lineage->ways || lineage->ways->ports.empty()) return;
  main.deadline = Deadline(std::chrono::seconds(1));
  sides_.widen(main);
}

// A link may go on where the port is only down for a moment, and nothing else would do. The peer
// sees no more than silence, so the next link is dialed even if the application is computing.
void Connector::look_at_ports() {
  for (uint8_t port = 0; port < context_.rails.count() && !contacts_.empty(); ++port) {
    if (context_.rails.find(port) == nullptr || context_.is_usable(port)) continue;
    sides_.lose_all_on(port, Status::kNetworkDown);
    for (auto& [name, contact] : contacts_) {
      for (Lineage& lineage : contact.lineages) {
        Connection* main = contact.established_for(lineage);
        if (main == nullptr || main->route.port != port ||
            !has_usable_route(context_, contact, lineage))
          continue;
        lose(*main, Status::kNetworkDown);
        lineage.ways->cut = main->route;
        start_dialing(contact, &lineage);
      }
    }
  }
}

std::optional<Notice> Connector::first_notice() noexcept {
  const std::lock_guard guard(cm_.mutex());
  return context_.mail.first();
}

void Connector::drop_first_notice() noexcept {
  const std::lock_guard guard(cm_.mutex());
  offered_early_ -= context_.mail.all().front().offered_early;
  context_.mail.all().pop_front();
}

void Connector::on_timer(Connection& connection) {
  const bool expired = connection.deadline.passed();
  if (connection.state == State::kHandingOver) return poll_handover(connection, expired);
  if (connection.state == State::kAccepting)
    return expired ? announce_broken(connection, Status::kTimedOut) : finish_accepting(connection);
  if (expired) return give_up(connection, connection.last_error);
  if (connection.state == State::kDialing) {
    if (connection.resumes) connection.lineage->disturbed = true;
    take_next_route(connection);
  } else if (connection.route_failures != 0) {
    return look_up(connection);
  }
  dial(connection);
}

void Connector::on_event(Connection& connection, const CmEvent& event) {
  const bool up = event.type == RDMA_CM_EVENT_ESTABLISHED;
  connection.awaits_iwarp_reply = false;
  switch (connection.state) {
    case State::kDialing: return on_dialing_event(connection, event);
    case State::kHandingOver: return poll_handover(connection, !up);
    case State::kEstablished:
      return event.ends_connection() ? lose(connection, event.cause()) : void();
    case State::kAccepting: break;
    default: return;
  }
  if (event.type == RDMA_CM_EVENT_REJECTED) return give_up(connection, event.cause());
  if (!up) return announce_broken(connection, event.cause());
  finish_accepting(connection);
}

void Connector::finish_accepting(Connection& connection) {
  if (connection.id.awaits_greeting())
    return cm_.start_timer(connection, Deadline(CmId::kGreetingPause));
  lose_forgotten(connection);
  announce(connection, true);
}

// To the accepting side, traffic proves that the connection is up. The dialing side needs the
// peer's Hello, and so waits for the event, which is on its way.
bool Connector::will_announce(const ibv_wc& completion, const Rail& rail) noexcept {
  const std::lock_guard guard(cm_.mutex());
  const auto is_its = [&](const Notice& notice) {
    return notice.link->number() == completion.qp_num && &notice.link->rail() == &rail;
  };
  if (context_.mail.announces(is_its) || sides_.will_announce(completion, rail)) return true;
  Connection* connection = find_unannounced(completion, rail);
  const bool succeeded = completion.status == IBV_WC_SUCCESS;
  if (connection == nullptr || (connection->outbound && !succeeded)) return false;
  connection->has_traffic = true;
  if (connection->outbound) return true;
  // If memory is short, the poller keeps the completion and asks again.
  static_cast<void>(attempt([&] {
    if (succeeded) lose_forgotten(*connection);
    announce(*connection, succeeded);
  }));
  return true;
}

Connection* Connector::find_unannounced(const ibv_wc& completion, const Rail& rail) noexcept {
  for (auto& contact : contacts_) {
    Connection* found = contact.second.find(
        [&](const Connection& connection) { return connection.is_source_of(completion, rail); });
    if (found != nullptr) return found;
  }
  return nullptr;
}

// Only a connection that is `alive` ends an outage.
void Connector::announce(Connection& connection, bool alive) {
  Contact& contact = connection.contact;
  Lineage& lineage = *connection.lineage;
  queries_.equip(connection, connection.association_hello(context_));
  Notice& notice = context_.mail.post({.kind = NoticeKind::kConnected,
                                       .peer = contact.name,
                                       .association = lineage.id,
                                       .link = &connection,
                                       .resumes = connection.resumes});
  context_.establish(connection);
  connection.has_traffic = false;
  connection.deadline = Deadline(std::chrono::seconds(0));
  connection.turns = 0;
  if (context_.has_several_ports() && connection.theirs.has(Hello::kHasPorts))
    connection.allow_stripes();
  if (context_.has_several_ports() && connection.outbound && !connection.resumes)
    connection.ask_for_introduction();
  lineage.generation = std::max(lineage.generation, connection.theirs.generation);
  lineage.wanted = false;
  if (lineage.ways) lineage.ways->refused_by = {};
  lineage.handover.reset();
  if (alive) lineage.deadline = {}, lineage.disturbed = false;
  if (connection.resumes) return;
  if (!alive) withdraw_early(contact);
  notice.offered_early = contact.early.size();
  notice.sent_early = connection.send_early(std::exchange(contact.early, {}));
  contact.wanted = false;
}

void Connector::announce_broken(Connection& connection, Status status) {
  announce(connection, false);
  lose(connection, status);
}

void Connector::lose(Connection& connection, Status status) {
  sides_.end_all_of(connection);
  context_.lose(connection, status);
}

void Connector::break_link(QueuePair& link, Status status) noexcept {
  auto& broken = static_cast<CmLink&>(link);
  const std::lock_guard guard(cm_.mutex());
  if (broken.state != State::kEstablished) return;
  static_cast<void>(attempt([&] {
    is_side(link) ? context_.lose(broken, status) : lose(static_cast<Connection&>(link), status);
  }));
}

// Ends the lineage of an attempt, with this as its last notice.
void Connector::conclude(Connection& connection, Notice notice) {
  notice.peer = connection.contact.name;
  notice.association = connection.lineage->id;
  context_.mail.post(std::move(notice));
  end_lineage(connection.contact, *connection.lineage);
  erase(connection);
}

// For a connection that was never announced. If the endpoint was counting on the peer's attempt, we
// make our own.
void Connector::give_up(Connection& connection, Status status) {
  Contact& contact = connection.contact;
  Lineage* lineage = connection.lineage;
  if (connection.resumes && connection.outbound)
    return conclude(connection, {.kind = NoticeKind::kUnreachable, .status = status});
  connection.state = State::kLost;
  if (connection.resumes) {
    if (lineage->wanted) start_dialing(contact, lineage);
    return erase(connection);
  }
  if (lineage != nullptr) end_lineage(contact, *lineage);
  if (contact.wanted && !contact.is_making_first_connection()) {
    if (connection.outbound) {
      context_.mail.post(
          {.kind = NoticeKind::kUnreachable, .peer = contact.name, .status = status});
      contact.wanted = false;
      withdraw_early(contact);
    } else {
      start_dialing(contact, nullptr);
    }
  }
  erase(connection);
}

void Connector::erase(Connection& connection) noexcept {
  Contact& contact = connection.contact;
  if (connection.has_traffic) context_.mail.wake();
  context_.abandoned.take_from(connection);
  contact.connections.remove_if([&](const Connection& other) { return &other == &connection; });
  erase_if_unused(contact);
}

void Connector::erase_if_unused(Contact& contact) noexcept {
  if (!contact.connections.empty() || !contact.lineages.empty()) return;
  withdraw_early(contact);
  contacts_.erase(rdm::PeerName(contact.name));
}

void Connector::disconnect(QueuePair& link) noexcept {
  auto& connection = static_cast<CmLink&>(link);
  const std::lock_guard guard(cm_.mutex());
  if (!is_side(link)) {
    const auto& main = static_cast<Connection&>(link);
    static_cast<void>(attempt([&] { sides_.end_all_of(main); }));
    if (main.state == State::kEstablished && main.lineage != nullptr && main.lineage->ways)
      main.lineage->ways->cut = link.seems_cut() ? std::optional(main.route) : std::nullopt;
  }
  if (std::exchange(connection.state, State::kLost) != State::kLost) connection.id.disconnect();
  std::erase_if(context_.mail.all(), [&](const Notice& notice) { return notice.link == &link; });
}

void Connector::destroy_qp(QueuePair& link) noexcept {
  const std::lock_guard guard(cm_.mutex());
  context_.retiring = static_cast<CmLink*>(&link);
  static_cast<CmLink&>(link).id = {};
}

void Connector::destroy(QueuePair& link) noexcept {
  const std::lock_guard guard(cm_.mutex());
  context_.retiring = nullptr;
  is_side(link) ? sides_.erase(static_cast<CmLink&>(link)) : erase(static_cast<Connection&>(link));
}

}  // namespace weft::verbs::channel
