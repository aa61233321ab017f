#pragma once

#include <bitset>

#include "core/hmem/options.hpp"
#include "prov/rdm/exit_hook.hpp"
#include "prov/rdm/worker.hpp"

namespace weft::rdm {

// One address, and the workers behind it: one for an endpoint, and one for each number of a
// scalable endpoint's contexts.
class EndpointGroup {
 public:
  EndpointGroup(DomainBase& domain, OpenTransport open_transport, const fi_info& info,
                size_t workers);
  ~EndpointGroup() { static_cast<void>(close()); }

  DomainBase& domain() const noexcept { return domain_; }
  Worker& worker(size_t number) noexcept { return *workers_[number]; }
  size_t size() const noexcept { return workers_.size(); }

  // Each context of a scalable endpoint can be open only once. The first call fails if it is.
  void reserve_context(size_t fclass, size_t number);
  void release_context(size_t fclass, size_t number) noexcept;

  void bind_av(Av& av);
  // Starts accepting links, unless it has.
  void start();
  // Delivers what it can, and stops. FI_ETIMEDOUT if a peer that may be alive lacks something.
  Status close() noexcept;
  Options options() const noexcept { return transport_->options(); }
  bool permits_shared_memory() const noexcept { return transport_->permits_shared_memory(); }
  Status permit_shared_memory(bool permitted);
  // Those of a scalable endpoint.
  const hmem::Options& device_options() const noexcept { return device_options_; }
  Status set_device_option(int name, const void* value, size_t size);
  void set_name(void* address, size_t size);
  const Address& name() const noexcept { return transport_->name(); }
  Status get_name(void* address, size_t* size) const;

 private:
  DomainBase& domain_;
  hmem::Options device_options_{domain_.device_memory()};
  Use<Av> av_;
  bool started_ = false;
  bool closed_ = false;
  std::mutex contexts_mutex_;
  std::array<std::bitset<kMostContexts>, 2> open_contexts_;  // of transmit and of receive contexts
  std::unique_ptr<Transport> transport_;
  std::vector<std::unique_ptr<Worker>> workers_;
  std::optional<ExitHook> exit_hook_;
};

}  // namespace weft::rdm
