#pragma once

#include "core/shared_contexts.hpp"
#include "prov/rdm/receiver.hpp"

namespace weft::rdm {

// The shared receive context of RDM endpoints: one Receiver for all of their engines.
class SharedRx : public SharedRxBase {
 public:
  SharedRx(DomainBase& domain, const fi_rx_attr& attr, void* context);
  ~SharedRx();

  Receiver& receiver() noexcept { return receiver_; }

  Status receive(Held& held, const Transfer& transfer);
  Status receive_any(Held& held, Transfer transfer);
  Status cancel(Held& held, void* user);
  Status control(int command, void* argument) { return control_flags(command, argument); }
  Status get_option(int level, int name, void* value, size_t* size);
  Status set_option(int level, int name, const void* value, size_t size);

 private:
  Receiver receiver_;
};

}  // namespace weft::rdm
