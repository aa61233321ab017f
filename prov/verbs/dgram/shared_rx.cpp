#include "prov/verbs/dgram/shared_rx.hpp"

#include "core/options.hpp"

namespace weft::verbs::dgram {

SharedRx::SharedRx(DomainBase& domain, const fi_rx_attr& attr, void* context)
    : SharedRxBase(domain, attr, fid_ops<SharedRx>, context) {
  ops = &ep_ops<SharedRx>;
  msg = &transfer_ops<fi_ops_msg, SharedRx, FI_RECV>;
}

SharedRx::~SharedRx() {
  progress().with_lock([this](Held& held) { matcher_.discard_receives(held); });
}

}  // namespace weft::verbs::dgram
