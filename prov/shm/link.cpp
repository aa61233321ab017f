#include "prov/shm/link.hpp"

#include "core/log.hpp"

namespace weft::shm {

using rdm::Header;
using EventKind = rdm::Event::Kind;

Link::Link(Shared& shared, Connection::Parts parts, const Hello& ours)
    : shared_(shared),
      connection_(
          {std::move(parts.socket), parts.segment, parts.theirs, parts.sizes, parts.own_keys}),
      outbox_(connection_, shared.doorbell),
      inbox_(connection_),
      bit_(ours.bit) {
  limits_ = {.device = kName,
             .eager_size = parts.sizes.eager,
             .inject_bound = parts.sizes.eager + size_t{1},
             .send_credits = parts.theirs.hello.credits,
             .receive_credits = ours.credits,
             .batch_length = 1,
             .completes_on_arrival = true,
             .peer_serves_rma = connection_.peer_keys() == nullptr,
             .is_local = true,
             .long_size = static_cast<uint32_t>(parts.sizes.longest)};
}

void Link::mark_breaking() noexcept {
  breaking_ = true;
  short_bound_ = 0;
}

bool Link::inject(const void* payload, size_t size, uint64_t first_word, uint64_t tag,
                  uint64_t data) noexcept {
  if (size >= short_bound_.load(std::memory_order_relaxed) || !outbox_.has_line()) [[unlikely]] {
    return inject_any(payload, size, first_word, tag, data);
  }
  if (outbox_.send_line(payload, size, first_word, tag, data)) [[likely]] {
    return true;
  }
  return ring_peer();
}

// This and inject_any() are apart, so that inject() need save no register.
[[gnu::noinline]] bool Link::ring_peer() noexcept { return connection_.ring(), true; }

[[gnu::noinline]] bool Link::inject_any(const void* payload, size_t size, uint64_t first_word,
                                        uint64_t tag, uint64_t data) noexcept {
  return !is_breaking() && outbox_.send(payload, size, first_word, tag, data);
}

Status Link::send(const rdm::Packet& packet) noexcept {
  if (packet.header.op == rdm::Op::kFollows && !outbox_.send_turn(packet.header.data))
    return Status::kAgain;
  if (!outbox_.send(packet)) return Status::kAgain;
  if (packet.completes == nullptr) return Status::kOk;
  if (outbox_.confirm()) return confirm(*packet.completes);
  unheard_.push_back(*packet.completes);
  return Status::kOk;
}

// Returns whether to go on.
[[gnu::noinline]] bool Link::take_other(RingReader& reader, uint64_t size,
                                        EventList& events) noexcept {
  if (size == Record::kWrap) {
    reader.wrap();
  } else if (size == Record::kHelp && reader.fits(size)) {
    reader.take(size);
    if (helper_.help() && connection_.peer_sleeps()) connection_.ring();
  } else if (size == Record::kFollows && reader.fits(size)) {
    if (wait == Wait::kNotYet) {
      wait = Wait::kBegun;
      turn = static_cast<uint32_t>(reader.peek_turn());
      shared_.following.push_back(*this);
      shared_.doorbell.ring_and_wake(OwnDoorbell::kControl);
    }
    if (wait != Wait::kOver) return false;
    reader.take(size);
  } else if (reader.is_packet(size) && reader.fits(size)) {
    events.add(EventKind::kPacket, this).packet = reader.take(size);
  } else {
    if (!is_breaking()) Log().warn("a peer has written a malformed record into its ring");
    mark_breaking();
    inbox_.drop_backlog();
    events.add(EventKind::kBroken, this).status = Status::kProtocol;
    return false;
  }
  if (!ListHook<Reporting>::linked()) shared_.reporting.push_back(*this);
  reader.on_reported();
  return true;
}

void Link::take_any_packets(EventList& events) noexcept {
  if (RingReader* first = inbox_.next_reader(); first == nullptr || first == &inbox_.ring())
    return take_packets(events);
  for (size_t left = kMostPackets; left != 0; --left) {
    RingReader* reader = inbox_.next_reader();
    if (reader == nullptr || !take_other(*reader, reader->peek(), events)) break;
  }
  if (connection_.has_staged_pieces()) connection_.serve_staged_pieces();
}

void Link::visit(EventList& events) noexcept {
  take_any_packets(events);
  read_messages();
  if (!unheard_.empty() && outbox_.confirm()) {
    while (Context* operation = unheard_.pop_front()) complete(*operation);
  }
  if (!rma_.idle()) rma_.poll(completed_);
  if (!completed_.empty()) events.add(EventKind::kCompleted, this);
  // The peer has rung for its records already. It will ring when it has done its part of the rest.
  if (inbox_.next_reader() != nullptr) ask_for_visit();
  if (!rma_.idle() || !shared_read_.receives().empty()) shared_.doorbell.ring(uint64_t{1} << bit_);
}

Status Link::expose(Context& send, rdm::Exposure& exposure) noexcept {
  if (outbox_.make_room(sizeof(Header) + send.iov_count * sizeof(Segment)) == nullptr)
    return Status::kAgain;
  uint64_t key = 0;
  send.status = attempt([&] {
    SmallVector<iovec> on_host;
    for (const iovec& buffer : send.iovs()) {
      if (send.region_of(buffer) == nullptr) on_host.push(buffer);
    }
    if (!shared_.buffers.are_mapped(on_host.all()))
      Log().fail(Status::kFault, "cannot send %zu bytes: they are not all mapped", send.capacity);
    if (!send.device) key = helper_.expose(send);
  });
  exposure.readable = !send.device;
  for (const iovec& buffer : send.iovs()) {
    if (buffer.iov_len != 0)
      exposure.segments.push({reinterpret_cast<uintptr_t>(buffer.iov_base), buffer.iov_len, key});
  }
  return Status::kOk;
}

bool Link::pin(Context& operation) noexcept {
  if (operation.device) return false;
  return (operation.flags & FI_RECV) != 0 ? connection_.memory().is_permitted()
                                          : RmaPath::can_reach(*operation.access);
}

Status Link::read(Context& operation) noexcept {
  if ((operation.flags & FI_RECV) == 0) return access(operation, false, true);
  ++accesses_;
  receives_.push_back(operation);
  return in_batch_ ? Status::kOk : end_batch();
}

Status Link::write(Context& operation, bool last) noexcept { return access(operation, true, last); }

Status Link::access(Context& operation, bool writes, bool takes) noexcept {
  ++accesses_;
  const bool done = rma_.advance(operation, writes);
  if (done && takes) return confirm(operation);
  if (!rma_.idle()) ask_for_visit();
  return done ? Status::kOk : Status::kAgain;
}

Status Link::confirm(Context& operation) noexcept {
  unheard_.empty() ? complete(operation) : unheard_.push_back(operation);
  ask_for_visit();
  return Status::kOk;
}

void Link::complete(Context& operation) noexcept {
  rma_.idle() ? completed_.push_back(operation) : rma_.await(operation);
}

// The reads of a batch share their system calls.
Status Link::end_batch() noexcept {
  in_batch_ = false;
  if (receives_.empty()) return Status::kOk;
  read_messages();
  ask_for_visit();
  return Status::kOk;
}

// It stops after each read, so that its receives end while the next are copied.
void Link::read_messages() noexcept {
  List<Context>& reading = shared_read_.receives();
  if (reading.empty() && !receives_.empty()) start_shared_read();
  if (reading.empty() || !shared_read_.try_finish()) return;
  while (Context* receive = reading.pop_front()) completed_.push_back(*receive);
  if (!receives_.empty()) ask_for_visit();
}

void Link::start_shared_read() noexcept {
  shared_read_.begin(receives_);
  RingWriter* ring = shared_read_.is_worth_sharing(outbox_.peer_polls(), connection_.peer_sleeps())
                         ? outbox_.make_room(Record::kHelp)
                         : nullptr;
  if (ring == nullptr) return shared_read_.copy_alone();
  shared_read_.offer();
  outbox_.send_control(*ring, Record::kHelp);
  shared_read_.copy_own_share();
}

Status Link::drain() noexcept {
  return outbox_.confirm() && rma_.idle() ? Status::kOk : Status::kAgain;
}

void Link::close() noexcept {
  outbox_.confirm();
  connection_.close();
  inbox_.mark_backlog();
  shared_.closing.push_back(*this);
  shared_.doorbell.ring(OwnDoorbell::kControl);
}

bool Link::cancel_operations() noexcept {
  if (!rma_.idle()) rma_.poll(completed_);
  for (List<Context>* cut_short :
       {&rma_.awaiting(), &unheard_, &shared_read_.receives(), &receives_}) {
    while (Context* operation = cut_short->pop_front()) {
      if (operation->status == Status::kOk) operation->status = Status::kCanceled;
      completed_.push_back(*operation);
    }
  }
  return !completed_.empty();
}

}  // namespace weft::shm
