#include "prov/verbs/memory/registration_cost.hpp"

#include <chrono>
#include <cstring>

#include "core/log.hpp"
#include "util/fd.hpp"

namespace weft::verbs {
namespace {

constexpr size_t kSmall = 16 << 10;
constexpr size_t kLarge = 512 << 10;
// Cutting data into packets about doubles the time of copying it.
constexpr double kPacketFactor = 2;

template <class Fn>
double least_seconds(Fn work) {
  std::chrono::duration<double> least = std::chrono::hours(1);
  for (int round = 0; round < 3; ++round) {
    const auto start = std::chrono::steady_clock::now();
    work();
    least = std::min<decltype(least)>(least, std::chrono::steady_clock::now() - start);
  }
  return least.count();
}

size_t measure(const Device& device, ibv_pd* pd) {
  const Mapping memory(2 * kLarge);
  std::memset(memory.data(), 1, memory.size());
  bool refused = false;
  const auto registering = [&](size_t size) {
    return least_seconds([&] {
      ibv_mr* region = device.api.reg_mr(pd, memory.data(), size, IBV_ACCESS_LOCAL_WRITE);
      refused = region == nullptr || device.api.dereg_mr(region) != 0 || refused;
    });
  };
  const double small = registering(kSmall);
  const double per_byte = std::max(registering(kLarge) - small, 0.0) / (kLarge - kSmall);
  if (refused) return SIZE_MAX;
  const double copy_per_byte = kPacketFactor / kLarge * least_seconds([&] {
                                 std::memcpy(memory.data() + kLarge, memory.data(), kLarge);
                               });
  const double size = small / (copy_per_byte - per_byte);
  return size > 0 && size < 0x1p62 ? static_cast<size_t>(size) + 1 : SIZE_MAX;
}

}  // namespace

// Two threads that both find no answer both measure, which does no harm.
size_t break_even_size(const Device& device, ibv_pd* pd) noexcept {
  std::atomic<size_t>& known = device.probed->break_even_size;
  size_t size = known.load(std::memory_order_relaxed);
  if (size != 0) return size;
  if (attempt([&] { size = measure(device, pd); }) != Status::kOk) return SIZE_MAX;
  if (size == SIZE_MAX) {
    Log().info("on %s, copying costs less than registering", device.name.c_str());
  } else {
    Log().info("on %s, copying costs less than registering up to %zu bytes", device.name.c_str(),
               size);
  }
  return known = size;
}

}  // namespace weft::verbs
