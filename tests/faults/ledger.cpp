#include "tests/faults/ledger.hpp"

#include <rdma/fi_atomic.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include <array>
#include <cstring>
#include <stdexcept>
#include <string>

namespace weft::faults {
namespace {

// Seed 0 gives zeros, which a fresh window holds.
std::vector<uint8_t> pattern(uint64_t seed, size_t size) {
  constexpr size_t kPeriod = 251;
  std::vector<uint8_t> bytes(size);
  uint8_t* const start = bytes.data();
  const uint64_t mixed = seed * 0x9E3779B97F4A7C15;
  for (size_t i = 0; i < size && i < kPeriod; ++i) {
    start[i] = static_cast<uint8_t>(mixed * (2 * i + 1) >> 56);
  }
  for (size_t done = kPeriod; done < size; done *= 2) {
    std::memcpy(start + done, start, std::min(done, size - done));
  }
  return bytes;
}

ssize_t post_message(fid_ep* ep, const Operation& op, const iovec& iov, void* context) {
  const bool send = op.kind == Kind::kSend;
  const uint64_t flags = op.flags | FI_COMPLETION | (send && op.data != 0 ? FI_REMOTE_CQ_DATA : 0);
  if (op.tagged) {
    const fi_msg_tagged message{&iov, nullptr, 1, op.peer, op.tag, op.ignore, context, op.data};
    return send ? fi_tsendmsg(ep, &message, flags) : fi_trecvmsg(ep, &message, flags);
  }
  const fi_msg message{&iov, nullptr, 1, op.peer, context, op.data};
  return send ? fi_sendmsg(ep, &message, flags) : fi_recvmsg(ep, &message, flags);
}

ssize_t start_operation(fid_ep* ep, const Operation& op, void* buffer, void* context) {
  static constexpr uint64_t kOne = 1;
  const iovec iov{buffer, op.size};
  const fi_rma_iov remote{op.window.address, op.size, op.window.key};
  const fi_msg_rma access{&iov, nullptr, 1, op.peer, &remote, 1, context};
  switch (op.kind) {
    case Kind::kInject:
      if (!op.tagged && op.data == 0) return fi_inject(ep, buffer, op.size, op.peer);
      return op.tagged ? fi_tinjectdata(ep, buffer, op.size, op.data, op.peer, op.tag)
                       : fi_injectdata(ep, buffer, op.size, op.data, op.peer);
    case Kind::kWrite: return fi_writemsg(ep, &access, op.flags | FI_COMPLETION);
    case Kind::kRead: return fi_readmsg(ep, &access, op.flags | FI_COMPLETION);
    case Kind::kAdd:
      return fi_fetch_atomic(ep, &kOne, 1, nullptr, buffer, nullptr, op.peer, remote.addr,
                             remote.key, FI_UINT64, FI_SUM, context);
    default: return post_message(ep, op, iov, context);
  }
}

}  // namespace

void expect(bool holds, const char* what) {
  if (!holds) throw std::logic_error(std::string("expected that ") + what);
}

void succeed(ssize_t result, const char* call) {
  if (result >= 0) return;
  throw std::runtime_error(std::string(call) + ": " + fi_strerror(static_cast<int>(-result)));
}

std::optional<Ticket> Ledger::post(fid_ep* ep, const Operation& operation) {
  const Ticket ticket = first_ + records_.size();
  const bool fills = operation.kind == Kind::kReceive || operation.kind == Kind::kRead;
  Record& record = records_.emplace_back(Record{operation.kind, operation.data,
                                                fills ? std::vector<uint8_t>(operation.size, 0xEE)
                                                      : pattern(operation.data, operation.size)});
  const ssize_t result =
      start_operation(ep, operation, record.buffer.data(), reinterpret_cast<void*>(ticket));
  if (result == -FI_EAGAIN) return records_.pop_back(), std::nullopt;
  sends_ += result == 0 && operation.kind <= Kind::kInject ? 1 : 0;
  if (result == 0 && operation.kind != Kind::kInject) return ++pending_, ticket;
  record.outcome = {.ended = true, .error = static_cast<int>(-result)};
  record.buffer = std::vector<uint8_t>();
  return ticket;
}

void Ledger::cancel(fid_ep* ep, Ticket ticket) const {
  succeed(fi_cancel(&ep->fid, reinterpret_cast<void*>(ticket)), "fi_cancel");
}

bool Ledger::collect(fid_cq* cq) {
  std::array<fi_cq_tagged_entry, 32> entries;
  const ssize_t count = fi_cq_read(cq, entries.data(), entries.size());
  if (count == -FI_EAGAIN) return false;
  if (count == -FI_EAVAIL) {
    fi_cq_err_entry error{};
    expect(fi_cq_readerr(cq, &error, 0) == 1 && error.err > 0, "an error entry can be read");
    return end(error), true;
  }
  succeed(count, "fi_cq_read");
  for (ssize_t i = 0; i < count; ++i) {
    const fi_cq_tagged_entry& entry = entries[i];
    end({entry.op_context, entry.flags, entry.len, entry.buf, entry.data, entry.tag});
  }
  return true;
}

void Ledger::end(const fi_cq_err_entry& entry) {
  const auto ticket = reinterpret_cast<Ticket>(entry.op_context);
  if (ticket == 0) {
    if (expects_write_data && entry.err == 0 && (entry.flags & FI_REMOTE_WRITE) != 0) return;
    expect(entry.err != 0 && (entry.flags & FI_SEND) != 0 && ++errors_without_context_ <= sends_,
           "an entry without a context is for an inject or a completed send");
    return;
  }
  expect(ticket - first_ < records_.size(), "an entry has the context of an operation");
  Record& record = records_[ticket - first_];
  expect(!record.outcome.ended, "an operation ends only once");
  expect(((entry.flags & FI_RECV) != 0) == (record.kind == Kind::kReceive),
         "an entry has the flags of its operation");
  Outcome& outcome = record.outcome;
  const uint64_t data = (entry.flags & FI_REMOTE_CQ_DATA) != 0 ? entry.data : 0;
  outcome = {true, true, entry.err, entry.len, entry.tag, data};
  std::vector<uint8_t> buffer = std::move(record.buffer);
  --pending_;
  if (entry.err != 0 && entry.err != FI_ETRUNC) return;
  if (record.kind == Kind::kAdd) std::memcpy(&outcome.data, buffer.data(), sizeof outcome.data);
  if (record.kind == Kind::kRead) outcome.intact = buffer == pattern(record.data, buffer.size());
  if (record.kind != Kind::kReceive) return;
  buffer.resize(std::min(entry.len, buffer.size()));
  outcome.intact = buffer == pattern(data, entry.len);
}

void Ledger::forget() {
  expect(pending_ == 0, "every operation has ended");
  first_ += records_.size();
  records_.clear();
}

}  // namespace weft::faults
