#pragma once

#include "prov/rdm/router.hpp"
#include "util/last_thread.hpp"

namespace weft::rdm {

// What an engine is opened with.
struct EngineOptions {
  LockKind lock;
  uint64_t caps;  // of the endpoint
  size_t most_associations;
  bool serves_atomics;
  bool counts_writes;
  uint64_t order;  // msg_order
  hmem::Memory* devices = nullptr;
};

// The progress loop of an RDM endpoint: it polls the channels, hands each event to the part that it
// concerns, and then flushes the associations that have work. All of it is under one Progress, its
// own unless the endpoint shares a context.
class alignas(kCacheLine) Engine final : public ProgressSource {
 public:
  // `observer` is given the lists that `weft stat` asks for.
  Engine(const EngineOptions& options, Regions& regions, Observed& observer);

  // These three come in this order, before any other call.
  void add_channel(std::unique_ptr<Channel> channel);
  void share(Progress& progress) noexcept { progress_ = &progress; }
  void start(Av& av, Matcher& matcher) noexcept;

  Progress& lock() noexcept { return *progress_; }
  Peers& peers() noexcept { return peers_; }
  Router& router() noexcept { return router_; }
  Reporter& reporter() noexcept { return reporter_; }

  // For peers' operations on device memory.
  void serve_by(hmem::Means means) noexcept { target_.means = means; }
  // Has peers' operations pass a gate. The regions are then of this device memory, if of any.
  void serve_behind(Gate& gate, hmem::Memory* devices) noexcept {
    target_.gate = &gate;
    target_.devices = devices;
  }

  void progress() override;
  // One turn of the loop. Returns whether there was anything.
  bool poll(Held& held);
  // Its second half alone.
  void flush(Held& held);
  bool has_work() noexcept { return !scheduler_.due().empty(); }
  // From now on, messages that arrive are dropped.
  void refuse_messages() noexcept;

  // For a process that is exiting: no packet may touch the application's memory any more.
  void leave_buffers_alone() noexcept;
  // Whether a thread other than the caller, and still alive, was the last to do the engine's work.
  bool is_another_threads() const noexcept { return driver_.is_another_live_thread(); }

  // The provider's thread calls these two. The next poll acts on them.
  void request_tick() noexcept;
  void request_waits() noexcept { request(kListWaits); }
  // Has the collectives advanced by this poll, or else by the next.
  void request_advance() noexcept { request(kAdvance); }

 private:
  enum Request : uint8_t { kTick = 1, kListWaits = 2, kAdvance = 4 };

  bool rearm_and_poll() override;
  bool poll_once(Held& held);
  bool poll_channels(Held& held);
  void dispatch_one(Held& held, Channel& channel, const Event& event);
  void dispatch(Held& held, Channel& channel, Events events);
  bool flush_and_poll_again(Held& held);
  void close_broken_links(Held& held, Association& association);
  static void on_side_event(Held& held, const Event& event) noexcept;
  void on_closed(Held& held, Association& association, Link& link);
  void on_handover(Held& held, Association& association, Bytes packets);
  void on_last_link_closed(Held& held, Association& association);
  void take_packet(Held& held, Association& from, const Link* link, Bytes packet) noexcept;
  void on_event(Held& held, Channel& channel, const Event& event);
  void on_packet(Held& held, Association& from, const Link* link, Bytes packet);
  void on_collective_message(Association& from, const Header& header, Bytes payload);
  void request(Request what) noexcept;
  void serve_requests(Held& held);

  Progress own_progress_;  // first, so that what its operations hold outlasts the channels
  Progress* progress_ = &own_progress_;
  Peers peers_;
  Reporter reporter_;
  Scheduler scheduler_{*this};
  Matcher* matcher_ = nullptr;
  bool takes_messages_ = true;
  bool uses_buffers_ = true;
  LastThread driver_;
  std::atomic<uint8_t> requests_{0};
  Channels channels_;
  Responder::Target target_;
  Router router_;
  Observed& observer_;
  uint64_t sent_at_tick_ = 0;  // the provider's thread's own
};

}  // namespace weft::rdm
