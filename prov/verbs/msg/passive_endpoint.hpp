#pragma once

#include "core/eq.hpp"
#include "prov/verbs/fabric.hpp"
#include "prov/verbs/interfaces.hpp"

namespace weft::verbs::msg {

// Listens for connection requests, and reports them to its EQ. Its state is under the CmService's
// mutex.
class PassiveEndpoint final : public Object<fid_pep>, private CmHandler {
 public:
  PassiveEndpoint(Fabric& fabric, const fi_info& info, void* context);
  ~PassiveEndpoint();

  // Frees the address for an active endpoint that takes it over. The caller holds the mutex.
  Address release_address();

  void bind(struct fid* object, uint64_t flags);
  Status control(int command, void* argument);
  Status get_option(int level, int name, void* value, size_t* size) const;
  void set_name(void* address, size_t size);
  Status get_name(void* address, size_t* size);
  void listen();
  void reject(struct fid* request, const void* data, size_t size);

 private:
  void on_event(const CmEvent& event) override;
  void bind_address(const Address& address);
  void require_idle() const;
  std::mutex& mutex() const noexcept { return fabric_->cm().mutex(); }

  Use<Fabric> fabric_;
  Use<Eq> eq_;
  Info info_;
  Interface interface_;
  int backlog_ = SOMAXCONN;
  bool listening_ = false;
  CmId id_;
};

}  // namespace weft::verbs::msg
