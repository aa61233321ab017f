#include "matcher.hpp"

#include <utility>

#include "posting.hpp"

namespace weft::python {
namespace {

using Kind = Operation::Kind;
using Stage = Operation::Stage;
using Demand = Operation::Demand;

uintptr_t start_of(const Buffer& buffer) noexcept {
  return reinterpret_cast<uintptr_t>(buffer.data());
}

bool is_posted_by(const Operation& receive, uint64_t last_ticket) noexcept {
  return receive.stage == Stage::kPosted && receive.result.ticket <= last_ticket;
}

}  // namespace

ssize_t Matcher::start(Operation& receive, bool suspicious) {
  if (suspicious) guard_buffers();
  receive.entry = receives_.insert(receives_.end(), &receive);
  if (settled() && !returned_for(receive).find(receive)) {
    const ssize_t status = post(receive);
    if (status != 0) remove(receive);
    return status;
  }
  if (next_ == receives_.end()) next_ = receive.entry;
  return 0;
}

bool Matcher::complete(Operation& receive, Completion&& completion) {
  const Stage stage = receive.stage;
  if (stage != Stage::kPeeking && fetch_claimed(endpoint_, receive, completion)) return false;
  if (stage != Stage::kPosted) --awaited_entries_;
  if (stage == Stage::kPeeking) {
    finish_peek(receive, completion);
  } else if (stage == Stage::kRecalled && completion.error == FI_ECANCELED) {
    receive.stage = Stage::kQueued;
  } else {
    if (receive.peer) completion.source = receive.peer->number;
    static_cast<Completion&>(receive.result) = std::move(completion);
    receive.stage.store(Stage::kFilled, std::memory_order_release);
    if (receive.demand == Demand::kExpired) return false;
  }
  if (receive.demand == Demand::kWanted) return false;
  end_unwanted(receive);
  return true;
}

// A notice has no room for its sender's sequence number, but arrives in order.
void Matcher::add_notice(Completion&& notice) {
  notice.tag = std::exchange(notice.sequence, ++notice_count_);
  notices_.add({std::move(notice)});
  next_ = receives_.begin();
}

void Matcher::add_lost_message(Completion&& failure) {
  returned_.add({std::move(failure)});
  next_ = receives_.begin();
}

bool Matcher::collect(Operation& receive) noexcept {
  if (receive.stage != Stage::kFilled || !settled()) return false;
  remove(receive);
  if (!receive.result.copy || receive.kind != Kind::kRecv) return true;
  Operation* other = guarded_user_of(receive.buffer);
  if (other != nullptr && other->stage == Stage::kFilled) other->save_message();
  if (!receive.buffer.write(receive.result.copy.get(), receive.bytes_received()))
    receive.result.error = FI_EIO;
  return true;
}

bool Matcher::expire(Operation& receive) {
  if (receive.stage != Stage::kPosted || receive.kind == Kind::kRecvNotice)
    return withdraw(receive);
  receive.demand = Demand::kExpired;
  recall(receive);
  return false;
}

bool Matcher::withdraw(Operation& receive) {
  receive.demand = Demand::kWithdrawn;
  if (receive.done) {
    if (receive.stage == Stage::kFilled) take_back(receive);
    return true;
  }
  if (receive.stage == Stage::kPosted) recall(receive);
  if (receive.stage == Stage::kRecalled || receive.stage == Stage::kPeeking) return false;
  end_unwanted(receive);
  return true;
}

void Matcher::fail_receives(const Peer& peer, int error, uint64_t last_ticket) {
  for (Operation* receive : receives_) {
    if (receive->peer.get() != &peer || !is_posted_by(*receive, last_ticket)) continue;
    receive->refusal = error;
    recall(*receive);
    next_ = receives_.begin();
  }
}

std::set<PeerPtr> Matcher::awaited_peers(uint64_t last_ticket) const {
  std::set<PeerPtr> peers;
  for (const Operation* receive : receives_) {
    if (receive->peer && is_posted_by(*receive, last_ticket)) peers.insert(receive->peer);
  }
  return peers;
}

void Matcher::estrange(const Peer& peer) {
  for (Operation* receive : receives_) receive->result.estrange(peer);
  returned_.estrange(peer);
  notices_.estrange(peer);
}

bool Matcher::rematch() {
  if (awaited_entries_ != 0 || next_ == receives_.end()) return false;
  while (next_ != receives_.end() && rematch(**next_)) ++next_;
  return true;
}

// Returns false if the receive needs another look, after its CQ entry.
bool Matcher::rematch(Operation& receive) {
  const auto message = returned_for(receive).find(receive);
  const Stage stage = receive.stage;
  if (!message) {
    if (stage == Stage::kQueued || stage == Stage::kPeeked) post_or_fail(receive);
    return true;
  }
  if (stage == Stage::kPosted) {
    recall(receive);
    return false;
  }
  if (stage == Stage::kQueued && receive.ignored != 0 && peek(receive, (*message)->second)) {
    return false;
  }
  fill(receive, *message);
  return true;
}

ssize_t Matcher::post(Operation& receive) {
  if (receive.has_removed_peer()) return -kPeerRemoved;
  if (receive.refusal != 0) return -receive.refusal;
  std::unique_ptr<char[]>& copy = receive.result.copy;
  if (!copy && guarded_user_of(receive.buffer) != nullptr) {
    copy.reset(new (std::nothrow) char[receive.buffer.size()]);
    if (!copy) return -FI_ENOMEM;
  }
  receive.result.ticket = ++tickets_;
  receive.stage.store(Stage::kPosted, std::memory_order_release);
  return receive.kind == Kind::kRecvNotice ? 0 : post_to_provider(endpoint_, receive);
}

void Matcher::post_or_fail(Operation& receive) {
  const ssize_t status = post(receive);
  if (status == 0) return;
  receive.result = {{.error = static_cast<int>(-status), .unmatched = true}};
  receive.stage = Stage::kFilled;
}

// The receive that returned `rival` may have passed over earlier messages with other tags, which
// the provider still has. Returns whether a CQ entry will say so.
bool Matcher::peek(Operation& receive, const Message& rival) {
  if (receive.has_removed_peer() || receive.kind == Kind::kRecvNotice) return false;
  const PeerPtr sender = peers_.look_up(rival.source);
  const fi_addr_t index = sender && !sender->removed ? sender->index : receive.peer_index();
  if (peek_at_provider(endpoint_, receive, index) != 0) return false;
  receive.stage = Stage::kPeeking;
  ++awaited_entries_;
  return true;
}

// A peek cannot name a stranger, so another sender's message may hide the stranger's earlier one.
void Matcher::finish_peek(Operation& receive, const Completion& found) {
  receive.stage = Stage::kPeeked;
  const auto rival = returned_for(receive).find(receive);
  if (found.error != 0 || receive.demand != Demand::kWanted || !rival) return;
  const Message& message = (*rival)->second;
  if (returned_.may_share_sender(found, message) && found.sequence >= message.sequence) return;
  post_or_fail(receive);
  if (next_ == receive.entry) ++next_;
}

// Whether fi_cancel found the receive shows in its CQ entry.
void Matcher::recall(Operation& receive) noexcept {
  if (receive.kind == Kind::kRecvNotice) return void(receive.stage = Stage::kQueued);
  fi_cancel(&endpoint_.fid, &receive);
  receive.stage = Stage::kRecalled;
  ++awaited_entries_;
}

// The bytes reach the buffer only in collect(), as the message may move on again.
void Matcher::fill(Operation& receive, Returned::Entry message) {
  if (receive.stage == Stage::kFilled) return_message(receive);
  if (receive.kind == Kind::kProbe) {
    receive.result = {message->second, message->second.ticket};
    receive.result.error = 0;
  } else {
    receive.result = returned_for(receive).take(message);
  }
  receive.stage = Stage::kFilled;
}

void Matcher::return_message(Operation& receive) {
  if (receive.result.unmatched || receive.kind == Kind::kProbe) return;
  receive.save_message();
  returned_for(receive).add(std::move(receive.result));
}

// Any of the other receives may want the message.
void Matcher::take_back(Operation& receive) {
  return_message(receive);
  receive.stage = Stage::kQueued;
  next_ = receives_.begin();
}

void Matcher::end_unwanted(Operation& receive) {
  if (receive.stage == Stage::kFilled) take_back(receive);
  receive.result.error = FI_ECANCELED;
  remove(receive);
}

void Matcher::remove(Operation& receive) noexcept {
  if (next_ == receive.entry) ++next_;
  receives_.erase(receive.entry);
  unguard(receive);
}

// After a timeout, `request = endpoint.irecv(buffer)` starts the new receive before it drops the
// old one, whose message the new one could overwrite. So the receives that have outlasted a wait
// are guarded: a later one with the same memory gets a buffer of its own until it is collected.
void Matcher::guard_buffers() {
  for (auto entry = receives_.rbegin(); entry != receives_.rend() && !(*entry)->guarded; ++entry) {
    Operation& receive = **entry;
    receive.guarded = true;
    if (receive.result.copy || receive.buffer.size() == 0) continue;
    guarded_.emplace(start_of(receive.buffer), &receive);
  }
}

void Matcher::unguard(Operation& receive) noexcept {
  if (!receive.guarded) return;
  const auto listed = guarded_.find(start_of(receive.buffer));
  if (listed != guarded_.end() && listed->second == &receive) guarded_.erase(listed);
}

Operation* Matcher::guarded_user_of(const Buffer& buffer) const noexcept {
  auto listed = guarded_.lower_bound(start_of(buffer) + buffer.size());
  if (listed == guarded_.begin()) return nullptr;
  --listed;
  const bool overlaps = listed->first + listed->second->buffer.size() > start_of(buffer);
  return overlaps ? listed->second : nullptr;
}

}  // namespace weft::python
