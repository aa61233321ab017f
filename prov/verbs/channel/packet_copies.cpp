#include "prov/verbs/channel/packet_copies.hpp"

#include "core/log.hpp"

namespace weft::verbs::channel {

bool PacketCopies::add_block(size_t size, uint64_t posted) noexcept {
  // Many peers get only a few packets. A block is held until the next keep-alive.
  const size_t least = posted < 4 ? 256 : blocks_.empty() ? 1024 : 4096;
  const size_t block_size = std::max(least, sizeof(Block) + span_of(size));
  Block* block = nullptr;
  if (attempt([&] { block = new (cache_->allocate(block_size)) Block; }) != Status::kOk)
    return false;
  if (current_ != nullptr) {
    current_->used_to = next_;
    current_->last_request = posted;
  }
  block->size = block_size;
  blocks_.push_back(*block);
  current_ = block;
  next_ = block->start();
  end_ = reinterpret_cast<uintptr_t>(block) + block_size;
  return true;
}

void PacketCopies::release(uint64_t confirmed) noexcept {
  while (!blocks_.empty() && blocks_.front().last_request <= confirmed) free_first();
}

void PacketCopies::clear() noexcept {
  while (!blocks_.empty()) free_first();
  current_ = nullptr;
  next_ = end_ = 0;
}

void PacketCopies::free_first() noexcept {
  Block* block = blocks_.pop_front();
  cache_->release(block, block->size);
}

}  // namespace weft::verbs::channel
