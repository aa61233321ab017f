#pragma once

#include "core/access.hpp"
#include "util/block_cache.hpp"
#include "util/list.hpp"

// What a connection remembers of its peer's requests.
namespace weft::verbs::rdm {

// The operation whose requests are arriving.
struct Serving {
  bool refused = false;
  size_t bytes = 0;
  Few<uint64_t> written{};  // keys
};

// What a request fetched follows it in memory.
struct Reply : ListHook<> {
  std::byte* data() noexcept { return reinterpret_cast<std::byte*>(this + 1); }

  uint32_t size = 0;
  bool refused = false;
  bool last = false;
};

// Those that have not been sent yet.
class Replies {
 public:
  size_t size() const noexcept { return size_; }
  Reply* first() noexcept { return list_.empty() ? nullptr : &list_.front(); }

  Reply& add(BlockCache& blocks, uint32_t data_size) {
    auto* reply = new (blocks.allocate(sizeof(Reply) + data_size)) Reply;
    reply->size = data_size;
    list_.push_back(*reply);
    ++size_;
    return *reply;
  }

  void drop_first(BlockCache& blocks) noexcept {
    Reply* reply = list_.pop_front();
    --size_;
    blocks.release(reply, sizeof(Reply) + reply->size);
  }

 private:
  List<Reply> list_;
  size_t size_ = 0;
};

}  // namespace weft::verbs::rdm
