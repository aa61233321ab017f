#pragma once

#include <deque>
#include <map>

#include "prov/shm/link.hpp"
#include "prov/shm/port.hpp"

namespace weft::shm {

// What the user and the domain have chosen.
struct Options {
  PacketSizes sizes;
  uint16_t credits;
  std::chrono::seconds timeout;  // for a peer to answer a request
  KeyTable* keys;                // null if peers' RMA has to come as requests
};

// What the service thread has to tell the channel: a kBroken, or an event about a peer.
struct Notice {
  rdm::Event::Kind kind;
  rdm::PeerName peer;
  rdm::AssociationId association = 0;
  Status status = Status::kOk;
  Link* link = nullptr;
  size_t sent_early = 0;
  std::shared_ptr<const std::vector<std::byte>> handover{};
};

// Makes and accepts a channel's links on the service thread, watches their sockets, and gives the
// channel its news by mail. It owns each link until forget(). The public calls take the port's
// mutex.
class Connector final : public Port::Acceptor {
 public:
  Connector(Port& port, Link::Shared& shared, const Options& options, uint16_t context) noexcept
      : port_(port), shared_(shared), options_(options), context_(context) {}
  ~Connector();

  // As those of rdm::Channel.
  Status connect(const rdm::PeerName& peer);
  bool send_early(const rdm::PeerName& peer, std::vector<std::byte> packet);
  void reconnect(const rdm::PeerName& peer, rdm::AssociationId id, Bytes handover);
  void forget(const rdm::PeerName& peer, rdm::AssociationId id) noexcept;

  bool has_mail() const noexcept { return has_mail_; }
  std::optional<Notice> first_notice() noexcept;
  void drop_first_notice() noexcept;
  // For a link that is closing: no notice names it from now on.
  void disown(Link& link) noexcept;
  // The others to this link's peer that the channel has reported, and has not closed.
  std::vector<Link*> other_links(const Link& link);
  // Has all links visited, a millisecond or two from now.
  void visit_all_soon() noexcept;

 private:
  // A request of ours. While it has no socket, it waits to be made again.
  struct Dial final : Watcher {
    Dial(Connector& owner, const rdm::PeerName& peer);
    ~Dial() { pause(); }
    void on_readable() override { connector.read_answer(*this); }
    Fd pause() noexcept;

    Connector& connector;
    Hello hello;
    Deadline deadline;
    Fd socket;
    rdm::Packets early;
  };

  // A link, and what the service thread knows of it.
  struct Session final : Watcher {
    Session(Connector& owner, Connection::Parts parts, const Hello& ours);
    ~Session() { connector.port_.watchers().unwatch(link.connection().socket().get()); }
    void on_readable() override { connector.read_messages(*this); }

    Connector& connector;
    rdm::PeerName peer;
    rdm::AssociationId id;
    bool has_hung_up = false;
    bool has_handover = false;  // from the peer
    bool is_attended = false;
    uint32_t staged_at_tick = 0;
    Link link;
  };

  // handshake.cpp has these.
  Hello hello_for(Hello::Kind kind, const rdm::PeerName& peer) noexcept;
  bool send_hello(const Fd& socket, const Hello& hello, const Fd* segment) const noexcept;
  Status request(Dial& dial);
  void read_answer(Dial& dial);
  void give_up(Dial& dial, Status status);
  void on_request(Fd socket, const Greeting& theirs) override;
  bool make_way(const Hello& theirs);
  Session& open(Connection::Parts parts, const Hello& ours);
  void announce(Session& session) noexcept;

  void post(Notice notice);
  bool announces(const rdm::PeerName& peer) const noexcept;
  Session* find(const rdm::PeerName& peer, rdm::AssociationId id) noexcept;
  void erase(const Session& session) noexcept;
  void read_messages(Session& session);
  void on_kick(Session& session) noexcept;
  void on_hangup(Session& session, const Fd& handover);
  bool on_fast_tick() override;
  void on_tick() override;

  Port& port_;
  Link::Shared& shared_;
  Options options_;
  uint16_t context_;
  uint16_t next_bit_ = 0;
  rdm::AssociationId last_id_ = 0;
  uint32_t ticks_to_visits_ = 0;
  std::atomic<bool> has_mail_{false};
  std::deque<Notice> mail_;
  std::map<rdm::PeerName, Dial> dials_;
  std::multimap<rdm::PeerName, Session> sessions_;
  std::vector<Session*> attended_;  // their peers may stage RMA without a kick
};

}  // namespace weft::shm
