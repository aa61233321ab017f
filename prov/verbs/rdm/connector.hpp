#pragma once

#include <atomic>
#include <deque>
#include <list>
#include <map>

#include "prov/verbs/rdm/connection.hpp"
#include "prov/verbs/rdm/peer_name.hpp"
#include "prov/verbs/rdm/port.hpp"
#include "prov/verbs/thread_domain.hpp"
#include "prov/verbs/ticker.hpp"

namespace weft::verbs::rdm {

// What the connector has to tell the endpoint.
struct Notice {
  enum class Kind { kEstablished, kLost, kUnreachable };

  Kind kind;
  PeerName peer;
  Connection* connection;  // null for kUnreachable
  Status status;
  size_t sent_early;
};

// Makes and accepts an RDM endpoint's connections on the connection thread, and hands them over
// through a mailbox. All of it is under the CmService's mutex, which the public calls take.
// It owns every connection; one that it has handed over lasts until destroy().
class Connector {
 public:
  // `context` is the engine's number at its port. Mail wakes the engine.
  Connector(CmService& cm, const Settings& settings, const Rails& rails, const Port& port,
            ProgressSource& engine, uint16_t context, bool serves_rma);
  ~Connector();

  PeerName name() const noexcept { return {port_.name(), ours_.from_context}; }

  // For the port, which holds the mutex.
  void on_request(size_t rail_index, CmId id, const Hello& theirs);

  // Unless this fails at once, a kEstablished or kUnreachable follows, or is already waiting.
  Status connect(const PeerName& peer);
  // A packet to post the moment that the connection is up, so that an inject need not wait for the
  // application's next call. kEstablished says how many went.
  void send_early(const PeerName& peer, std::vector<std::byte> packet);

  bool has_mail() const noexcept { return has_mail_.load(std::memory_order_relaxed); }
  std::optional<Notice> first_mail();
  void drop_first_mail() noexcept;
  // While they are wanted, a tick counts as mail.
  void want_ticks(bool wanted) noexcept { ticks_wanted_.store(wanted, std::memory_order_relaxed); }
  bool take_tick() noexcept { return tick_due_.exchange(false); }
  // So does a question from `weft stat`.
  void post_question() noexcept;
  bool take_question() noexcept { return question_due_.exchange(false); }
  // Data can arrive before the event that says the connection is up.
  void saw_traffic(const Rail& rail, const ibv_wc& completion);

  // The steps that end a connection, in order.
  void disconnect(Connection& connection);
  void destroy_qp(Connection& connection);
  void destroy(Connection& connection);

 private:
  struct Contact;

  // A connection, with what it takes to make one.
  struct Link final : Connection, CmHandler {
    enum class State { kDialing, kPaused, kAccepting, kEstablished, kLost };

    Link(Connector& owner, Contact& to) noexcept : connector(owner), contact(to) {}
    ~Link() { connector.cm_.cancel_timer(*this); }
    void on_event(const CmEvent& event) override { connector.on_link_event(*this, event); }
    void on_timer() override { connector.on_link_timer(*this); }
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
    size_t rail_index = 0;
    bool by_our_name = true;  // and not by another address of ours
    Deadline deadline;        // for being established
    Hello theirs{};
    ibv_qp* qp = nullptr;
    std::optional<ThreadDomain> thread_domain;
    CmId id;
  };

  struct Contact {
    bool has_link(std::initializer_list<Link::State> states) const noexcept;

    PeerName name;
    bool wanted = false;  // the endpoint is waiting for a connection
    Packets early;
    std::list<Link> links;
  };

  // connector.cpp: the life of a link
  Contact& contact_at(const PeerName& name);
  void on_link_event(Link& link, const CmEvent& event);
  Link& add_link(Contact& contact);
  void on_link_timer(Link& link);
  void on_tick() noexcept;
  Link* find_unannounced(const Rail& rail, uint32_t qp_number) noexcept;
  Hello hello_for(const Link& link) const noexcept;
  void create_qp(Link& link);
  void establish(Link& link);
  void lose(Link& link, Status status);
  void give_up(Link& link, Status status);
  void erase(Link& link) noexcept;
  void post(const Notice& notice);
  void raise_flag() noexcept;

  // dial.cpp
  void start_dialing(Contact& contact);
  void dial_or_give_up(Link& link);
  void on_dialing_event(Link& link, const CmEvent& event);
  void on_accepted(Link& link, const CmEvent& event);
  void on_rejected(Link& link, const CmEvent& event);

  // accept.cpp
  bool make_way(const Link& request);
  void lose_forgotten(const Link& newest);

  std::atomic<bool> has_mail_{false};
  std::atomic<bool> ticks_wanted_{false};
  std::atomic<bool> tick_due_{false};
  std::atomic<bool> question_due_{false};
  CmService& cm_;
  const Settings& settings_;
  const Rails& rails_;
  const Port& port_;
  ProgressSource& engine_;
  Hello ours_;  // without what depends on the link
  bool warned_of_remote_peer_ = false;
  std::array<uint32_t, kMaxRails> thread_domains_{};  // how many are in use
  std::deque<Notice> mail_;
  std::map<PeerName, Contact> contacts_;
  Ticker ticker_;
};

}  // namespace weft::verbs::rdm
