#include "prov/rdm/endpoint_group.hpp"

namespace weft::rdm {

EndpointGroup::EndpointGroup(DomainBase& domain, OpenTransport open_transport, const fi_info& info,
                             size_t workers)
    : domain_(domain), transport_(open_transport(domain, info)) {
  for (size_t i = 0; i < workers; ++i) {
    workers_.push_back(std::make_unique<Worker>(*transport_, static_cast<uint16_t>(i),
                                                domain.lock_kind(), info, domain.regions()));
  }
}

// The transport accepts links until the last sends have left, as theirs may cross the peer's.
Status EndpointGroup::close() noexcept {
  if (std::exchange(closed_, true)) return Status::kOk;
  exit_hook_.reset();
  uint64_t undelivered = 0;
  for (const auto& worker : workers_) {
    domain_.remove_source(worker->engine());
    undelivered -= worker->undelivered();
    static_cast<void>(attempt([&] { worker->linger(); }));
  }
  transport_->stop();
  for (const auto& worker : workers_) {
    static_cast<void>(attempt([&] { worker->stop(); }));
    undelivered += worker->undelivered();
  }
  return undelivered == 0 ? Status::kOk : Status::kTimedOut;
}

void EndpointGroup::reserve_context(size_t fclass, size_t number) {
  const std::lock_guard guard(contexts_mutex_);
  auto open = open_contexts_[fclass == FI_CLASS_TX_CTX ? 0 : 1][number];
  if (open) Log().fail(Status::kBusy, "context %zu is already open", number);
  open = true;
}

void EndpointGroup::release_context(size_t fclass, size_t number) noexcept {
  const std::lock_guard guard(contexts_mutex_);
  open_contexts_[fclass == FI_CLASS_TX_CTX ? 0 : 1][number] = false;
}

void EndpointGroup::bind_av(Av& av) {
  if (&av == av_.get()) return;
  if (&av.domain() != &domain_)
    Log().fail(Status::kWrongDomain, "cannot bind an AV of another domain");
  if (av_) Log().fail(Status::kInvalid, "the endpoint already has an AV");
  av_ = Use(&av);
}

void EndpointGroup::start() {
  if (started_) return;
  if (!av_) Log().fail(Status::kNoAv, "no AV is bound");
  std::vector<Transport::Client*> clients;
  for (const auto& worker : workers_) {
    worker->start(*av_);
    domain_.add_source(worker->engine());
    clients.push_back(worker.get());
  }
  transport_->start(std::move(clients));
  started_ = true;
  exit_hook_.emplace([this] {
    for (const auto& worker : workers_) worker->linger_at_exit();
  });
}

Status EndpointGroup::permit_shared_memory(bool permitted) {
  if (started_) return Log().refuse(Status::kBadState, "the endpoint is already enabled");
  return transport_->permit_shared_memory(permitted);
}

Status EndpointGroup::set_device_option(int name, const void* value, size_t size) {
  if (started_) return Log().refuse(Status::kBadState, "the endpoint is already enabled");
  const Status status = device_options_.set(name, value, size);
  for (const auto& worker : workers_) worker->engine().serve_by(device_options_.means());
  return status;
}

void EndpointGroup::set_name(void* address, size_t size) {
  if (started_) Log().fail(Status::kBadState, "the endpoint is already enabled");
  transport_->bind(parse_address(address, size));
}

Status EndpointGroup::get_name(void* address, size_t* size) const {
  return export_address(transport_->name(), address, size);
}

}  // namespace weft::rdm
