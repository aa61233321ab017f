#include "prov/verbs/rdm/shared_rx.hpp"

#include "core/options.hpp"

namespace weft::verbs::rdm {
namespace {

Status refuse_without_members() {
  return Log().refuse(Status::kBadState,
                      "this call needs an enabled endpoint on the shared receive context");
}

}  // namespace

SharedRx::SharedRx(DomainBase& domain, const fi_rx_attr& attr, void* context)
    : SharedRxBase(domain, attr, fid_ops<SharedRx>, context),
      directed_((attr.caps & FI_DIRECTED_RECV) != 0) {
  ops = &ep_ops<SharedRx>;
  msg = &transfer_ops<fi_ops_msg, SharedRx, FI_RECV>;
  tagged = &transfer_ops<fi_ops_tagged, SharedRx, FI_RECV>;
}

SharedRx::~SharedRx() {
  progress().with_lock([this](Held& held) { inbox_.discard_receives(held); });
}

// Without members there are no messages, and no AV.
Status SharedRx::receive(Held& held, const Transfer& transfer) {
  const bool probe = Engine::is_probe(transfer);
  if (!inbox_.members.empty()) {
    Engine& first = *inbox_.members.front();
    return probe ? first.probe(held, transfer) : first.receive(held, transfer);
  }
  if (probe || (directed_ && transfer.address != FI_ADDR_UNSPEC)) return refuse_without_members();
  Context* receive = inbox_.make_receive(held, transfer, nullptr);
  return receive != nullptr ? inbox_.post(held, *receive) : Status::kInvalid;
}

Status SharedRx::cancel(Held& held, void* user) {
  return inbox_.members.empty() ? refuse_without_members()
                                : inbox_.members.front()->cancel(held, user, FI_RECV);
}

Status SharedRx::get_option(int level, int name, void* value, size_t* size) {
  return is_min_multi_recv(level, name) ? put_option<size_t>(inbox_.min_multi_receive, value, size)
                                        : Status::kNoOption;
}

Status SharedRx::set_option(int level, int name, const void* value, size_t size) {
  if (!is_min_multi_recv(level, name)) return Status::kNoOption;
  inbox_.min_multi_receive = take_option<size_t>(value, size);
  return Status::kOk;
}

}  // namespace weft::verbs::rdm
