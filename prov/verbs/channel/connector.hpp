#pragma once

#include <atomic>
#include <deque>
#include <list>
#include <map>

#include "core/progress_source.hpp"
#include "prov/verbs/channel/port.hpp"
#include "prov/verbs/channel/queue_pair.hpp"
#include "prov/verbs/thread_domain.hpp"

namespace weft::verbs::channel {

// What the connection thread has to tell the channel: a kConnected, kBroken or kUnreachable.
struct Notice {
  rdm::Event::Kind kind;
  rdm::PeerName peer;
  QueuePair* link;  // null for kUnreachable
  Status status;
  size_t offered_early;  // the packets of send_early(), and how many of them went
  size_t sent_early;
};

// Makes and accepts a channel's connections on the connection thread, and hands them over through a
// mailbox. All of it is under the CmService's mutex, which the public calls take. It owns every
// connection, and one that it has announced lasts until destroy().
class Connector final : public Port::Acceptor {
 public:
  // `context` is the channel's number at its port. Mail wakes `engine`.
  Connector(CmService& cm, const Settings& settings, const Rails& rails, const Port& port,
            ProgressSource& engine, uint16_t context, bool serves_rma);
  ~Connector();

  // As those of rdm::Channel.
  Status connect(const rdm::PeerName& peer);
  bool send_early(const rdm::PeerName& peer, std::vector<std::byte> packet);

  bool has_mail() const noexcept { return has_mail_.load(std::memory_order_relaxed); }
  std::optional<Notice> first_notice() noexcept;
  void drop_first_notice() noexcept;
  // Traffic can arrive before the event that says that its connection is up. This says whether a
  // completion of an unknown queue pair is such, and not a leftover. If so, the engine gets a wake.
  bool will_announce(size_t rail_index, const ibv_wc& completion) noexcept;
  // Has a link reported as broken, unless it has been.
  void break_link(QueuePair& link, Status status) noexcept;

  // The steps that end a link, in order. Only one link at a time may be between the last two.
  void disconnect(QueuePair& link) noexcept;
  void destroy_qp(QueuePair& link) noexcept;
  void destroy(QueuePair& link) noexcept;

 private:
  struct Contact;

  enum class State : uint8_t { kDialing, kPaused, kAccepting, kEstablished, kLost };

  // A queue pair, with what it takes to connect one.
  struct Connection final : QueuePair, CmHandler {
    Connection(Connector& owner, Contact& to) noexcept : connector(owner), contact(to) {}
    ~Connection() { connector.cm_.cancel_timer(*this); }
    void on_event(const CmEvent& event) override { connector.on_event(*this, event); }
    void on_timer() override { connector.on_timer(*this); }
    // Gives up all that belongs to one attempt to connect.
    void drop_qp() noexcept {
      id = {};
      qp = nullptr;
      own_receives.reset();
      thread_domain.reset();
    }

    Connector& connector;
    Contact& contact;
    State state = State::kDialing;
    bool outbound = false;
    bool by_our_name = true;   // false if the peer dialed another address of ours
    bool has_traffic = false;  // the poller is waiting for it to be announced
    size_t rail = 0;
    Deadline deadline;  // for being established
    Hello theirs{};
    ibv_qp* qp = nullptr;
    std::optional<ThreadDomain> thread_domain;
    CmId id;
  };

  // The connections with one peer.
  struct Contact {
    bool has(std::initializer_list<State> states) const noexcept;

    rdm::PeerName name;
    bool wanted = false;  // the endpoint is waiting for a connection
    Packets early;
    std::list<Connection> connections;
  };

  // connector.cpp has the life of a connection, whichever side began it.
  Contact& contact_at(const rdm::PeerName& name);
  Connection& add_connection(Contact& contact);
  Connection* find_unannounced(size_t rail_index, uint32_t qp_number) noexcept;
  void on_event(Connection& connection, const CmEvent& event);
  void on_timer(Connection& connection);
  bool create_qp(Connection& connection);
  void establish(Connection& connection);
  void lose(Connection& connection, Status status);
  void give_up(Connection& connection, Status status);
  void erase(Connection& connection) noexcept;
  void withdraw_early(Contact& contact) noexcept;
  void post(const Notice& notice);

  // handshake.cpp has the dialing and the accepting side.
  Hello hello_for(const Connection& connection) const noexcept;
  void start_dialing(Contact& contact);
  void dial_or_give_up(Connection& connection);
  void pause(Connection& connection);
  void on_dialing_event(Connection& connection, const CmEvent& event);
  void on_accepted(Connection& connection, const CmEvent& event);
  void on_rejected(Connection& connection, const CmEvent& event);
  void on_request(size_t rail_index, CmId id, const Hello& theirs) override;
  bool resolve_conflicts(const Connection& request);
  void lose_forgotten(const Connection& newest);

  std::atomic<bool> has_mail_{false};
  CmService& cm_;
  const Settings& settings_;
  const Rails& rails_;
  const Port& port_;
  ProgressSource& engine_;
  Hello ours_;  // without what depends on the connection
  bool warned_of_remote_peer_ = false;
  size_t offered_early_ = 0;  // packets that no rail has counted yet
  // A link whose queue pair is destroyed, while its completions may still be in the CQ.
  const QueuePair* retiring_ = nullptr;
  std::array<uint32_t, kMaxRails> thread_domains_{};  // how many are in use
  std::deque<Notice> mail_;
  std::map<rdm::PeerName, Contact> contacts_;
};

}  // namespace weft::verbs::channel
