#include "prov/verbs/dgram/endpoint.hpp"

#include "core/alias.hpp"
#include "core/hints.hpp"
#include "util/backoff.hpp"
#include "util/uninstrumented.hpp"

namespace weft::verbs::dgram {
namespace {

constexpr std::chrono::seconds kLinger{1};
// Sends beyond this number wait in the backlog, where they hold no buffer.
constexpr size_t kMostSendBuffers = 128;

}  // namespace

Endpoint::Endpoint(Domain& domain, const fi_info& info, void* context)
    : DirectEndpoint(domain, info, fid_ops<Endpoint>, context),
      send_depth_(std::min<size_t>(kMostSendBuffers, device().limits.max_qp_wr)),
      slot_size_(sizeof(ibv_grh) + device().mtu()),
      receive_buffers_(info_->rx_attr->size),
      memory_((send_depth_ + receive_buffers_.size()) * slot_size_),
      region_(domain.protection().register_memory(memory_.data(), memory_.size(),
                                                  IBV_ACCESS_LOCAL_WRITE)),
      resolver_(domain, *dscp_of(info_->tx_attr->tclass)),
      routes_(domain.protection(), resolver_) {
  ops = &ep_ops<Endpoint>;
  cm = &name_ops<Endpoint>;
  msg = &transfer_ops<fi_ops_msg, Endpoint>;
  resolver_.bind(source_of(info).value_or(domain.interface().address));
}

// Closing gives the sends a moment to leave. The application cannot wait for that itself: most
// sends complete as soon as they are copied, and an inject has no completion.
Endpoint::~Endpoint() {
  if (qp_ == nullptr) return;
  unregister_from_stat();
  progress().with_lock([this](Held& /*held*/) {
    tx_sinks_ = {};
    if (!shared_) rx_sinks_ = {};
  });
  static_cast<void>(attempt([this] {
    poll_until(Deadline(kLinger), [this] {
      return progress().with_lock([this](Held& held) {
        engine_.poll(held);
        return backlog_.empty() && sends_.outstanding() == 0;
      });
    });
  }));
  progress().with_lock([this](Held& held) { destroy_qp(held); });
}

void Endpoint::bind(struct fid* object, uint64_t flags) {
  if (bind_as(av_, object, "an AV") || bind_as(shared_, object, "a shared receive context")) return;
  bind_common(object, flags);
  if (enabled_) start_reporting();
}

Status Endpoint::control(int command, void* argument) {
  if (command == FI_ALIAS) return Alias<Endpoint>::open(*this, tx_.flags, rx_.flags, argument);
  if (command != FI_ENABLE) return control_flags(command, argument);
  if (!enabled_) enable();
  return Status::kOk;
}

void Endpoint::enable() {
  require_bindings(static_cast<bool>(shared_));
  if (!av_) Log().fail(Status::kNoAv, "no AV is bound");
  start_reporting();
  if (qp_ == nullptr) progress().with_lock([this](Held& held) { create_qp(held); });
  report_port_events();
  resolver_.listen();
  register_for_stat();
  enabled_ = true;
}

fi_weft_counters Endpoint::counters() noexcept {
  fi_weft_counters counters = common_counters();
  counters.posted_receives = load_relaxed(matcher().posted_count());
  counters.unexpected_messages = load_relaxed(matcher().unexpected_count());
  counters.unexpected_bytes = counters.unexpected_messages * slot_size_;
  return counters;
}

void Endpoint::fill_in(stat_wire::Answer& answer) {
  answer.type = stat_wire::name_of("DGRAM");
  answer.device = stat_wire::name_of(device().name);
  answer.address = stat_wire::name_of(resolver_.name().text());
  answer.counters = counters();
}

void Endpoint::list_waits(Held& /*held*/) {
  set_waits_for("", {{Wait::Kind::kDevice, backlog_size_},
                     {Wait::Kind::kReceive, matcher().posted_count()},
                     {Wait::Kind::kUnexpected, matcher().unexpected_count()}});
}

void Endpoint::create_qp(Held& held) {
  cq_ = engine_.reserve_cq(held, cq_demand());
  try {
    qp_ = resolver_.create_qp({.send_cq = cq_,
                               .recv_cq = cq_,
                               .cap = {static_cast<uint32_t>(send_depth_),
                                       static_cast<uint32_t>(receive_buffers_.size()), 1, 1}});
  } catch (...) {
    engine_.release_cq(held, cq_, cq_demand());
    throw;
  }
  sends_.attach(device(), qp_, send_depth_);
  engine_.add(held, qp_->qp_num, *this);
  engine_.enable_flush(held, *this);
  matcher().add(*this);
  for (size_t i = 0; i < receive_buffers_.size(); ++i) {
    receive_buffers_[i].owner = this;
    receive_buffers_[i].memory = slot(send_depth_ + i);
    repost(receive_buffers_[i]);
  }
}

// The completions that the queue pair leaves behind are drained before their room in the device CQ
// is given to another endpoint.
void Endpoint::destroy_qp(Held& held) noexcept {
  engine_.remove(held, qp_->qp_num);
  resolver_.close();
  static_cast<void>(attempt([&] { engine_.drain(held); }));
  engine_.release_cq(held, cq_, cq_demand());
  matcher().remove(*this);
  own_matcher_.discard_receives(held);
  sends_.abandon(Status::kCanceled, [&](Context& send) { held.free_context(send); });
  while (Context* send = backlog_.pop_front()) held.free_context(*send);
}

void Endpoint::set_name(void* address, size_t size) {
  require_disabled();
  resolver_.bind(parse_address(address, size));
}

Status Endpoint::get_name(void* address, size_t* size) const {
  return export_address(resolver_.name(), address, size);
}

}  // namespace weft::verbs::dgram
