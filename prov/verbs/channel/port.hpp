#pragma once

#include "prov/verbs/channel/hello.hpp"
#include "prov/verbs/cm_id.hpp"
#include "prov/verbs/domain.hpp"

namespace weft::verbs::channel {

// An endpoint's address: the same port on every rail. It passes each request to the acceptor of
// the context that is asked for. The public calls take the CmService's mutex.
class Port {
 public:
  class Acceptor {
   public:
    // Called on the connection thread, for a request with a usable Hello.
    virtual void on_request(size_t rail_index, CmId id, const Hello& theirs) = 0;

   protected:
    ~Acceptor() = default;
  };

  Port(Domain& domain, uint8_t dscp) noexcept : domain_(domain), dscp_(dscp) {}
  ~Port() { close(); }

  void bind(const Address& address);
  // By context number. They must last until close().
  void listen(std::vector<Acceptor*> acceptors);
  void close() noexcept;

  const Address& name() const noexcept { return name_; }
  uint8_t dscp() const noexcept { return dscp_; }
  // How many of the domain's rails it listens and dials on.
  size_t rails() const noexcept { return permits_shared_memory ? domain_.rails().size() : 1; }

  bool permits_shared_memory = true;  // until listen()

 private:
  struct Listener final : CmHandler {
    void on_event(const CmEvent& event) override { port->on_request(rail_index, event); }

    Port* port = nullptr;
    size_t rail_index = 0;
    CmId id;
  };

  std::mutex& mutex() const noexcept { return domain_.fabric().cm().mutex(); }
  bool try_bind(const Address& address);
  void on_request(size_t rail_index, const CmEvent& event);

  Domain& domain_;
  uint8_t dscp_;
  Address name_;
  std::vector<Acceptor*> acceptors_;
  std::array<Listener, kMaxRails> listeners_;
};

}  // namespace weft::verbs::channel
