#include "core/hmem/stages.hpp"

#include "core/log.hpp"

namespace weft::hmem {

Stage::~Stage() {
  for (const OnGpu& on : gpus_) {
    if (on.has_pinned)
      static_cast<void>(attempt([&] { on.gpu.runtime->unpin(on.gpu, {data(), kSize}); }));
  }
}

void Stage::start_copy(const Gpu& gpu, void* to, const void* from, size_t size) {
  auto on = std::ranges::find(gpus_, gpu, &OnGpu::gpu);
  if (on == gpus_.end()) {
    const bool is_pinned = std::ranges::any_of(gpus_, &OnGpu::has_pinned);
    on = gpus_.insert(on, {gpu, gpu.runtime->open_queue(gpu)});
    on->has_pinned = !is_pinned && gpu.runtime->pin(gpu, {data(), kSize});
  }
  on->is_busy = true;
  on->queue->copy(to, from, size);
}

void Stage::wait() {
  Status first = Status::kOk;
  for (OnGpu& on : gpus_) {
    if (!std::exchange(on.is_busy, false)) continue;
    const Status status = attempt([&] { on.queue->wait(); });
    if (first == Status::kOk) first = status;
  }
  if (first != Status::kOk) throw Error{first};
}

auto Stages::take() -> Lease {
  const std::lock_guard guard(mutex_);
  if (spare_.empty()) return {new Stage, {this}};
  Lease stage(spare_.back().release(), {this});
  spare_.pop_back();
  return stage;
}

void Stages::GiveBack::operator()(Stage* stage) const noexcept {
  std::unique_ptr<Stage> owned(stage);
  static_cast<void>(attempt([&] { stage->wait(); }));
  const std::lock_guard guard(to->mutex_);
  if (to->spare_.size() < kMostSpare) to->spare_.push_back(std::move(owned));
}

}  // namespace weft::hmem
