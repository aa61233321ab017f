#pragma once

#include "prov/rdm/receiver.hpp"
#include "prov/rdm/transport.hpp"

namespace weft::rdm {

// An engine and its receiver, from start to stop. An endpoint has one worker, and a scalable
// endpoint has one for each number, which the transmit and the receive context of that number
// share.
class Worker final : public Transport::Client {
 public:
  Worker(Transport& transport, uint16_t number, LockKind lock, const fi_info& info,
         Regions& regions);

  Engine& engine() noexcept { return engine_; }
  Receiver& own_receiver() noexcept { return own_receiver_; }
  // The one that its messages go to.
  Receiver& receiver() noexcept { return *receiver_; }

  // Sharing comes before start(). `receiver` may be null.
  void share(Progress& progress, Receiver* receiver) noexcept;
  void start(Av& av);
  void report_transmits_to(Held& held, const Sinks& sinks) noexcept;

  // These discard operations, but first give what has been sent some time to arrive. An endpoint
  // lingers and then stops. A context of a scalable endpoint stops its own direction.
  void linger();
  void stop();
  void stop_sending();
  void stop_receiving();
  // In place of linger(), for a process that exits with the endpoint open.
  void linger_at_exit();
  // A number that grows when injects or completed sends may have missed a peer that is alive.
  uint64_t undelivered() {
    return engine_.lock().with_lock(
        [this](Held& /*held*/) { return engine_.reporter().undelivered; });
  }

  // Any thread may call these two.
  fi_weft_counters counters() noexcept;
  void tick() noexcept override { engine_.request_tick(); }

 private:
  void fill_in(stat_wire::Answer& answer) override;
  void ask_for_waits() noexcept override { engine_.request_waits(); }

  void discard_sends();
  void say_goodbye(const Deadline& deadline);
  template <class Predicate>
  bool poll_until_all(const Deadline& deadline, Predicate holds);
  template <class Predicate>
  void end_associations(Held& held, Predicate doomed);

  Engine engine_;
  Receiver own_receiver_;
  Receiver* receiver_ = &own_receiver_;
  Transport& transport_;
  uint16_t number_;
};

}  // namespace weft::rdm
