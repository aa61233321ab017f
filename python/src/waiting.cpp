// Reading an endpoint's CQ, and waiting for it. Any thread may take any operation's completion.

#include <sched.h>

#include <algorithm>

#include "endpoint.hpp"

namespace weft::python {
namespace {

constexpr int kPollsPerClockRead = 16;

bool has_reached(const Operation& operation, Goal goal) noexcept {
  if (operation.done || (operation.abandoned && goal != Goal::kEnd)) return true;
  if (goal == Goal::kLeftQueue) return operation.stage >= Operation::Stage::kPosted;
  return goal == Goal::kReady && operation.ready();
}

template <class Entry>
Completion completion_of(const Entry& entry) {
  return {.size = entry.len,
          .kept = entry.len,
          .tag = entry.tag,
          .sequence = (entry.flags & FI_REMOTE_CQ_DATA) != 0 ? entry.data : 0};
}

}  // namespace

// Once it is done, another thread may retire it.
void Endpoint::Harvest::add(Operation& operation) {
  if (&operation != awaited) others.push_back(operation.shared_from_this());
  operation.done.store(true, std::memory_order_release);
}

// A loss of finished sends names no peer, and no wait is to blame. So close() reports it.
void Endpoint::record_unasked(uint64_t flags, Completion&& completion) {
  if ((flags & FI_REMOTE_WRITE) != 0) return matcher_->add_notice(std::move(completion));
  if ((flags & FI_RECV) != 0) return matcher_->add_lost_message(std::move(completion));
  delivered_ = false;
}

void Endpoint::record(Harvest& found, void* context, uint64_t flags, Completion&& completion) {
  if (context == nullptr) return record_unasked(flags, std::move(completion));
  auto& operation = *static_cast<Operation*>(context);
  if (operation.kind == Operation::Kind::kPing)
    return heartbeat_.complete(operation, completion.error, *matcher_);
  const size_t size = operation.is_receive() ? completion.size : operation.size;
  if (&operation != found.awaited && size > kBriefCopy) found.any_large = true;
  if (!operation.is_receive()) {
    if (operation.result.error == 0)
      static_cast<Completion&>(operation.result) = std::move(completion);
    if (--operation.parts == 0) found.add(operation);
  } else if (matcher_->complete(operation, std::move(completion))) {
    found.add(operation);
  }
}

// Stops early when the awaited operation has its result.
void Endpoint::drain_cq(Harvest& found) {
  constexpr ssize_t kBatch = 16;
  fi_cq_tagged_entry entries[kBatch];
  fi_addr_t sources[kBatch];
  for (bool more = true; more;) {
    const ssize_t count = fi_cq_readfrom(cq_.get(), entries, kBatch, sources);
    if (count == -FI_EAGAIN) return;
    count == -FI_EAVAIL ? read_error(found) : check(count, "fi_cq_readfrom");
    for (ssize_t i = 0; i < count; ++i) {
      Completion completion = completion_of(entries[i]);
      completion.source = sources[i];
      record(found, entries[i].op_context, entries[i].flags, std::move(completion));
    }
    wake_sleepers();
    more = found.awaited == nullptr || !found.awaited->ready() || !matcher_->settled();
  }
}

// With FI_SOURCE_ERR, a stranger's message comes as an error entry that holds its address.
void Endpoint::read_error(Harvest& found) {
  fi_cq_err_entry entry{};
  check(fi_cq_readerr(cq_.get(), &entry, 0), "fi_cq_readerr");
  Completion completion = completion_of(entry);
  completion.size += entry.olen;
  if ((entry.flags & (FI_RECV | FI_REMOTE_WRITE)) != 0 && entry.err == FI_EADDRNOTAVAIL) {
    completion.stranger.assign(static_cast<const char*>(entry.err_data), entry.err_data_size);
  } else {
    completion.error = entry.err;
  }
  if (entry.prov_errno != 0) {
    char text[128];
    completion.device_error =
        fi_cq_strerror(cq_.get(), entry.prov_errno, entry.err_data, text, sizeof text);
  }
  record(found, entry.op_context, entry.flags, std::move(completion));
}

void Endpoint::read_cq(Harvest& found) {
  if (closed()) return;
  drain_cq(found);
  while (!matcher_->settled() && matcher_->rematch()) {
    wake_sleepers();
    drain_cq(found);
  }
}

bool Endpoint::is_over(Harvest& found) {
  Operation& awaited = *found.awaited;
  if (has_reached(awaited, found.goal) || closed()) return true;
  if (!awaited.ready() || !matcher_->settled()) read_cq(found);
  if (found.goal == Goal::kResult && !awaited.done && matcher_->collect(awaited))
    found.add(awaited);
  return has_reached(awaited, found.goal);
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

void Endpoint::check_peers() {
  if (!closed()) heartbeat_.beat(*endpoint_, *matcher_);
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

void Endpoint::harvest() {
  Harvest found;
  with_mutex(false, [&] {
    check_peers();
    read_cq(found);
  });
  retire(found);
}

// Reading the CQ can move the data of any operation in flight, so it is brief only for a small one
// that is alone. That spares a small send from giving up the GIL.
bool Endpoint::wait(Operation& operation, Goal goal, Deadline deadline) {
  const bool alone = in_flight_.operations().size() == 1;
  if (alone && operation.size <= kBriefCopy && !has_reached(operation, goal)) {
    Harvest found{&operation, goal};
    with_mutex(true, [&] { is_over(found); });
    retire(found);
  }
  std::shared_ptr<Sleeper> sleeper;
  for (bool first = true; !has_reached(operation, goal) && !closed(); first = false) {
    if (!first && (PyErr_CheckSignals() != 0 || Clock::now() >= deadline)) {
      wait_ended_early_ = true;
      if (PyErr_Occurred() != nullptr) throw py::error_already_set();
      return false;
    }
    const Deadline busy_until = in_flight_.busy_until();
    const bool spins = first || Clock::now() < busy_until;
    Harvest found{&operation, goal};
    {
      const WithoutGil released;
      if (heartbeat_.is_due()) {
        const std::lock_guard lock(mutex_);
        check_peers();
      }
      if (!spins || !spin(found, busy_until, deadline)) sleep(found, sleeper, deadline);
    }
    retire(found);
  }
  if (operation.done && !operation.is_receive()) retire(operation);  // take() retires a receive
  if (goal == Goal::kEnd || goal == Goal::kReady) return true;  // their callers look at closed()
  if (!operation.done) require_open();
  if (operation.abandoned) fail_as_closed("request");
  return true;
}

void Endpoint::expire(Operation& receive) {
  with_mutex(false, [&] {
    if (!closed() && matcher_->expire(receive)) receive.done = true;
    wake_sleepers();
  });
  wait(receive, Goal::kResult, kNever);
}

// This leaves rematching to the next call, so that withdrawing many receives takes linear time.
void Endpoint::abandon(Operation& operation, bool withdraw) {
  if (operation.abandoned.exchange(true) || closed() || !operation.place) return;
  Harvest found;
  with_mutex(false, [&] {
    if (closed()) return;
    if (withdraw && matcher_->withdraw(operation)) found.add(operation);
    drain_cq(found);
    wake_sleepers();
  });
  retire(found);
  if (withdraw) wait(operation, Goal::kEnd, kNever);
  if (operation.done && !closed()) retire(operation);
}

std::shared_ptr<Sleeper> Endpoint::make_sleeper() {
  require_open();
  return std::make_shared<Sleeper>(wait_descriptor_);
}

bool Endpoint::arm(const std::shared_ptr<Sleeper>& sleeper) {
  if (closed()) return true;
  wait_ended_early_ = true;
  Harvest found;
  const bool idle = with_mutex(false, [&] {
    check_peers();
    read_cq(found);
    return closed() || may_sleep(sleeper);
  });
  retire(found);
  return idle;
}

}  // namespace weft::python
