// The two sides of making a link. Neither writes into a ring before the answer has been sent.

#include "core/log.hpp"
#include "prov/shm/connector.hpp"

namespace weft::shm {

using NoticeKind = rdm::Event::Kind;

Connector::Dial::Dial(Connector& owner, const rdm::PeerName& peer)
    : connector(owner),
      hello(owner.hello_for(Hello::Kind::kRequest, peer)),
      deadline(owner.options_.timeout) {}

Fd Connector::Dial::pause() noexcept {
  connector.port_.watchers().unwatch(socket.get());
  return std::move(socket);
}

Hello Connector::hello_for(Hello::Kind kind, const rdm::PeerName& peer) noexcept {
  next_bit_ = static_cast<uint16_t>((next_bit_ + 1U) % Doorbell::kBits);
  return {.kind = kind,
          .credits = options_.credits,
          .bit = next_bit_,
          .sizes = options_.sizes,
          .from = {port_.name(), context_},
          .to = peer};
}

bool Connector::send_hello(const Fd& socket, const Hello& hello, const Fd* segment) const noexcept {
  SmallVector<int> files;
  files.push(shared_.doorbell.file().get());
  if (segment != nullptr) files.push(segment->get());
  if (options_.keys != nullptr) files.push(options_.keys->file().get());
  return send_with_files(socket.get(), bytes_of(hello), files.all());
}

Status Connector::connect(const rdm::PeerName& peer) {
  if (!peer.address.is_local()) return Status::kHostUnreachable;
  const std::lock_guard guard(port_.mutex());
  if (!port_.is_open()) return Status::kHostUnreachable;
  if (announces(peer)) return Status::kOk;
  const auto [entry, is_new] = dials_.try_emplace(peer, *this, peer);
  Dial& dial = entry->second;
  dial.early.clear();
  const Status status = is_new ? request(dial) : Status::kOk;
  if (status != Status::kOk) dials_.erase(entry);
  return status;
}

bool Connector::send_early(const rdm::PeerName& peer, std::vector<std::byte> packet) {
  const std::lock_guard guard(port_.mutex());
  const auto dial = dials_.find(peer);
  if (dial == dials_.end() || announces(peer)) return false;
  dial->second.early.push_back(std::move(packet));
  return true;
}

// The kernel limits a port's callers, and the descriptors that all of a user's processes may have
// under way. A job that is starting can reach both limits, so the request is then made again.
Status Connector::request(Dial& dial) {
  bool is_served = true;
  const Status status = attempt([&] {
    Fd socket = open_socket();
    const bool connected = Port::dial(socket, dial.hello.to.address);
    if (!connected && errno == EAGAIN) return port_.request_fast_ticks();
    is_served = connected && trusted_peer(socket);
    if (!is_served) return;
    if (send_hello(socket, dial.hello, nullptr)) {
      port_.watchers().watch(socket.get(), dial);
      dial.socket = std::move(socket);
    } else if (errno == ETOOMANYREFS) {
      port_.request_fast_ticks();
    } else {
      is_served = false;
    }
  });
  return is_served ? status : Status::kHostUnreachable;
}

void Connector::read_answer(Dial& dial) {
  const std::optional<Greeting> theirs = Greeting::receive(dial.socket);
  if (!theirs) return;
  Fd socket = dial.pause();
  const Hello& hello = theirs->hello;
  if (hello.is_usable() && hello.kind == Hello::Kind::kRetry) return port_.request_fast_ticks();
  Session* session = nullptr;
  if (hello.is_usable() && hello.kind == Hello::Kind::kYes) {
    static_cast<void>(attempt([&] {
      session = &open({std::move(socket), theirs->segment(), *theirs,
                       hello.agree_with(options_.sizes), options_.keys},
                      dial.hello);
    }));
  }
  if (session == nullptr) return give_up(dial, Status::kHostUnreachable);
  announce(*session);
  session->link.connection().ring();  // for what has waited for our end to open
  dials_.erase(session->peer);
}

void Connector::give_up(Dial& dial, Status status) {
  const rdm::PeerName peer = dial.hello.to;
  post({.kind = NoticeKind::kUnreachable, .peer = peer, .status = status});
  dials_.erase(peer);
}

void Connector::on_request(Fd socket, const Greeting& theirs) {
  Hello ours = hello_for(Hello::Kind::kYes, theirs.hello.from);
  const auto refuse = [&](const Fd& to) {
    ours.kind = Hello::Kind::kRetry;
    send_with_files(to.get(), bytes_of(ours));
  };
  if (!make_way(theirs.hello)) return refuse(socket);
  const PacketSizes sizes = theirs.hello.agree_with(options_.sizes);
  const size_t size = 2 * Half(sizes).size;
  const Fd segment = create_segment_file("weft-link", size, size);
  Session& session = open({std::move(socket), segment, theirs, sizes, options_.keys}, ours);
  Connection& connection = session.link.connection();
  connection.own().state = Lane::kOpen;
  if (!send_hello(connection.socket(), ours, &segment)) {
    if (errno == ETOOMANYREFS) refuse(connection.socket());
    mail_.pop_back();
    return erase(session);
  }
  announce(session);
  const auto dial = dials_.find(session.peer);
  if (dial != dials_.end() && !dial->second.socket) dials_.erase(dial);
}

// When two endpoints dial each other, the request of the one with the lower name wins. A request to
// ourselves, or to another address of ours, is no rival: its sender is not waiting for ours.
bool Connector::make_way(const Hello& theirs) {
  const auto under_way = [&]() -> Dial* {
    const auto dial = dials_.find(theirs.from);
    return dial != dials_.end() && dial->second.socket ? &dial->second : nullptr;
  };
  if (Dial* earlier = under_way()) read_answer(*earlier);
  Dial* rival = under_way();
  if (rival == nullptr || theirs.to != rival->hello.from || theirs.to == theirs.from) return true;
  if (theirs.to < theirs.from) return false;
  rival->pause();
  port_.request_fast_ticks();
  return true;
}

// Its kConnected is the last in the mail, which the channel cannot read before announce().
auto Connector::open(Connection::Parts parts, const Hello& ours) -> Session& {
  attended_.reserve(sessions_.size() + 1);
  Session& session = sessions_
                         .emplace(std::piecewise_construct, std::tie(ours.to),
                                  std::forward_as_tuple(*this, std::move(parts), ours))
                         ->second;
  try {
    port_.watchers().watch(session.link.connection().socket().get(), session);
    post({NoticeKind::kConnected, session.peer, session.id, Status::kOk, &session.link});
  } catch (...) {
    erase(session);
    throw;
  }
  return session;
}

// The endpoint gives the first link that it hears of to the association that is waiting.
void Connector::announce(Session& session) noexcept {
  session.link.connection().own().state = Lane::kOpen;
  const auto dial = dials_.find(session.peer);
  if (dial == dials_.end()) return;
  for (const std::vector<std::byte>& packet : std::exchange(dial->second.early, {})) {
    const iovec payload =
        make_iov(packet.data() + sizeof(rdm::Header), packet.size() - sizeof(rdm::Header));
    if (session.link.send({rdm::Header::of(packet), {&payload, 1}, payload.iov_len}) != Status::kOk)
      break;
    ++mail_.back().sent_early;
  }
}

}  // namespace weft::shm
