#pragma once

#include "prov/rdm/collective/arrivals.hpp"
#include "prov/rdm/collective/members.hpp"
#include "prov/rdm/collective/schedule.hpp"
#include "prov/rdm/engine.hpp"

namespace weft::rdm::collective {

// The `data` of a message's header: these flags, and above them what the call was.
enum MessageFlag : uint64_t {
  kFailed = 1,  // its sender's operation has failed, and it has no payload
  kProbe = 2,   // it only opens an association, and no step takes it
};

// Runs the schedule of one collective.
//
// One that has failed still goes through all of its steps, but sends kFailed in place of data and
// drops what it receives. So the failure reaches every member that depends on this one, nobody is
// left waiting, and no message is left over for the group's next operation.
class Operation {
 public:
  // What the operations of a group have in common.
  struct Shared {
    Engine& engine;
    Arrivals& arrivals;
    Members& members;
    uint64_t tag;
  };

  Operation(Held& held, const Shared& shared, const CollectiveCall& call, const Ranks& ranks,
            bool ends_with_barrier);
  Operation(const Operation&) = delete;

  // The operation as the application knows it. The caller reports or frees it.
  Context& context() noexcept { return *context_; }
  // Takes all the steps that it can, and returns whether it has ended.
  bool advance(Held& held) noexcept;
  void watch_members(Held& held) noexcept;
  static void on_transfer_ended(Held& held, Context& transfer) noexcept;

 private:
  void take_step(Held& held, const Step& step) noexcept;
  void send(Held& held, uint32_t rank, Bytes payload, uint64_t flags) noexcept;
  Status post_send(Held& held, uint32_t rank, Bytes payload, uint64_t flags);
  // False if the message has yet to come.
  bool receive(Held& held, const Step& step) noexcept;
  Status check(const Arrival& arrival, const Step& step) const;
  void read_large(Held& held, const Arrival& arrival, const Step& step);
  void watch(Held& held, uint32_t rank) noexcept;
  void on_send_failed(uint32_t rank, uint64_t flags, Status status) noexcept;
  Peer& peer_of(uint32_t rank);
  void fail(Status status) noexcept;
  bool has_failed() const noexcept { return context_->status != Status::kOk; }

  const Shared& shared_;
  Schedule schedule_;
  fi_datatype datatype_;
  fi_op op_;
  uint64_t signature_;
  size_t next_step_ = 0;
  size_t transfers_ = 0;               // that associations have
  std::vector<const Step*> awaited_;   // receives whose messages have not come
  std::vector<uint32_t> unannounced_;  // ranks that never heard of a large send, which has failed
  Context* context_;
};

}  // namespace weft::rdm::collective
