#include "core/endpoint_base.hpp"

#include "core/atomics.hpp"
#include "core/hints.hpp"
#include "core/options.hpp"

namespace weft {
namespace {

void fill_defaults(fi_info& info, const fi_info& offer, const DomainBase& domain) noexcept {
  const size_t size = default_queue_size(info.ep_attr->type);
  if (info.caps == 0) info.caps = offer.caps & (FI_MSG | FI_TAGGED | FI_DIRECTED_RECV);
  if ((info.caps & kDirections) == 0 && (info.caps & (FI_MSG | FI_TAGGED)) != 0) {
    info.caps |= kDirections;
  }
  if (info.tx_attr->size == 0) info.tx_attr->size = std::min(size, offer.tx_attr->size);
  if (info.rx_attr->size == 0) info.rx_attr->size = std::min(size, offer.rx_attr->size);
  if (info.tx_attr->tclass == FI_TC_UNSPEC) info.tx_attr->tclass = domain.traffic_class();
  info.tx_attr->inject_size = offer.tx_attr->inject_size;
  info.tx_attr->iov_limit = offer.tx_attr->iov_limit;
  info.rx_attr->iov_limit = offer.rx_attr->iov_limit;
  info.ep_attr->max_msg_size = offer.ep_attr->max_msg_size;
}

std::array<size_t, 8> limits_of(const fi_info& info) noexcept {
  constexpr std::array<uint64_t, 4> kKinds{FI_MSG, FI_TAGGED, FI_RMA, FI_ATOMIC};
  const size_t atomic_size = info.ep_attr->type == FI_EP_RDM ? kMaxAtomicSize : sizeof(uint64_t);
  std::array<size_t, 8> limits{};
  for (size_t i = 0; i < kKinds.size(); ++i) {
    if ((info.caps & kKinds[i]) == 0) continue;
    limits[i] = kKinds[i] == FI_ATOMIC ? atomic_size : info.ep_attr->max_msg_size;
    limits[i + kKinds.size()] = std::min(limits[i], info.tx_attr->inject_size);
  }
  return limits;
}

CounterValues* values_of(const Use<Counter>& counter) noexcept {
  return counter ? &counter->values() : nullptr;
}

}  // namespace

Sinks EndpointBase::Direction::sinks() const noexcept {
  return {cq ? &cq->completions() : nullptr, values_of(counters[0]), values_of(counters[1]),
          values_of(counters[2]), counters[0] || counters[1] || counters[2]};
}

Info settle_info(const DomainBase& domain, const fi_info& info, const fi_info* offer) {
  const char* excess = offer != nullptr ? find_excess(*offer, info) : "ep_attr->type";
  if (excess != nullptr)
    Log().fail(Status::kInvalid, "%s cannot meet the info's %s", domain.name().c_str(), excess);
  Info settled = copy_info(&info);
  fill_defaults(*settled, *offer, domain);
  return settled;
}

EndpointBase::EndpointBase(DomainBase& domain, const fi_info& info, fi_ops& common_ops,
                           void* context, size_t fclass)
    : Object(fclass, common_ops, context), domain_(&domain) {
  clear_ops(*this);
  const Info offer = domain.offer(info.ep_attr->type);
  info_ = settle_info(domain, info, offer.get());
  tx_.flags = {
      .allowed = offer->tx_attr->op_flags | FI_REMOTE_CQ_DATA | FI_MORE | (offer->caps & FI_FENCE),
      .defaults = info.tx_attr->op_flags};
  rx_.flags = {.allowed = offer->rx_attr->op_flags | FI_MORE, .defaults = info.rx_attr->op_flags};
  limits_ = chosen_limits_ = limits_of(*info_);
}

void EndpointBase::report_port_events() {
  if (eq_) port_watch_ = domain_->watch_port(*eq_, fid);
}

void EndpointBase::require_disabled() const {
  if (enabled_) Log().fail(Status::kBadState, "the endpoint is already enabled");
}

void EndpointBase::require_bindable(const Users* domain, bool taken, const char* name) const {
  if (domain != domain_.get())
    Log().fail(Status::kWrongDomain, "cannot bind %s of another domain", name);
  if (taken) Log().fail(Status::kInvalid, "the endpoint already has %s", name);
}

void EndpointBase::bind_common(struct fid* object, uint64_t flags) {
  if (auto* counter = object_cast<Counter>(object)) return bind_counter(*counter, flags);
  if (auto* shared = object_cast<SharedTx>(object)) {
    require_bindable(&shared->domain(), static_cast<bool>(shared_tx_), "a shared transmit context");
    // An enabled endpoint keeps its own queue. OpenSHMEM closes the context before such a one.
    if (!enabled_) shared_tx_ = Use(shared);
    return;
  }
  require_disabled();
  if (Cq* cq = object_cast<Cq>(object)) return bind_cq(*cq, flags);
  Eq* eq = object_cast<Eq>(object);
  if (eq == nullptr)
    Log().fail(Status::kInvalid, "this object cannot be bound to this type of endpoint");
  require_bindable(domain_.get(), static_cast<bool>(eq_), "an EQ");
  eq_ = Use(eq);
}

void EndpointBase::bind_cq(Cq& cq, uint64_t flags) {
  const bool tx = (flags & FI_TRANSMIT) != 0;
  const bool rx = (flags & FI_RECV) != 0;
  require_bindable(&cq.domain(), (tx && tx_.cq) || (rx && rx_.cq), "a CQ");
  allow_flags(flags, kDirections | FI_SELECTIVE_COMPLETION);
  if (!tx && !rx) Log().fail(Status::kBadFlags, "a CQ needs FI_TRANSMIT or FI_RECV");
  for (Direction* direction : {tx ? &tx_ : nullptr, rx ? &rx_ : nullptr}) {
    if (direction == nullptr) continue;
    direction->cq = Use(&cq);
    direction->bound = true;
    direction->flags.forced = (flags & FI_SELECTIVE_COMPLETION) != 0 ? 0 : FI_COMPLETION;
  }
}

void EndpointBase::bind_counter(Counter& counter, uint64_t flags) {
  constexpr std::array<uint64_t, 6> kEvents{FI_SEND, FI_READ,        FI_WRITE,
                                            FI_RECV, FI_REMOTE_READ, FI_REMOTE_WRITE};
  constexpr uint64_t kRemote = FI_REMOTE_READ | FI_REMOTE_WRITE;
  allow_flags(flags, kDirections | FI_READ | FI_WRITE | kRemote);
  if (&counter.domain() != domain_.get())
    Log().fail(Status::kWrongDomain, "cannot bind a counter of another domain");
  if ((flags & kRemote) != 0 && (info_->caps & FI_RMA_EVENT) == 0) {
    Log().info("without FI_RMA_EVENT, a counter sees no remote operation");
    flags &= ~kRemote;
  }
  const auto direction = [&](size_t event) -> Direction& { return event < 3 ? tx_ : rx_; };
  for (size_t i = 0; i < kEvents.size(); ++i) {
    if ((flags & kEvents[i]) != 0 && direction(i).counters[i % 3]) {
      Log().fail(Status::kInvalid, "the endpoint already has a counter for one of these events");
    }
  }
  for (size_t i = 0; i < kEvents.size(); ++i) {
    if ((flags & kEvents[i]) == 0) continue;
    direction(i).counters[i % 3] = Use(&counter);
    direction(i).bound = true;
  }
}

std::vector<Waitable*> EndpointBase::waitables() const {
  std::vector<Waitable*> all;
  for (const Direction* direction : {&tx_, &rx_}) {
    if (direction->cq) all.push_back(&direction->cq->waitable());
    for (const Use<Counter>& counter : direction->counters) {
      if (counter) all.push_back(&counter->waitable());
    }
  }
  return all;
}

// A context of a scalable endpoint has one direction.
void EndpointBase::require_bindings(bool has_shared_rx) const {
  const bool sends = fid.fclass != FI_CLASS_RX_CTX &&
                     (!rx_.bound || (info_->caps & (FI_SEND | FI_READ | FI_WRITE)) != 0);
  const bool receives =
      fid.fclass != FI_CLASS_TX_CTX && (has_shared_rx || (info_->caps & FI_RECV) != 0);
  if (sends && !tx_.bound) Log().fail(Status::kNoCq, "no CQ is bound for FI_TRANSMIT");
  if (receives && !rx_.bound) Log().fail(Status::kNoCq, "no CQ is bound for FI_RECV");
  if (info_->ep_attr->tx_ctx_cnt == FI_SHARED_CONTEXT && !shared_tx_)
    Log().fail(Status::kBadState, "no shared transmit context is bound");
  if (info_->ep_attr->rx_ctx_cnt == FI_SHARED_CONTEXT && !has_shared_rx)
    Log().fail(Status::kBadState, "no shared receive context is bound");
}

Status EndpointBase::control_flags(int command, void* argument) {
  return control_op_flags(command, argument, &tx_.flags, rx_.flags);
}

Status EndpointBase::get_common_option(int level, int name, void* value, size_t* size) const {
  if (device_options_.has(level, name)) return device_options_.get(name, value, size);
  const auto index = static_cast<size_t>(name) - kOptMaxMsgSize;
  if (level != FI_OPT_ENDPOINT) return Status::kNoOption;
  if (name == FI_OPT_TX_SIZE) return put_option<size_t>(info_->tx_attr->size, value, size);
  if (name == FI_OPT_RX_SIZE) return put_option<size_t>(info_->rx_attr->size, value, size);
  return index < limits_.size() ? put_option<size_t>(chosen_limits_[index], value, size)
                                : Status::kNoOption;
}

// A lower limit is only recorded, because no resource here is sized by it.
Status EndpointBase::set_common_option(int level, int name, const void* value, size_t size) {
  if (device_options_.has(level, name))
    return require_disabled(), device_options_.set(name, value, size);
  const auto index = static_cast<size_t>(name) - kOptMaxMsgSize;
  if (level != FI_OPT_ENDPOINT || index >= limits_.size()) return Status::kNoOption;
  const size_t wanted = take_option<size_t>(value, size);
  if (wanted > limits_[index])
    return Log().refuse(Status::kInvalid, "%zu exceeds the endpoint's limit of %zu", wanted,
                        limits_[index]);
  chosen_limits_[index] = wanted;
  return Status::kOk;
}

Status EndpointBase::refuse_own_receive() {
  return Log().refuse(Status::kInvalid, "receives go to the shared receive context");
}

Status EndpointBase::refuse_transfer(const Direction& direction) const {
  if (!enabled_) return Log().refuse(Status::kBadState, "the endpoint is not enabled");
  if (!direction.bound) return Log().refuse(Status::kNoCq, "no CQ is bound for this direction");
  return Log().refuse(Status::kNotConnected, "the endpoint is not connected");
}

}  // namespace weft
