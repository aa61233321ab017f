#pragma once

#include <rdma/fi_endpoint.h>

#include <list>
#include <map>
#include <set>

#include "operation.hpp"
#include "returned.hpp"

namespace weft::python {

// An endpoint's receives, from their start until the program collects their messages.
//
// A program may give up a receive that a message has already matched, and libfabric cannot take a
// message back. So the Matcher copies it out of the buffer, and keeps it as a returned message. It
// then arranges what would have happened without that receive: each of the others, in the order
// started, gets the earliest message that it matches. A posted receive is cancelled for this, and
// a filled one returns its later message in exchange. While no message is returned, the provider
// does all of the matching. A probe is a receive that leaves its message where it is.
//
// The provider matches no notice of a write. Each is kept as if it had been returned, apart from
// the messages, and a receive of one is posted in name only.
//
// The endpoint's mutex guards it, and no method waits.
class Matcher {
 public:
  Matcher(fid_ep& endpoint, const Peers& peers) noexcept : endpoint_(endpoint), peers_(peers) {}

  // Returns libfabric's status. `suspicious` says that a wait has ended early since the last call.
  ssize_t start(Operation& receive, bool suspicious);
  // Takes a receive's CQ entry. Returns whether the Matcher has finished with the receive.
  bool complete(Operation& receive, Completion&& completion);
  // These two take a CQ entry that belongs to no receive.
  void add_notice(Completion&& notice);
  void add_lost_message(Completion&& failure);
  // Puts the message in the buffer for good, and returns true, unless that must wait.
  bool collect(Operation& receive) noexcept;

  // These two return whether the Matcher has finished with the receive. If not, a CQ entry follows.
  // An expired receive ends with FI_ECANCELED unless a message is arriving. A withdrawn one returns
  // any message, even a collected one.
  bool expire(Operation& receive);
  bool withdraw(Operation& receive);

  // The posted receives that name the peer fail, unless a message has met them or has been
  // returned.
  void fail_receives(const Peer& peer, int error, uint64_t last_ticket = UINT64_MAX);
  // The peers that posted receives name, of those up to this ticket.
  std::set<PeerPtr> awaited_peers(uint64_t last_ticket) const;
  uint64_t last_ticket() const noexcept { return tickets_; }
  // Makes the peer's messages a stranger's.
  void estrange(const Peer& peer);

  // Whether each receive has the message that it should, or is posted.
  bool settled() const noexcept { return awaited_entries_ == 0 && next_ == receives_.end(); }
  // Hands out returned messages until it needs a CQ entry. Returns whether it did anything.
  bool rematch();

 private:
  Returned& returned_for(const Operation& receive) noexcept {
    return receive.kind == Operation::Kind::kRecvNotice ? notices_ : returned_;
  }
  bool rematch(Operation& receive);
  ssize_t post(Operation& receive);
  void post_or_fail(Operation& receive);
  bool peek(Operation& receive, const Message& rival);
  void finish_peek(Operation& receive, const Completion& found);
  void recall(Operation& receive) noexcept;
  void fill(Operation& receive, Returned::Entry message);
  void return_message(Operation& receive);
  void take_back(Operation& receive);
  void end_unwanted(Operation& receive);
  void remove(Operation& receive) noexcept;

  void guard_buffers();
  void unguard(Operation& receive) noexcept;
  Operation* guarded_user_of(const Buffer& buffer) const noexcept;

  fid_ep& endpoint_;
  const Peers& peers_;
  std::list<Operation*> receives_;                          // in the order started
  std::list<Operation*>::iterator next_ = receives_.end();  // where rematch() goes on
  size_t awaited_entries_ = 0;                              // of recalls and peeks
  uint64_t tickets_ = 0;
  Returned returned_{peers_};
  Returned notices_{peers_};
  uint64_t notice_count_ = 0;
  std::map<uintptr_t, Operation*> guarded_;  // by the address of the buffer
};

}  // namespace weft::python
