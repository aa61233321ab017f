// libibverbs: the device list, and the addresses of the one port.

#include <endian.h>

#include <array>
#include <atomic>
#include <cstring>

#include "softverbs/log.hpp"
#include "softverbs/preload/preload.hpp"

namespace weft::softverbs {
namespace {

constexpr uint16_t kDefaultPkey = 0xFFFF;

ibv_context* only_context() noexcept { return *get_devices(nullptr); }

__be64 node_guid() noexcept {
  ibv_device_attr attr{};
  query_device(only_context(), &attr);
  return attr.node_guid;
}

ibv_gid_entry only_gid() noexcept {
  ibv_gid_entry entry{.port_num = 1, .gid_type = IBV_GID_TYPE_IB};
  query_gid(nullptr, 1, 0, &entry.gid);
  return entry;
}

// Both tables have one entry.
bool in_table(uint32_t port, int64_t index) noexcept { return port == 1 && index == 0; }

}  // namespace

bool device_present() noexcept {
  static std::atomic<bool> said{false};
  const char* problem = device_problem();
  if (problem == nullptr) return true;
  if (!said.exchange(true)) warn("no device: %s", problem);
  errno = ENODEV;
  return false;
}

}  // namespace weft::softverbs

extern "C" {

ibv_device** ibv_get_device_list(int* count) {
  auto* list = new (std::nothrow) ibv_device* [2] {};
  if (list == nullptr) return soft::as_null(ENOMEM);
  if (soft::device_present()) list[0] = soft::only_context()->device;
  if (count != nullptr) *count = list[0] != nullptr ? 1 : 0;
  return list;
}

void ibv_free_device_list(ibv_device** list) { delete[] list; }

const char* ibv_get_device_name(ibv_device* device) { return device->name; }

__be64 ibv_get_device_guid(ibv_device* /*device*/) { return soft::node_guid(); }

// The kernel does not know the device.
int ibv_get_device_index(ibv_device* /*device*/) { return -1; }

ibv_context* ibv_open_device(ibv_device* /*device*/) { return soft::open_device(); }

int ibv_close_device(ibv_context* /*context*/) { return 0; }

int ibv_query_device(ibv_context* context, ibv_device_attr* attr) {
  return soft::query_device(context, attr);
}

// Programs that call this symbol have the structure as it was before port_cap_flags2.
int ibv_query_port(ibv_context* context, uint8_t port, _compat_ibv_port_attr* attr) {
  ibv_port_attr full{};
  const int error = soft::query_port(context, port, &full);
  if (error == 0) std::memcpy(attr, &full, offsetof(ibv_port_attr, port_cap_flags2));
  return error;
}

int ibv_query_gid(ibv_context* context, uint8_t port, int index, ibv_gid* gid) {
  return soft::query_gid(context, port, index, gid);
}

// Private to rdma-core, whose ibv_devinfo calls it. Zero stands for InfiniBand and RoCE v1.
int ibv_query_gid_type(ibv_context* /*context*/, uint8_t port, unsigned index, int* type) {
  if (!soft::in_table(port, index)) return soft::as_minus_one(EINVAL);
  *type = 0;
  return 0;
}

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
int _ibv_query_gid_ex(ibv_context* /*context*/, uint32_t port, uint32_t index, ibv_gid_entry* entry,
                      uint32_t flags, size_t entry_size) {
  if (!soft::in_table(port, index) || flags != 0 || entry_size < sizeof *entry) {
    return soft::as_code(EINVAL);
  }
  *entry = soft::only_gid();
  return 0;
}

ssize_t _ibv_query_gid_table(ibv_context* context, ibv_gid_entry* entries, size_t room,
                             uint32_t flags, size_t entry_size) {
  if (room == 0) return -soft::as_code(EINVAL);
  const int error = _ibv_query_gid_ex(context, 1, 0, entries, flags, entry_size);
  return error == 0 ? 1 : -error;
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

int ibv_query_pkey(ibv_context* /*context*/, uint8_t port, int index, __be16* pkey) {
  if (!soft::in_table(port, index)) return soft::as_minus_one(EINVAL);
  *pkey = soft::kDefaultPkey;
  return 0;
}

int ibv_get_pkey_index(ibv_context* /*context*/, uint8_t port, __be16 pkey) {
  if (port != 1) return soft::as_minus_one(EINVAL);
  return pkey == soft::kDefaultPkey ? 0 : soft::as_minus_one(ENOENT);
}

// No page is pinned, so a fork needs no preparation.
int ibv_fork_init() { return 0; }

ibv_fork_status ibv_is_fork_initialized() { return IBV_FORK_UNNEEDED; }

}  // extern "C"
