#include "prov/rdm/collective/arrivals.hpp"

namespace weft::rdm::collective {
namespace {

// With the map's and the allocator's share.
size_t cost_of_payload(size_t size) noexcept { return size + 128; }

}  // namespace

void Arrivals::keep(Association& from, const Header& header, Bytes payload) {
  Sender& sender = senders_[from.flow().peer()];
  if (sender.bytes > allowance_)
    return from.flow().reject("more messages of collectives than its groups can have under way");
  sender.by_tag.emplace(header.tag, Arrival{&from, header, {payload.begin(), payload.end()}});
  sender.bytes += cost_of_payload(payload.size());
}

std::optional<Arrival> Arrivals::take(const PeerName& sender, uint64_t tag) noexcept {
  const auto known = senders_.find(sender);
  if (known == senders_.end()) return {};
  auto& [by_tag, bytes] = known->second;
  const auto oldest = by_tag.lower_bound(tag);
  if (oldest == by_tag.end() || oldest->first != tag) return {};
  Arrival arrival = std::move(oldest->second);
  bytes -= cost_of_payload(arrival.payload.size());
  by_tag.erase(oldest);
  if (by_tag.empty()) senders_.erase(known);
  return arrival;
}

template <class Fn>
void Arrivals::for_each_from(const PeerName& sender, const Association& from, Fn visit) noexcept {
  const auto known = senders_.find(sender);
  if (known == senders_.end()) return;
  for (auto& kept : known->second.by_tag) {
    if (kept.second.from == &from) visit(kept.second);
  }
}

void Arrivals::forget_keys(const PeerName& sender, const Association& from) noexcept {
  for_each_from(sender, from, [](Arrival& arrival) {
    arrival.header.flags = Header::without_keys(arrival.header.flags);
  });
}

void Arrivals::forget(const PeerName& sender, const Association& from, bool has_failed) noexcept {
  for_each_from(sender, from, [=](Arrival& arrival) {
    arrival.from = nullptr;
    arrival.is_orphan = has_failed;
  });
}

void Arrivals::drop_if(const std::function<bool(const Arrival&)>& is_unwanted) noexcept {
  for (auto& known : senders_) {
    Sender& sender = known.second;
    std::erase_if(sender.by_tag, [&](const auto& kept) {
      const Arrival& arrival = kept.second;
      if (!is_unwanted(arrival)) return false;
      if (arrival.from != nullptr) decline(*arrival.from, arrival.header);
      sender.bytes -= cost_of_payload(arrival.payload.size());
      return true;
    });
  }
  std::erase_if(senders_, [](const auto& known) { return known.second.by_tag.empty(); });
}

void Arrivals::decline(Association& from, const Header& header) noexcept {
  if (header.op != Op::kRts) return;
  const Status status = attempt(
      [&] { from.flow().queue_control({.op = Op::kFin, .id = header.id, .data = kNotReceived}); });
  if (status != Status::kOk) from.flow().fail(status);
}

}  // namespace weft::rdm::collective
