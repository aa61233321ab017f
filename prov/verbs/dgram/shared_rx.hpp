#pragma once

#include "core/shared_contexts.hpp"
#include "prov/verbs/dgram/matcher.hpp"

namespace weft::verbs::dgram {

// The shared receive context of DGRAM endpoints: one matcher for all of them.
class SharedRx : public SharedRxBase {
 public:
  SharedRx(DomainBase& domain, const fi_rx_attr& attr, void* context);
  ~SharedRx();

  Matcher& matcher() noexcept { return matcher_; }

  Status receive(Held& held, const Transfer& transfer) { return matcher_.post(held, transfer); }
  Status cancel(Held& held, void* user) { return matcher_.cancel(held, user); }
  Status control(int command, void* argument) { return control_flags(command, argument); }

 private:
  Matcher matcher_;
};

}  // namespace weft::verbs::dgram
