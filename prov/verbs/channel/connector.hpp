#pragma once

#include <map>

#include "prov/verbs/channel/side_links.hpp"
#include "prov/verbs/ticker.hpp"

namespace weft::verbs::channel {

// Makes and accepts a channel's connections on the connection thread, and gives them to the channel
// through a mailbox. All of it is under the CmService's mutex, which the public calls take. It owns
// every connection, and one that it has announced lasts until destroy().
//
// The device acknowledges packets before the connection thread hears that their connection is up.
// So one that we have accepted is always announced, if only as broken, unless its dialer has
// withdrawn.
class Connector final : public Listeners::Acceptor {
 public:
  // `in_use` is set from the first connection on.
  Connector(CmContext& context, std::atomic<bool>& in_use);
  ~Connector();

  // As those of rdm::Channel.
  Status connect(const rdm::PeerName& peer);
  bool send_early(const rdm::PeerName& peer, std::vector<std::byte> packet);
  void reconnect(const rdm::PeerName& peer, rdm::AssociationId id, std::vector<std::byte> handover);
  void forget(const rdm::PeerName& peer, rdm::AssociationId id) noexcept;
  void on_introduction(const rdm::PeerName& peer, rdm::AssociationId id, Bytes introduction);

  bool has_mail() const noexcept { return context_.mail.has_mail(); }
  std::optional<Notice> first_notice() noexcept;
  void drop_first_notice() noexcept;
  // Traffic can arrive before the event that says that its connection is up. This says whether a
  // completion of an unknown queue pair is such, and not a leftover. If so, the engine gets a wake.
  bool will_announce(const ibv_wc& completion, const Rail& rail) noexcept;
  // Has a link reported as broken, unless it has been.
  void break_link(QueuePair& link, Status status) noexcept;

  // The steps that end a link, in order. Only one link at a time may be between the last two.
  void disconnect(QueuePair& link) noexcept;
  void destroy_qp(QueuePair& link) noexcept;
  void destroy(QueuePair& link) noexcept;

 private:
  friend Connection;
  using State = Connection::State;

  // connector.cpp has the life of a connection, whichever side began it.
  Contact& contact_at(const rdm::PeerName& name);
  std::pair<Contact*, Lineage*> find_lineage(const rdm::PeerName& peer,
                                             rdm::AssociationId id) noexcept;
  Connection& add_connection(Contact& contact, Lineage* lineage);
  void begin_lineage(Connection& first);
  void end_lineage(Contact& contact, Lineage& lineage) noexcept;
  Connection* find_unannounced(const ibv_wc& completion, const Rail& rail) noexcept;
  void on_event(Connection& connection, const CmEvent& event);
  void on_timer(Connection& connection);
  void finish_accepting(Connection& connection);
  void announce(Connection& connection, bool alive);
  void announce_broken(Connection& connection, Status status);
  void lose(Connection& connection, Status status);
  void conclude(Connection& connection, Notice notice);
  void give_up(Connection& connection, Status status);
  void erase(Connection& connection) noexcept;
  void erase_if_unused(Contact& contact) noexcept;
  void withdraw_early(Contact& contact) noexcept;
  void learn_ports(const Contact& contact, Lineage& lineage, Bytes introduction);
  void widen(Connection& main);
  void look_at_ports();

  // handshake.cpp has the dialing and the accepting side.
  Hello hello_for(const Connection& connection) const noexcept;
  void start_dialing(Contact& contact, Lineage* lineage);
  void dial(Connection& connection);
  void look_up(Connection& connection);
  void take_next_route(Connection& connection);
  void pause(Connection& connection, std::chrono::milliseconds time);
  void back_off(Connection& connection);
  bool is_passing_lack(Status status) const noexcept;
  void on_dialing_event(Connection& connection, const CmEvent& event);
  void on_unreachable(Connection& connection, const CmEvent& event);
  void on_dialing_error(Connection& connection, Status status);
  void on_accepted(Connection& connection, const CmEvent& event);
  void on_rejected(Connection& connection, const CmEvent& event);
  void on_bare_rejection(Connection& connection, const CmEvent& event);
  bool wants_second_opinion(const Connection& connection);
  void on_peer_gone(Connection& connection, Status status);
  void on_request(CmId id, uint8_t port, Hello theirs) override;
  void on_auxiliary_request(CmId& id, const Route& route, Connection* main, const Hello& theirs);
  Hello::Answer answer(Connection& request);
  std::pair<Contact*, Lineage*> find_lineage(const rdm::PeerName& sender,
                                             const Hello& theirs) noexcept;
  bool make_way_for_first(const Connection& request);
  bool make_way_for_next(Contact& contact, Lineage& lineage, const Route& route,
                         const Hello& theirs);
  void lose_forgotten(const Connection& newest);
  void poll_handover(Connection& connection, bool for_the_last_time);

  CmContext& context_;
  CmService& cm_;
  const Settings& settings_;
  std::atomic<bool>& in_use_;
  bool warned_of_remote_peer_ = false;
  rdm::AssociationId last_id_ = 0;
  size_t offered_early_ = 0;  // packets that the rail has not counted yet
  std::vector<std::weak_ptr<std::vector<std::byte>>> handovers_;  // that are coming, or in the mail
  std::map<rdm::PeerName, Contact> contacts_;
  KeyQueries queries_{context_};
  SideLinks sides_{context_, queries_};
  std::optional<Ticker> port_ticker_;
};

}  // namespace weft::verbs::channel
