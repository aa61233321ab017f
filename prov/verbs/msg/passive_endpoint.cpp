#include "prov/verbs/msg/passive_endpoint.hpp"

#include <rdma/fi_cm.h>

#include "core/hints.hpp"
#include "core/options.hpp"
#include "prov/verbs/msg/connection_data.hpp"

namespace weft::verbs::msg {
namespace {

constinit fi_ops_cm cm_ops = [] {
  auto ops = unsupported_ops<fi_ops_cm>();
  ops.setname = op<&PassiveEndpoint::set_name>;
  ops.getname = op<&PassiveEndpoint::get_name>;
  ops.listen = op<&PassiveEndpoint::listen>;
  ops.reject = op<&PassiveEndpoint::reject>;
  return ops;
}();

}  // namespace

PassiveEndpoint::PassiveEndpoint(Fabric& fabric, const fi_info& info, void* context)
    : Object(FI_CLASS_PEP, fid_ops<PassiveEndpoint>, context),
      fabric_(&fabric),
      info_(copy_info(&info)),
      interface_(interface_for(info, Settings::read())) {
  ops = &ep_ops<PassiveEndpoint>;
  cm = &cm_ops;
  if (info.ep_attr->type != FI_EP_MSG) Log().fail(Status::kInvalid, "only FI_EP_MSG can listen");
  const std::lock_guard guard(mutex());
  bind_address(source_of(info).value_or(interface_.address));
}

// Connection requests that the application has not read from the EQ are rejected.
PassiveEndpoint::~PassiveEndpoint() {
  const std::lock_guard guard(mutex());
  id_ = {};
  if (!eq_) return;
  static_cast<void>(attempt([this] {
    for (const Info& info : eq_->withdraw(fid)) fabric_->requests().take(info->handle).reject({});
  }));
}

void PassiveEndpoint::bind_address(const Address& address) {
  if (id_ && id_.local() == address) return;
  CmId id(fabric_->cm(), interface_.device->api, *this,
          dscp_of(info_->tx_attr->tclass).value_or(0));
  if (!id.try_bind_tcp_port(*interface_.device, address)) id.bind(address);
  id_ = std::move(id);
}

void PassiveEndpoint::require_idle() const {
  if (listening_) Log().fail(Status::kBadState, "the passive endpoint is already listening");
  if (!id_) Log().fail(Status::kBadState, "an endpoint has taken over the address");
}

Address PassiveEndpoint::release_address() {
  require_idle();
  return std::exchange(id_, {}).local();
}

void PassiveEndpoint::bind(struct fid* object, uint64_t /*flags*/) {
  Eq* eq = object_cast<Eq>(object);
  if (eq == nullptr || eq_) Log().fail(Status::kInvalid, "a passive endpoint takes one EQ");
  const std::lock_guard guard(mutex());
  eq_ = Use(eq);
}

Status PassiveEndpoint::control(int command, void* argument) {
  if (command != FI_BACKLOG) return Status::kNotImplemented;
  const std::lock_guard guard(mutex());
  require_idle();
  backlog_ = required(static_cast<int*>(argument), "arg");
  return Status::kOk;
}

Status PassiveEndpoint::get_option(int level, int name, void* value, size_t* size) const {
  return is_cm_data_size_option(level, name)
             ? put_option<size_t>(ConnectionData::kLimit, value, size)
             : Status::kNoOption;
}

void PassiveEndpoint::set_name(void* address, size_t size) {
  const std::lock_guard guard(mutex());
  require_idle();
  bind_address(parse_address(address, size));
}

// A peer cannot connect to a wildcard address, so the name has the interface's address instead.
Status PassiveEndpoint::get_name(void* address, size_t* size) {
  const std::lock_guard guard(mutex());
  if (!id_) require_idle();
  return export_address(interface_.narrow(id_.local()), address, size);
}

void PassiveEndpoint::listen() {
  const std::lock_guard guard(mutex());
  require_idle();
  if (!eq_) Log().fail(Status::kNoEq, "no EQ is bound");
  id_.listen(backlog_);
  listening_ = true;
}

void PassiveEndpoint::reject(struct fid* request, const void* data, size_t size) {
  const ConnectionData reason(data, size);
  const std::lock_guard guard(mutex());
  fabric_->requests().take(request).reject(reason.wire());
}

// A wildcard listener gets requests from every device, so each request's info names its own device.
void PassiveEndpoint::on_event(const CmEvent& event) {
  if (event.type != RDMA_CM_EVENT_CONNECT_REQUEST) {
    return eq_ ? eq_->push_error(fid, event.cause(), event.status) : void();
  }
  CmId id(event);
  Info info = copy_info(info_.get());
  set_text(info->domain_attr->name, id.context()->device->name);
  set_source(*info, id.local());
  set_destination(*info, id.peer());
  info->handle = fabric_->requests().add(std::move(id));
  eq_->push_connection_event(FI_CONNREQ, fid, ConnectionData::from_wire(event.data),
                             std::move(info));
}

}  // namespace weft::verbs::msg
