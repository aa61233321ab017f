#pragma once

#include <atomic>
#include <list>
#include <map>

#include "prov/verbs/cm_id.hpp"
#include "prov/verbs/rdm/connection.hpp"

namespace weft::verbs::rdm {

// What the connector has to tell the endpoint.
struct Notice {
  enum class Kind { kEstablished, kLost, kUnreachable };

  Kind kind;
  Address peer;
  Connection* connection;  // null for kUnreachable
  Status status;
  size_t sent_early;
};

// Makes and accepts an RDM endpoint's connections on the connection thread, and hands them over
// through a mailbox. All of it is under the CmService's mutex, which the public calls take.
// It owns every connection; one that it has handed over lasts until destroy().
class Connector {
 public:
  // `host` goes into the name if the endpoint is bound to a wildcard.
  Connector(CmService& cm, const Rails& rails, const Address& host);
  ~Connector();

  // Takes the same port on every rail.
  void bind(const Address& address);
  void listen();
  const Address& name() const noexcept { return name_; }

  // Unless this fails at once, a kEstablished or kUnreachable follows, or is already waiting.
  Status connect(const Address& peer);
  // A packet to post the moment that the connection is up, so that an inject need not wait for the
  // application's next call. kEstablished says how many went.
  void send_early(const Address& peer, std::vector<std::byte> packet);

  bool has_mail() const noexcept { return has_mail_.load(std::memory_order_relaxed); }
  std::vector<Notice> take_mail();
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
    void on_timer() override { connector.dial_or_give_up(*this); }
    // Gives up all that belongs to one attempt to connect.
    void drop_qp() noexcept {
      id = {};
      qp = nullptr;
      own_receives.reset();
    }

    Connector& connector;
    Contact& contact;
    State state = State::kDialing;
    bool outbound = false;
    size_t rail_index = 0;
    unsigned pauses = 0;
    Hello theirs{};
    ibv_qp* qp = nullptr;
    CmId id;
  };

  struct Contact {
    bool has_link(std::initializer_list<Link::State> states) const noexcept;

    Address address;
    bool wanted = false;  // the endpoint is waiting for a connection
    Packets early;
    std::list<Link> links;
  };

  struct Listener final : CmHandler {
    void on_event(const CmEvent& event) override { connector->on_request(rail_index, event); }

    Connector* connector = nullptr;
    size_t rail_index = 0;
    CmId id;
  };

  // connector.cpp: the life of a link
  Contact& contact_at(const Address& address);
  void on_link_event(Link& link, const CmEvent& event);
  Link* find_unannounced(const Rail& rail, uint32_t qp_number) noexcept;
  Hello hello_for(const Link& link) const noexcept;
  void create_qp(Link& link);
  void establish(Link& link);
  void lose(Link& link, Status status);
  void give_up(Link& link, Status status);
  void erase(Link& link) noexcept;
  void post(const Notice& notice);

  // dial.cpp
  void start_dialing(Contact& contact);
  void dial_or_give_up(Link& link);
  void on_dialing_event(Link& link, const CmEvent& event);
  void on_accepted(Link& link, const CmEvent& event);
  void on_rejected(Link& link, const CmEvent& event);

  // accept.cpp
  bool try_bind(const Address& address);
  void on_request(size_t rail_index, const CmEvent& event);
  bool make_way(Contact& contact, const Hello& theirs, bool by_our_name);
  void reject(CmId& id, Hello::Answer answer) const noexcept;

  std::atomic<bool> has_mail_{false};
  CmService& cm_;
  const Rails& rails_;
  Address host_;
  Address name_;
  Hello ours_;  // without the limits, which are each rail's
  bool warned_of_remote_peer_ = false;
  std::vector<Notice> mail_;
  std::array<Listener, kMaxRails> listeners_;
  std::map<Address, Contact> contacts_;
};

}  // namespace weft::verbs::rdm
