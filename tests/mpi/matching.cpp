// Which receive a message goes to: tags, sources, wildcards, order, long queues and truncation.

#include "tests/mpi/harness.hpp"
#include "tests/mpi/payload.hpp"

namespace weft::mpi_test {
namespace {

constexpr int kLongQueue = 2500;  // beyond the usual receive queue sizes and credit windows

// Runs the two halves in both orders: the receives are posted first, then the messages come first.
void expected_then_unexpected(const Group& group, auto send, auto expect) {
  Batch batch(group.comm);
  expect(batch);
  MPI_Barrier(group.comm);
  send(batch);
  batch.finish();
  MPI_Barrier(group.comm);

  send(batch);
  group.await_left();
  expect(batch);
  batch.finish();
}

// Small messages must not overtake large ones.
void order_across_sizes(const Group& group) {
  constexpr int kMessages = 300;
  const auto message = [&](int source, int i) {
    return Message{source, kTag, mixed_size(group, i), i};
  };
  expected_then_unexpected(
      group,
      [&](Batch& batch) {
        for (int i = 0; i < kMessages; ++i) batch.send(message(group.rank, i), group.right());
      },
      [&](Batch& batch) {
        for (int i = 0; i < kMessages; ++i) batch.expect(message(group.left(), i));
      });
}

// Exact and wildcard receives may sit in different queues, yet the oldest that fits must win.
void order_across_wildcards(const Group& group) {
  constexpr int kMessages = 160;
  const auto message = [&](int source, int i) {
    return Message{source, i % 3, mixed_size(group, i), i};
  };
  expected_then_unexpected(
      group,
      [&](Batch& batch) {
        for (int i = 0; i < kMessages; ++i) batch.send(message(group.rank, i), group.right());
      },
      [&](Batch& batch) {
        for (int i = 0; i < kMessages; ++i) {
          const Message next = message(group.left(), i);
          batch.expect(next, (i & 1) != 0 ? MPI_ANY_SOURCE : next.source,
                       (i & 2) != 0 ? MPI_ANY_TAG : next.tag);
        }
      });
}

void by_source(const Group& group) {
  const auto message = [&](int source, int target) {
    return Message{source, kTag, group.clamp(100), target};
  };
  expected_then_unexpected(
      group,
      [&](Batch& batch) {
        for (int peer = 0; peer < group.size; ++peer) batch.send(message(group.rank, peer), peer);
      },
      [&](Batch& batch) {
        for (int peer = group.size - 1; peer >= 0; --peer) batch.expect(message(peer, group.rank));
      });
}

// Tags that differ in a single bit, up to the largest allowed, received last first.
void by_tag_bit(const Group& group) {
  int* largest = nullptr;
  int found = 0;
  MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_TAG_UB, &largest, &found);
  std::vector<int> tags = {0};
  for (long bit = 1; bit <= *largest; bit *= 2) tags.push_back(static_cast<int>(bit));
  expected_then_unexpected(
      group,
      [&](Batch& batch) {
        for (const int tag : tags) batch.send({group.rank, tag, 16}, group.right());
      },
      [&](Batch& batch) {
        for (size_t i = tags.size(); i-- > 0;) batch.expect({group.left(), tags[i], 16});
      });
}

void by_communicator(const Group& group) {
  MPI_Comm other;
  MPI_Comm_dup(group.comm, &other);
  Batch first(group.comm);
  Batch second(other);
  first.expect({group.left(), kTag, 32, 1}, MPI_ANY_SOURCE, MPI_ANY_TAG);
  second.send({group.rank, kTag, 32, 2}, group.right());
  first.send({group.rank, kTag, 32, 1}, group.right());
  first.finish();
  second.expect({group.left(), kTag, 32, 2}, MPI_ANY_SOURCE, MPI_ANY_TAG);
  second.finish();
  MPI_Comm_free(&other);
}

// Every rank sends to rank 0 at once; each sender's messages must keep their order.
void many_to_one(const Group& group) {
  constexpr int kMessages = 200;
  const auto message = [&](int source, int i) { return Message{source, i, mixed_size(group, i)}; };
  if (group.rank != 0) {
    for (int i = 0; i < kMessages; ++i) Payload(message(group.rank, i)).send(0, group.comm);
    return;
  }
  size_t largest = 0;
  for (int i = 0; i < kMessages; ++i) largest = std::max(largest, mixed_size(group, i));
  std::vector<int> received(group.size);
  std::vector<uint8_t> buffer(largest);
  for (int i = 0; i < kMessages * (group.size - 1); ++i) {
    MPI_Status status;
    MPI_Recv(buffer.data(), static_cast<int>(largest), MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG,
             group.comm, &status);
    const Message next = message(status.MPI_SOURCE, received.at(status.MPI_SOURCE)++);
    verify_status(next, status);
    verify_bytes(next, buffer.data(), std::min(next.size, largest));
  }
}

Message queued(const Group& group, int source, int i) { return {source, i, mixed_size(group, i)}; }

void unexpected_flood(const Group& group) {
  Batch batch(group.comm);
  for (int i = 0; i < kLongQueue; ++i) batch.send(queued(group, group.rank, i), group.right());
  group.await_left();
  for (int i = kLongQueue - 1; i >= 0; --i) batch.expect(queued(group, group.left(), i));
  batch.finish();
}

void many_posted(const Group& group) {
  Batch batch(group.comm);
  for (int i = kLongQueue - 1; i >= 0; --i) batch.expect(queued(group, group.left(), i));
  group.await_right();
  for (int i = 0; i < kLongQueue; ++i) batch.send(queued(group, group.rank, i), group.right());
  batch.finish();
}

// Standard sends only: Open MPI 4.1 never acknowledges a synchronous send that was truncated.
void truncate_once(const Group& group, size_t size, size_t capacity, bool expected) {
  Batch batch(group.comm);
  Inbox inbox(capacity);
  MPI_Request request;
  if (expected) {
    inbox.post(group.left(), kTag, group.comm, &request);
    group.await_right();
  }
  batch.send({group.rank, kTag, size}, group.right());
  if (!expected) {
    group.await_left();
    inbox.post(group.left(), kTag, group.comm, &request);
  }

  MPI_Errhandler fatal;
  MPI_Comm_get_errhandler(group.comm, &fatal);
  MPI_Comm_set_errhandler(group.comm, MPI_ERRORS_RETURN);
  MPI_Status status;
  int error_class = MPI_SUCCESS;
  MPI_Error_class(MPI_Wait(&request, &status), &error_class);
  MPI_Comm_set_errhandler(group.comm, fatal);
  MPI_Errhandler_free(&fatal);

  if (error_class != MPI_ERR_TRUNCATE) {
    fail("%zu bytes into %zu gave error class %d", size, capacity, error_class);
  }
  check_equal(status.MPI_SOURCE, group.left(), "the source of a truncated message");
  check_equal(status.MPI_TAG, kTag, "the tag of a truncated message");
  // MPI leaves the contents open; libfabric fills the buffer.
  verify_bytes({group.left(), kTag, size}, inbox.data(), capacity);
  inbox.verify_untouched_after(capacity);

  // The rest of the message must not spill into the next receive.
  batch.send({group.rank, kTag, 24, 1}, group.right());
  batch.expect({group.left(), kTag, 24, 1});
  batch.finish();
}

void truncation(const Group& group) {
  for (const size_t size : sample_sizes(group)) {
    if (size == 0) continue;
    for (const size_t capacity : {size_t{0}, size / 2, size - 1}) {
      for (const bool expected : {true, false}) truncate_once(group, size, capacity, expected);
    }
  }
}

constexpr Case kMatchingCases[] = {
    {"match/order-across-sizes", order_across_sizes},
    {"match/order-across-wildcards", order_across_wildcards},
    {"match/by-source", by_source},
    {"match/by-tag-bit", by_tag_bit},
    {"match/by-communicator", by_communicator},
    {"match/many-to-one", many_to_one},
    {"match/unexpected-flood", unexpected_flood},
    {"match/many-posted", many_posted},
    {"match/truncation", truncation},
};

}  // namespace

Cases matching_cases() { return kMatchingCases; }

}  // namespace weft::mpi_test
