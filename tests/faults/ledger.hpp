#pragma once

#include <rdma/fi_endpoint.h>

#include <chrono>
#include <deque>
#include <optional>
#include <vector>

namespace weft::faults {

using namespace std::chrono_literals;
using Milliseconds = std::chrono::milliseconds;

// For whatever ought to happen soon. Only a failure waits this long.
inline constexpr std::chrono::seconds kPatience{60};
inline constexpr size_t kLarge = 100000;  // beyond the eager size

// These throw, as they run where Catch2 does not. The second takes libfabric's results.
void expect(bool holds, const char* what);
void succeed(ssize_t result, const char* call);

// Memory that a peer may access.
struct Window {
  Window at(size_t offset) const { return {address + offset, key}; }

  uint64_t address = 0;
  uint64_t key = 0;
};

enum class Kind : uint8_t { kSend, kInject, kReceive, kWrite, kRead, kAdd };

// What is sent or written is a pattern made from `data`, which a message also has as its CQ data.
struct Operation {
  Kind kind = Kind::kSend;
  fi_addr_t peer = FI_ADDR_UNSPEC;
  size_t size = 8;
  uint64_t tag = 0;
  uint64_t flags = 0;
  uint64_t data = 0;
  uint64_t ignore = 0;
  bool tagged = true;
  Window window;
};

struct Outcome {
  bool good() const { return ended && error == 0 && intact; }
  bool failed() const { return ended && error != 0; }

  bool ended = false;
  bool intact = true;  // what was received or read has its pattern
  int error = 0;       // of the error entry, or of the call itself
  size_t size = 0;
  uint64_t tag = 0;
  uint64_t data = 0;  // CQ data, or what an addition fetched
};

using Ticket = size_t;

// Operations and their buffers. It throws if one ends twice, or an entry has a strange context.
class Ledger {
 public:
  // Nothing for -FI_EAGAIN.
  std::optional<Ticket> post(fid_ep* ep, const Operation& operation);
  void cancel(fid_ep* ep, Ticket ticket) const;
  // Returns whether there was any entry.
  bool collect(fid_cq* cq);

  const Outcome& operator[](Ticket ticket) const { return records_.at(ticket - first_).outcome; }
  size_t pending() const { return pending_; }
  size_t errors_without_context() const { return errors_without_context_; }
  // Every operation must have ended.
  void forget();

  bool expects_write_data = false;  // whether a peer's writes may have CQ data

 private:
  struct Record {
    Kind kind;
    uint64_t data;
    std::vector<uint8_t> buffer;  // freed when it ends, so that ASan sees any later access
    Outcome outcome;
  };

  void end(const fi_cq_err_entry& entry);

  std::deque<Record> records_;
  Ticket first_ = 1;
  size_t pending_ = 0;
  size_t sends_ = 0;
  size_t errors_without_context_ = 0;
};

}  // namespace weft::faults
