#pragma once

#include <mpi.h>

#include <cstddef>
#include <cstdint>
#include <vector>

#include "tests/mpi/harness.hpp"

namespace weft::mpi_test {

inline constexpr size_t kKiB = 1024;
inline constexpr size_t kMiB = 1024 * kKiB;

// Zero, the limit, and up to it every power of two and likely protocol threshold with its two
// neighbours, in ascending order.
std::vector<size_t> every_size(size_t limit);
// A few sizes on either side of the likely inject and rendezvous thresholds.
std::vector<size_t> sample_sizes(const Group& group);
// The size of one message in a long run: most are small, and a few need a rendezvous.
size_t mixed_size(const Group& group, int index);

// Everything that decides a message's bytes, so that a receiver can compute them.
struct Message {
  int source;
  int tag;
  size_t size;
  int serial = 0;  // tells apart messages that agree in the rest
};

void write_message(const Message& message, uint8_t* data);
// Checks the first `length` bytes of the message.
void verify_bytes(const Message& message, const uint8_t* data, size_t length);
void verify_status(const Message& message, const MPI_Status& status);

// A message to send. Moving it keeps its data in place.
class Payload {
 public:
  explicit Payload(const Message& message);

  uint8_t* data() { return bytes_.data(); }
  int count() const { return static_cast<int>(bytes_.size()); }
  void send(int to, MPI_Comm comm);
  void post(int to, MPI_Comm comm, MPI_Request* request);

 private:
  std::vector<uint8_t> bytes_;
  int tag_;
};

// A receive buffer, at an odd address and between guard bytes. Moving it keeps its data in place.
class Inbox {
 public:
  explicit Inbox(size_t capacity);

  uint8_t* data() { return bytes_.data() + kGuard; }
  int count() const { return static_cast<int>(bytes_.size() - 2 * kGuard); }
  MPI_Status receive(int from, int tag, MPI_Comm comm);
  void post(int from, int tag, MPI_Comm comm, MPI_Request* request);

  // Checks that it holds this message and that no other byte has changed.
  void verify(const Message& message) const;
  void verify(const Message& message, const MPI_Status& status) const;
  // Checks that only the first `length` bytes may have changed.
  void verify_untouched_after(size_t length) const;

 private:
  static constexpr size_t kGuard = 33;

  std::vector<uint8_t> bytes_;
};

// Receives this very message, blocking, and verifies it.
void receive_verified(const Message& message, MPI_Comm comm);

// Non-blocking sends and receives that own their buffers.
class Batch {
 public:
  explicit Batch(MPI_Comm comm) : comm_(comm) {}

  void send(const Message& message, int to);
  void expect(const Message& message) { expect(message, message.source, message.tag); }
  // Posts a receive, perhaps with wildcards, that must be matched by this message.
  void expect(const Message& message, int from, int tag);
  // Waits for everything and verifies what arrived.
  void finish();

 private:
  struct Expected {
    Message message;
    Inbox inbox;
  };

  MPI_Comm comm_;
  std::vector<Payload> payloads_;
  std::vector<Expected> expected_;
  Requests sends_;
  Requests receives_;
};

}  // namespace weft::mpi_test
