#pragma once

#include <list>

#include "prov/verbs/channel/handover.hpp"
#include "prov/verbs/channel/queue_pair.hpp"
#include "prov/verbs/cm_id.hpp"
#include "prov/verbs/thread_domain.hpp"

// What a connector knows of one peer.
namespace weft::verbs::channel {

class Connector;
struct Contact;

// The connections that carry one association, one after another. Each side keeps its lineage from
// the moment that the other could have sent anything, until the association ends. So a lineage that
// is unknown here is one that we have ended.
struct Lineage {
  bool is_recovering() const noexcept { return !deadline.never(); }

  rdm::AssociationId id;
  uint64_t token;  // its name in a Hello
  uint64_t peer_instance;
  bool ours;                // we dialed its first connection, so our request stands when two cross
  bool wanted = false;      // the endpoint is waiting for its next connection
  bool disturbed = false;   // since the break, an attempt has had no answer
  uint32_t generation = 0;  // of its latest connection. The first has 0
  Deadline deadline{};      // for the next connection
  Handover::Data handover{};
  uint64_t peer_dials = 0;  // as of its answer to our first request
};

// A queue pair, with what it takes to connect one.
struct Connection final : QueuePair, CmHandler {
  enum class State : uint8_t { kDialing, kPaused, kAccepting, kHandingOver, kEstablished, kLost };

  Connection(Connector& owner, Contact& to) noexcept : connector(owner), contact(to) {}
  ~Connection();
  void on_event(const CmEvent& event) override;
  void on_timer() override;

  bool is_attempt() const noexcept { return state < State::kEstablished; }
  // Gives up all that belongs to one attempt to connect.
  void drop_qp() noexcept {
    id = {};
    qp = nullptr;
    own_receives.reset();
    thread_domain.reset();
    handover.reset();
  }

  Connector& connector;
  Contact& contact;
  Lineage* lineage = nullptr;  // null before its first connection is safe, and once it has ended
  State state = State::kDialing;
  bool outbound = false;
  bool resumes = false;      // it is not the first of its lineage
  bool by_our_name = true;   // false if the peer dialed another address of ours
  bool has_traffic = false;  // the poller is waiting for it to be announced
  bool awaits_iwarp_reply = false;
  uint8_t refusals = 0;  // by the peer's kernel, in a row
  uint8_t pauses = 0;
  uint32_t attempts = 0;
  Status last_error = Status::kTimedOut;
  uint64_t token = 0;
  Deadline deadline;  // for being established
  Hello theirs{};
  ibv_qp* qp = nullptr;
  std::unique_ptr<Handover> handover;
  std::optional<ThreadDomain> thread_domain;
  CmId id;
};

struct Contact {
  template <class Predicate>
  Connection* find(Predicate matches) noexcept {
    const auto found = std::ranges::find_if(connections, matches);
    return found != connections.end() ? &*found : nullptr;
  }
  // The attempt at the lineage's next connection, of which there is one at most.
  Connection* attempt_for(const Lineage& lineage) noexcept {
    return find([&](const Connection& one) { return one.lineage == &lineage && one.is_attempt(); });
  }
  Connection* established_for(const Lineage& lineage) noexcept {
    return find([&](const Connection& one) {
      return one.lineage == &lineage && one.state == Connection::State::kEstablished;
    });
  }
  bool is_making_first_connection() noexcept {
    return find([](const Connection& one) { return !one.resumes && one.is_attempt(); }) != nullptr;
  }

  rdm::PeerName name;
  bool wanted = false;  // the endpoint is waiting for a new association
  rdm::Packets early;
  std::list<Lineage> lineages;
  std::list<Connection> connections;
};

}  // namespace weft::verbs::channel
