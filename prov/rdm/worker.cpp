#include "prov/rdm/worker.hpp"

#include "util/backoff.hpp"

namespace weft::rdm {
namespace {

EngineOptions engine_options(const Options& options, LockKind lock, uint64_t caps) noexcept {
  return {lock, caps, options.most_associations, options.serves_atomics, options.counts_writes};
}

}  // namespace

Worker::Worker(Transport& transport, uint16_t number, LockKind lock, uint64_t caps,
               Regions& regions)
    : engine_(engine_options(transport.options(), lock, caps), regions, *this),
      own_receiver_(caps),
      transport_(transport),
      number_(number) {
  for (auto& channel : transport.open_channels(engine_)) engine_.add_channel(std::move(channel));
}

void Worker::share(Progress& progress, Receiver* receiver) noexcept {
  engine_.share(progress);
  if (receiver != nullptr) receiver_ = receiver;
}

void Worker::start(Av& av) {
  engine_.lock().with_lock([&](Held& /*held*/) {
    receiver_->join(engine_, av);
    receiver_->matcher().set_cap(transport_.options().unexpected_megabytes);
  });
}

void Worker::report_transmits_to(Held& /*held*/, const Sinks& sinks) noexcept {
  engine_.reporter().report_transmits_to(sinks);
  engine_.peers().allow_sends(true);
}

// False if the time to linger is over before `holds` is true of every association.
template <class Predicate>
bool Worker::poll_until_all(Predicate holds) {
  return poll_until(Deadline(transport_.options().linger), [&] {
    return engine_.lock().with_lock([&](Held& held) {
      engine_.poll(held);
      bool all = true;
      engine_.peers().for_each_association([&](Association& one) { all = holds(one) && all; });
      return all;
    });
  });
}

// Ending one polls, which may bring others.
template <class Predicate>
void Worker::end_associations(Held& held, Predicate doomed) {
  for (bool any = true; std::exchange(any, false); engine_.flush(held)) {
    engine_.peers().for_each_association([&](Association& association) {
      if (!doomed(association)) return;
      association.flow().fail(Status::kCanceled);
      any = true;
    });
  }
}

// The application has been told that its injects, and most sends, are done.
void Worker::drain_sends() {
  engine_.lock().with_lock([this](Held& held) {
    engine_.reporter().report_transmits_to({});
    engine_.peers().allow_sends(false);
    engine_.peers().for_each_association([&](Association& association) {
      for (Context& queued : association.backlog().all()) {
        if ((queued.flags & FI_INJECT) == 0 && !has_started(queued))
          engine_.reporter().finish(held, association.backlog().remove(queued));
      }
    });
  });
  if (!poll_until_all([](Association& association) { return association.drain(); }))
    Log().warn("closing drops sends that a peer has not taken: see FI_WEFT_LINGER");
}

// A shared receive is not this endpoint's to discard, so one that fails is still reported.
void Worker::linger() {
  engine_.lock().with_lock([this](Held& /*held*/) {
    engine_.refuse_messages();
    if (receiver_ == &own_receiver_) engine_.reporter().report_receives_to({}, 0);
  });
  drain_sends();
}

void Worker::stop() {
  engine_.lock().with_lock([this](Held& held) {
    end_associations(held, [](const Association& /*any*/) { return true; });
    receiver_->leave(engine_);
    engine_.peers().clear();
    own_receiver_.matcher().discard_receives(held);
  });
}

// Only the end of its link keeps an operation that is under way off the application's memory.
void Worker::stop_sending() {
  drain_sends();
  engine_.lock().with_lock([this](Held& held) {
    end_associations(
        held, [](Association& one) { return !one.transmits_done() || !one.backlog().empty(); });
  });
}

void Worker::stop_receiving() {
  engine_.lock().with_lock(
      [this](Held& /*held*/) { engine_.reporter().report_receives_to({}, 0); });
  poll_until_all([](const Association& one) { return !one.is_receiving(); });
  engine_.lock().with_lock([this](Held& held) {
    end_associations(held, [](const Association& one) { return one.is_receiving(); });
    own_receiver_.matcher().discard_receives(held);
  });
}

fi_weft_counters Worker::counters() noexcept {
  fi_weft_counters counters = load_relaxed(engine_.reporter().counters);
  receiver_->matcher().add_statistics(counters);
  transport_.add_statistics(counters);
  return counters;
}

void Worker::fill_in(stat_wire::Answer& answer) {
  answer.type = stat_wire::name_of("RDM");
  answer.device = stat_wire::name_of(transport_.devices());
  answer.address = stat_wire::name_of(PeerName{transport_.name(), number_}.text());
  answer.counters = counters();
}

}  // namespace weft::rdm
