#include "prov/verbs/msg/relay_gate.hpp"

namespace weft::verbs::msg {
namespace {

// The FNV-1a hash of what both ends know on every kind of device.
uint64_t name_of_connection(const Address& initiator, const Address& target,
                            uint32_t serial) noexcept {
  uint64_t hash = 0xCBF29CE484222325;
  const auto add = [&](uint64_t value) { hash = (hash ^ value) * 0x100000001B3; };
  for (const Address* end : {&initiator, &target}) {
    for (const std::byte byte : end->host()) add(static_cast<uint64_t>(byte));
    add(end->port() >> 8);
    add(end->port() & 0xFF);
  }
  for (int shift = 0; shift < 32; shift += 8) add(serial >> shift & 0xFF);
  return hash;
}

}  // namespace

void RelayGate::Pass::open(const CmId& id) {
  const std::lock_guard guard(gate_.mutex());
  name_ = name_of_connection(id.peer(), id.local(), id.serial());
  name_at_peer_ = name_of_connection(id.local(), id.peer(), id.serial());
  gate_.open_[name_] = this;
}

// A peer that has restarted may have connected anew from the same address.
void RelayGate::Pass::close() noexcept {
  const std::lock_guard guard(gate_.mutex());
  const auto place = gate_.open_.find(name_);
  if (place != gate_.open_.end() && place->second == this) gate_.open_.erase(place);
}

auto RelayGate::Pass::take_notice(std::optional<uint32_t> data) noexcept -> std::optional<Notice> {
  const std::lock_guard guard(gate_.mutex());
  if (notices_.empty() || (data && *data != notices_.front().data)) return {};
  const Notice oldest = notices_.front();
  return notices_.pop_front(), oldest;
}

std::optional<hmem::Means> RelayGate::admit(uint64_t connection) noexcept {
  const auto place = open_.find(connection);
  return place != open_.end() ? std::optional(place->second->means) : std::nullopt;
}

void RelayGate::on_cq_data(uint64_t connection, uint64_t data) {
  open_.at(connection)->notices_.push_back(Notice::of(data));
  engine_.schedule_flush();
  engine_.wake();
}

}  // namespace weft::verbs::msg
