#include "prov/rdm/endpoint.hpp"

#include "core/options.hpp"

namespace weft::rdm {

Endpoint::Endpoint(DomainBase& domain, OpenTransport open_transport, const fi_info& info,
                   void* context)
    : EndpointBase(domain, info, fid_ops<Endpoint>, context),
      own_group_(std::make_unique<EndpointGroup>(domain, open_transport, *info_, 1)),
      group_(*own_group_) {
  install_ops();
}

Endpoint::Endpoint(Users& parent, EndpointGroup& group, size_t fclass, size_t number,
                   const fi_info& info, void* context)
    : EndpointBase(group.domain(), info, fid_ops<Endpoint>, context, fclass),
      parent_(&parent),
      number_(number),
      group_(group) {
  group_.reserve_context(fclass, number);
  install_ops();
}

Endpoint::~Endpoint() {
  if (parent_) group_.release_context(fid.fclass, number_);
}

Status Endpoint::before_close() noexcept {
  for (Waitable* poller : pollers_) poller->remove(worker_.engine());
  if (!parent_) {
    const Status status = group_.close();
    if (collectives_) progress().with_lock([this](Held& held) { collectives_->discard(held); });
    return status;
  }
  const uint64_t undelivered = worker_.undelivered();
  static_cast<void>(
      attempt([this] { sends() ? worker_.stop_sending() : worker_.stop_receiving(); }));
  return worker_.undelivered() == undelivered ? Status::kOk : Status::kTimedOut;
}

void Endpoint::bind(struct fid* object, uint64_t flags) {
  if (Av* av = object_cast<Av>(object)) {
    require_disabled();
    return group_.bind_av(*av);
  }
  if (parent_ &&
      (object_cast<SharedRx>(object) != nullptr || object_cast<SharedTx>(object) != nullptr)) {
    Log().fail(Status::kInvalid, "a scalable endpoint cannot use shared contexts");
  }
  if (!bind_as(shared_, object, "a shared receive context")) bind_common(object, flags);
  if (enabled_) return start_reporting(), open_receiver();
  if (shared_ || shared_tx_) {
    progress_ = &domain_->shared_progress();
    worker_.share(*progress_, shared_ ? &shared_->receiver() : nullptr);
  }
}

Status Endpoint::control(int command, void* argument) {
  if (command == FI_ALIAS) return open_alias(argument);
  if (command != FI_ENABLE) return control_flags(command, argument);
  if (!enabled_) enable();
  return Status::kOk;
}

Status Endpoint::get_option(int level, int name, void* value, size_t* size) {
  if (is_shared_memory_permitted(level, name))
    return put_option<bool>(group_.permits_shared_memory(), value, size);
  return is_min_multi_recv(level, name)
             ? put_option<size_t>(worker_.receiver().matcher().min_multi_receive, value, size)
             : get_common_option(level, name, value, size);
}

Status Endpoint::set_option(int level, int name, const void* value, size_t size) {
  if (is_shared_memory_permitted(level, name))
    return group_.permit_shared_memory(take_option<bool>(value, size));
  if (!is_min_multi_recv(level, name)) return set_common_option(level, name, value, size);
  worker_.receiver().matcher().min_multi_receive = take_option<size_t>(value, size);
  return Status::kOk;
}

Status Endpoint::cancel(Held& held, void* user) {
  if (user == nullptr) return Log().refuse(Status::kInvalid, "context is null");
  const bool was_receive =
      receives() && !shared_ &&
      worker_.own_receiver().matcher().cancel(held, user, worker_.engine().reporter());
  if (!was_receive && sends()) transmitter_.cancel(held, user);
  return Status::kOk;
}

Status Endpoint::join(Held& held, const void* address, uint64_t flags, fid_mc** group,
                      void* context) {
  if ((flags & FI_COLLECTIVE) == 0)
    return Log().refuse(Status::kNotImplemented, "only collective groups can be joined");
  allow_flags(flags, FI_COLLECTIVE | kDirections);
  if (!enabled_ || !tx_.cq) return refuse_collective();
  if (!eq_) return Log().refuse(Status::kNoEq, "no EQ is bound for the join's event");
  const auto& request = required(static_cast<const fi_collective_addr*>(address), "addr");
  fid_mc*& result = required(group, "mc");
  result = collectives_->join(held, *this, group_.name(), *eq_, request, context);
  return Status::kOk;
}

Status Endpoint::start_collective(Held& held, CollectiveCall call) {
  if (!enabled_ || !tx_.cq) return refuse_collective();
  call.flags |= tx_.flags.forced;
  return collectives_->start(held, call);
}

Status Endpoint::refuse_collective() const {
  return enabled_ ? Log().refuse(Status::kNoCq, "collectives need a CQ for FI_TRANSMIT")
                  : refuse_transfer(tx_);
}

Status Endpoint::send_any(Held& held, Transfer transfer) {
  std::unique_ptr<hmem::Buffers> device;
  hmem::find_buffers(*device_memory_, means(), transfer, nullptr, device);
  return send(held, transfer);
}

Status Endpoint::receive_any(Held& held, Transfer transfer) {
  std::unique_ptr<hmem::Buffers> device;
  hmem::find_buffers(*device_memory_, means(), transfer, nullptr, device);
  return receive(held, transfer);
}

// A context that has set no option has those of its scalable endpoint.
hmem::Means Endpoint::means() const noexcept {
  const hmem::Means own = device_options_.means();
  return own != hmem::Means::kAny ? own : group_.device_options().means();
}

size_t Endpoint::atomic_limit(AtomicForm form, fi_datatype datatype, fi_op op) const {
  return served_atomic_limit(domain_->api_version(), form, datatype, op);
}

// The engine has its queues before a progress thread can find anything to report.
void Endpoint::enable() {
  require_bindings(static_cast<bool>(shared_));
  start_reporting();
  report_port_events();
  if (shared_) shared_->keep_to(means());
  if (receives())
    progress().with_lock([this](Held& /*held*/) { worker_.engine().serve_by(means()); });
  if ((info_->caps & FI_COLLECTIVE) != 0 && !collectives_) {
    progress().with_lock([this](Held& /*held*/) {
      collectives_ = std::make_unique<collective::Collectives>(
          worker_.engine(), domain_->api_version(), group_.options().unexpected_megabytes);
    });
  }
  group_.start();
  enabled_ = true;
  open_receiver();
}

void Endpoint::open_receiver() noexcept {
  if (rx_.bound && !shared_) open_receiver_ = &worker_.own_receiver();
}

void Endpoint::start_reporting() {
  progress().with_lock([this](Held& held) {
    if (sends() && tx_.bound) worker_.report_transmits_to(held, tx_.sinks());
    if (receives())
      worker_.engine().reporter().report_receives_to(rx_.sinks(), shared_ ? rx_.flags.forced : 0);
  });
  for (Waitable* waitable : waitables()) {
    if (std::ranges::count(pollers_, waitable) != 0) continue;
    pollers_.reserve(pollers_.size() + 1);
    waitable->add(worker_.engine());
    pollers_.push_back(waitable);
  }
}

}  // namespace weft::rdm
