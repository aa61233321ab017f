#include "tests/rdm/fake_channel.hpp"

namespace weft::rdm::test {

// The attachment of an exposed send.
struct FakeLink::Keys : Attachment {
  explicit Keys(FakeNetwork& of) : network(of) {}
  ~Keys() override {
    for (const uint64_t key : all) network.keys_.erase(key);
  }
  bool any_alive() const {
    return std::ranges::any_of(all, [&](uint64_t key) { return network.keys_.contains(key); });
  }

  FakeNetwork& network;
  std::vector<uint64_t> all;
};

FakeLink::FakeLink(FakeNetwork& network, FakeChannel& owner, const PeerName& to, AssociationId of)
    : channel(owner), peer(to), association(of), network_(network) {
  limits_ = network.limits;
  limits_.asks_for_keys = unreached_ == FakeNetwork::Unreached::kTarget;
}

void FakeLink::become_side(FakeLink& of, Side whose, uint32_t name) {
  main = &of;
  unreached_ = FakeNetwork::Unreached::kNeither;
  limits_.side = whose;
  limits_.side_name = name;
  limits_.speed = network_.side_speed;
}

void FakeLink::widen() noexcept {
  wants_side = true;
  network_.run_unless_delayed();
}

Status FakeLink::admit() {
  if (is_breaking()) return Status::kConnectionReset;
  if (std::exchange(promised_room_, false) || network_.refusals == 0) return Status::kOk;
  --network_.refusals;
  return Status::kAgain;
}

void FakeLink::queue(Work work) {
  if (work.completes) pending_.push_back(*work.operation);
  work_.push_back(std::move(work));
  ++work_count_;
}

void FakeLink::queue_packet(std::vector<std::byte> bytes, Context* completes,
                            std::optional<uint64_t> revokes) {
  const auto arrive = [this, bytes, revokes] {
    if (revokes) network_.keys_.erase(*revokes);
    if (++other_end->unread_packets > limits_.send_credits + kMostFreePackets && main == nullptr)
      network_.overrun = true;
    other_end->channel.add({.kind = Event::Kind::kPacket, .link = other_end, .packet = bytes});
    return Status::kOk;
  };
  queue({arrive, completes, completes != nullptr, std::move(bytes)});
}

bool FakeLink::inject(const void* payload, size_t size, uint64_t first_word, uint64_t tag,
                      uint64_t data) noexcept {
  if (is_breaking()) return false;
  Header header{};
  Header::write(reinterpret_cast<std::byte*>(&header), first_word, tag, data);
  const iovec buffer = make_iov(payload, size);
  return send({header, {&buffer, 1}, size}) == Status::kOk;
}

Status FakeLink::send(const Packet& packet) noexcept {
  if (const Status status = admit(); status != Status::kOk) return status;
  std::vector<std::byte> bytes(sizeof(Header) + packet.size);
  packet.header.write_to(bytes.data());
  gather(bytes.data() + sizeof(Header), packet.payload);
  queue_packet(std::move(bytes), packet.completes, packet.revokes);
  network_.run_unless_delayed();
  return Status::kOk;
}

Status FakeLink::expose(Context& send, Exposure& exposure) noexcept {
  if (const Status status = admit(); status != Status::kOk) return status;
  promised_room_ = true;
  auto keys = std::make_unique<Keys>(network_);
  exposure.readable = network_.exposes;
  for (const iovec& buffer : send.iovs()) {
    Segment segment{.length = buffer.iov_len};
    if (network_.exposes) {
      segment = network_.share({static_cast<std::byte*>(buffer.iov_base), buffer.iov_len});
      keys->all.push_back(segment.key);
    }
    exposure.segments.push(segment);
  }
  exposure.peer_may_revoke =
      keys->all.size() == 1 && network_.revocation == FakeNetwork::Revocation::kByPeer;
  send.attachment = std::move(keys);
  return Status::kOk;
}

bool FakeLink::try_revoke(Context& send) noexcept {
  const bool needs_work = network_.revocation != FakeNetwork::Revocation::kAtOnce &&
                          static_cast<Keys&>(*send.attachment).any_alive();
  if (!needs_work) send.attachment.reset();
  return !needs_work;
}

Status FakeLink::revoke(Context& send) noexcept {
  if (const Status status = admit(); status != Status::kOk) return status;
  queue({[&send] { return send.attachment.reset(), Status::kOk; }, &send, true});
  network_.run_unless_delayed();
  return Status::kOk;
}

bool FakeLink::pin(Context& operation) noexcept {
  return network_.pins &&
         (unreached_ != FakeNetwork::Unreached::kInitiator || (operation.flags & FI_RMA) == 0);
}

Status FakeLink::queue_access(Context& operation, bool reads, bool completes) {
  if (unreached_ != FakeNetwork::Unreached::kNeither && (operation.flags & FI_RMA) != 0)
    return Status::kNoMemory;
  if (const Status status = admit(); status != Status::kOk) return status;
  const Access access = *operation.access;
  const size_t first = operation.access->posted;
  (main != nullptr ? network_.bytes_on_sides : network_.bytes_on_mains) += access.size - first;
  const auto move_bytes = [&network = network_, access, first, reads](Iovs buffers) {
    for (size_t offset = first; offset < access.size;) {
      const Segment segment = access.remote_from(offset);
      std::byte* remote = network.reach(segment);
      if (remote == nullptr) return Status::kNoAccess;
      const SmallVector<iovec> local = slice(buffers, offset, segment.length);
      reads ? static_cast<void>(scatter(local.all(), {remote, segment.length}))
            : static_cast<void>(gather(remote, local.all()));
      offset += segment.length;
      if (!reads && network.on_write) network.on_write(segment);
    }
    return Status::kOk;
  };
  Work work{[=, &operation] { return move_bytes(operation.iovs()); }, &operation, completes};
  if (!reads) {
    work.make_stray = [=, &operation]() -> std::function<void()> {
      std::vector<std::byte> data(operation.capacity);
      gather(data.data(), operation.iovs());
      return [=] { static_cast<void>(move_bytes(std::array{make_iov(data.data(), data.size())})); };
    };
  }
  queue(std::move(work));
  network_.run_unless_delayed();
  return Status::kOk;
}

Status FakeLink::read(Context& operation) noexcept { return queue_access(operation, true, true); }

Status FakeLink::write(Context& operation, bool last) noexcept {
  return queue_access(operation, false, last);
}

Status FakeLink::confirm(Context& operation) noexcept {
  if (const Status status = admit(); status != Status::kOk) return status;
  queue({[] { return Status::kOk; }, &operation, true});
  network_.run_unless_delayed();
  return Status::kOk;
}

Status FakeLink::keep_alive(bool awaits) noexcept {
  if (!awaits && work_.empty()) return Status::kOk;
  ++network_.keep_alives;
  if (!is_breaking()) queue({[] { return Status::kOk; }, nullptr, false});
  network_.run_unless_delayed();
  return Status::kAgain;
}

Status FakeLink::drain() noexcept {
  return outcome_.done == work_count_ ? Status::kOk : Status::kAgain;
}

Packets FakeLink::unconfirmed() { return lost_; }

void FakeLink::do_next_work() {
  if (other_end == nullptr) return sever(Status::kConnectionReset);
  const Status status = work_[carried_out_].carry_out();
  if (status == Status::kOk) return static_cast<void>(++carried_out_);
  while (awaits_acknowledgement()) acknowledge_next();
  outcome_.faulty = outcome_.done + 1;
  outcome_.fault = status;
  sever(status);
}

void FakeLink::acknowledge_next() {
  const Work work = std::move(work_.front());
  work_.pop_front();
  --carried_out_;
  ++outcome_.done;
  if (!work.completes) return;
  pending_.remove(*work.operation);
  completed_.push_back(*work.operation);
  channel.add({Event::Kind::kCompleted, this});
}

void FakeLink::sever(Status cause, bool tells_other_end) {
  if (breaking_.exchange(true)) return;
  stray_write = nullptr;
  for (FakeLink& side : network_.links_) {
    if (side.main == this) side.sever(cause, tells_other_end);
  }
  if (std::exchange(main, nullptr) != nullptr && other_end != nullptr && has_work() &&
      work_[carried_out_].make_stray) {
    other_end->stray_write = work_[carried_out_].make_stray();
  }
  for (Work& work : std::exchange(work_, {})) {
    if (!work.packet.empty()) lost_.push_back(std::move(work.packet));
  }
  carried_out_ = 0;
  if (!closed_) channel.add({Event::Kind::kBroken, this, cause});
  while (Context* operation = pending_.pop_front()) {
    operation->status = Status::kCanceled;
    completed_.push_back(*operation);
  }
  if (!completed_.empty()) channel.add({Event::Kind::kCompleted, this});
  FakeLink* other = std::exchange(other_end, nullptr);
  if (other == nullptr) return;
  other->other_end = nullptr;
  if (tells_other_end) other->sever(Status::kConnectionReset);
}

void FakeLink::close() noexcept {
  if (std::exchange(closed_, true)) return;
  sever(Status::kCanceled, main == nullptr);
  channel.add({Event::Kind::kClosed, this});
}

}  // namespace weft::rdm::test
