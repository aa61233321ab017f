#include "prov/verbs/channel/connector.hpp"

#include "core/log.hpp"

namespace weft::verbs::channel {

using NoticeKind = rdm::Event::Kind;

Connection::~Connection() { connector.cm_.cancel_timer(*this); }
void Connection::on_event(const CmEvent& event) { connector.on_event(*this, event); }
void Connection::on_timer() { connector.on_timer(*this); }

Connector::Connector(CmService& cm, const Settings& settings, Rail& rail, const Port& port,
                     ProgressSource& engine, std::atomic<bool>& in_use, uint16_t context,
                     bool serves_rma)
    : mail_(engine),
      in_use_(in_use),
      cm_(cm),
      settings_(settings),
      rail_(rail),
      port_(port),
      ours_{.magic = Hello::kMagic,
            .version = rdm::kWireVersion,
            .instance = Hello::random_name(),
            .from_context = context,
            .serves_rma = serves_rma} {}

Connector::~Connector() {
  const std::lock_guard guard(cm_.mutex());
  for (auto& contact : contacts_) {
    for (Connection& connection : contact.second.connections) connection.id.disconnect();
  }
  contacts_.clear();
  abandoned_.clear();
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
  first.lineage = &first.contact.lineages.emplace_back(
      Lineage{++last_id_, first.token, first.theirs.instance, first.outbound});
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
  if (rail_.device().host_only && !peer.address.is_local()) {
    const bool warned = std::exchange(warned_of_remote_peer_, true);
    return warned ? Status::kHostUnreachable : refuse_remote_peer(peer.address);
  }
  const std::lock_guard guard(cm_.mutex());
  if (mail_.announces([&](const Notice& notice) { return notice.peer == peer && !notice.resumes; }))
    return Status::kOk;
  Contact& contact = contact_at(peer);
  withdraw_early(contact);
  contact.wanted = true;
  if (!contact.is_making_first_connection()) start_dialing(contact, nullptr);
  return Status::kOk;
}

bool Connector::send_early(const rdm::PeerName& peer, std::vector<std::byte> packet) {
  if (!rail_.has_room()) return false;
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

std::optional<Notice> Connector::first_notice() noexcept {
  const std::lock_guard guard(cm_.mutex());
  return mail_.first();
}

void Connector::drop_first_notice() noexcept {
  const std::lock_guard guard(cm_.mutex());
  offered_early_ -= mail_.all().front().offered_early;
  mail_.all().pop_front();
}

void Connector::on_timer(Connection& connection) {
  const bool expired = connection.deadline.passed();
  if (connection.state == State::kHandingOver) return poll_handover(connection, expired);
  if (connection.state == State::kAccepting)
    return expired ? announce_broken(connection, Status::kTimedOut) : finish_accepting(connection);
  if (expired) return give_up(connection, connection.last_error);
  if (connection.state == State::kDialing) connection.lineage->disturbed = true;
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
bool Connector::will_announce(const ibv_wc& completion) noexcept {
  const std::lock_guard guard(cm_.mutex());
  if (mail_.announces(
          [&](const Notice& notice) { return notice.link->number() == completion.qp_num; })) {
    return true;
  }
  Connection* connection = find_unannounced(completion.qp_num);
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

Connection* Connector::find_unannounced(uint32_t qp_number) noexcept {
  for (auto& contact : contacts_) {
    Connection* found = contact.second.find([&](const Connection& connection) {
      return connection.is_attempt() && !connection.handover && connection.qp != nullptr &&
             connection.qp->qp_num == qp_number;
    });
    if (found != nullptr) return found;
  }
  return nullptr;
}

// A completion names its queue pair only by number, and a device may give out a number again at
// once. So this returns false if the new queue pair could be taken for the one that is retiring.
bool Connector::create_qp(Connection& connection) {
  connection.id.offer_scratch(rail_.protection().scratch());
  if (connection.handover) {
    connection.qp = connection.id.create_qp(rail_.device(), rail_.protection().pd.get(),
                                            connection.handover->queue_attributes());
    connection.id.limit_retries(settings_.tick());
    return true;
  }
  const auto depth = rail_.sizes().send_depth;
  ibv_qp_init_attr attr{.send_cq = rail_.cq(),
                        .recv_cq = rail_.cq(),
                        .srq = rail_.srq(),
                        .cap = {.max_send_wr = depth, .max_send_sge = 1}};
  if (rail_.srq() == nullptr) {
    connection.own_receives = std::make_unique<OwnReceives>(rail_, depth);
    attr.send_cq = attr.recv_cq = connection.own_receives->cq();
    attr.cap.max_recv_wr = connection.own_receives->count();
    attr.cap.max_recv_sge = 1;
  }
  ibv_pd* pd = rail_.protection().pd.get();
  if (!rail_.device().iwarp)
    pd = connection.thread_domain.emplace(pd, rail_.device().api, thread_domains_).pd();
  connection.qp = rail_.protection().cache().making_room(
      [&] { return connection.id.create_qp(rail_.device(), pd, attr); });
  if (retiring_ != nullptr && retiring_->number() == connection.qp->qp_num) {
    return false;
  }
  connection.id.limit_retries(settings_.tick());
  if (connection.own_receives) connection.own_receives->post_all(connection.qp);
  return true;
}

// Only a connection that is `alive` ends an outage.
void Connector::announce(Connection& connection, bool alive) {
  Contact& contact = connection.contact;
  Lineage& lineage = *connection.lineage;
  Notice& notice = mail_.post({.kind = NoticeKind::kConnected,
                               .peer = contact.name,
                               .association = lineage.id,
                               .link = &connection,
                               .resumes = connection.resumes});
  connection.state = State::kEstablished;
  connection.has_traffic = false;
  cm_.cancel_timer(connection);
  connection.id.shorten_rnr_delay();
  connection.prepare(rail_, connection.qp, connection.id.scratch(), connection.theirs);
  lineage.generation = std::max(lineage.generation, connection.theirs.generation);
  lineage.wanted = false;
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

// From now on nothing of the peer's may get through it, as the peer may be about to repeat that.
void Connector::lose(Connection& connection, Status status) {
  mail_.post({.kind = NoticeKind::kBroken, .status = status, .link = &connection});
  connection.state = State::kLost;
  connection.mark_breaking();
  connection.id.disconnect();
}

void Connector::break_link(QueuePair& link, Status status) noexcept {
  auto& connection = static_cast<Connection&>(link);
  const std::lock_guard guard(cm_.mutex());
  if (connection.state != State::kEstablished) return;
  static_cast<void>(attempt([&] { lose(connection, status); }));
}

// Ends the lineage of an attempt, with this as its last notice.
void Connector::conclude(Connection& connection, Notice notice) {
  notice.peer = connection.contact.name;
  notice.association = connection.lineage->id;
  mail_.post(std::move(notice));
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
      mail_.post({.kind = NoticeKind::kUnreachable, .peer = contact.name, .status = status});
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
  if (connection.has_traffic) mail_.wake();
  abandoned_.take_from(connection);
  contact.connections.remove_if([&](const Connection& other) { return &other == &connection; });
  erase_if_unused(contact);
}

void Connector::erase_if_unused(Contact& contact) noexcept {
  if (!contact.connections.empty() || !contact.lineages.empty()) return;
  withdraw_early(contact);
  contacts_.erase(rdm::PeerName(contact.name));
}

void Connector::disconnect(QueuePair& link) noexcept {
  auto& connection = static_cast<Connection&>(link);
  const std::lock_guard guard(cm_.mutex());
  if (std::exchange(connection.state, State::kLost) != State::kLost) connection.id.disconnect();
  std::erase_if(mail_.all(), [&](const Notice& notice) { return notice.link == &link; });
}

void Connector::destroy_qp(QueuePair& link) noexcept {
  const std::lock_guard guard(cm_.mutex());
  retiring_ = &link;
  static_cast<Connection&>(link).id = {};
}

void Connector::destroy(QueuePair& link) noexcept {
  const std::lock_guard guard(cm_.mutex());
  retiring_ = nullptr;
  erase(static_cast<Connection&>(link));
}

}  // namespace weft::verbs::channel
