#include "prov/shm/connector.hpp"

#include "core/log.hpp"

namespace weft::shm {
namespace {

using Kind = rdm::Event::Kind;

constexpr size_t kMostHandoverBytes = 256 << 20;

// The bytes go in a file, which stays in the socket if its sender exits.
bool hand_over(const Fd& socket, Bytes bytes) noexcept {
  bool sent = false;
  if (bytes.size() > kMostHandoverBytes) return false;
  static_cast<void>(attempt([&] {
    const Fd file = create_segment_file("weft-handover", bytes.size(), bytes.size());
    copy_bytes(Mapping(bytes.size(), file.get()).data(), bytes.data(), bytes.size());
    sent = send_with_files(socket.get(), bytes_of(std::byte{}), std::array{file.get()});
  }));
  return sent;
}

}  // namespace

Connector::Session::Session(Connector& owner, Connection::Parts parts, const Hello& ours)
    : connector(owner),
      peer(ours.to),
      id(++owner.last_id_),
      link(owner.shared_, std::move(parts), ours) {
  link.peer = &peer;
}

Connector::~Connector() {
  const std::lock_guard guard(port_.mutex());
  dials_.clear();
  sessions_.clear();
}

void Connector::post(Notice notice) {
  mail_.push_back(std::move(notice));
  has_mail_ = true;
  shared_.doorbell.ring(OwnDoorbell::kControl);
  shared_.doorbell.wake();
}

std::optional<Notice> Connector::first_notice() noexcept {
  const std::lock_guard guard(port_.mutex());
  has_mail_ = !mail_.empty();
  return mail_.empty() ? std::nullopt : std::optional(mail_.front());
}

void Connector::drop_first_notice() noexcept {
  const std::lock_guard guard(port_.mutex());
  mail_.pop_front();
}

bool Connector::announces(const rdm::PeerName& peer) const noexcept {
  return std::ranges::any_of(mail_, [&](const Notice& notice) {
    return notice.kind == Kind::kConnected && notice.peer == peer;
  });
}

auto Connector::find(const rdm::PeerName& peer, rdm::AssociationId id) noexcept -> Session* {
  for (auto [next, end] = sessions_.equal_range(peer); next != end; ++next) {
    if (next->second.id == id) return &next->second;
  }
  return nullptr;
}

void Connector::erase(const Session& session) noexcept {
  std::erase(attended_, &session);
  auto entry = sessions_.lower_bound(session.peer);
  while (&entry->second != &session) ++entry;
  sessions_.erase(entry);
}

void Connector::disown(Link& link) noexcept {
  const std::lock_guard guard(port_.mutex());
  link.is_disowned = true;
  std::erase_if(mail_, [&](const Notice& notice) { return notice.link == &link; });
}

std::vector<Link*> Connector::other_links(const Link& link) {
  const std::lock_guard guard(port_.mutex());
  std::vector<Link*> links;
  for (auto [next, end] = sessions_.equal_range(*link.peer); next != end; ++next) {
    Link& other = next->second.link;
    if (&other != &link && other.ListHook<EveryLink>::linked()) links.push_back(&other);
  }
  return links;
}

// Nothing is left to repair: the peer has gone, or has ended the association, or has broken a ring.
void Connector::reconnect(const rdm::PeerName& peer, rdm::AssociationId id, Bytes handover) {
  const std::lock_guard guard(port_.mutex());
  Session& session = *find(peer, id);
  Connection& connection = session.link.connection();
  const Lane& theirs = connection.peer();
  connection.own().hands_over = handover.empty() ? 0 : 1;
  const bool sent = !handover.empty() && hand_over(connection.socket(), handover);
  if (!sent) read_messages(session);
  Notice answer{Kind::kUnreachable, peer, id, Status::kConnectionReset};
  if (theirs.has_forgotten != 0 || (session.has_hung_up && theirs.state == Lane::kAbsent)) {
    answer.status = Status::kConnectionAborted;
  } else if (sent) {
    answer.kind = Kind::kHandedOver;
  } else if (session.has_hung_up) {
    const bool lost = theirs.hands_over != 0 && !session.has_handover;
    answer.status = lost ? Status::kIo : Status::kConnectionRefused;
  }
  post(answer);
}

// A port that is closed belongs to an endpoint that is closing, and so is gone for its peers.
void Connector::forget(const rdm::PeerName& peer, rdm::AssociationId id) noexcept {
  const std::lock_guard guard(port_.mutex());
  Session& session = *find(peer, id);
  WEFT_ASSERT(session.link.is_disowned, "an association has ended before its link");
  session.link.connection().own().has_forgotten = port_.is_open() ? 1 : 0;
  erase(session);
}

// Each message is a kick, unless it has a file.
void Connector::read_messages(Session& session) {
  constexpr int kMostAtOnce = 8;
  for (int i = 0; i < kMostAtOnce && !session.has_hung_up; ++i) {
    std::byte message{};
    PassedFiles files;
    const std::optional<size_t> size =
        receive_with_files(session.link.connection().socket().get(), {&message, 1}, files);
    if (!size && errno != ECONNRESET) return;
    if (size) *size == 0 || files[0] ? on_hangup(session, files[0]) : on_kick(session);
  }
}

void Connector::on_kick(Session& session) noexcept {
  Connection& connection = session.link.connection();
  connection.own().kicked = 0;
  shared_.doorbell.wake_if_armed();
  if (connection.peer().staged == 0) return;
  if (!std::exchange(session.is_attended, true)) attended_.push_back(&session);
  connection.own().attends = 1;
  port_.request_fast_ticks();
  connection.serve_staged_pieces();
}

void Connector::on_hangup(Session& session, const Fd& handover) {
  session.link.mark_breaking();
  session.link.connection().serve_staged_pieces();
  if (handover) {
    static_cast<void>(attempt([&] {
      const Mapping bytes(size_of_segment(handover, 1, kMostHandoverBytes), handover.get());
      post({.kind = Kind::kHandover,
            .peer = session.peer,
            .association = session.id,
            .handover = std::make_shared<std::vector<std::byte>>(bytes.data(),
                                                                 bytes.data() + bytes.size())});
      session.has_handover = true;
    }));
  }
  if (!session.link.is_disowned)
    post({.kind = Kind::kBroken, .status = Status::kConnectionReset, .link = &session.link});
  session.has_hung_up = true;
  port_.watchers().unwatch(session.link.connection().socket().get());
}

void Connector::visit_all_soon() noexcept {
  const std::lock_guard guard(port_.mutex());
  ticks_to_visits_ = 2;
  port_.request_fast_ticks();
}

bool Connector::on_fast_tick() {
  if (ticks_to_visits_ != 0 && --ticks_to_visits_ == 0)
    shared_.doorbell.ring_and_wake(~OwnDoorbell::kControl);
  std::erase_if(attended_, [](Session* session) {
    Connection& connection = session->link.connection();
    const uint32_t staged = connection.peer().staged;
    session->is_attended = std::exchange(session->staged_at_tick, staged) != staged;
    if (!session->is_attended) connection.own().attends = 0;
    connection.serve_staged_pieces();
    return !session->is_attended;
  });
  bool any_paused = false;
  for (auto next = dials_.begin(); next != dials_.end();) {
    Dial& dial = next++->second;
    if (dial.socket) continue;
    any_paused = true;
    if (request(dial) != Status::kOk) give_up(dial, Status::kHostUnreachable);
  }
  return any_paused || ticks_to_visits_ != 0 || !attended_.empty();
}

void Connector::on_tick() {
  for (auto next = dials_.begin(); next != dials_.end();) {
    Dial& dial = next++->second;
    if (dial.deadline.passed()) give_up(dial, Status::kTimedOut);
  }
}

}  // namespace weft::shm
