// Every send mode, across the sizes at which a transport changes protocol.

#include <array>

#include "tests/mpi/harness.hpp"
#include "tests/mpi/payload.hpp"

namespace weft::mpi_test {
namespace {

void blocking(const Group& group) {
  for (const size_t size : every_size(group.max_size)) {
    Payload payload({group.rank, kTag, size});
    group.take_turns([&] { payload.send(group.right(), group.comm); },
                     [&] {
                       receive_verified({group.left(), kTag, size}, group.comm);
                     });
  }
}

// Small blocking sends are the ones that Open MPI injects. A long run exhausts any send window.
void blocking_stream(const Group& group) {
  constexpr int kMessages = 3000;
  const auto message = [&](int source, int i) {
    return Message{source, kTag, group.clamp(i % 64), i};
  };
  const auto send = [&] {
    for (int i = 0; i < kMessages; ++i) {
      Payload(message(group.rank, i)).send(group.right(), group.comm);
    }
  };
  const auto receive = [&] {
    for (int i = 0; i < kMessages; ++i) receive_verified(message(group.left(), i), group.comm);
  };
  group.take_turns(send, receive);
}

std::vector<size_t> concurrent_sizes(const Group& group) { return every_size(group.clamp(kMiB)); }

void nonblocking_expected(const Group& group) {
  Batch batch(group.comm);
  for (const size_t size : concurrent_sizes(group)) batch.expect({group.left(), kTag, size});
  group.await_right();
  for (const size_t size : concurrent_sizes(group)) {
    batch.send({group.rank, kTag, size}, group.right());
  }
  batch.finish();
}

void nonblocking_unexpected(const Group& group) {
  std::vector<size_t> sizes = concurrent_sizes(group);
  sizes.push_back(group.max_size);
  Batch batch(group.comm);
  for (const size_t size : sizes) batch.send({group.rank, kTag, size}, group.right());
  group.await_left();
  for (const size_t size : sizes) batch.expect({group.left(), kTag, size});
  batch.finish();
}

void all_pairs(const Group& group) {
  for (const size_t size : sample_sizes(group)) {
    Batch batch(group.comm);
    for (int peer = 0; peer < group.size; ++peer) {
      batch.send({group.rank, kTag, size, peer}, peer);
      batch.expect({peer, kTag, size, group.rank});
    }
    batch.finish();
  }
}

void roomy_buffer(const Group& group) {
  for (const size_t size : sample_sizes(group)) {
    Payload payload({group.rank, kTag, size});
    Inbox inbox(size + 20 * kKiB);
    MPI_Status status;
    MPI_Sendrecv(payload.data(), payload.count(), MPI_BYTE, group.right(), kTag, inbox.data(),
                 inbox.count(), MPI_BYTE, group.left(), kTag, group.comm, &status);
    inbox.verify({group.left(), kTag, size}, status);
  }
}

void to_self(const Group& group) {
  for (const size_t size : every_size(group.clamp(256 * kKiB))) {
    const Message expected{group.rank, kTag, size, 0};
    const Message unexpected{group.rank, kTag, size, 1};
    Batch batch(group.comm);
    batch.expect(expected);
    Payload(expected).send(group.rank, group.comm);
    batch.send(unexpected, group.rank);
    receive_verified(unexpected, group.comm);
    batch.finish();
  }
}

// The synchronous cases keep one send in flight. Open MPI 4.1 acknowledges from inside its
// completion loop, and a retry there overwrites the completions that it has yet to handle.
void synchronous(const Group& group) {
  for (const size_t size : sample_sizes(group)) {
    Payload payload({group.rank, kTag, size});
    group.take_turns(
        [&] {
          MPI_Ssend(payload.data(), payload.count(), MPI_BYTE, group.right(), kTag, group.comm);
        },
        [&] {
          receive_verified({group.left(), kTag, size}, group.comm);
        });
  }
}

void synchronous_waits_for_receive(const Group& group) {
  for (const size_t size : sample_sizes(group)) {
    Payload payload({group.rank, kTag, size});
    MPI_Request request;
    MPI_Issend(payload.data(), payload.count(), MPI_BYTE, group.right(), kTag, group.comm,
               &request);
    MPI_Barrier(group.comm);
    int done = 0;
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    check(done == 0, "a synchronous send to wait for its receive");
    group.await_left();
    receive_verified({group.left(), kTag, size}, group.comm);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
  }
}

void ready(const Group& group) {
  for (const size_t size : sample_sizes(group)) {
    Payload payload({group.rank, kTag, size});
    Batch batch(group.comm);
    batch.expect({group.left(), kTag, size});
    group.await_right();
    MPI_Rsend(payload.data(), payload.count(), MPI_BYTE, group.right(), kTag, group.comm);
    batch.finish();
  }
}

void buffered(const Group& group) {
  for (const size_t size : sample_sizes(group)) {
    std::vector<uint8_t> space(size + MPI_BSEND_OVERHEAD + 4 * kKiB);
    MPI_Buffer_attach(space.data(), static_cast<int>(space.size()));
    Payload payload({group.rank, kTag, size});
    MPI_Bsend(payload.data(), payload.count(), MPI_BYTE, group.right(), kTag, group.comm);
    receive_verified({group.left(), kTag, size}, group.comm);
    void* detached = nullptr;
    int detached_size = 0;
    MPI_Buffer_detach(&detached, &detached_size);
  }
}

// New contents at the same addresses each round, which a stale copy or registration would miss.
void persistent(const Group& group) {
  for (const size_t size : sample_sizes(group)) {
    Payload payload({group.rank, kTag, size});
    Inbox inbox(size);
    std::array<MPI_Request, 2> requests;
    MPI_Recv_init(inbox.data(), inbox.count(), MPI_BYTE, group.left(), kTag, group.comm,
                  &requests[0]);
    MPI_Send_init(payload.data(), payload.count(), MPI_BYTE, group.right(), kTag, group.comm,
                  &requests[1]);
    for (int round = 0; round < 4; ++round) {
      write_message({group.rank, kTag, size, round}, payload.data());
      std::array<MPI_Status, 2> statuses;
      MPI_Startall(2, requests.data());
      MPI_Waitall(2, requests.data(), statuses.data());
      inbox.verify({group.left(), kTag, size, round}, statuses[0]);
    }
    for (MPI_Request& request : requests) MPI_Request_free(&request);
  }
}

constexpr Case kPointToPointCases[] = {
    {"send/all-pairs", all_pairs},
    {"send/blocking", blocking},
    {"send/blocking-stream", blocking_stream},
    {"send/nonblocking-expected", nonblocking_expected},
    {"send/nonblocking-unexpected", nonblocking_unexpected},
    {"send/roomy-buffer", roomy_buffer},
    {"send/self", to_self},
    {"send/synchronous", synchronous},
    {"send/synchronous-waits", synchronous_waits_for_receive},
    {"send/ready", ready},
    {"send/buffered", buffered},
    {"send/persistent", persistent},
};

}  // namespace

Cases point_to_point_cases() { return kPointToPointCases; }

}  // namespace weft::mpi_test
