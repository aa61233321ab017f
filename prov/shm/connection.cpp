#include "prov/shm/connection.hpp"

#include "prov/shm/stager.hpp"

namespace weft::shm {
namespace {

// The end that has accepted has the first half.
Lane& lane_in(const SegmentMapping& segment, const Half& sizes, bool of_acceptor) noexcept {
  return *reinterpret_cast<Lane*>(segment.data() + (of_acceptor ? 0 : sizes.size));
}

}  // namespace

Connection::Connection(Parts parts)
    : socket_(std::move(parts.socket)),
      sizes_(parts.sizes),
      segment_(parts.segment, 2 * sizes_.size, 2 * sizes_.size),
      own_(lane_in(segment_, sizes_, parts.theirs.hello.kind == Hello::Kind::kRequest)),
      peer_(lane_in(segment_, sizes_, parts.theirs.hello.kind != Hello::Kind::kRequest)),
      peer_doorbell_(parts.theirs.doorbell(), sizeof(Doorbell), sizeof(Doorbell)),
      peer_bit_(uint64_t{1} << parts.theirs.hello.bit),
      own_keys_(parts.own_keys),
      memory_(trusted_peer(socket_).value_or(0), socket_.get(), own_, peer_) {
  if (parts.theirs.keys()) peer_keys_.emplace(parts.theirs.keys());
  if (own_keys_ == nullptr) return;
  const std::lock_guard guard(own_keys_->mutex());
  own_keys_->users().push_back(*this);
}

Connection::~Connection() {
  if (own_.state == Lane::kOpen) close();
  if (own_keys_ == nullptr) return;
  const std::lock_guard guard(own_keys_->mutex());
  own_keys_->users().remove(*this);
}

[[gnu::noinline]] void Connection::ring() noexcept {
  peer_doorbell().rung |= peer_bit_;
  if (peer_sleeps()) kick();
}

void Connection::kick() noexcept {
  if (peer_.kicked != 0 || peer_.kicked.exchange(1) != 0) return;
  if (!send_with_files(socket_.get(), bytes_of(std::byte{}))) peer_.kicked = 0;
}

[[gnu::noinline]] void Connection::serve_staged_pieces() noexcept {
  if (own_keys_ == nullptr) return;
  const std::lock_guard guard(own_keys_->mutex());
  serve();
}

void Connection::serve() noexcept {
  const uint32_t staged = peer_.staged;
  if (staged == served_) return;
  serve_stage(stage_of(peer_), *own_keys_, served_, staged);
  own_.served = served_ = staged;
  if (peer_sleeps()) ring();
}

void Connection::finish_with(uint64_t key) noexcept {
  memory_.stop_writes(key);
  serve();
}

void Connection::close() noexcept {
  own_.state = Lane::kClosed;
  memory_.stop_writes(std::nullopt);
}

}  // namespace weft::shm
