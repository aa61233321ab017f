#include "prov/verbs/channel/connector.hpp"

#include <sys/random.h>

#include "core/log.hpp"

namespace weft::verbs::channel {
namespace {

uint64_t new_instance() {
  uint64_t instance = 0;
  if (getrandom(&instance, sizeof instance, 0) < 0) throw_errno(errno, "getrandom");
  return instance | 1;
}

}  // namespace

Connector::Connector(CmService& cm, const Settings& settings, const Rails& rails, const Port& port,
                     ProgressSource& engine, uint16_t context, bool serves_rma)
    : cm_(cm),
      settings_(settings),
      rails_(rails),
      port_(port),
      engine_(engine),
      ours_{.magic = Hello::kMagic,
            .version = rdm::kWireVersion,
            .instance = new_instance(),
            .from_context = context,
            .serves_rma = serves_rma} {}

Connector::~Connector() {
  const std::lock_guard guard(cm_.mutex());
  for (auto& contact : contacts_) {
    for (Connection& connection : contact.second.connections) connection.id.disconnect();
  }
  contacts_.clear();
}

bool Connector::Contact::has(std::initializer_list<State> states) const noexcept {
  return std::ranges::any_of(connections, [&](const Connection& connection) {
    return std::ranges::count(states, connection.state) != 0;
  });
}

Connector::Contact& Connector::contact_at(const rdm::PeerName& name) {
  Contact& contact = contacts_[name];
  contact.name = name;
  return contact;
}

Connector::Connection& Connector::add_connection(Contact& contact) {
  const std::chrono::seconds timeout(settings_.peer_timeout);
  Connection& connection = contact.connections.emplace_back(*this, contact);
  connection.deadline = Deadline(timeout);
  cm_.start_timer(connection, timeout);
  return connection;
}

Status Connector::connect(const rdm::PeerName& peer) {
  if (rails_[0]->device().host_only && !peer.address.is_local()) {
    const bool warned = std::exchange(warned_of_remote_peer_, true);
    return warned ? Status::kHostUnreachable : refuse_remote_peer(peer.address);
  }
  const std::lock_guard guard(cm_.mutex());
  const auto announces = [&](const Notice& notice) {
    return notice.kind == rdm::Event::Kind::kConnected && notice.peer == peer;
  };
  if (std::ranges::any_of(mail_, announces)) return Status::kOk;
  Contact& contact = contact_at(peer);
  withdraw_early(contact);
  contact.wanted = true;
  if (!contact.has({State::kDialing, State::kPaused, State::kAccepting})) start_dialing(contact);
  return Status::kOk;
}

bool Connector::send_early(const rdm::PeerName& peer, std::vector<std::byte> packet) {
  if (!std::ranges::all_of(rails_, [](const auto& rail) { return rail->has_room(); })) return false;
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

void Connector::post(const Notice& notice) {
  mail_.push_back(notice);
  has_mail_ = true;
  engine_.wake();
}

std::optional<Notice> Connector::first_notice() noexcept {
  const std::lock_guard guard(cm_.mutex());
  has_mail_ = !mail_.empty();
  return mail_.empty() ? std::nullopt : std::optional(mail_.front());
}

void Connector::drop_first_notice() noexcept {
  const std::lock_guard guard(cm_.mutex());
  offered_early_ -= mail_.front().offered_early;
  mail_.pop_front();
}

void Connector::on_timer(Connection& connection) {
  if (connection.deadline.passed()) return give_up(connection, Status::kTimedOut);
  cm_.start_timer(connection,
                  std::chrono::milliseconds(connection.deadline.remaining_milliseconds()));
  if (connection.state == State::kPaused) dial_or_give_up(connection);
}

void Connector::on_event(Connection& connection, const CmEvent& event) {
  const bool up = event.type == RDMA_CM_EVENT_ESTABLISHED;
  if (connection.state == State::kDialing) return on_dialing_event(connection, event);
  if (connection.state == State::kAccepting) {
    // A peer that has disconnected was connected, and may have sent something.
    if (!up && event.type != RDMA_CM_EVENT_DISCONNECTED) return give_up(connection, event.cause());
    if (up) lose_forgotten(connection);
    establish(connection);
  }
  if (connection.state == State::kEstablished && !up) lose(connection, event.cause());
}

// To the accepting side, traffic proves that the connection is up. The dialing side needs the
// peer's Hello, and so waits for the event, which is on its way.
bool Connector::will_announce(size_t rail_index, const ibv_wc& completion) noexcept {
  const std::lock_guard guard(cm_.mutex());
  const auto announces = [&](const Notice& notice) {
    return notice.kind == rdm::Event::Kind::kConnected && notice.link->rail_index() == rail_index &&
           notice.link->number() == completion.qp_num;
  };
  if (std::ranges::any_of(mail_, announces)) return true;
  Connection* connection = find_unannounced(rail_index, completion.qp_num);
  const bool succeeded = completion.status == IBV_WC_SUCCESS;
  if (connection == nullptr || (connection->outbound && !succeeded)) return false;
  if (!std::exchange(connection->has_traffic, true))
    connection->deadline = Deadline(std::chrono::seconds(settings_.peer_timeout));
  if (connection->outbound) return true;
  // If memory is short, the poller keeps the completion and asks again.
  static_cast<void>(attempt([&] {
    if (succeeded) lose_forgotten(*connection);
    establish(*connection);
  }));
  return true;
}

auto Connector::find_unannounced(size_t rail_index, uint32_t qp_number) noexcept -> Connection* {
  for (auto& contact : contacts_) {
    for (Connection& connection : contact.second.connections) {
      const bool early =
          connection.state == State::kAccepting || connection.state == State::kDialing;
      if (early && connection.rail == rail_index && connection.qp != nullptr &&
          connection.qp->qp_num == qp_number) {
        return &connection;
      }
    }
  }
  return nullptr;
}

// A completion names its queue pair only by number, and a device may give out a number again at
// once. So this returns false if the new queue pair could be taken for the one that is retiring.
bool Connector::create_qp(Connection& connection) {
  const Rail& rail = *rails_[connection.rail];
  const auto depth = static_cast<uint32_t>(SendPath::depth_on(rail.device()));
  ibv_qp_init_attr attr{.send_cq = rail.cq(),
                        .recv_cq = rail.cq(),
                        .srq = rail.srq(),
                        .cap = {.max_send_wr = depth, .max_send_sge = Rail::kSendSges}};
  if (rail.srq() == nullptr) {
    connection.own_receives = std::make_unique<OwnReceives>(rail, depth);
    attr.send_cq = attr.recv_cq = connection.own_receives->cq();
    attr.cap.max_recv_wr = connection.own_receives->count();
    attr.cap.max_recv_sge = 1;
  }
  connection.thread_domain.emplace(rail.protection().pd.get(), rail.device().api,
                                   thread_domains_[connection.rail]);
  connection.qp = connection.id.create_qp(rail.device(), connection.thread_domain->pd(), attr);
  if (retiring_ != nullptr && retiring_->rail_index() == connection.rail &&
      retiring_->number() == connection.qp->qp_num) {
    return false;
  }
  connection.id.limit_retries(2 * settings_.tick());
  if (connection.own_receives) connection.own_receives->post_all(connection.qp);
  return true;
}

void Connector::establish(Connection& connection) {
  Contact& contact = connection.contact;
  post(
      {rdm::Event::Kind::kConnected, contact.name, &connection, Status::kOk, contact.early.size()});
  connection.state = State::kEstablished;
  connection.has_traffic = false;
  cm_.cancel_timer(connection);
  connection.id.shorten_rnr_delay();
  connection.prepare(*rails_[connection.rail], connection.rail, connection.qp, connection.theirs);
  mail_.back().sent_early = connection.send_early(std::exchange(contact.early, {}));
  contact.wanted = false;
}

void Connector::lose(Connection& connection, Status status) {
  post({rdm::Event::Kind::kBroken, connection.contact.name, &connection, status});
  connection.state = State::kLost;
  connection.mark_breaking();
}

void Connector::break_link(QueuePair& link, Status status) noexcept {
  auto& connection = static_cast<Connection&>(link);
  const std::lock_guard guard(cm_.mutex());
  if (connection.state != State::kEstablished) return;
  static_cast<void>(attempt([&] { lose(connection, status); }));
}

// For a connection that was never announced. If the endpoint was counting on the peer's attempt, we
// make our own.
void Connector::give_up(Connection& connection, Status status) {
  Contact& contact = connection.contact;
  connection.state = State::kLost;
  if (contact.wanted && !contact.has({State::kDialing, State::kPaused, State::kAccepting})) {
    if (connection.outbound) {
      post({rdm::Event::Kind::kUnreachable, contact.name, nullptr, status});
      contact.wanted = false;
      withdraw_early(contact);
    } else {
      start_dialing(contact);
    }
  }
  erase(connection);
}

void Connector::erase(Connection& connection) noexcept {
  Contact& contact = connection.contact;
  if (connection.has_traffic) engine_.wake();
  contact.connections.remove_if([&](const Connection& other) { return &other == &connection; });
  if (!contact.connections.empty()) return;
  withdraw_early(contact);
  contacts_.erase(rdm::PeerName(contact.name));
}

void Connector::disconnect(QueuePair& link) noexcept {
  auto& connection = static_cast<Connection&>(link);
  const std::lock_guard guard(cm_.mutex());
  connection.state = State::kLost;
  connection.id.disconnect();
  std::erase_if(mail_, [&](const Notice& notice) { return notice.link == &link; });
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
