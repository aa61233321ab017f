#include "prov/verbs/rdm/endpoint.hpp"

#include "core/options.hpp"
#include "prov/verbs/offers.hpp"

namespace weft::verbs::rdm {

Endpoint::Endpoint(Domain& domain, const fi_info& info, void* context)
    : EndpointBase(domain, info, fid_ops<Endpoint>, context),
      own_station_(std::make_unique<Station>(domain, *info_, 1)),
      engine_(own_station_->engine(0)) {
  install_ops();
}

Endpoint::Endpoint(Scalable& parent, size_t fclass, size_t number, const fi_info& info,
                   void* context)
    : EndpointBase(parent.domain(), info, fid_ops<Endpoint>, context, fclass),
      parent_(&parent),
      number_(number),
      engine_(parent.station().engine(number)) {
  install_ops();
}

Endpoint::~Endpoint() {
  for (Waitable* driver : drivers_) driver->remove(engine_);
  if (!parent_) return;
  static_cast<void>(
      attempt([this] { sends() ? engine_.stop_sending() : engine_.stop_receiving(); }));
  parent_->release(fid.fclass, number_);
}

void Endpoint::bind(struct fid* object, uint64_t flags) {
  if (Av* av = object_cast<Av>(object)) {
    require_disabled();
    return station().bind_av(*av);
  }
  if (parent_ &&
      (object_cast<SharedRx>(object) != nullptr || object_cast<SharedTx>(object) != nullptr)) {
    Log().fail(Status::kInvalid, "a scalable endpoint cannot use shared contexts");
  }
  if (!bind_as(shared_, object, "a shared receive context")) bind_common(object, flags);
  if (enabled_) return start_reporting();
  if (shared_ || shared_tx_) {
    progress_ = &domain_->shared_progress();
    engine_.share(*progress_, shared_ ? &shared_->inbox() : nullptr);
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
    return put_option<bool>(station().permits_shared_memory(), value, size);
  return is_min_multi_recv(level, name)
             ? put_option<size_t>(engine_.min_multi_receive(), value, size)
             : get_limit(level, name, value, size);
}

Status Endpoint::set_option(int level, int name, const void* value, size_t size) {
  if (is_shared_memory_permitted(level, name))
    return station().permit_shared_memory(take_option<bool>(value, size));
  if (!is_min_multi_recv(level, name)) return set_limit(level, name, value, size);
  engine_.min_multi_receive() = take_option<size_t>(value, size);
  return Status::kOk;
}

size_t Endpoint::atomic_limit(AtomicForm form, fi_datatype datatype, fi_op op) const {
  return served_atomic_limit(domain_->api_version(), form, datatype, op);
}

// The engine has its queues before a progress thread can find anything to report.
void Endpoint::enable() {
  require_bindings(static_cast<bool>(shared_));
  start_reporting();
  report_port_events();
  station().start();
  enabled_ = true;
}

void Endpoint::start_reporting() {
  progress().with_lock([this](Held& held) {
    if (sends() && tx_.bound) engine_.report_sends_to(held, tx_.sinks());
    if (receives()) engine_.report_receives_to(held, rx_.sinks(), shared_ ? rx_.flags.forced : 0);
  });
  for (Waitable* waitable : waitables()) {
    if (std::ranges::count(drivers_, waitable) != 0) continue;
    drivers_.reserve(drivers_.size() + 1);
    waitable->add(engine_);
    drivers_.push_back(waitable);
  }
}

}  // namespace weft::verbs::rdm
