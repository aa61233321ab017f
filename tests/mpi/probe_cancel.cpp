// Looking at messages without receiving them, claiming them, and withdrawing receives.

#include <sched.h>

#include "tests/mpi/harness.hpp"
#include "tests/mpi/payload.hpp"

namespace weft::mpi_test {
namespace {

constexpr int kUnusedTag = 5;

bool is_waiting(int from, int tag, MPI_Comm comm) {
  int found = 0;
  MPI_Iprobe(from, tag, comm, &found, MPI_STATUS_IGNORE);
  return found != 0;
}

void probe_nothing(const Group& group) {
  check(!is_waiting(MPI_ANY_SOURCE, MPI_ANY_TAG, group.comm), "no message on a new communicator");
  MPI_Barrier(group.comm);

  Batch batch(group.comm);
  batch.send({group.rank, kTag, 8}, group.right());
  MPI_Probe(group.left(), kTag, group.comm, MPI_STATUS_IGNORE);
  check(!is_waiting(group.left(), kUnusedTag, group.comm), "no message with another tag");
  check(!is_waiting(group.rank, kTag, group.comm), "no message from another source");
  int found = 0;
  MPI_Message claimed;
  MPI_Improbe(MPI_ANY_SOURCE, kUnusedTag, group.comm, &found, &claimed, MPI_STATUS_IGNORE);
  check(found == 0, "nothing to claim with another tag");
  receive_verified({group.left(), kTag, 8}, group.comm);
  check(!is_waiting(MPI_ANY_SOURCE, MPI_ANY_TAG, group.comm), "no message after the receive");
  batch.finish();
}

// Sends a message of each sample size to the right, tagged by position, and returns those to come.
std::vector<Message> send_samples(const Group& group, Batch& batch) {
  std::vector<Message> incoming;
  for (const size_t size : sample_sizes(group)) {
    const int tag = static_cast<int>(incoming.size());
    batch.send({group.rank, tag, size}, group.right());
    incoming.push_back({group.left(), tag, size});
  }
  return incoming;
}

void probe_blocking(const Group& group) {
  Batch batch(group.comm);
  for (const Message& message : send_samples(group, batch)) {
    MPI_Status status;
    MPI_Probe(MPI_ANY_SOURCE, MPI_ANY_TAG, group.comm, &status);
    verify_status(message, status);
    MPI_Probe(message.source, message.tag, group.comm, &status);
    verify_status(message, status);
    receive_verified(message, group.comm);
  }
  batch.finish();
}

// Last first, so that each probe has to pass over older messages.
void probe_polling(const Group& group) {
  Batch batch(group.comm);
  std::vector<Message> incoming = send_samples(group, batch);
  std::reverse(incoming.begin(), incoming.end());
  for (const Message& message : incoming) {
    MPI_Status status;
    for (int found = 0; found == 0; sched_yield()) {
      MPI_Iprobe(message.source, message.tag, group.comm, &found, &status);
    }
    verify_status(message, status);
    receive_verified(message, group.comm);
  }
  batch.finish();
}

// The matched probes use standard sends and contiguous buffers. Open MPI 4.1's matched receive
// neither acknowledges a synchronous send nor unpacks a derived datatype.
void matched_blocking(const Group& group) {
  Batch batch(group.comm);
  const std::vector<Message> incoming = send_samples(group, batch);
  std::vector<MPI_Message> claims(incoming.size());
  MPI_Status status;
  for (size_t i = 0; i < incoming.size(); ++i) {
    MPI_Mprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, group.comm, &claims[i], &status);
    verify_status(incoming[i], status);
  }
  check(!is_waiting(MPI_ANY_SOURCE, MPI_ANY_TAG, group.comm), "claimed messages to be hidden");
  for (size_t i = incoming.size(); i-- > 0;) {
    Inbox inbox(incoming[i].size);
    MPI_Mrecv(inbox.data(), inbox.count(), MPI_BYTE, &claims[i], &status);
    inbox.verify(incoming[i], status);
  }
  batch.finish();
}

// An ordinary receive must skip the claimed message and take its twin.
void matched_polling(const Group& group) {
  for (const size_t size : sample_sizes(group)) {
    Batch batch(group.comm);
    for (const int serial : {0, 1}) batch.send({group.rank, kTag, size, serial}, group.right());
    MPI_Message claim;
    MPI_Status status;
    for (int found = 0; found == 0; sched_yield()) {
      MPI_Improbe(group.left(), kTag, group.comm, &found, &claim, &status);
    }
    verify_status({group.left(), kTag, size}, status);
    receive_verified({group.left(), kTag, size, 1}, group.comm);

    Inbox inbox(size);
    MPI_Request request;
    MPI_Imrecv(inbox.data(), inbox.count(), MPI_BYTE, &claim, &request);
    MPI_Wait(&request, &status);
    inbox.verify({group.left(), kTag, size, 0}, status);
    batch.finish();
  }
}

// Whether the receive was withdrawn; if not, it has completed with this status.
bool cancel(MPI_Request& request, MPI_Status& status) {
  MPI_Cancel(&request);
  MPI_Wait(&request, &status);
  int cancelled = 0;
  MPI_Test_cancelled(&status, &cancelled);
  return cancelled != 0;
}

void cancel_unmatched(const Group& group) {
  for (const int from : {group.left(), MPI_ANY_SOURCE}) {
    for (const int tag : {kTag, MPI_ANY_TAG}) {
      Inbox inbox(64);
      MPI_Request request;
      MPI_Status status;
      inbox.post(from, tag, group.comm, &request);
      check(cancel(request, status), "an unmatched receive to be cancelled");
      MPI_Barrier(group.comm);

      Batch batch(group.comm);
      batch.send({group.rank, kTag, 64}, group.right());
      batch.expect({group.left(), kTag, 64});
      batch.finish();
      inbox.verify_untouched_after(0);
      MPI_Barrier(group.comm);
    }
  }
}

// The receives that remain must keep their order.
void cancel_every_other(const Group& group) {
  constexpr int kPairs = 50;
  Batch batch(group.comm);
  std::vector<Inbox> withdrawn(kPairs, Inbox(32));
  std::vector<MPI_Request> requests(kPairs);
  for (int i = 0; i < kPairs; ++i) {
    withdrawn[i].post(group.left(), kTag, group.comm, &requests[i]);
    batch.expect({group.left(), kTag, 32, i});
  }
  for (MPI_Request& request : requests) {
    MPI_Status status;
    check(cancel(request, status), "an unmatched receive to be cancelled");
  }
  group.await_right();
  for (int i = 0; i < kPairs; ++i) batch.send({group.rank, kTag, 32, i}, group.right());
  batch.finish();
  for (const Inbox& inbox : withdrawn) inbox.verify_untouched_after(0);
}

// Either side may win, but the message must be delivered exactly once.
void cancel_racing(const Group& group) {
  for (const bool let_it_arrive : {false, true}) {
    for (const size_t size : sample_sizes(group)) {
      const Message incoming{group.left(), kTag, size};
      Batch batch(group.comm);
      Inbox inbox(size);
      MPI_Request request;
      MPI_Status status;
      inbox.post(incoming.source, kTag, group.comm, &request);
      batch.send({group.rank, kTag, size}, group.right());
      if (let_it_arrive) group.await_left();
      if (cancel(request, status)) {
        inbox.verify_untouched_after(0);
        status = inbox.receive(incoming.source, kTag, group.comm);
      }
      inbox.verify(incoming, status);
      batch.finish();
    }
  }
  check(!is_waiting(group.left(), kTag, group.comm), "no message to be left over");
}

constexpr Case kProbeCases[] = {
    {"probe/nothing", probe_nothing},           {"probe/blocking", probe_blocking},
    {"probe/polling", probe_polling},           {"probe/matched-blocking", matched_blocking},
    {"probe/matched-polling", matched_polling}, {"cancel/unmatched", cancel_unmatched},
    {"cancel/every-other", cancel_every_other}, {"cancel/racing", cancel_racing},
};

}  // namespace

Cases probe_cancel_cases() { return kProbeCases; }

}  // namespace weft::mpi_test
