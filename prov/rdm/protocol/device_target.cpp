#include "prov/rdm/protocol/device_target.hpp"

#include "core/log.hpp"

namespace weft::rdm {

using hmem::Stage;
using hmem::Way;

bool DeviceTarget::apply(const Request& request, hmem::Region& region, std::byte* target,
                         const std::byte* operands, std::byte* result) {
  const size_t size = request.size;
  if (request.is_shared() && means_ != hmem::Means::kAny) return false;
  if (request.kind == Request::Kind::kSharedWrite)
    return memory_.copy_shared(region, {target, size},
                               hmem::Share::of({operands, sizeof(hmem::Share)}));
  if (request.kind == Request::Kind::kSharedRead) {
    const std::optional<hmem::Share> share = region.share({target, size});
    if (share) std::memcpy(result, &*share, sizeof *share);
    return share.has_value();
  }
  if (request.kind == Request::Kind::kWrite) {
    write(region, target, {operands, size}, size == request.target.length);
  } else if (request.kind == Request::Kind::kRead) {
    read(region, target, request.target.length, {result, size});
  } else {
    std::vector<std::byte> values(size);
    read(region, target, size, values);
    request.apply_to(values.data(), operands, result);
    held_ = 0;
    if (request.writes()) write(region, target, values, true);
  }
  return true;
}

void DeviceTarget::write(hmem::Region& region, std::byte* to, Bytes data, bool is_last) {
  if (to != start_ + held_) held_ = 0;
  while (!data.empty()) {
    if (held_ == 0) start_ = to;
    const size_t size = std::min(data.size(), Stage::kSize - held_);
    copy_bytes(stage_->data() + held_, data.data(), size);
    held_ += size;
    to += size;
    data = data.subspan(size);
    if (held_ != Stage::kSize && !(is_last && data.empty())) continue;
    copy(region, Way::kToDevice);
    held_ = 0;
  }
}

void DeviceTarget::read(hmem::Region& region, std::byte* from, size_t ahead,
                        std::span<std::byte> to) {
  while (!to.empty()) {
    if (!hmem::covers({start_, held_}, {from, 1})) {
      start_ = from;
      held_ = std::min(ahead, Stage::kSize);
      copy(region, Way::kToHost);
    }
    const size_t size = std::min<size_t>(to.size(), start_ + held_ - from);
    copy_bytes(to.data(), stage_->data() + (from - start_), size);
    from += size;
    ahead -= size;
    to = to.subspan(size);
  }
}

// What is held may have come with another key.
void DeviceTarget::copy(hmem::Region& region, Way way) {
  if (!hmem::covers(region.range(), {start_, held_}))
    Log().fail(Status::kNoAccess, "a peer's write has changed its region");
  region.copy(*stage_, stage_->data(), {start_, held_}, way, means_);
  stage_->wait();
}

}  // namespace weft::rdm
