#pragma once

#include <rdma/fabric.h>
#include <rdma/fi_errno.h>

#include <algorithm>
#include <atomic>
#include <list>
#include <memory>
#include <optional>
#include <string>

#include "buffer.hpp"
#include "peers.hpp"

namespace weft::python {

// A transfer of more bytes is large. A call that may copy one runs without the GIL.
inline constexpr size_t kBriefCopy = 16384;

// How an operation ended. All but the error describes a receive's message.
struct Completion {
  int error = 0;
  std::string device_error;
  size_t size = 0;  // of the message, even if it did not fit
  size_t kept = 0;  // how much of it did
  uint64_t tag = 0;
  uint64_t sequence = 0;  // grows with each message that its sender sends
  // The sender's number or, if it had not been added, its address. A failure may have neither.
  fi_addr_t source = FI_ADDR_NOTAVAIL;
  std::string stranger;
  bool unmatched = false;  // the receive has failed without meeting a message

  // For a peer that is being removed.
  void estrange(const Peer& peer) {
    if (source != peer.number) return;
    stranger = peer.address;
    source = FI_ADDR_NOTAVAIL;
  }
};

struct Message : Completion {
  uint64_t ticket = 0;           // grows with each receive that is posted to the provider
  std::unique_ptr<char[]> copy;  // null while the bytes are only in the receive's buffer
};

// One transfer, and its libfabric context. The endpoint holds it while it is in flight, whatever
// becomes of the request.
struct Operation : std::enable_shared_from_this<Operation> {
  // The receives come first.
  enum class Kind {
    kRecv,
    kRecvBytes,
    kProbe,
    kRecvNotice,
    kSend,
    kWrite,
    kWriteBlocks,
    kRead,
    kReadBlocks,
    kFetchAdd,
    kCompareSwap,
    kPing
  };

  // The way of a receive through the Matcher.
  enum class Stage {
    kQueued,    // the Matcher has yet to choose between the provider and a returned message
    kPeeking,   // the provider is being asked for an earlier message than the returned one
    kPeeked,    // the provider has none
    kPosted,    // the provider has the receive
    kRecalled,  // the same, but fi_cancel has been called
    kFilled,    // the receive has a message, which an earlier one may yet replace
  };
  enum class Demand { kWanted, kExpired, kWithdrawn };

  explicit Operation(Kind which) noexcept : kind(which) {}

  const char* name() const noexcept {
    constexpr const char* kNames[] = {"recv",        "recv_bytes", "probe",        "recv_notice",
                                      "send",        "write",      "write_blocks", "read",
                                      "read_blocks", "fetch_add",  "compare_swap", "ping"};
    return kNames[static_cast<size_t>(kind)];
  }
  bool is_receive() const noexcept { return kind < Kind::kSend; }
  // These two are asked under the endpoint's mutex.
  bool has_removed_peer() const noexcept { return peer && peer->removed; }
  fi_addr_t peer_index() const noexcept { return peer ? peer->index : FI_ADDR_UNSPEC; }
  bool is_read() const noexcept { return kind == Kind::kRead || kind == Kind::kReadBlocks; }
  bool is_atomic() const noexcept { return kind == Kind::kFetchAdd || kind == Kind::kCompareSwap; }
  // Whether dropping the request would release the buffer. If not, closing the endpoint would.
  bool belongs_to_request() const noexcept { return is_receive() && !abandoned; }
  // Whether it has a result, which the program may not have taken yet.
  bool ready() const noexcept { return done || stage == Stage::kFilled; }

  // These three are for an operation that is ready.
  bool was_large() const noexcept { return (is_receive() ? result.size : size) > kBriefCopy; }
  size_t bytes_received() const noexcept { return std::min(result.kept, size); }
  int error() const noexcept {
    const bool cut = kind <= Kind::kRecvBytes && result.size > bytes_received();
    return result.error == 0 && cut ? FI_ETRUNC : result.error;
  }
  // Copies a receive's message out of its buffer, which the program may then use for anything.
  void save_message() noexcept {
    if (result.copy || kind != Kind::kRecv) return;
    result.copy.reset(new (std::nothrow) char[result.kept]);
    if (result.copy && buffer.read(result.copy.get(), result.kept)) return;
    result.error = result.copy ? FI_EIO : FI_ENOMEM;
    result.kept = 0;
  }

  const Kind kind;
  PeerPtr peer;      // null for a receive from any
  size_t size = 0;   // the most bytes that it may move
  uint64_t tag = 0;  // these two are a receive's, as for fi_trecv
  uint64_t ignored = 0;
  int64_t operand = 0;  // these three are an atomic's
  int64_t expected = 0;
  int64_t fetched = 0;

  // Under the GIL.
  Buffer buffer;
  py::object data;              // the bytes that recv_bytes returns
  std::optional<size_t> place;  // in the endpoint's Flight

  // Written under the endpoint's mutex, before `done`.
  Message result;
  size_t parts = 1;  // how many CQ entries are to come, if it is no receive
  std::atomic<Stage> stage{Stage::kQueued};
  Demand demand = Demand::kWanted;
  int refusal = 0;       // the error that a receive gets in place of being posted again
  bool claimed = false;  // see fetch_claimed()
  bool guarded = false;  // the Matcher keeps later receives out of its buffer
  std::list<Operation*>::iterator entry;  // in the Matcher

  std::atomic<bool> done{false};       // the provider and the Matcher have finished with it
  std::atomic<bool> abandoned{false};  // its request is closed
};

using OperationPtr = std::shared_ptr<Operation>;

}  // namespace weft::python
