#include "prov/verbs/rdm/station.hpp"

#include "core/hints.hpp"

namespace weft::verbs::rdm {

Station::Station(Domain& domain, const fi_info& info, size_t engines)
    : domain_(domain), port_(domain, *dscp_of(info.tx_attr->tclass)) {
  for (size_t i = 0; i < engines; ++i) {
    engines_.push_back(std::make_unique<Engine>(domain, info, port_, static_cast<uint16_t>(i)));
  }
  port_.bind(source_of(info).value_or(domain.interface().address));
}

// The last sends may need the port, if their connection crosses the peer's.
Station::~Station() {
  for (const auto& engine : engines_) {
    domain_.remove_source(*engine);
    static_cast<void>(attempt([&] { engine->linger(); }));
  }
  port_.close();
  {
    CmService& cm = domain_.fabric().cm();
    const std::lock_guard guard(cm.mutex());
    for (const auto& engine : engines_) cm.stat().remove(*engine);
  }
  for (const auto& engine : engines_) static_cast<void>(attempt([&] { engine->stop(); }));
}

void Station::bind_av(Av& av) {
  if (&av == av_.get()) return;
  if (&av.domain() != &domain_)
    Log().fail(Status::kWrongDomain, "cannot bind an AV of another domain");
  if (av_) Log().fail(Status::kInvalid, "the endpoint already has an AV");
  av_ = Use(&av);
}

void Station::start() {
  if (started_) return;
  if (!av_) Log().fail(Status::kNoAv, "no AV is bound");
  std::vector<Connector*> connectors;
  for (const auto& engine : engines_) {
    engine->start(*av_);
    domain_.add_source(*engine);
    connectors.push_back(&engine->connector());
  }
  port_.listen(std::move(connectors));
  started_ = true;
  CmService& cm = domain_.fabric().cm();
  const std::lock_guard guard(cm.mutex());
  for (const auto& engine : engines_) cm.stat().add(*engine);
}

Status Station::permit_shared_memory(bool permitted) {
  if (started_) return Log().refuse(Status::kBadState, "the endpoint is already enabled");
  if (!permitted && domain_.interface().device->host_only)
    return Log().refuse(Status::kNotSupported, "%s has no path but shared memory", kSoftName);
  port_.permits_shared_memory = permitted;
  return Status::kOk;
}

void Station::set_name(void* address, size_t size) {
  if (started_) Log().fail(Status::kBadState, "the endpoint is already enabled");
  port_.bind(parse_address(address, size));
}

Status Station::get_name(void* address, size_t* size) const {
  return export_address(port_.name(), address, size);
}

}  // namespace weft::verbs::rdm
