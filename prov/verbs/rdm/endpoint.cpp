#include "prov/verbs/rdm/endpoint.hpp"

#include <rdma/fi_cm.h>

namespace weft::verbs::rdm {
namespace {

constinit fi_ops_ep ep_ops = [] {
  auto ops = optionless_ep_ops();
  ops.cancel = op<&Endpoint::cancel>;
  return ops;
}();

constinit fi_ops_cm cm_ops = [] {
  auto ops = unsupported_ops<fi_ops_cm>();
  ops.setname = op<&Endpoint::set_name>;
  ops.getname = op<&Endpoint::get_name>;
  return ops;
}();

constinit fi_ops_msg msg_ops = all_transfer_ops<fi_ops_msg, Endpoint>();
constinit fi_ops_tagged tagged_ops = all_transfer_ops<fi_ops_tagged, Endpoint>();

}  // namespace

Endpoint::Endpoint(Domain& domain, const fi_info& info, void* context)
    : EndpointBase(domain, info, fid_ops<Endpoint>, context), engine_(domain, *info_) {
  ops = &ep_ops;
  cm = &cm_ops;
  msg = &msg_ops;
  tagged = &tagged_ops;
}

Endpoint::~Endpoint() {
  stop_being_driven();
  if (enabled_) static_cast<void>(attempt([this] { engine_.stop(); }));
}

void Endpoint::stop_being_driven() noexcept {
  for (const Direction* direction : {&tx_, &rx_}) {
    if (direction->cq) direction->cq->stop_driving(engine_);
  }
}

void Endpoint::bind(struct fid* object, uint64_t flags) {
  require_disabled();
  Av* av = object_cast<Av>(object);
  if (av == nullptr) return bind_queue(object, flags);
  if (av->domain() != domain_.get())
    Log().fail(Status::kWrongDomain, "the AV is of another domain");
  if (av_) Log().fail(Status::kInvalid, "the endpoint already has an AV");
  av_ = Use(av);
}

Status Endpoint::control(int command, void* argument) {
  if (command != FI_ENABLE) return control_flags(command, argument);
  if (!enabled_) enable();
  return Status::kOk;
}

void Endpoint::enable() {
  require_cqs();
  if (!av_) Log().fail(Status::kNoAv, "no AV is bound");
  engine_.start(*av_, tx_.cq ? &tx_.cq->completions() : nullptr,
                rx_.cq ? &rx_.cq->completions() : nullptr);
  for (const Direction* direction : {&tx_, &rx_}) {
    if (direction->cq) direction->cq->start_driving(engine_);
  }
  enabled_ = true;
}

void Endpoint::set_name(void* address, size_t size) {
  require_disabled();
  engine_.connector().bind(parse_address(address, size));
}

Status Endpoint::get_name(void* address, size_t* size) {
  return export_address(engine_.connector().name(), address, size);
}

Status Endpoint::receive(Held& held, const Transfer& transfer) {
  if (!enabled_ || !rx_.cq) return refuse_transfer(rx_);
  const bool probe = (transfer.flags & (FI_PEEK | FI_CLAIM | FI_DISCARD)) != 0;
  return probe ? engine_.probe(held, transfer) : engine_.receive(held, transfer);
}

}  // namespace weft::verbs::rdm
