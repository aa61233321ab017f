// Reading an endpoint's CQ, and waiting for it. Any thread may take any operation's completion.

#include <sched.h>

#include <algorithm>

#include "endpoint.hpp"

namespace weft::python {
namespace {

constexpr int kPollsPerClockRead = 16;
// A signal interrupts a sleep only if it goes to the sleeping thread, and after the sleep began.
constexpr std::chrono::milliseconds kSignalCheck{100};

Operation& record(void* context, size_t size, uint64_t tag) noexcept {
  auto& operation = *static_cast<Operation*>(context);
  operation.size = size;
  operation.tag = tag;
  return operation;
}

}  // namespace

// Once it is done, another thread may retire it.
void Endpoint::Harvest::add(Operation& operation) {
  if (&operation != awaited) {
    others.push_back(operation.shared_from_this());
    any_large = any_large || operation.was_large();
  }
  operation.done.store(true, std::memory_order_release);
}

void Endpoint::read_cq(Harvest& found) {
  constexpr ssize_t kBatch = 16;
  fi_cq_tagged_entry entries[kBatch];
  fi_addr_t sources[kBatch];
  for (bool more = !closed(); more;) {
    const ssize_t count = fi_cq_readfrom(cq_.get(), entries, kBatch, sources);
    if (count == -FI_EAGAIN) return;
    count == -FI_EAVAIL ? read_error(found) : check(count, "fi_cq_readfrom");
    for (ssize_t i = 0; i < count; ++i) {
      Operation& operation = record(entries[i].op_context, entries[i].len, entries[i].tag);
      operation.source = sources[i];
      found.add(operation);
    }
    wake_sleepers();
    more = found.awaited == nullptr || !found.awaited->done;
  }
}

void Endpoint::read_error(Harvest& found) {
  fi_cq_err_entry entry{};
  check(fi_cq_readerr(cq_.get(), &entry, 0), "fi_cq_readerr");
  Operation& operation = record(entry.op_context, entry.len + entry.olen, entry.tag);
  operation.error = entry.err;
  if (entry.prov_errno != 0) {
    char text[128];
    operation.device_error =
        fi_cq_strerror(cq_.get(), entry.prov_errno, entry.err_data, text, sizeof text);
  }
  found.add(operation);
}

bool Endpoint::is_over(Harvest& found) {
  if (!found.awaited->settled()) read_cq(found);
  return found.awaited->settled() || closed();
}

bool Endpoint::may_sleep(const std::shared_ptr<Sleeper>& sleeper) {
  sleeper->silence();
  std::erase_if(sleepers_, [&](const auto& old) { return old.expired() || old.lock() == sleeper; });
  sleepers_.push_back(sleeper);
  fid* queue = &cq_->fid;
  const int status = fi_trywait(fabric_, &queue, 1);
  if (status != -FI_EAGAIN) check(status, "fi_trywait");
  return status == 0;
}

void Endpoint::wake_sleepers() noexcept {
  for (const auto& listed : sleepers_) {
    if (const auto sleeper = listed.lock()) sleeper->ring();
  }
  sleepers_.clear();
}

// Returns whether the wait is over. A long spin gives way, as the peer may be waiting for this CPU.
bool Endpoint::spin(Harvest& found, Deadline busy_until, Deadline deadline) {
  const Deadline short_end = Clock::now() + Flight::kSpin;
  const Deadline end = std::min(deadline, std::max(short_end, busy_until));
  for (;;) {
    for (int i = 0; i < kPollsPerClockRead; ++i) {
      const std::lock_guard lock(mutex_);
      if (is_over(found)) return true;
    }
    const Deadline now = Clock::now();
    if (now >= end) return false;
    if (now >= short_end) sched_yield();
  }
}

// The end of a large transfer calls for more spinning, and so ends this.
void Endpoint::sleep(Harvest& found, std::shared_ptr<Sleeper>& sleeper, Deadline deadline) {
  const Deadline end = std::min(deadline, Clock::now() + kSignalCheck);
  while (Clock::now() < end) {
    std::unique_lock lock(mutex_);
    if (is_over(found) || found.any_large) return;
    if (!sleeper) sleeper = std::make_shared<Sleeper>(wait_descriptor_);
    if (!may_sleep(sleeper)) continue;
    lock.unlock();
    if (!sleeper->sleep_until(end)) return;
  }
}

void Endpoint::harvest(bool brief, const Operation* awaited) {
  Harvest found{awaited};
  with_mutex(brief, [&] { read_cq(found); });
  retire(found);
}

// Reading the CQ can move the data of any operation in flight, so it is brief only for a small one
// that is alone. That spares a small send from giving up the GIL.
bool Endpoint::wait(Operation& operation, Deadline deadline) {
  const bool alone = in_flight_.operations().size() == 1;
  if (!operation.done && alone && operation.buffer.size() <= kBriefCopy) harvest(true, &operation);
  std::shared_ptr<Sleeper> sleeper;
  for (bool first = true; !operation.settled() && !closed(); first = false) {
    if (!first && PyErr_CheckSignals() != 0) throw py::error_already_set();
    if (!first && Clock::now() >= deadline) return false;
    const Deadline busy_until = in_flight_.busy_until();
    const bool spins = first || Clock::now() < busy_until;
    Harvest found{&operation};
    {
      const WithoutGil released;
      if (!spins || !spin(found, busy_until, deadline)) sleep(found, sleeper, deadline);
    }
    retire(found);
  }
  if (operation.done) retire(operation);
  if (!operation.done) require_open();
  if (operation.abandoned) fail_as_closed("request");
  return true;
}

// Whether fi_cancel found the receive shows in its completion.
void Endpoint::cancel(Operation& operation) {
  if (closed()) return;
  Harvest found;
  if (!operation.done) {
    with_mutex(false, [&] {
      if (!closed() && operation.kind == Operation::Kind::kRecv) {
        fi_cancel(&endpoint_->fid, &operation);
      }
      read_cq(found);
      wake_sleepers();
    });
  }
  retire(found);
  if (operation.done) retire(operation);
}

std::shared_ptr<Sleeper> Endpoint::make_sleeper() {
  require_open();
  return std::make_shared<Sleeper>(wait_descriptor_);
}

bool Endpoint::arm(const std::shared_ptr<Sleeper>& sleeper) {
  if (closed()) return true;
  Harvest found;
  const bool idle = with_mutex(false, [&] {
    read_cq(found);
    return closed() || may_sleep(sleeper);
  });
  retire(found);
  return idle;
}

}  // namespace weft::python
