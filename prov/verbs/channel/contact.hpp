#pragma once

#include <list>

#include "prov/verbs/channel/cm_link.hpp"

// What a connector knows of one peer.
namespace weft::verbs::channel {

class CmContext;
class Connector;
struct Contact;

// The connections that carry one association, one after another. Each side keeps its lineage from
// the moment that the other could have sent anything, until the association ends. So a lineage that
// is unknown here is one that we have ended.
struct Lineage {
  bool is_recovering() const noexcept { return !deadline.never(); }

  rdm::AssociationId id;
  uint64_t peer_instance;
  uint32_t token;           // its name in a Hello
  bool ours;                // we dialed its first connection, so our request stands when two cross
  bool wanted = false;      // the endpoint is waiting for its next connection
  bool disturbed = false;   // since the break, an attempt has had no answer
  uint32_t generation = 0;  // of its latest connection. The first has 0
  Deadline deadline{};      // for the next connection
  Handover::Data handover{};
  uint32_t peer_dials = 0;  // as of its answer to our first request
  // Null while each end has only the port of its name.
  struct Ways {
    Route first;
    std::optional<Route> cut{};    // that of the last link, if it seems to be
    std::vector<FarPort> ports{};  // the peer's, once it has named them
    Address refused_by{};          // since the last link, where nobody has listened
  };
  std::unique_ptr<Ways> ways{};
};

// A main link, or an attempt at one.
struct Connection final : CmLink {
  Connection(Connector& owner, Contact& to) noexcept : connector(owner), contact(to) {}
  ~Connection();
  void on_event(const CmEvent& event) override;
  void on_timer() override;
  void widen() noexcept override;

  // Names the association to the peer, for a request over `link`, or else over this one.
  Hello association_hello(const CmContext& context, const CmLink* link = nullptr) const noexcept;

  Connector& connector;
  Contact& contact;
  Lineage* lineage = nullptr;  // null before its first connection is safe, and once it has ended
  bool resumes = false;        // it is not the first of its lineage
  bool by_our_name = true;     // false if the peer dialed another address of ours
  bool has_traffic = false;    // the poller is waiting for it to be announced
  bool has_other_routes = false;
  uint8_t refusals = 0;  // by the peer's kernel, in a row
  uint8_t pauses = 0;
  uint8_t route_failures = 0;  // of its present id, which a pause then keeps
  uint8_t turns = 0;  // through its routes, and once it is established, through those of side links
  uint32_t attempts = 0;
  Status last_error = Status::kTimedOut;
  uint32_t token = 0;
  // For being established. From then on, it is the channel's: before it, widen() does nothing.
  Deadline deadline;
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
