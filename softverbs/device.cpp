#include "softverbs/device.hpp"

#include <sys/stat.h>

#include <algorithm>

#include "softverbs/cq.hpp"
#include "softverbs/link.hpp"

namespace weft::softverbs {

std::shared_ptr<Device::Node> Device::map_peer(const Fd& file) {
  struct stat status {};
  if (fstat(file.get(), &status) != 0) throw_errno(EPROTO, "a peer's segment");
  std::erase_if(peers_, [](const auto& peer) { return peer.second.expired(); });
  std::weak_ptr<Node>& known = peers_[status.st_ino];
  std::shared_ptr<Node> node = known.lock();
  if (!node) known = node = std::make_shared<Node>(file);
  return node;
}

void Device::revoke_key(uint32_t key) noexcept {
  if (!keys_.revoke(key)) return;
  for (Link& link : links_) link.wait_for_copy(key);
}

uint32_t Device::add_cq(Cq& cq) {
  const auto index = std::find(cqs_.begin(), cqs_.end(), nullptr) - cqs_.begin();
  if (index == kMaxCqs) throw_errno(ENOMEM, "too many CQs");
  if (index == std::ssize(cqs_)) cqs_.emplace_back();
  cqs_[index] = &cq;
  return static_cast<uint32_t>(index);
}

void Device::add_link(Link& link) noexcept { links_.push_back(link); }

void Device::go_offline(const Deadline& until) noexcept {
  const std::lock_guard guard(mutex_);
  node().offline = 1;
  offline_until_ = until;
  agent().request_tick();
  for (Link& link : links_) link.own().down = link.peer().down = 1;
}

void Device::tick() noexcept {
  if (node().offline != 0 && !offline_until_.never()) {
    offline_until_.passed() ? node().offline.store(0) : agent().request_tick();
  }
  for (Cq* cq : cqs_) {
    if (cq != nullptr) cq->tick();
  }
}

}  // namespace weft::softverbs
