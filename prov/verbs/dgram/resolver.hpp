#pragma once

#include <list>

#include "prov/verbs/cm_id.hpp"
#include "prov/verbs/domain.hpp"
#include "prov/verbs/route_lookup.hpp"

namespace weft::verbs::dgram {

// Translates between socket addresses and UD queue pairs, through rdma_cm. It owns a DGRAM
// endpoint's address and queue pair. On the connection thread it replies to peers' lookups of that
// address, and carries out this endpoint's lookups of theirs. The public methods take the
// CmService's mutex.
class Resolver final : private CmHandler {
 public:
  struct Result {
    Address peer;
    Status status;
    rdma_ud_param destination;
  };

  Resolver(Domain& domain, uint8_t dscp) noexcept
      : domain_(domain), cm_(domain.fabric().cm()), dscp_(dscp) {}
  ~Resolver() { close(); }

  void bind(const Address& address);
  const Address& name() const noexcept { return name_; }
  ibv_qp* create_qp(const ibv_qp_init_attr& attr);
  void listen();
  // Also destroys the queue pair.
  void close() noexcept;

  // Starts a lookup. When its result is ready, a flush is scheduled on the domain's engine.
  void resolve(const Address& peer);
  std::vector<Result> take_results();

 private:
  struct Lookup final : CmHandler {
    Lookup(Resolver& owner, const Address& of) noexcept : resolver(owner), peer(of) {}
    ~Lookup() { resolver.cm_.cancel_timer(*this); }
    void on_event(const CmEvent& event) override { resolver.on_lookup_event(*this, event); }
    void on_timer() override { resolver.on_route(*this, route.on_timer()); }

    Resolver& resolver;
    Address peer;
    CmId id;
    RouteLookup route{resolver.cm_, *this, id};
  };

  const Device& device() const noexcept { return domain_.protection().device; }
  void on_event(const CmEvent& event) override;
  void on_lookup_event(Lookup& lookup, const CmEvent& event);
  void on_route(Lookup& lookup, Status status);
  void complete(Lookup& lookup, Status status, const rdma_ud_param& destination);

  Domain& domain_;
  CmService& cm_;
  uint8_t dscp_;
  Address name_;
  CmId id_;
  std::list<Lookup> lookups_;
  std::vector<Result> results_;
};

}  // namespace weft::verbs::dgram
