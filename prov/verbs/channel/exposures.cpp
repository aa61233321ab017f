#include "prov/verbs/channel/exposures.hpp"

#include "core/log.hpp"
#include "prov/verbs/channel/copy_choice.hpp"
#include "prov/verbs/hmem/device_region.hpp"

namespace weft::verbs::channel {

WindowSupport Exposures::window_support() const noexcept {
  const Rail& rail = sends_.rail();
  return rail.trusts_peers() ? WindowSupport::kNone
                             : probe_windows(rail.device(), sends_.queue().qp());
}

int Exposures::cached_rights() const noexcept {
  return sends_.rail().device().read_target_access() |
         (window_support() != WindowSupport::kNone ? IBV_ACCESS_MW_BIND : 0);
}

Status Exposures::expose(Context& send, rdm::Exposure& exposure) noexcept {
  if (!sends_.reserve(send.iov_count, send.iov_count * sizeof(Segment))) return Status::kAgain;
  Status posted = Status::kOk;
  send.status = attempt([&] { expose_all(send, exposure, posted); });
  if (send.status != Status::kOk) sends_.cancel_reservation();
  return posted;
}

void Exposures::expose_all(Context& send, rdm::Exposure& exposure, Status& posted) {
  send.attachment = std::make_unique<Exposed>(send);
  auto& exposed = static_cast<Exposed&>(*send.attachment);
  for (size_t i = 0; i < send.iov_count && posted == Status::kOk; ++i) {
    const iovec& buffer = send.iov[i];
    if (buffer.iov_len == 0) continue;
    const std::optional<uint32_t> key = expose_buffer(exposed, i, posted);
    exposure.readable = exposure.readable && key;
    exposure.segments.push(
        {reinterpret_cast<uintptr_t>(buffer.iov_base), buffer.iov_len, key.value_or(0)});
  }
  exposure.peer_may_revoke = exposure.segments.count == 1 && exposed.windows.count == 1 &&
                             window_support() == WindowSupport::kRemote;
  if (exposure.peer_may_revoke) by_key_.insert(exposed.windows.items[0].key(), exposed);
}

// Nothing if it is better copied, is out of reach, or locked memory has run out. It throws for any
// other cause.
std::optional<uint32_t> Exposures::expose_buffer(Exposed& exposed, size_t index, Status& posted) {
  constexpr size_t kLargestWindow = size_t{1} << 31;  // on mlx5
  const iovec& buffer = exposed.send.iov[index];
  Rail& rail = sends_.rail();
  const ProtectionDomain& protection = rail.protection();
  if (exposed.send.region_of(buffer) != nullptr)
    return DeviceRegion::key_for(*exposed.send.device, buffer, protection,
                                 DeviceRegion::Use::kPeersReads);
  const auto cached = [&](int rights) {
    return protection.cached(buffer, rights, on_miss_for(protection, exposed.send.iovs(), rights));
  };
  Pin& pin = exposed.regions[index];
  if (window_support() != WindowSupport::kNone && buffer.iov_len <= kLargestWindow) {
    pin = cached(cached_rights());
    if (Window window = pin ? rail.windows().take() : Window()) {
      posted = window.bind(pin.get(), buffer,
                           [&](ibv_send_wr& request) { return sends_.post(request, 0); });
      const uint32_t key = window.key();
      exposed.windows.items[exposed.windows.count++] = std::move(window);
      if (!exposed.linked()) bound_.push_back(exposed);
      return key;
    }
  }
  pin = rail.trusts_peers() ? cached(IBV_ACCESS_REMOTE_READ) : Pin();
  if (!pin && !exposed.send.device && is_better_copied(protection, exposed.send.iovs(), false))
    return std::nullopt;
  if (!pin)
    pin = Pin(protection.try_register(buffer.iov_base, buffer.iov_len, IBV_ACCESS_REMOTE_READ));
  if (pin) return pin->rkey;
  protection.fail_unless_short(buffer.iov_len);
  return std::nullopt;
}

bool Exposures::try_revoke(Context& send) noexcept {
  if (send.attachment && static_cast<Exposed&>(*send.attachment).linked()) return false;
  send.attachment.reset();
  return true;
}

// If only some invalidations are posted the link ends, and that destroys all of its windows.
Status Exposures::revoke(Context& send) noexcept {
  auto& exposed = static_cast<Exposed&>(*send.attachment);
  const SmallVector<Window>& windows = exposed.windows;
  if (!sends_.can_post(windows.count)) return Status::kAgain;
  by_key_.erase(windows.items[0].key());
  for (size_t i = 0; i < windows.count; ++i) {
    ibv_send_wr request = windows.items[i].invalidation();
    const Status status = sends_.post(request, i + 1 == windows.count ? IBV_SEND_SIGNALED : 0);
    if (status != Status::kOk) return status;
  }
  bound_.remove(exposed);
  revoking_.push_back(exposed);
  sends_.queue().await(send);
  return Status::kOk;
}

void Exposures::on_invalidated(uint32_t key) noexcept {
  Exposed* exposed = by_key_.find(key);
  if (exposed == nullptr) return;
  by_key_.erase(key);
  bound_.remove(*exposed);
  recycle_windows(*exposed);
}

void Exposures::on_revoked(Context& send) noexcept {
  Exposed& exposed = *revoking_.pop_front();
  if (send.status == Status::kOk) recycle_windows(exposed);
  send.attachment.reset();
}

void Exposures::recycle_windows(Exposed& exposed) noexcept {
  for (SmallVector<Window>& windows = exposed.windows; windows.count != 0;) {
    sends_.rail().windows().give(std::move(windows.items[--windows.count]));
  }
}

void Exposures::destroy_windows() noexcept {
  for (Exposed& exposed : revoking_) exposed.windows = {};
  while (Exposed* exposed = bound_.pop_front()) {
    by_key_.erase(exposed->windows.items[0].key());
    exposed->windows = {};
  }
}

}  // namespace weft::verbs::channel
