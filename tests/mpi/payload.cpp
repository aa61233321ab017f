#include "tests/mpi/payload.hpp"

#include <algorithm>
#include <cstring>

namespace weft::mpi_test {
namespace {

constexpr uint8_t kUntouched = 0xA5;
constexpr size_t kWord = sizeof(uint64_t);

// No word repeats within a message, so a misplaced fragment shows.
class Pattern {
 public:
  explicit Pattern(const Message& message) {
    for (const int part :
         {message.source, message.tag, static_cast<int>(message.size), message.serial}) {
      word_ = (word_ + part + 1) * kStep;
      word_ ^= word_ >> 32;
    }
  }

  uint64_t next() { return word_ += kStep; }

 private:
  static constexpr uint64_t kStep = 0x9E3779B97F4A7C15;

  uint64_t word_ = 0;
};

// The offset of the first word that differs, or `length`.
size_t first_difference(const Message& message, const uint8_t* data, size_t length) {
  Pattern pattern(message);
  size_t offset = 0;
  for (; offset + kWord <= length; offset += kWord) {
    uint64_t word;
    std::memcpy(&word, data + offset, kWord);
    if (word != pattern.next()) return offset;
  }
  const uint64_t last = pattern.next();
  return offset == length || std::memcmp(data + offset, &last, length - offset) == 0 ? length
                                                                                     : offset;
}

std::vector<size_t> sorted_up_to(size_t limit, std::vector<size_t> sizes) {
  for (size_t& size : sizes) size = std::min(size, limit);
  std::sort(sizes.begin(), sizes.end());
  sizes.erase(std::unique(sizes.begin(), sizes.end()), sizes.end());
  return sizes;
}

}  // namespace

std::vector<size_t> every_size(size_t limit) {
  std::vector<size_t> sizes = {limit};
  const auto add_around = [&](size_t size) {
    for (const size_t near : {size - 1, size, size + 1}) sizes.push_back(near);
  };
  for (size_t size = 1; size <= limit; size *= 2) add_around(size);
  // A threshold may or may not count the protocol's header.
  for (const size_t threshold : {192, 8192}) {
    for (const int shift : {-64, -32, -24, -16, -8, 0, 8}) add_around(threshold + shift);
  }
  return sorted_up_to(limit, sizes);
}

std::vector<size_t> sample_sizes(const Group& group) {
  return sorted_up_to(group.max_size, {0, 1, 192, 193, 8192, 8193, 300'001});
}

size_t mixed_size(const Group& group, int index) {
  if (index % 128 == 37) return group.clamp(150'000 + index);
  if (index % 32 == 11) return group.clamp(8191 + index % 3);
  return group.clamp(index * 7 % 300);
}

void write_message(const Message& message, uint8_t* data) {
  Pattern pattern(message);
  size_t offset = 0;
  for (; offset + kWord <= message.size; offset += kWord) {
    const uint64_t word = pattern.next();
    std::memcpy(data + offset, &word, kWord);
  }
  const uint64_t last = pattern.next();
  if (offset < message.size) std::memcpy(data + offset, &last, message.size - offset);
}

void verify_bytes(const Message& message, const uint8_t* data, size_t length) {
  const size_t offset = first_difference(message, data, length);
  if (offset == length) return;
  fail("message %d from rank %d (tag %d, %zu bytes) is wrong in the word at byte %zu",
       message.serial, message.source, message.tag, message.size, offset);
}

void verify_status(const Message& message, const MPI_Status& status) {
  int count = 0;
  MPI_Get_count(&status, MPI_BYTE, &count);
  if (status.MPI_SOURCE == message.source && status.MPI_TAG == message.tag &&
      static_cast<size_t>(count) == message.size) {
    return;
  }
  fail("status has source %d, tag %d, %d bytes; expected source %d, tag %d, %zu bytes",
       status.MPI_SOURCE, status.MPI_TAG, count, message.source, message.tag, message.size);
}

Payload::Payload(const Message& message) : bytes_(message.size), tag_(message.tag) {
  write_message(message, data());
}

void Payload::send(int to, MPI_Comm comm) { MPI_Send(data(), count(), MPI_BYTE, to, tag_, comm); }

void Payload::post(int to, MPI_Comm comm, MPI_Request* request) {
  MPI_Isend(data(), count(), MPI_BYTE, to, tag_, comm, request);
}

Inbox::Inbox(size_t capacity) : bytes_(capacity + 2 * kGuard, kUntouched) {}

MPI_Status Inbox::receive(int from, int tag, MPI_Comm comm) {
  MPI_Status status{};
  MPI_Recv(data(), count(), MPI_BYTE, from, tag, comm, &status);
  return status;
}

void Inbox::post(int from, int tag, MPI_Comm comm, MPI_Request* request) {
  MPI_Irecv(data(), count(), MPI_BYTE, from, tag, comm, request);
}

void Inbox::verify(const Message& message) const {
  verify_bytes(message, bytes_.data() + kGuard, message.size);
  verify_untouched_after(message.size);
}

void Inbox::verify(const Message& message, const MPI_Status& status) const {
  verify_status(message, status);
  verify(message);
}

void Inbox::verify_untouched_after(size_t length) const {
  const auto untouched = [](uint8_t byte) { return byte == kUntouched; };
  const uint8_t* start = bytes_.data() + kGuard;
  if (std::all_of(bytes_.data(), start, untouched) &&
      std::all_of(start + length, bytes_.data() + bytes_.size(), untouched)) {
    return;
  }
  fail("a buffer of %d bytes was written outside its first %zu", count(), length);
}

void receive_verified(const Message& message, MPI_Comm comm) {
  Inbox inbox(message.size);
  inbox.verify(message, inbox.receive(message.source, message.tag, comm));
}

void Batch::send(const Message& message, int to) {
  payloads_.emplace_back(message).post(to, comm_, sends_.add());
}

void Batch::expect(const Message& message, int from, int tag) {
  expected_.push_back({message, Inbox(message.size)});
  expected_.back().inbox.post(from, tag, comm_, receives_.add());
}

void Batch::finish() {
  const std::vector<MPI_Status> statuses = receives_.wait();
  sends_.wait();
  for (size_t i = 0; i < statuses.size(); ++i) {
    expected_[i].inbox.verify(expected_[i].message, statuses[i]);
  }
  payloads_.clear();
  expected_.clear();
}

}  // namespace weft::mpi_test
