#pragma once

#include <mutex>
#include <optional>
#include <set>
#include <thread>
#include <vector>

#include "prov/rdm/exit_hook.hpp"
#include "prov/verbs/api.hpp"
#include "prov/verbs/stat_socket.hpp"
#include "util/bytes.hpp"
#include "util/deadline.hpp"
#include "util/status.hpp"
#include "util/watchers.hpp"

namespace weft::verbs {

// A copy of an rdma_cm event, already acknowledged, so that its handler may destroy the id.
struct CmEvent {
  // The status of a rejection on InfiniBand and RoCE, where it is called an invalid service id.
  static constexpr int kNoListener = 8;

  // Why an event that is not the expected one ends the connection.
  Status cause() const noexcept;
  // Of a rejection without private data, which has come so many times in a row: whether the peer's
  // kernel has sent it because nobody listens.
  bool finds_no_listener(uint32_t times) const noexcept;
  // Whether the peer's process has sent it, on InfiniBand and RoCE.
  bool is_from_process() const noexcept { return status == 28; }
  // For an established connection. RoCE says UNREACHABLE whenever the peer's entry in the neighbour
  // table changes, even to none. A peer that is really gone shows in the queue pair.
  bool ends_connection() const noexcept {
    return type != RDMA_CM_EVENT_ESTABLISHED && type != RDMA_CM_EVENT_UNREACHABLE;
  }

  const Api& api;
  rdma_cm_id* id;  // of a request, the new id, which the handler owns
  rdma_cm_event_type type;
  int status;
  uint8_t responder_resources;
  uint8_t initiator_depth;
  uint32_t qp_number;       // the peer's, but not on iWARP
  Bytes data;               // untrusted, and possibly padded
  rdma_ud_param datagrams;  // in the UDP port space, where the peer is; its private data is gone
};

// Called on the connection thread, under its mutex. A handler may destroy itself.
class CmHandler {
 public:
  virtual void on_event(const CmEvent& event) = 0;
  virtual void on_timer() {}

 protected:
  ~CmHandler() = default;

 private:
  friend class CmService;
  Deadline timer_;
};

// The process's connection thread. It sleeps until rdma_cm has an event, so connections are made
// and accepted while the application computes. It never takes a Progress's lock, which may be the
// no-op: whatever it shares with an endpoint is under mutex() or atomic.
class CmService {
 public:
  CmService();
  ~CmService();

  // Guards every id and handler, and the calls below.
  std::mutex& mutex() noexcept { return mutex_; }

  StatSocket& stat() noexcept { return stat_; }
  Watchers& watchers() noexcept { return watchers_; }
  rdma_event_channel* channel(const Api& api);
  // A handler has one timer: this replaces any other.
  void start_timer(CmHandler& handler, const Deadline& when);
  void cancel_timer(CmHandler& handler) noexcept;

 private:
  struct Channel {
    const Api* api;
    Handle<rdma_event_channel, void> handle;
  };

  void run();
  int fire_timer();
  void dispatch(const Api& api, rdma_event_channel* channel);

  std::mutex mutex_;
  bool stopping_ = false;
  Signal wake_;
  std::vector<Channel> channels_;
  std::set<std::pair<Deadline, CmHandler*>> timers_;
  StatSocket stat_;
  Watchers watchers_;
  std::optional<rdm::ExitHook> report_at_exit_;
  std::thread thread_;
};

}  // namespace weft::verbs
