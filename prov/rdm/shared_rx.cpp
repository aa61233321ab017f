#include "prov/rdm/shared_rx.hpp"

#include "core/device_ops.hpp"
#include "core/hmem/transfer.hpp"
#include "core/options.hpp"

namespace weft::rdm {
namespace {

Status refuse_without_members() {
  return Log().refuse(Status::kBadState,
                      "this call needs an enabled endpoint on the shared receive context");
}

}  // namespace

SharedRx::SharedRx(DomainBase& domain, const fi_rx_attr& attr, void* context)
    : SharedRxBase(domain, attr, fid_ops<SharedRx>, context), receiver_(attr.caps) {
  ops = &ep_ops<SharedRx>;
  msg = transfer_ops_for<fi_ops_msg, SharedRx, FI_RECV>(domain.device_memory());
  tagged = transfer_ops_for<fi_ops_tagged, SharedRx, FI_RECV>(domain.device_memory());
}

SharedRx::~SharedRx() {
  progress().with_lock([this](Held& held) { receiver_.matcher().discard_receives(held); });
}

// Without an engine there are no messages, and no AV.
Status SharedRx::receive(Held& held, const Transfer& transfer) {
  Engine* engine = receiver_.first_engine();
  if (engine == nullptr && (Receiver::is_probe(transfer) || receiver_.names_source(transfer)))
    return refuse_without_members();
  return receiver_.receive(held, engine, transfer);
}

Status SharedRx::receive_any(Held& held, Transfer transfer) {
  std::unique_ptr<hmem::Buffers> device;
  hmem::find_buffers(*domain_->device_memory(), means_, transfer, nullptr, device);
  return receive(held, transfer);
}

Status SharedRx::cancel(Held& held, void* user) {
  Engine* engine = receiver_.first_engine();
  if (engine == nullptr) return refuse_without_members();
  if (user == nullptr) return Log().refuse(Status::kInvalid, "context is null");
  receiver_.matcher().cancel(held, user, engine->reporter());
  return Status::kOk;
}

Status SharedRx::get_option(int level, int name, void* value, size_t* size) {
  return is_min_multi_recv(level, name)
             ? put_option<size_t>(receiver_.matcher().min_multi_receive, value, size)
             : Status::kNoOption;
}

Status SharedRx::set_option(int level, int name, const void* value, size_t size) {
  if (!is_min_multi_recv(level, name)) return Status::kNoOption;
  receiver_.matcher().min_multi_receive = take_option<size_t>(value, size);
  return Status::kOk;
}

}  // namespace weft::rdm
