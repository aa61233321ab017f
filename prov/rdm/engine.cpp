#include "prov/rdm/engine.hpp"

namespace weft::rdm {
namespace {

Association& association_of(const Event& event) noexcept {
  return *static_cast<Association*>(event.link->user);
}

}  // namespace

[[gnu::always_inline]] inline bool Engine::poll_once(Held& held) {
  bool any = poll_channels(held);
  if (requests_.load(std::memory_order_relaxed) != 0) [[unlikely]] {
    serve_requests();
    any = true;
  }
  if (has_work()) any = flush_and_poll_again(held) || any;
  return any;
}

[[gnu::always_inline]] inline bool Engine::poll_channels(Held& held) {
  bool any = false;
  for (const auto& channel : channels_) {
    const Events events = channel->poll();
    if (events.count == 0 && !events.more) continue;
    dispatch(held, *channel, events);
    any = true;
  }
  return any;
}

[[gnu::noinline]] void Engine::dispatch(Held& held, Channel& channel, Events events) {
  const bool fast = takes_messages_ && reporter_.has_simple_receives();
  for (;; events = channel.poll()) {
    for (const Event& event : events) {
      if (event.kind != Event::Kind::kPacket || !fast ||
          !matcher_->deliver_at_once(held, association_of(event), reporter_, event.packet)) {
        on_event(held, channel, event);
      }
    }
    if (events.count != 0) channel.release();
    if (!events.more) return;
  }
}

void Engine::flush(Held& held) {
  if (peers_.batching() != nullptr) peers_.set_batching(nullptr);
  for (Scheduler::Task& task : scheduler_.due()) {
    auto& association = static_cast<Association&>(task);
    const bool done = association.flush(held);
    if (association.has_ended()) {
      end(held, association);
      continue;
    }
    if (done) scheduler_.due().remove(task);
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

// The link still has packets and operations to give. Those may schedule other associations, which
// the flush under way can miss.
void Engine::end(Held& held, Association& association) {
  if (association.flow().has_link()) {
    association.flow().link().close();
    poll_channels(held);
    WEFT_ASSERT(!association.flow().has_link(), "a channel did not finish closing a link");
  }
  scheduler_.due().remove(association);
  router_.remove(held, association);
  wake();
}

[[gnu::noinline]] void Engine::on_event(Held& held, Channel& channel, const Event& event) {
  switch (event.kind) {
    case Event::Kind::kPacket: {
      Association& from = association_of(event);
      const Status status = attempt([&] { on_packet(held, from, event.packet); });
      if (status != Status::kOk) from.flow().fail_and_drop_packets(status);
      return;
    }
    case Event::Kind::kCompleted: return association_of(event).on_completed(held);
    case Event::Kind::kBroken: return association_of(event).flow().fail(event.status);
    case Event::Kind::kClosed: return association_of(event).flow().detach();
    case Event::Kind::kConnected: return router_.on_connected(held, channel, event);
    case Event::Kind::kUnreachable: return router_.on_unreachable(channel, event);
  }
}

// What arrived before a link broke still counts.
void Engine::on_packet(Held& held, Association& from, Bytes packet) {
  Flow& flow = from.flow();
  Header header;
  if (flow.drops_packets()) return;
  if (packet.size() < sizeof header) return flow.reject("a short packet");
  std::memcpy(&header, packet.data(), sizeof header);
  if (!flow.is_owed(header.credits)) return flow.reject("too many credits");
  flow.count_arrival(header.op, header.credits);
  const Bytes payload = packet.subspan(sizeof header);
  if (header.op == Op::kCancel) return matcher_->on_cancel(from, header.id);
  if (header.op == Op::kEager) {
    count_message(reporter_.counters.received_eager, payload.size());
  } else if (header.op == Op::kRts) {
    const std::optional<Rts> rts = Rts::parse(payload);
    if (!rts) return flow.reject("a malformed RTS");
    count_message(reporter_.counters.received_rendezvous, rts->length);
  } else {
    return from.on_packet(held, header, payload);
  }
  if (takes_messages_) matcher_->on_message(held, from, header, payload);
}

Engine::Engine(const EngineOptions& options, Regions& regions, Observed& observer)
    : own_progress_(options.lock),
      reporter_(options.caps),
      target_{regions, options.serves_atomics, options.counts_writes},
      router_({scheduler_, reporter_, target_}, peers_, channels_, options.most_associations),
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

void Engine::progress() {
  const Polling polling(*this);
  progress_->with_lock([this](Held & held) __attribute__((always_inline)) { poll_once(held); });
}

bool Engine::poll(Held& held) { return poll_once(held); }

bool Engine::rearm_and_poll() {
  return progress_->with_lock([this](Held& held) {
    for (const auto& channel : channels_) channel->arm();
    int polls = 0;
    while (polls < kMostPollsWhenArming && poll(held)) ++polls;
    return polls != 0;
  });
}

void Engine::request_tick() noexcept {
  if (router_.upkeep().wants_ticks()) request(kTick);
}

void Engine::request(Request what) noexcept {
  requests_ |= what;
  wake();
}

void Engine::serve_requests() {
  const uint8_t requests = requests_.exchange(0);
  if ((requests & kTick) != 0) router_.upkeep().on_tick();
  if ((requests & kListWaits) == 0) return;
  static_cast<void>(attempt([this] {
    WaitList waits;
    peers_.for_each_association([&](Association& association) { association.list_waits(waits); });
    matcher_->list_waits(waits);
    observer_.set_waits(waits.list());
  }));
}

}  // namespace weft::rdm
