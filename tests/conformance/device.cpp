#include "tests/conformance/device.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>

#include <algorithm>
#include <cstring>
#include <thread>

namespace weft::conformance {
namespace {

Owned<ibv_context> open_first_device() {
  int count = 0;
  const std::unique_ptr<ibv_device*, void (*)(ibv_device**)> list(ibv_get_device_list(&count),
                                                                  ibv_free_device_list);
  if (!list || count == 0) FAIL("no RDMA device: run this under softverbs-run or scripts/rxe-vm");
  return own(ibv_open_device(*list), ibv_close_device);
}

// RoCE's first GID is link-local, which not every interface can route. Prefer an IPv4 one.
uint8_t choose_gid(ibv_context* context, int table_size) {
  for (int index = 0; index < std::min(table_size, 8); ++index) {
    ibv_gid gid{};
    if (ibv_query_gid(context, kPort, index, &gid) != 0) continue;
    in6_addr address{};
    std::memcpy(&address, gid.raw, sizeof address);
    if (IN6_IS_ADDR_V4MAPPED(&address)) return static_cast<uint8_t>(index);
  }
  return 0;
}

}  // namespace

bool eventually(const std::function<bool()>& condition, std::chrono::milliseconds limit) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  while (std::chrono::steady_clock::now() < deadline) {
    if (condition()) return true;
    std::this_thread::sleep_for(std::chrono::microseconds(200));
  }
  return condition();
}

bool readable(int fd) {
  pollfd watched{.fd = fd, .events = POLLIN};
  return poll(&watched, 1, 0) == 1;
}

Device::Device()
    : context_(open_first_device()), pd_(own(ibv_alloc_pd(context()), ibv_dealloc_pd)) {
  REQUIRE(fcntl(context()->async_fd, F_SETFL, O_NONBLOCK) == 0);
}

ibv_device_attr Device::limits() const {
  ibv_device_attr attr{};
  REQUIRE(ibv_query_device(context(), &attr) == 0);
  return attr;
}

ibv_port_attr Device::port() const {
  ibv_port_attr attr{};
  REQUIRE(ibv_query_port(context(), kPort, &attr) == 0);
  return attr;
}

ibv_ah_attr Device::address() const {
  const ibv_port_attr attr = port();
  ibv_ah_attr address{.dlid = attr.lid, .port_num = kPort};
  if (attr.link_layer != IBV_LINK_LAYER_ETHERNET) return address;
  address.is_global = 1;
  address.grh.hop_limit = 1;
  address.grh.sgid_index = choose_gid(context(), attr.gid_tbl_len);
  REQUIRE(ibv_query_gid(context(), kPort, address.grh.sgid_index, &address.grh.dgid) == 0);
  return address;
}

Owned<ibv_cq> Device::create_cq(int entries, ibv_comp_channel* channel) const {
  return own(ibv_create_cq(context(), entries, channel, channel, 0), ibv_destroy_cq);
}

bool Device::raises(ibv_event_type type, const void* object,
                    std::chrono::milliseconds limit) const {
  const auto arrived = [&] {
    ibv_async_event event{};
    if (ibv_get_async_event(context(), &event) != 0) return false;
    ibv_ack_async_event(&event);
    return event.event_type == type && event.element.qp == object;
  };
  return eventually(arrived, limit);
}

bool Device::accepts(const ibv_qp_cap& cap) const {
  const auto cq = create_cq();
  ibv_qp_init_attr init{
      .send_cq = cq.get(), .recv_cq = cq.get(), .cap = cap, .qp_type = IBV_QPT_RC};
  return Owned<ibv_qp>(ibv_create_qp(pd(), &init), ibv_destroy_qp) != nullptr;
}

bool Device::is_soft_iwarp() const {
  return std::string_view(ibv_get_device_name(context()->device)).starts_with("siw");
}

bool Device::is_soft_roce() const {
  return std::string_view(ibv_get_device_name(context()->device)).starts_with("rxe");
}

Memory::Memory(ibv_pd* pd, int access)
    : words_(kSize / sizeof(uint64_t)),
      mr_(own(ibv_reg_mr(pd, words_.data(), kSize, access), ibv_dereg_mr)) {}

uint64_t Memory::address(size_t offset) const {
  return reinterpret_cast<uintptr_t>(words_.data()) + offset;
}

ibv_sge Memory::span(size_t offset, uint32_t length) const {
  return {address(offset), length, mr_->lkey};
}

ibv_sge Memory::put(std::string_view text, size_t offset) {
  text.copy(reinterpret_cast<char*>(words_.data()) + offset, text.size());
  return span(offset, static_cast<uint32_t>(text.size()));
}

std::string Memory::text(size_t offset, size_t length) const {
  return {reinterpret_cast<const char*>(words_.data()) + offset, length};
}

bool Memory::untouched() const {
  return std::all_of(words_.begin(), words_.end(), [](uint64_t word) { return word == 0; });
}

std::string pattern(size_t length) {
  std::string text(length, '\0');
  for (size_t i = 0; i < length; ++i) text[i] = static_cast<char>('a' + i % 23);
  return text;
}

}  // namespace weft::conformance
