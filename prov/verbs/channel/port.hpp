#pragma once

#include "prov/verbs/channel/hello.hpp"
#include "prov/verbs/cm_id.hpp"
#include "prov/verbs/domain.hpp"

namespace weft::verbs::channel {

// An endpoint's address on its device. It passes each request to the acceptor of
// the context that is asked for. The public calls take the CmService's mutex.
class Port final : private CmHandler {
 public:
  class Acceptor {
   public:
    // Called on the connection thread, for a request with a usable Hello.
    virtual void on_request(CmId id, const Hello& theirs) = 0;

   protected:
    ~Acceptor() = default;
  };

  Port(Domain& domain, uint8_t dscp) noexcept : domain_(domain), dscp_(dscp) {}
  ~Port() { close(); }

  // False if it is taken. With port 0 it takes any.
  bool try_bind(const Address& address);
  // By context number. They must last until close().
  void listen(std::vector<Acceptor*> acceptors);
  void close() noexcept;

  const Address& name() const noexcept { return name_; }
  uint8_t dscp() const noexcept { return dscp_; }

 private:
  std::mutex& mutex() const noexcept { return domain_.fabric().cm().mutex(); }
  void on_event(const CmEvent& event) override;

  Domain& domain_;
  uint8_t dscp_;
  Address name_;
  std::vector<Acceptor*> acceptors_;
  CmId listener_;
};

}  // namespace weft::verbs::channel
