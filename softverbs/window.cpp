#include "softverbs/window.hpp"

#include "softverbs/profile.hpp"
#include "util/backoff.hpp"

namespace weft::softverbs {
namespace {

// The application chooses the lowest 8 bits of a window's key at each bind.
constexpr uint32_t fixed_part(uint32_t key) noexcept { return key >> 8; }

}  // namespace

Mw::Mw(Pd& domain, ibv_mw_type kind)
    : ibv_mw{.context = domain.context, .pd = &domain, .type = kind},
      pd_use_(&domain),
      device_(domain.device()) {
  if (kind != IBV_MW_TYPE_2 || !profile().windows) throw_errno(EOPNOTSUPP, "window type");
  const std::lock_guard guard(device_.mutex());
  handle = rkey = key_ = device_.grant_key(0, {}, 0);
  entry_of(device_.node(), key_).key = 0;
  const std::lock_guard windows_guard(device_.window_lock());
  device_.windows()[fixed_part(key_)] = this;
}

Mw::~Mw() {
  const std::lock_guard guard(device_.mutex());
  {
    const std::lock_guard windows_guard(device_.window_lock());
    device_.windows().erase(fixed_part(key_));
  }
  device_.revoke_key(key_);
}

bool Mw::may_bind(const ibv_qp& qp, uint32_t key, const ibv_mw_bind_info& range) const noexcept {
  constexpr unsigned kWrites = IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_ATOMIC;
  if (region_ || range.mr == nullptr || pd->handle != qp.pd->handle || range.length == 0)
    return false;
  if (fixed_part(key) != fixed_part(key_)) return false;
  // Local write means nothing for a window, but programs pass it.
  constexpr unsigned kKnown = kWrites | IBV_ACCESS_REMOTE_READ | IBV_ACCESS_LOCAL_WRITE;
  if ((range.mw_access_flags & ~kKnown) != 0) return false;
  const uint32_t needed =
      IBV_ACCESS_MW_BIND | ((range.mw_access_flags & kWrites) != 0 ? IBV_ACCESS_LOCAL_WRITE : 0);
  return key_allows(device_.node(), pd->handle,
                    RemoteRange{range.addr, range.length, range.mr->lkey}, needed);
}

bool Mw::bind(const ibv_qp& qp, const ibv_send_wr& wr) noexcept {
  if (wr.bind_mw.mw == nullptr) return false;
  auto& window = static_cast<Mw&>(*wr.bind_mw.mw);
  const ibv_mw_bind_info& range = wr.bind_mw.bind_info;
  const std::lock_guard guard(window.device_.window_lock());
  if (!window.may_bind(qp, wr.bind_mw.rkey, range)) return false;
  window.region_ = Use(static_cast<Mr*>(range.mr));
  window.key_ = wr.bind_mw.rkey;
  publish_key(window.device_.node(), window_owner(qp.qp_num),
              {range.addr, range.length, window.key_},
              shift_of(window.device_.node(), range.mr->lkey),
              range.mw_access_flags & ~IBV_ACCESS_LOCAL_WRITE);
  return true;
}

// A copier that was killed stays counted, hence the deadline.
bool Mw::invalidate(const ibv_qp& qp, uint32_t key) noexcept {
  constexpr std::chrono::seconds kLongestCopy{10};
  Device& device = static_cast<Pd*>(qp.pd)->device();
  KeyEntry& entry = entry_of(device.node(), key);
  Use<Mr> region;
  {
    const std::lock_guard guard(device.window_lock());
    const auto found = device.windows().find(fixed_part(key));
    if (found == device.windows().end()) return false;
    Mw& window = *found->second;
    if (!window.region_ || window.key_ != key || window.pd->handle != qp.pd->handle) return false;
    entry.key = 0;
    region = std::move(window.region_);
  }
  poll_until(Deadline(kLongestCopy), [&] { return entry.copiers == 0; });
  return true;
}

}  // namespace weft::softverbs
