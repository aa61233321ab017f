// Several threads of each rank inside MPI at once. There are no synchronous sends: Open MPI 4.1
// acknowledges one while it holds its progress lock, and spins for ever if that has to be retried.

#include <sched.h>

#include <atomic>
#include <thread>

#include "tests/mpi/harness.hpp"
#include "tests/mpi/payload.hpp"
#include "tests/mpi/window.hpp"

namespace weft::mpi_test {
namespace {

constexpr int kThreads = 4;

// Calls work(thread) on each thread, once all of them are running.
void in_parallel(auto work) {
  std::atomic<int> started = 0;
  std::vector<std::jthread> threads;
  threads.reserve(kThreads);
  for (int thread = 0; thread < kThreads; ++thread) {
    threads.emplace_back([&, thread] {
      for (++started; started < kThreads;) sched_yield();
      work(thread);
    });
  }
}

// Each thread streams windows of messages around the ring, under a tag of its own.
void streams(const Group& group) {
  constexpr int kMessages = 400;
  constexpr int kWindow = 40;
  in_parallel([&](int thread) {
    Batch batch(group.comm);
    for (int i = 0; i < kMessages; ++i) {
      batch.expect({group.left(), thread, mixed_size(group, i), i});
      batch.send({group.rank, thread, mixed_size(group, i), i}, group.right());
      if ((i + 1) % kWindow == 0) batch.finish();
    }
  });
}

// Half of the threads only send and half only receive, all with blocking calls.
void senders_and_receivers(const Group& group) {
  constexpr int kMessages = 150;
  in_parallel([&](int thread) {
    const int tag = thread / 2;
    for (int i = 0; i < kMessages; ++i) {
      const size_t size = mixed_size(group, i);
      if (thread % 2 == 0) {
        Payload({group.rank, tag, size, i}).send(group.right(), group.comm);
      } else {
        receive_verified({group.left(), tag, size, i}, group.comm);
      }
    }
  });
}

void threaded_all_pairs(const Group& group) {
  in_parallel([&](int thread) {
    Batch batch(group.comm);
    for (const size_t size : {size_t{40}, group.clamp(5000), group.clamp(70'000)}) {
      for (int peer = 0; peer < group.size; ++peer) {
        batch.send({group.rank, thread, size, peer}, peer);
        batch.expect({peer, thread, size, group.rank});
      }
    }
    batch.finish();
  });
}

// The threads compete for the same messages; each message must go to exactly one.
void competing_claims(const Group& group) {
  constexpr int kEach = 30;
  constexpr int kMessages = kEach * kThreads;
  Batch batch(group.comm);
  for (int tag = 0; tag < kMessages; ++tag) {
    batch.send({group.rank, tag, mixed_size(group, tag)}, group.right());
  }
  std::vector<std::atomic<int>> deliveries(kMessages);
  in_parallel([&](int) {
    for (int i = 0; i < kEach; ++i) {
      MPI_Message claim;
      MPI_Status status;
      MPI_Mprobe(group.left(), MPI_ANY_TAG, group.comm, &claim, &status);
      const Message message{group.left(), status.MPI_TAG, mixed_size(group, status.MPI_TAG)};
      ++deliveries.at(message.tag);
      Inbox inbox(message.size);
      MPI_Mrecv(inbox.data(), inbox.count(), MPI_BYTE, &claim, &status);
      inbox.verify(message, status);
    }
  });
  batch.finish();
  for (const auto& count : deliveries) check_equal(count, 1, "the deliveries of a message");
}

void collectives(const Group& group) {
  std::vector<MPI_Comm> comms(kThreads);
  for (MPI_Comm& comm : comms) MPI_Comm_dup(group.comm, &comm);
  in_parallel([&](int thread) {
    for (int round = 0; round < 10; ++round) {
      const int weight = 1 + thread + round * kThreads;
      const int term = (group.rank + 1) * weight;
      const int expected = group.size * (group.size + 1) / 2 * weight;
      int sum = 0;
      MPI_Allreduce(&term, &sum, 1, MPI_INT, MPI_SUM, comms[thread]);
      check_equal(sum, expected, "the sum");
    }
  });
  for (MPI_Comm& comm : comms) MPI_Comm_free(&comm);
}

// The threads share one epoch. Each has a slot of its own, and all add to one counter.
void shared_window(const Group& group) {
  constexpr int kRounds = 20;
  constexpr size_t kFirstSlot = sizeof(int64_t);
  const size_t size = group.clamp(10'000);
  Window window(group, kFirstSlot + kThreads * size);
  window.store<int64_t>(0, 0);
  window.epoch(Sync::kLockAll, [&] {
    in_parallel([&](int thread) {
      for (int round = 0; round < kRounds; ++round) {
        Payload payload({group.rank, thread, size, round});
        window.put(payload.data(), size, group.right(), kFirstSlot + thread * size);
        window.fetch_and_op<int64_t>(1, MPI_SUM, group.right(), 0);
      }
    });
  });
  check_equal(window.load<int64_t>(0), long{kThreads} * kRounds, "the counter");
  for (int thread = 0; thread < kThreads; ++thread) {
    verify_bytes({group.left(), thread, size, kRounds - 1},
                 window.data() + kFirstSlot + thread * size, size);
  }
}

constexpr Case kThreadedCases[] = {
    {"threads/all-pairs", threaded_all_pairs},
    {"threads/streams", streams},
    {"threads/senders-and-receivers", senders_and_receivers},
    {"threads/competing-claims", competing_claims},
    {"threads/collectives", collectives},
    {"window/threads", shared_window},
};

}  // namespace

Cases threaded_cases() { return kThreadedCases; }

}  // namespace weft::mpi_test
