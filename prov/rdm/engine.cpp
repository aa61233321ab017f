#include "prov/rdm/engine.hpp"

#include "util/uninstrumented.hpp"

namespace weft::rdm {
namespace {

Association& association_of(const Event& event) noexcept {
  return *static_cast<Association*>(event.link->user);
}

}  // namespace

[[gnu::always_inline]] inline bool Engine::poll_once(Held& held) {
  bool any = poll_channels(held);
  if (requests_.load(std::memory_order_relaxed) != 0) [[unlikely]] {
    serve_requests(held);
    any = true;
  }
  if (has_work()) any = flush_and_poll_again(held) || any;
  return any;
}

[[gnu::always_inline]] inline bool Engine::poll_channels(Held& held) {
  bool any = false;
  for (const auto& channel : channels_) {
    if (!channel->needs_polls()) continue;
    const Events events = channel->poll();
    if (events.count == 0 && !events.more) continue;
    const bool is_lone = events.count == 1 && !events.more;
    is_lone ? dispatch_one(held, *channel, *events.first) : dispatch(held, *channel, events);
    any = true;
  }
  return any;
}

// The same as dispatch(), with none of a batch's overhead.
[[gnu::noinline]] void Engine::dispatch_one(Held& held, Channel& channel, const Event& event) {
  const bool fast = takes_messages_ && reporter_.has_simple_receives();
  if (!fast || event.kind != Event::Kind::kPacket ||
      matcher_->deliver_at_once(held, reporter_, &event, &event + 1) == &event) {
    on_event(held, channel, event);
  }
  channel.release();
}

[[gnu::noinline]] void Engine::dispatch(Held& held, Channel& channel, Events events) {
  const bool fast = takes_messages_ && reporter_.has_simple_receives();
  for (;; events = channel.poll()) {
    for (const Event* event = events.begin(); event != events.end();) {
      const Event* const first = event;
      if (fast && first->kind == Event::Kind::kPacket)
        event = matcher_->deliver_at_once(held, reporter_, first, events.end());
      if (event == first) on_event(held, channel, *event++);
    }
    if (events.count != 0) channel.release();
    if (!events.more) return;
  }
}

void Engine::flush(Held& held) {
  driver_.note();
  if (peers_.batching() != nullptr) peers_.set_batching(nullptr);
  for (Scheduler::Task& task : scheduler_.due()) {
    auto& association = static_cast<Association&>(task);
    task.added = false;
    const bool done = association.flush(held);
    close_broken_links(held, association);
    if (association.has_ended()) {
      scheduler_.due().remove(association);
      if (reporter_.collectives != nullptr)
        reporter_.collectives->on_association_ended(association);
      router_.remove(held, association);
      continue;
    }
    if (done && !task.added) scheduler_.due().remove(task);
    router_.on_flushed(held, association);
  }
}

// A read may be over as soon as it is posted. A caller that is told of nothing may yield its core,
// and would leave the sender waiting for its FIN meanwhile.
[[gnu::noinline]] bool Engine::flush_and_poll_again(Held& held) {
  flush(held);
  if (!scheduler_.take_expectation() || !poll_channels(held)) return false;
  flush(held);
  return true;
}

// A link still has packets and operations to give. Those may schedule other associations, which
// the flush under way can miss, and may end this one while it has a link left.
void Engine::close_broken_links(Held& held, Association& association) {
  while (association.flow().close_broken_link()) {
    poll_channels(held);
    if (association.has_ended()) association.flow().fail(Status::kConnectionReset);
    wake();
  }
}

[[gnu::noinline]] void Engine::on_event(Held& held, Channel& channel, const Event& event) {
  using Kind = Event::Kind;
  const bool is_link_event = event.kind < Kind::kConnected && event.kind != Kind::kCompleted;
  if (is_link_event && event.link->limits().side != Side::kNo) return on_side_event(held, event);
  switch (event.kind) {
    case Kind::kPacket: return take_packet(held, association_of(event), event.link, event.packet);
    case Kind::kCompleted: return association_of(event).on_completed(held, *event.link);
    case Kind::kBroken: return association_of(event).flow().on_broken(*event.link, event.status);
    case Kind::kClosed: return on_closed(held, association_of(event), *event.link);
    case Kind::kConnected: return router_.on_connected(held, channel, event);
    case Kind::kSideLink: return router_.on_side_link(channel, event);
    case Kind::kUnreachable: return router_.on_unreachable(held, channel, event);
    case Kind::kHandedOver:
    case Kind::kHandover: break;
  }
  Association* association = router_.find(channel, event);
  if (association == nullptr) return;
  event.kind == Kind::kHandover
      ? on_handover(held, *association, event.packet)
      : association->recovery().on_unreachable(Status::kConnectionRefused);
}

// An offer that finds no memory is only one that has not come.
void Engine::on_side_event(Held& held, const Event& event) noexcept {
  static_cast<void>(attempt([&] { association_of(event).on_side_event(held, event); }));
}

void Engine::on_closed(Held& held, Association& association, Link& link) {
  association.on_link_closed(held, link);
  matcher_->forget_keys(association);
  if (reporter_.collectives != nullptr) reporter_.collectives->on_link_closed(association);
  if (!association.flow().has_open_links()) on_last_link_closed(held, association);
}

// What the links have brought comes first.
void Engine::on_handover(Held& held, Association& association, Bytes packets) {
  association.recovery().received.assign(packets.begin(), packets.end());
  Flow& flow = association.flow();
  if (!flow.has_open_links()) return on_last_link_closed(held, association);
  if (flow.phase() != Flow::Phase::kDown) flow.on_broken(flow.link(), Status::kConnectionReset);
}

void Engine::on_last_link_closed(Held& held, Association& association) {
  Bytes rest = association.recovery().received;
  while (const std::optional<Bytes> packet = take_first_packet(rest))
    take_packet(held, association, nullptr, *packet);
  association.relink();
}

void Engine::take_packet(Held& held, Association& from, const Link* link, Bytes packet) noexcept {
  const Status status = attempt([&] { on_packet(held, from, link, packet); });
  if (status != Status::kOk) from.flow().fail_and_drop_packets(status);
}

void Engine::on_packet(Held& held, Association& from, const Link* link, Bytes packet) {
  Flow& flow = from.flow();
  if (packet.size() < sizeof(Header)) return flow.reject("a short packet");
  const Header header = Header::of(packet);
  Bytes payload = packet.subspan(sizeof header);
  std::array<std::byte, Rts::kMostBytes>
      copy;  // it is parsed again later, and the peer might change the original
  if (link == nullptr && payload.size() > flow.limits().largest_payload())
    return flow.reject("a long packet");
  if (!flow.admit(link, header) || !(uses_buffers_ || payload.empty())) return;
  if (header.op == Op::kCancel) return matcher_->on_cancel(from, header.id);
  if (header.op == Op::kEager) {
    count_message(reporter_.counters.received_eager, payload.size());
  } else if (header.op == Op::kRts) {
    if (payload.size() > copy.size()) return flow.reject("a malformed RTS");
    payload = {copy.begin(), std::ranges::copy(payload, copy.begin()).out};
    const std::optional<Rts> rts = Rts::parse(payload);
    if (!rts) return flow.reject("a malformed RTS");
    if (rts->head != 0 && flow.stripes() != nullptr) flow.stripes()->paths().look_at_sides();
    if ((header.flags & Header::kCollective) != 0)
      return on_collective_message(from, header, payload);
  } else if (header.op == Op::kCollective) {
    return on_collective_message(from, header, payload);
  } else {
    return from.on_packet(held, header, payload);
  }
  if (takes_messages_) matcher_->on_message(held, from, header, payload);
}

void Engine::on_collective_message(Association& from, const Header& header, Bytes payload) {
  if (reporter_.collectives == nullptr)
    return from.flow().reject("a collective's message to an endpoint without FI_COLLECTIVE");
  reporter_.collectives->on_message(from, header, payload);
}

Engine::Engine(const EngineOptions& options, Regions& regions, Observed& observer)
    : own_progress_(options.lock),
      reporter_(options.caps),
      target_{regions, options.serves_atomics, options.counts_writes, options.devices},
      router_({scheduler_, reporter_, target_, options.order}, peers_, channels_,
              options.most_associations),
      observer_(observer) {}

void Engine::add_channel(std::unique_ptr<Channel> channel) {
  for (const int descriptor : channel->descriptors()) add_descriptor(descriptor);
  channels_.push_back(std::move(channel));
}

void Engine::start(Av& av, Matcher& matcher) noexcept {
  matcher_ = &matcher;
  peers_.start(av, matcher);
  reporter_.start(av);
}

void Engine::refuse_messages() noexcept {
  takes_messages_ = false;
  if (reporter_.collectives != nullptr) reporter_.collectives->stop();
}

void Engine::leave_buffers_alone() noexcept {
  if (reporter_.collectives != nullptr) reporter_.collectives->stop();
  uses_buffers_ = false;
  peers_.for_each_association([](Association& one) { one.leave_buffers_alone(); });
}

void Engine::progress() {
  const Polling polling(*this);
  progress_->with_lock([this](Held & held) __attribute__((always_inline)) { poll_once(held); });
}

bool Engine::poll(Held& held) { return poll_once(held); }

bool Engine::rearm_and_poll() {
  return progress_->with_lock([this](Held& held) {
    driver_.note();
    for (const auto& channel : channels_) channel->arm();
    int polls = 0;
    while (polls < kMostPollsWhenArming && poll(held)) ++polls;
    return polls != 0;
  });
}

// The fast path asks for nothing, so its counter has to show that it was used.
void Engine::request_tick() noexcept {
  const uint64_t sent = load_relaxed(reporter_.counters.sent_inline.messages);
  if (std::exchange(sent_at_tick_, sent) != sent || router_.upkeep().wants_ticks()) request(kTick);
}

void Engine::request(Request what) noexcept {
  requests_ |= what;
  wake();
}

void Engine::serve_requests(Held& held) {
  const uint8_t requests = requests_.exchange(0);
  if ((requests & kTick) != 0) router_.upkeep().on_tick();
  if (collective::Listener* collectives = reporter_.collectives) {
    if ((requests & kAdvance) != 0) collectives->advance(held);
    if ((requests & kTick) != 0) collectives->watch_members(held);
  }
  if ((requests & kListWaits) == 0) return;
  static_cast<void>(attempt([this] {
    WaitList waits;
    peers_.for_each_association([&](Association& association) { association.list_waits(waits); });
    matcher_->list_waits(waits);
    observer_.set_waits(waits.list());
  }));
}

}  // namespace weft::rdm
