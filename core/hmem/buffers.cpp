#include "core/hmem/buffers.hpp"

#include "core/log.hpp"

namespace weft::hmem {

void Buffers::collect(std::unique_ptr<Buffers>& found, Memory& memory, Means means, Iovs list,
                      void* const* descriptors) {
  for (size_t i = 0; i < list.size(); ++i) {
    if (list[i].iov_len == 0) continue;
    std::shared_ptr<Region> region =
        memory.find(list[i], descriptors != nullptr ? descriptors[i] : nullptr);
    if (!region) continue;
    if (means == Means::kNic && !region->is_reached_by_nic()) {
      Log().fail(Status::kNotSupported,
                 "the endpoint's options leave device memory to the NIC, which cannot reach %p",
                 list[i].iov_base);
    }
    if (means == Means::kRuntime && region->allocation() == nullptr) {
      Log().fail(Status::kNotSupported,
                 "peer-to-peer transfers are disabled, and no runtime knows this dmabuf");
    }
    if (!found) found = std::make_unique<Buffers>(memory, means);
    found->parts_.push_back({list[i], std::move(region)});
  }
}

std::unique_ptr<Buffers> Buffers::clone() const {
  auto copy = std::make_unique<Buffers>(memory_, means_);
  copy->parts_ = parts_;
  return copy;
}

Region* Buffers::region_of(const iovec& part) const noexcept {
  const auto found =
      std::ranges::find_if(parts_, [&](const Part& one) { return covers(one.range, part); });
  return found != parts_.end() ? found->region.get() : nullptr;
}

template <class Fn>
bool Buffers::unless_failed(Fn step) noexcept {
  if (status_ == Status::kOk) status_ = attempt(step);
  if (status_ != Status::kOk) windows_ = {};
  return status_ == Status::kOk;
}

Stage& Buffers::stage_of(Window& window) {
  if (!window.stage) window.stage = memory_.stages().take();
  return *window.stage;
}

void Buffers::start_copy(Window& window, Iovs list, Way way) {
  Stage& stage = stage_of(window);
  std::byte* host = stage.data();
  const SmallVector<iovec> parts = slice(list, window.offset, window.size);
  for (const iovec& part : parts.all()) {
    if (Region* region = region_of(part)) {
      region->copy(stage, host, part, way, means_);
    } else {
      way == Way::kToHost ? copy_bytes(host, part.iov_base, part.iov_len)
                          : copy_bytes(part.iov_base, host, part.iov_len);
    }
    host += part.iov_len;
  }
}

bool Buffers::read(Iovs list, size_t size, std::byte* to) noexcept {
  return unless_failed([&] {
    Window window;
    for (size_t done = 0; done < size; done += window.size) {
      window.offset = done;
      window.size = std::min(size - done, Stage::kSize);
      start_copy(window, list, Way::kToHost);
      window.stage->wait();
      copy_bytes(to + done, window.stage->data(), window.size);
    }
  });
}

bool Buffers::read(Iovs list, std::vector<std::byte>& to) noexcept {
  return unless_failed([&] { to.resize(total_size(list)); }) && read(list, to.size(), to.data());
}

auto Buffers::fetch(Iovs list, size_t total, size_t index) -> Window& {
  Window& window = windows_[index % windows_.size()];
  const size_t offset = index * Stage::kSize;
  if (window.size != 0 && window.offset == offset) return window;
  stage_of(window).wait();
  window.offset = offset;
  window.size = std::min(total - offset, Stage::kSize);
  start_copy(window, list, Way::kToHost);
  return window;
}

bool Buffers::view(Iovs list, size_t total, size_t offset, size_t size,
                   SmallVector<iovec>& host) noexcept {
  return unless_failed([&] {
    host = {};
    const size_t first = offset / Stage::kSize;
    for (size_t index = first; index < first + 2 && index * Stage::kSize < total; ++index) {
      const Window& window = fetch(list, total, index);
      const size_t from = std::max(offset, window.offset);
      const size_t end = std::min(offset + size, window.offset + window.size);
      if (from >= end) continue;
      window.stage->wait();
      host.push({window.stage->data() + (from - window.offset), end - from});
    }
  });
}

bool Buffers::write(Iovs list, size_t offset, Bytes data) noexcept {
  return unless_failed([&] {
    written_ += data.size();
    while (!data.empty()) {
      Window& window = windows_[0];
      if (filling_.count == 0) {
        stage_of(window).wait();
        window.offset = offset;
        window.size = 0;
        for (const iovec& buffer : list) filling_.push(buffer);
      }
      const size_t size = std::min(data.size(), Stage::kSize - window.size);
      copy_bytes(window.stage->data() + window.size, data.data(), size);
      window.size += size;
      offset += size;
      data = data.subspan(size);
      if (window.size == Stage::kSize) push_out();
    }
  });
}

void Buffers::push_out() {
  const SmallVector<iovec> list = std::exchange(filling_, {});
  start_copy(windows_[0], list.all(), Way::kToDevice);
  std::swap(windows_[0], windows_[1]);
}

bool Buffers::settle() noexcept {
  return unless_failed([this] {
    if (filling_.count != 0) push_out();
    for (const Window& window : windows_) {
      if (window.stage) window.stage->wait();
    }
    windows_ = {};
  });
}

bool Buffers::make_visible(Iovs list, size_t size) noexcept {
  return settle() && unless_failed([&] {
           const SmallVector<iovec> parts = slice(list, 0, written_ < size ? size : 0);
           for (const iovec& part : parts.all()) {
             if (Region* region = region_of(part)) region->flush(means_);
           }
         });
}

bool Buffers::can_share(Iovs list, size_t size) const noexcept {
  const SmallVector<iovec> parts = slice(list, 0, size);
  return means_ == Means::kAny && parts.count == 1 && region_of(parts.items[0]) != nullptr;
}

std::optional<Share> Buffers::share(Iovs list, size_t offset, size_t size) noexcept {
  const iovec part = slice(list, offset, size).items[0];
  std::optional<Share> made;
  unless_failed([&] { made = region_of(part)->share(part); });
  return made;
}

bool Buffers::copy_from(Bytes share, Iovs list, size_t offset, size_t size) noexcept {
  const iovec part = slice(list, offset, size).items[0];
  bool copied = false;
  unless_failed([&] { copied = memory_.copy_shared(*region_of(part), part, Share::of(share)); });
  written_ += copied ? size : 0;
  return copied;
}

}  // namespace weft::hmem
