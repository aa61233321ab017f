#include "tests/rdm/channel_end.hpp"

namespace weft::rdm::test {

ChannelEnd::ChannelEnd(Medium& medium)
    : transport_(medium.open_transport()), channels_(transport_->open_channels(*this)) {
  for (const int descriptor : channel().descriptors()) add_descriptor(descriptor);
  transport_->start({});
}

ChannelEnd::~ChannelEnd() {
  transport_->stop();
  for (progress(); !open_.empty(); progress()) (*open_.begin())->close();
}

bool ChannelEnd::poll() {
  const Events events = channel().poll();
  for (const Event& event : events) record(event);
  if (events.count != 0) channel().release();
  return events.more != 0;
}

void ChannelEnd::record(const Event& event) {
  using Kind = Event::Kind;
  Seen entry{event.kind, event.link};
  if (event.kind == Kind::kConnected) {
    CHECK(open_.insert(event.link).second);
    entry.sent_early = event.sent_early;
    entry.resumes = event.resumes;
    association = event.association;
  } else if (event.kind < Kind::kConnected && !open_.contains(event.link)) {
    FAIL_CHECK("an event of a link before its kConnected, or after its kClosed");
  }
  if (event.kind == Kind::kClosed) {
    open_.erase(event.link);
    entry.outcome = event.link->outcome();
    entry.unconfirmed = event.link->unconfirmed();
  }
  if (event.kind >= Kind::kConnected)
    entry.peer = *event.peer, entry.association = event.association;
  if (event.kind == Kind::kHandover) entry.payload.assign(event.packet.begin(), event.packet.end());
  if (event.kind == Kind::kBroken || event.kind == Kind::kUnreachable) entry.status = event.status;
  if (event.kind == Kind::kPacket) {
    CHECK(reinterpret_cast<uintptr_t>(event.packet.data()) % alignof(Header) == 0);
    std::memcpy(&entry.header, event.packet.data(), sizeof(Header));
    entry.payload.assign(event.packet.begin() + sizeof(Header), event.packet.end());
  }
  if (event.kind != Kind::kCompleted) return seen.push_back(entry);
  while ((entry.operation = event.link->take_completed()) != nullptr) {
    entry.status = entry.operation->status;
    seen.push_back(entry);
  }
}

bool ChannelEnd::rearm_and_poll() {
  const size_t before = seen.size();
  channel().arm();
  progress();
  return seen.size() != before;
}

auto ChannelEnd::expect(Event::Kind kind, ChannelEnd* other) -> Seen {
  REQUIRE(weft::test::eventually([&] {
    if (other != nullptr) other->progress();
    return progress(), !seen.empty();
  }));
  Seen first = seen.front();
  seen.pop_front();
  REQUIRE(first.kind == kind);
  return first;
}

std::pair<Link*, Link*> ChannelEnd::connect(ChannelEnd& other) {
  REQUIRE(channel().connect(other.name()) == Status::kOk);
  Link* ours = expect(Event::Kind::kConnected, &other).link;
  return {ours, other.expect(Event::Kind::kConnected, this).link};
}

Context& ChannelEnd::operation(uint64_t flags, std::span<std::byte> buffer) {
  const iovec iov{buffer.data(), buffer.size()};
  return *progress_.with_lock([&](Held& held) {
    return &held.alloc_context({.iovs = {&iov, 1}, .flags = flags});
  });
}

Context& ChannelEnd::operation(uint64_t flags, std::span<std::byte> buffer, const Segment& remote) {
  Context& made = operation(flags, buffer);
  Access access;
  size_t lacking = access.size = buffer.size();
  access.add_remote(remote, lacking);
  progress_.with_lock([&](Held& held) { held.keep_access(made, access); });
  return made;
}

void ChannelEnd::send(Link& link, uint64_t tag, const Buffer& payload, Context* completes) {
  const iovec iov = make_iov(payload.data(), payload.size());
  REQUIRE(retry([&] {
            return link.send({{.tag = tag}, {&iov, 1}, payload.size(), completes});
          }) == Status::kOk);
}

}  // namespace weft::rdm::test
