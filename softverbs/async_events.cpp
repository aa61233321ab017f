#include "softverbs/async_events.hpp"

#include <optional>
#include <set>

#include "softverbs/boundary.hpp"
#include "softverbs/device.hpp"
#include "softverbs/event_queue.hpp"
#include "softverbs/nics.hpp"
#include "softverbs/softverbs.hpp"
#include "util/backoff.hpp"

namespace weft::softverbs {
namespace {

using MaybeEvent = std::optional<ibv_async_event>;

struct AsyncEvents {
  const pid_t owner = getpid();
  AsyncEvents* inherited = nullptr;
  EventQueue<MaybeEvent> queue;
  std::mutex mutex;
  std::multiset<const void*> unacknowledged;
};

// Lasts as long as the context, which is as long as the process.
constinit std::atomic<AsyncEvents*> async_events{nullptr};

// Null until this process has opened the device. A forked child cannot use its parent's queue.
AsyncEvents* own_events() noexcept {
  AsyncEvents* events = async_events;
  return events != nullptr && events->owner == getpid() ? events : nullptr;
}

}  // namespace

ibv_context* open_device() noexcept {
  const int error = errno_of([] {
    if (own_events() != nullptr) return;
    auto events = std::make_unique<AsyncEvents>();
    // This lock serves as the mutex, since no child inherits it locked.
    const ForkLock lock;
    if (own_events() != nullptr) return;
    events->inherited = async_events;
    context_of(0)->async_fd = events->queue.fd();
    async_events = events.release();
  });
  return error == 0 ? context_of(0) : nullptr;
}

void raise_event(ibv_event_type type, void* element) noexcept {
  AsyncEvents* events = own_events();
  if (events == nullptr) return;
  ibv_async_event event{.event_type = type};
  event.element.qp = static_cast<ibv_qp*>(element);
  errno_of([&] { events->queue.push(event); });
}

// The element is a union, so the port's number reads as a pointer to no object.
void raise_port_event(ibv_event_type type) noexcept {
  ibv_async_event event{};
  event.element.port_num = 1;
  raise_event(type, event.element.qp);
}

void forget_events(const void* element) noexcept {
  AsyncEvents* events = own_events();
  if (events == nullptr) return;
  events->queue.withdraw([&](const MaybeEvent& event) { return event->element.qp == element; });
  poll_until(Deadline(), [&] {
    const std::lock_guard guard(events->mutex);
    return !events->unacknowledged.contains(element);
  });
}

int get_async_event(ibv_context* /*context*/, ibv_async_event* event) {
  if (open_device() == nullptr) return -1;
  AsyncEvents& events = *async_events;
  while (events.queue.wait()) {
    const MaybeEvent taken = events.queue.pop([&](const MaybeEvent& next) {
      const std::lock_guard guard(events.mutex);
      errno_of([&] { events.unacknowledged.insert(next->element.qp); });
    });
    if (!taken) continue;
    *event = *taken;
    return 0;
  }
  return -1;
}

void ack_async_event(ibv_async_event* event) noexcept {
  AsyncEvents* events = own_events();
  if (events == nullptr) return;
  const std::lock_guard guard(events->mutex);
  events->unacknowledged.extract(event->element.qp);
}

}  // namespace weft::softverbs
