#pragma once

#include "core/observed.hpp"
#include "core/progress.hpp"
#include "core/sinks.hpp"
#include "prov/rdm/collective/listener.hpp"
#include "prov/rdm/source.hpp"

namespace weft::rdm {

// Tells the application what has ended, through its CQs and counters, and keeps the statistics.
// It frees each operation that it reports.
class Reporter {
 public:
  explicit Reporter(uint64_t caps) noexcept
      : names_sources_((caps & FI_SOURCE) != 0),
        reports_unknown_sources_((caps & FI_SOURCE_ERR) != 0) {}

  void start(Av& av) noexcept { av_ = &av; }
  void report_transmits_to(const Sinks& sinks) noexcept { tx_ = sinks; }
  // `forced` is for the flags of shared receives, which were posted without knowing the endpoint.
  void report_receives_to(const Sinks& sinks, uint64_t forced) noexcept;

  const Sinks& tx() const noexcept { return tx_; }
  const Sinks& rx() const noexcept { return rx_; }
  // Whether receives have a CQ, and their entries need neither a source nor forced flags.
  bool has_simple_receives() const noexcept { return simple_receives_; }

  // Ends an operation, as its status says.
  void finish(Held& held, Context& operation) noexcept;
  void finish(Held& held, Context& operation, Status status) noexcept {
    operation.status = status;
    finish(held, operation);
  }
  // The same for one that may be a collective's transfer, which the application never hears of.
  // Small messages are spared that test.
  void finish_any(Held& held, Context& operation, Status status) noexcept {
    if ((operation.flags & FI_COLLECTIVE) == 0) return finish(held, operation, status);
    operation.status = status;
    operation.attachment.reset();
    collectives->on_transfer_ended(held, operation);
  }
  // The same, for a failure that a peer, a link or a device has caused.
  void fail(Held& held, Context& operation, Status status) noexcept {
    ++counters.errors;
    failed_injects += (operation.flags & FI_INJECT) != 0 ? 1 : 0;
    finish_any(held, operation, status);
  }
  // Ends a multi-receive buffer that is no longer posted, now or with its last part.
  void release(Held& held, Context& buffer) noexcept;
  // A peer's write, read or atomic is counted, and has an entry if it has CQ data.
  void report_remote(const Source& source, uint64_t flags, size_t size, uint64_t data,
                     Status status = Status::kOk) noexcept;

  // An error entry for messages that belong to no operation. `flags` has FI_SEND or FI_RECV.
  void report_loss(uint64_t flags, Status status) noexcept;

  fi_weft_counters counters{};
  uint64_t failed_injects = 0;
  uint64_t undelivered = 0;  // associations that have ended owing a peer that may be alive
  collective::Listener* collectives = nullptr;

 private:
  void finish_part(Held& held, Context& part, Detail detail) noexcept;
  Detail describe_source(const Source* source) const noexcept;

  Sinks tx_;
  Sinks rx_;
  bool simple_receives_ = false;
  bool names_sources_;
  bool reports_unknown_sources_;
  uint64_t forced_on_receives_ = 0;
  Av* av_ = nullptr;
};

}  // namespace weft::rdm
