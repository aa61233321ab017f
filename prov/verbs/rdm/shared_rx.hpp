#pragma once

#include "core/shared_contexts.hpp"
#include "prov/verbs/rdm/engine.hpp"

namespace weft::verbs::rdm {

// The shared receive context of RDM endpoints: one Inbox for all of their engines. The first of
// them looks up sources, and reports what concerns no message, such as a cancelled receive.
class SharedRx : public SharedRxBase {
 public:
  SharedRx(DomainBase& domain, const fi_rx_attr& attr, void* context);
  ~SharedRx();

  Inbox& inbox() noexcept { return inbox_; }

  Status receive(Held& held, const Transfer& transfer);
  Status cancel(Held& held, void* user);
  Status control(int command, void* argument) { return control_flags(command, argument); }
  Status get_option(int level, int name, void* value, size_t* size);
  Status set_option(int level, int name, const void* value, size_t size);

 private:
  bool directed_;
  Inbox inbox_;
};

}  // namespace weft::verbs::rdm
