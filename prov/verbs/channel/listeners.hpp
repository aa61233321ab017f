#pragma once

#include "prov/verbs/channel/hello.hpp"
#include "prov/verbs/channel/routes.hpp"
#include "prov/verbs/cm_id.hpp"
#include "prov/verbs/domain.hpp"

namespace weft::verbs::channel {

// An endpoint's addresses, one on each port of its domain. The first is its name. It passes each
// request to the acceptor of the context that is asked for. The calls that are not const take the
// CmService's mutex.
class Listeners final : private CmHandler {
 public:
  class Acceptor {
   public:
    // Called on the connection thread, for a request with a usable Hello.
    virtual void on_request(CmId id, uint8_t port, Hello theirs) = 0;

   protected:
    ~Acceptor() = default;
  };

  Listeners(Domain& domain, uint8_t dscp)
      : domain_(domain), dscp_(dscp), addresses_(domain.ports().size()), ids_(addresses_.size()) {}
  ~Listeners() { close(); }

  // For the name. False if it is taken. With port 0 it takes any.
  bool try_bind(const Address& address);
  // By context number. They must last until close().
  void listen(std::vector<Acceptor*> acceptors);
  void close() noexcept;

  const Address& name() const noexcept { return addresses_[0]; }
  // It has no family if that port had failed when the endpoint began to listen.
  const Address& address_on(size_t port) const noexcept { return addresses_[port]; }
  // Empty if there is only the name.
  Bytes introduction() const noexcept { return introduction_; }
  uint8_t dscp() const noexcept { return dscp_; }

 private:
  std::mutex& mutex() const noexcept { return domain_.fabric().cm().mutex(); }
  bool try_bind(size_t port, const Address& address);
  void on_event(const CmEvent& event) override;

  Domain& domain_;
  uint8_t dscp_;
  std::vector<Address> addresses_;
  std::vector<std::byte> introduction_;
  std::vector<Acceptor*> acceptors_;
  std::vector<CmId> ids_;
};

}  // namespace weft::verbs::channel
