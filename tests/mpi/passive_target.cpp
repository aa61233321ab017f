// What locks, flushes and requests promise inside a passive-target epoch.

#include <algorithm>

#include "tests/mpi/harness.hpp"
#include "tests/mpi/payload.hpp"
#include "tests/mpi/window.hpp"

namespace weft::mpi_test {
namespace {

constexpr size_t kSlot = Window::kMargin;

// Calls step(window, size) for each sample size, all inside one epoch.
void within_one_epoch(const Group& group, auto step) {
  const std::vector<size_t> sizes = sample_sizes(group);
  Window window(group, sizes.back() + 2 * Window::kMargin);
  window.epoch(Sync::kLockAll, [&] {
    for (const size_t size : sizes) step(window, size);
  });
}

// For after a flush. The neighbour's next put waits until this one has been checked.
void verify_flushed(const Group& group, Window& window, size_t size) {
  group.await_left();
  MPI_Win_sync(window.handle());
  window.verify({group.left(), kTag, size}, kSlot);
  group.await_right();
}

// A message sent after a flush, perhaps through another endpoint, cannot overtake the data.
void flush_delivers(const Group& group) {
  within_one_epoch(group, [&](Window& window, size_t size) {
    Payload payload({group.rank, kTag, size});
    window.put(payload.data(), size, group.right(), kSlot);
    MPI_Win_flush(group.right(), window.handle());
    verify_flushed(group, window, size);
  });
}

void flush_local_frees_buffers(const Group& group) {
  within_one_epoch(group, [&](Window& window, size_t size) {
    Payload payload({group.rank, kTag, size});
    window.put(payload.data(), size, group.right(), kSlot);
    MPI_Win_flush_local(group.right(), window.handle());
    std::fill_n(payload.data(), size, 0);
    MPI_Win_flush_all(window.handle());

    Inbox inbox(size);
    window.get(inbox.data(), size, group.right(), kSlot);
    MPI_Win_flush_local_all(window.handle());
    inbox.verify({group.rank, kTag, size});
  });
}

void request_put(const Group& group) {
  within_one_epoch(group, [&](Window& window, size_t size) {
    Payload payload({group.rank, kTag, size});
    Requests requests;
    MPI_Rput(payload.data(), payload.count(), MPI_BYTE, group.right(), kSlot, payload.count(),
             MPI_BYTE, window.handle(), requests.add());
    requests.wait();
    std::fill_n(payload.data(), size, 0);
    MPI_Win_flush(group.right(), window.handle());
    verify_flushed(group, window, size);
  });
}

// Each request reads a prefix of one message. They are checked before any flush.
void request_get(const Group& group) {
  const std::vector<size_t> sizes = sample_sizes(group);
  Window window(group, sizes.back());
  write_message({group.rank, kTag, sizes.back()}, window.data());
  window.epoch(Sync::kShared, [&] {
    std::vector<Inbox> inboxes(sizes.begin(), sizes.end());
    Requests requests;
    for (Inbox& inbox : inboxes) {
      MPI_Rget(inbox.data(), inbox.count(), MPI_BYTE, group.right(), 0, inbox.count(), MPI_BYTE,
               window.handle(), requests.add());
    }
    requests.wait();
    for (Inbox& inbox : inboxes) {
      verify_bytes({group.right(), kTag, sizes.back()}, inbox.data(), inbox.count());
      inbox.verify_untouched_after(inbox.count());
    }
  });
}

// Only the lock makes this increment atomic.
void exclusive_increments(const Group& group) {
  constexpr int kRounds = 40;
  Window window(group, sizeof(int64_t));
  window.store<int64_t>(0, 0);
  window.settle();
  for (int round = 0; round < kRounds; ++round) {
    for (const int target : {0, group.size - 1}) {
      int64_t value = -1;
      MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, window.handle());
      window.get(&value, sizeof value, target, 0);
      MPI_Win_flush(target, window.handle());
      ++value;
      window.put(&value, sizeof value, target, 0);
      MPI_Win_unlock(target, window.handle());
    }
  }
  window.settle();
  if (group.rank != 0 && group.rank != group.size - 1) return;
  check_equal(window.load<int64_t>(0), long{kRounds} * group.size, "the counter");
}

void write_in_halves(Window& window, size_t size, int writer) {
  const std::vector<uint8_t> record(size, static_cast<uint8_t>(writer));
  MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window.handle());
  window.put(record.data(), size / 2, 0, 0);
  MPI_Win_flush(0, window.handle());
  window.put(record.data(), size - size / 2, 0, size / 2);
  MPI_Win_unlock(0, window.handle());
}

void read_whole(Window& window, size_t size) {
  std::vector<uint8_t> record(size);
  record[0] = 1;  // so that reading nothing fails too
  MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window.handle());
  window.get(record.data(), size, 0, 0);
  MPI_Win_unlock(0, window.handle());
  check(record == std::vector<uint8_t>(size, record[0]), "a record from one writer");
}

void readers_and_writers(const Group& group) {
  const size_t size = group.clamp(20'000);
  Window window(group, size);
  window.settle();
  for (int round = 0; round < 60; ++round) {
    if ((round + group.rank) % 3 == 0) {
      write_in_halves(window, size, round * group.size + group.rank);
    } else {
      read_whole(window, size);
    }
  }
  window.settle();
}

// All hold rank 0's lock at once: if it were exclusive, they would never pass the barrier.
void shared_holders(const Group& group) {
  const Message message{0, kTag, group.clamp(1000)};
  Window window(group, message.size);
  if (group.rank == 0) write_message(message, window.data());
  window.settle();
  Inbox inbox(message.size);
  MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, window.handle());
  window.get(inbox.data(), message.size, 0, 0);
  MPI_Win_flush(0, window.handle());
  inbox.verify(message);
  MPI_Barrier(group.comm);
  MPI_Win_unlock(0, window.handle());
}

// Rank 0 is inside a send that ends only after rank 1 has accessed its window. Open MPI then polls
// the endpoint that carries messages, and not the one that carries windows.
void target_blocked_in_send(const Group& group) {
  constexpr int kAdds = 20;
  const Message message{0, kTag, group.clamp(kMiB)};
  Window window(group, sizeof(int64_t));
  window.store<int64_t>(0, 0);
  window.settle();
  if (group.rank == 0) {
    Payload payload(message);
    MPI_Ssend(payload.data(), payload.count(), MPI_BYTE, 1, kTag, group.comm);
  } else if (group.rank == 1) {
    MPI_Probe(0, kTag, group.comm, MPI_STATUS_IGNORE);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window.handle());
    for (int i = 0; i < kAdds; ++i) {
      check_equal(window.fetch_and_op<int64_t>(1, MPI_SUM, 0, 0), i, "the count so far");
    }
    MPI_Win_unlock(0, window.handle());
    receive_verified(message, group.comm);
  }
}

constexpr Case kPassiveTargetCases[] = {
    {"window/flush", flush_delivers},
    {"window/flush-local", flush_local_frees_buffers},
    {"window/request-put", request_put},
    {"window/request-get", request_get},
    {"window/exclusive-increments", exclusive_increments},
    {"window/readers-and-writers", readers_and_writers},
    {"window/shared-holders", shared_holders},
    {"window/target-blocked-in-send", target_blocked_in_send},
};

}  // namespace

Cases passive_target_cases() { return kPassiveTargetCases; }

}  // namespace weft::mpi_test
