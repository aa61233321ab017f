#include "prov/verbs/cm_service.hpp"

#include <fcntl.h>
#include <poll.h>

#include <array>

#include "core/job_report.hpp"
#include "core/log.hpp"
#include "util/backoff.hpp"
#include "util/thread.hpp"

namespace weft::verbs {

Status CmEvent::cause() const noexcept {
  switch (type) {
    case RDMA_CM_EVENT_REJECTED: return Status::kConnectionRefused;
    case RDMA_CM_EVENT_DISCONNECTED: return Status::kConnectionReset;
    case RDMA_CM_EVENT_DEVICE_REMOVAL: return Status::kNoDevice;
    case RDMA_CM_EVENT_ADDR_ERROR:
    case RDMA_CM_EVENT_ROUTE_ERROR:
    case RDMA_CM_EVENT_UNREACHABLE: return Status::kHostUnreachable;
    default: return status < 0 ? from_errno(status) : Status::kConnectionAborted;
  }
}

// iWARP drivers differ in their errno, and give the same ones when a listener is only busy. Most
// say ECONNRESET for a closed port.
bool CmEvent::finds_no_listener(uint32_t times) const noexcept {
  return status == kNoListener || (status == -ECONNRESET && times >= 2) ||
         (status == -ECONNREFUSED && times >= 6);
}

// The exiting thread may hold the mutex itself, if it is in a signal handler.
CmService::CmService() {
  if (job_report::is_wanted()) {
    report_at_exit_.emplace([this] {
      std::unique_lock guard(mutex_, std::defer_lock);
      if (poll_until(Deadline(std::chrono::seconds(1)), [&] { return guard.try_lock(); }))
        stat_.report_all();
    });
  }
  thread_ = start_service_thread("weft-cm", [this] { run(); });
}

CmService::~CmService() {
  report_at_exit_.reset();
  {
    const std::lock_guard guard(mutex_);
    stopping_ = true;
  }
  wake_.raise();
  thread_.join();
}

rdma_event_channel* CmService::channel(const Api& api) {
  for (const Channel& open : channels_) {
    if (open.api == &api) return open.handle.get();
  }
  auto handle =
      own(api.create_event_channel(), api.destroy_event_channel, "rdma_create_event_channel");
  if (fcntl(handle->fd, F_SETFL, O_NONBLOCK) != 0) throw_errno(errno, "fcntl");
  channels_.push_back({&api, std::move(handle)});
  wake_.raise();
  return channels_.back().handle.get();
}

void CmService::start_timer(CmHandler& handler, const Deadline& when) {
  cancel_timer(handler);
  handler.timer_ = when;
  const auto added = timers_.emplace(handler.timer_, &handler).first;
  if (added == timers_.begin()) wake_.raise();
}

void CmService::cancel_timer(CmHandler& handler) noexcept {
  timers_.erase({handler.timer_, &handler});
}

// One event from each channel for each turn at the mutex, so that a flood starves nobody.
void CmService::run() {
  for (std::unique_lock guard(mutex_); !stopping_;) {
    const int timeout = fire_timer();
    std::array<pollfd, 5> sources{pollfd{wake_.fd(), POLLIN}, pollfd{stat_.fd(), POLLIN},
                                  pollfd{watchers_.fd(), POLLIN}};
    const size_t count = channels_.size();
    for (size_t i = 0; i < count; ++i) sources[i + 3] = {channels_[i].handle->fd, POLLIN};
    guard.unlock();
    poll(sources.data(), count + 3, timeout);
    guard.lock();
    if (sources[0].revents != 0) wake_.clear();
    if (sources[1].revents != 0) static_cast<void>(attempt([this] { stat_.answer(); }));
    if (sources[2].revents != 0) watchers_.dispatch();
    for (size_t i = 0; i < count; ++i) {
      if (sources[i + 3].revents != 0) dispatch(*channels_[i].api, channels_[i].handle.get());
    }
  }
}

// Returns how long to sleep.
int CmService::fire_timer() {
  if (timers_.empty()) return -1;
  const int left = timers_.begin()->first.remaining_milliseconds();
  if (left != 0) return left;
  CmHandler* handler = timers_.extract(timers_.begin()).value().second;
  static_cast<void>(attempt([handler] { handler->on_timer(); }));
  return 0;
}

void CmService::dispatch(const Api& api, rdma_event_channel* channel) {
  rdma_cm_event* raw = nullptr;
  if (api.get_cm_event(channel, &raw) != 0) return;
  const rdma_conn_param& param = raw->param.conn;
  std::array<std::byte, UINT8_MAX> data{};
  const size_t size = param.private_data != nullptr ? param.private_data_len : 0;
  copy_bytes(data.data(), param.private_data, size);
  const CmEvent event{api,
                      raw->id,
                      raw->event,
                      raw->status,
                      param.responder_resources,
                      param.initiator_depth,
                      param.qp_num,
                      {data.data(), size},
                      raw->param.ud};
  const bool request = event.type == RDMA_CM_EVENT_CONNECT_REQUEST;
  auto* handler = static_cast<CmHandler*>((request ? raw->listen_id : raw->id)->context);
  api.ack_cm_event(raw);
  if (event.type == RDMA_CM_EVENT_TIMEWAIT_EXIT || event.type == RDMA_CM_EVENT_ADDR_CHANGE) return;
  static_cast<void>(attempt([&] { handler->on_event(event); }));
}

}  // namespace weft::verbs
