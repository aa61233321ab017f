#include "prov/rdm/worker.hpp"

#include "util/backoff.hpp"

namespace weft::rdm {
namespace {

// A link that is working delivers within this time.
constexpr std::chrono::milliseconds kPatience{100};

EngineOptions engine_options(const Options& options, LockKind lock, const fi_info& info) noexcept {
  return {lock,
          info.caps,
          options.most_associations,
          options.serves_atomics,
          options.counts_writes,
          info.tx_attr->msg_order,
          options.devices};
}

}  // namespace

Worker::Worker(Transport& transport, uint16_t number, LockKind lock, const fi_info& info,
               Regions& regions)
    : engine_(engine_options(transport.options(), lock, info), regions, *this),
      own_receiver_(info.caps),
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

// False if the deadline passes before `holds` is true of every association.
template <class Predicate>
bool Worker::poll_until_all(const Deadline& deadline, Predicate holds) {
  return poll_until(deadline, [&] {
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

// The application has been told that its injects are done, so those stay.
void Worker::discard_sends() {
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
}

// A shared receive is not this endpoint's to discard, so one that fails is still reported.
void Worker::linger() {
  engine_.lock().with_lock([this](Held& /*held*/) {
    engine_.refuse_messages();
    if (receiver_ == &own_receiver_) engine_.reporter().report_receives_to({}, 0);
  });
  discard_sends();
  const Deadline end(transport_.options().linger);
  while (!poll_until_all(std::min(end, Deadline(kPatience)),
                         [](Association& one) { return one.drain(); })) {
    if (end.passed()) {
      Log().warn("closing drops sends that a peer has not taken: see FI_WEFT_LINGER");
      break;
    }
    engine_.lock().with_lock([this](Held& /*held*/) {
      engine_.peers().for_each_association([](Association& one) {
        if (!one.drain()) one.hand_over();
      });
    });
  }
  say_goodbye(std::min(end, Deadline(kPatience / 5)));
}

// It only saves each peer an attempt to reconnect, so it does not wait long.
void Worker::say_goodbye(const Deadline& deadline) {
  engine_.lock().with_lock([this](Held& /*held*/) {
    engine_.peers().for_each_association([](Association& one) {
      if (one.drain()) one.flow().send({{.op = Op::kBye}});
    });
  });
  poll_until_all(deadline, [](Association& one) { return one.drain(); });
}

// Nothing would keep another thread out of an engine that has no lock. The caller itself may be
// inside, if it exits from a signal handler.
void Worker::linger_at_exit() {
  Progress& lock = engine_.lock();
  const bool in_use =
      lock.is_noop()
          ? engine_.is_another_threads() || engine_.take_activity() == Engine::Activity::kUnderWay
          : !poll_until(Deadline(10 * kPatience), [&] { return lock.is_free(); });
  if (in_use) return Log().warn("exiting while an endpoint is in use: its last sends may be lost");
  lock.with_lock([this](Held& /*held*/) { engine_.leave_buffers_alone(); });
  linger();
}

void Worker::stop() {
  engine_.lock().with_lock([this](Held& held) {
    end_associations(held, [](const Association& /*any*/) { return true; });
    receiver_->leave(engine_);
    engine_.peers().clear();
    own_receiver_.matcher().discard_receives(held);
  });
}

// Only the end of its association keeps an operation that is under way off the application's
// memory. Any other association goes on delivering.
void Worker::stop_sending() {
  discard_sends();
  poll_until_all(Deadline(kPatience), [](Association& one) { return one.drain(); });
  const auto is_busy = [](Association& one) {
    return !one.transmits_done() || one.backlog().has_started_any();
  };
  poll_until_all(Deadline(transport_.options().linger),
                 [&](Association& one) { return !is_busy(one) || one.drain(); });
  engine_.lock().with_lock([&](Held& held) { end_associations(held, is_busy); });
}

void Worker::stop_receiving() {
  engine_.lock().with_lock(
      [this](Held& /*held*/) { engine_.reporter().report_receives_to({}, 0); });
  poll_until_all(Deadline(transport_.options().linger),
                 [](const Association& one) { return !one.is_receiving(); });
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
  transport_.describe_ports(number_, answer);
}

}  // namespace weft::rdm
