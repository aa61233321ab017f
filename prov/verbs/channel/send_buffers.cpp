#include "prov/verbs/channel/send_buffers.hpp"

#include "core/log.hpp"

namespace weft::verbs::channel {

void SendBuffers::start(std::byte* memory, size_t count, uint32_t key) {
  least_plenty_ = count / 4;
  add(memory, count, key);
}

void SendBuffers::add(std::byte* memory, size_t count, uint32_t key) {
  all_.push_back(make_line_array<SendBuffer>(count));
  for (SendBuffer& buffer : std::span(all_.back().get(), count)) {
    buffer.data = std::exchange(memory, memory + stride_);
    buffer.key = key;
    give(buffer);
  }
}

// It does not add enough to make plenty, or the next peer that stops would take them all.
bool SendBuffers::grow() noexcept {
  if (!next_growth_.passed()) return false;
  static_cast<void>(attempt([this] {
    Slab& slab = slabs_.emplace_back(least_plenty_ * stride_);
    slab.region =
        protection_.try_register(slab.memory.data(), slab.memory.size(), IBV_ACCESS_LOCAL_WRITE);
    slab.region ? add(slab.memory.data(), least_plenty_, slab.region->lkey) : slabs_.pop_back();
  }));
  if (free_count_ == 0) next_growth_ = Deadline(std::chrono::seconds(1));
  return free_count_ != 0;
}

}  // namespace weft::verbs::channel
