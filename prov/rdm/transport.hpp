#pragma once

#include <chrono>

#include "core/domain_base.hpp"
#include "core/observed.hpp"
#include "prov/rdm/channel.hpp"

namespace weft::rdm {

// The user's settings, and the domain's choices, that concern the protocol.
struct Options {
  std::chrono::seconds linger;
  size_t unexpected_megabytes;
  size_t most_associations;
  bool serves_atomics;             // whether peers' atomics are the CPU's work
  bool counts_writes;              // whether a region may have a counter
  bool takes_descriptors = false;  // whether each is null or valid
  hmem::Memory* devices = nullptr;
};

// What the provider gives an RDM endpoint: an address, the channels that are reached at it, and a
// thread that keeps time. This is where the provider decides which channels an endpoint has.
class Transport {
 public:
  // A context of the endpoint, as the provider's thread sees it.
  class Client : public Observed {
   public:
    // Called at the interval of keep-alives.
    virtual void tick() noexcept = 0;

   protected:
    ~Client() = default;
  };

  virtual ~Transport() = default;

  virtual Options options() const noexcept = 0;
  // Call once for each context, in the order of their numbers. The channels wake `engine`, come in
  // the order in which they should be tried, and must not outlast the transport. The address may
  // still change until start().
  virtual Channels open_channels(ProgressSource& engine) = 0;

  virtual const Address& name() const noexcept = 0;
  virtual bool permits_shared_memory() const noexcept = 0;
  // These two come before start().
  virtual void bind(const Address& address) = 0;
  virtual Status permit_shared_memory(bool permitted) = 0;

  // Between these two it accepts links, and calls the clients, of which each context has one.
  virtual void start(std::vector<Client*> clients) = 0;
  virtual void stop() noexcept = 0;

  // For `weft stat`. Any thread may call them.
  virtual std::string devices() const = 0;
  virtual void add_statistics(fi_weft_counters& counters) const noexcept = 0;
  virtual void describe_ports(uint16_t /*context*/, stat_wire::Answer& /*answer*/) const {}
};

// Gives an endpoint of this domain its transport, which is bound to the info's address.
using OpenTransport = std::unique_ptr<Transport> (*)(DomainBase& domain, const fi_info& info);

}  // namespace weft::rdm
