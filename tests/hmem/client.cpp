#include "tests/hmem/client.hpp"

#include <rdma/fi_atomic.h>
#include <rdma/fi_tagged.h>

#include <cstring>

namespace weft::hmem_test {
namespace {

using faults::succeed;

std::vector<std::byte> pattern_of(uint64_t seed, size_t start, size_t size) {
  std::vector<std::byte> bytes(size);
  std::byte* const data = bytes.data();
  for (size_t i = 0; i < size; ++i)
    data[i] = static_cast<std::byte>((start + i + seed * 7919) * 0x9E3779B1 >> 13);
  return bytes;
}

}  // namespace

size_t Layout::size() const {
  size_t total = 0;
  for (const Buffer& buffer : buffers) total += buffer.memory.iov_len;
  return total;
}

Counts Counts::operator-(const Counts& before) const {
  return {calls - before.calls,
          host_copies - before.host_copies,
          host_bytes - before.host_bytes,
          pageable_bytes - before.pageable_bytes,
          device_bytes - before.device_bytes,
          exports - before.exports,
          unordered_exports - before.unordered_exports,
          imports - before.imports};
}

faults::OwnedInfo Client::offers(const Recipe& recipe, const char* address) {
  const faults::OwnedInfo hints(fi_allocinfo(), fi_freeinfo);
  hints->caps = recipe.caps;
  hints->mode = recipe.mode;
  hints->domain_attr->cq_data_size = recipe.cq_data_size;
  hints->ep_attr->type = recipe.type;
  hints->fabric_attr->prov_name = strdup("weft");
  hints->domain_attr->mr_mode = recipe.mr_mode;
  hints->domain_attr->threading = recipe.threading;
  hints->domain_attr->data_progress = recipe.progress;
  if (recipe.type != FI_EP_DGRAM)
    hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
  fi_info* found = nullptr;
  fi_getinfo(std::min(recipe.version, fi_version()), address, nullptr,
             address != nullptr ? FI_SOURCE : 0, hints.get(), &found);
  return {found, fi_freeinfo};
}

Client::Client(const Recipe& wanted)
    : recipe(wanted),
      info(offers(recipe, faults::host_address())),
      vendor_(Vendor::open(recipe.vendor)) {
  faults::expect(info != nullptr, "weft meets the hints");
  fabric = objects.open<fid_fabric>(
      "fi_fabric", [&](auto** out) { return fi_fabric(info->fabric_attr, out, nullptr); });
  domain = objects.open<fid_domain>(
      "fi_domain", [&](auto** out) { return fi_domain(fabric, info.get(), out, nullptr); });
  fi_cq_attr queue{.format = FI_CQ_FORMAT_TAGGED};
  cq = objects.open<fid_cq>("fi_cq_open",
                            [&](auto** out) { return fi_cq_open(domain, &queue, out, nullptr); });
  if (recipe.type == FI_EP_MSG) {
    fi_eq_attr events{};
    eq = objects.open<fid_eq>(
        "fi_eq_open", [&](auto** out) { return fi_eq_open(fabric, &events, out, nullptr); });
    return;
  }
  fi_av_attr table{.type = FI_AV_TABLE};
  av = objects.open<fid_av>("fi_av_open",
                            [&](auto** out) { return fi_av_open(domain, &table, out, nullptr); });
  open_endpoint(*info);
}

// The endpoint may be using buffers.
Client::~Client() {
  if (ep != nullptr) objects.try_close(&ep->fid);
}

void Client::open_endpoint(fi_info& from) {
  ep = objects.open<fid_ep>("fi_endpoint",
                            [&](auto** out) { return fi_endpoint(domain, &from, out, nullptr); });
  succeed(fi_ep_bind(ep, av != nullptr ? &av->fid : &eq->fid, 0), "binding the AV or EQ");
  succeed(fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV), "binding the CQ");
}

Address Client::enable() {
  if (ep != nullptr) return succeed(fi_enable(ep), "fi_enable"), faults::address_of(&ep->fid);
  auto* listener = objects.open<fid_pep>(
      "fi_passive_ep", [&](auto** out) { return fi_passive_ep(fabric, info.get(), out, nullptr); });
  succeed(fi_pep_bind(listener, &eq->fid, 0), "fi_pep_bind");
  succeed(fi_listen(listener), "fi_listen");
  return faults::address_of(&listener->fid);
}

void Client::connect(const Address& listener) {
  open_endpoint(*info);
  succeed(fi_connect(ep, listener.data(), nullptr, 0), "fi_connect");
  await_event(FI_CONNECTED);
}

void Client::accept(void (*prepare)(Client&)) {
  await_event(FI_CONNREQ);
  open_endpoint(*request_);
  if (prepare != nullptr) prepare(*this);
  succeed(fi_accept(ep, nullptr, 0), "fi_accept");
  await_event(FI_CONNECTED);
}

void Client::await_event(uint32_t type) {
  fi_eq_cm_entry entry{};
  uint32_t found = 0;
  faults::await("an event arrives",
                [&, into = &entry] { return fi_eq_read(eq, &found, into, sizeof *into, 0) > 0; });
  faults::expect(found == type, "the event is the one that is due");
  if (type == FI_CONNREQ) request_.reset(entry.info);
}

Buffer Client::allocate_only(Place place, size_t size) {
  void* memory = place == Place::kHost ? on_host_.emplace_back(size).data()
                                       : vendor_->allocate(size, place == Place::kManaged);
  return {place, {memory, size}, nullptr};
}

Buffer Client::allocate(Place place, size_t size) {
  Buffer buffer = allocate_only(place, size);
  Recipe by = recipe;
  if (place != Place::kDevice) by.flags = 0;
  if (place != Place::kHost && recipe.access != 0)
    succeed(try_register(buffer, by), "fi_mr_regattr");
  return buffer;
}

int Client::try_register(Buffer& buffer, const Recipe& by) {
  fi_mr_attr attr{.mr_iov = &buffer.memory, .iov_count = 1, .access = by.access, .iface = by.label};
  std::pair<Fd, uint64_t> exported;
  if ((by.flags & kDmabufFlag) != 0 && buffer.place == Place::kDevice)
    exported = vendor_->export_dmabuf(buffer.memory);
  const struct {
    int fd;
    uint64_t offset;
    size_t length;
    void* base;
  } dmabuf{exported.first.get(), exported.second, buffer.memory.iov_len,
           static_cast<std::byte*>(buffer.memory.iov_base) - exported.second};
  if ((by.flags & kDmabufFlag) != 0) attr.mr_iov = reinterpret_cast<const iovec*>(&dmabuf);
  const int status = fi_mr_regattr(domain, &attr, by.flags, &buffer.region);
  if (status == 0) objects.all.push_back(&buffer.region->fid);
  return status;
}

void Client::release(const Buffer& buffer) {
  if (buffer.region != nullptr) objects.close(&buffer.region->fid);
  vendor_->release(buffer.memory.iov_base);
}

void Client::fill(const Layout& layout, uint64_t seed) {
  size_t start = 0;
  for (const Buffer& buffer : std::span(layout.buffers.data(), layout.count)) {
    const std::vector<std::byte> bytes = pattern_of(seed, start, buffer.memory.iov_len);
    buffer.place == Place::kHost
        ? copy_bytes(buffer.memory.iov_base, bytes.data(), bytes.size())
        : vendor_->copy(buffer.memory.iov_base, bytes.data(), bytes.size());
    start += bytes.size();
  }
}

bool Client::has(const Layout& layout, uint64_t seed, size_t size) {
  size_t start = 0;
  for (const Buffer& buffer : std::span(layout.buffers.data(), layout.count)) {
    std::vector<std::byte> bytes(std::min(buffer.memory.iov_len, size - start));
    if (bytes.empty()) continue;
    buffer.place == Place::kHost
        ? copy_bytes(bytes.data(), buffer.memory.iov_base, bytes.size())
        : vendor_->copy(bytes.data(), buffer.memory.iov_base, bytes.size());
    if (bytes != pattern_of(seed, start, bytes.size())) return false;
    start += bytes.size();
  }
  return true;
}

// `call` is given the buffers and their descriptors.
template <class Call>
int Client::post(const Layout& layout, Call call) {
  std::array<iovec, 4> buffers{};
  std::array<void*, 4> descriptors{};
  for (size_t i = 0; i < layout.count; ++i) {
    buffers[i] = layout.buffers[i].memory;
    if (fid_mr* region = layout.buffers[i].region) descriptors[i] = fi_mr_desc(region);
  }
  ssize_t status = 0;
  faults::await("an operation is taken", [&] {
    return (status = call(buffers.data(), descriptors.data())) != -FI_EAGAIN ||
           (fi_cq_read(cq, nullptr, 0), false);
  });
  return static_cast<int>(-status);
}

int Client::send(const Layout& from, fi_addr_t to, uint64_t flags) {
  const int error = post(from, [&](const iovec* buffers, void** descriptors) {
    const fi_msg_tagged message{buffers, descriptors, from.count, to, 0, 0, this};
    return from.count == 1 && flags == 0
               ? fi_tsend(ep, buffers->iov_base, buffers->iov_len, *descriptors, to, 0, this)
               : fi_tsendmsg(ep, &message, flags | FI_COMPLETION);
  });
  return error != 0 ? error : wait();
}

int Client::post_receive(const Layout& into) {
  return post(into, [&](const iovec* buffers, void** descriptors) {
    return into.count == 1
               ? fi_trecv(ep, buffers->iov_base, buffers->iov_len, *descriptors, FI_ADDR_UNSPEC, 0,
                          0, this)
               : fi_trecvv(ep, buffers, descriptors, into.count, FI_ADDR_UNSPEC, 0, 0, this);
  });
}

int Client::access(uint64_t direction, const Layout& local, fi_addr_t peer,
                   const fi_rma_iov& remote, uint64_t level) {
  const int error = post_access(direction, local, peer, remote, level);
  return error != 0 ? error : wait();
}

int Client::post_access(uint64_t direction, const Layout& local, fi_addr_t peer,
                        const fi_rma_iov& remote, uint64_t flags, uint64_t data) {
  return post(local, [&](const iovec* buffers, void** descriptors) {
    const fi_msg_rma message{buffers, descriptors, local.count, peer, &remote, 1, this, data};
    return direction == FI_READ ? fi_readmsg(ep, &message, FI_COMPLETION)
                                : fi_writemsg(ep, &message, FI_COMPLETION | flags);
  });
}

int Client::fetch_add(const Buffer& operand, const Buffer& result, fi_addr_t peer,
                      const fi_rma_iov& remote) {
  const int error = post({operand, result}, [&](const iovec* buffers, void** descriptors) {
    return fi_fetch_atomic(ep, buffers[0].iov_base, buffers[0].iov_len, descriptors[0],
                           buffers[1].iov_base, descriptors[1], peer, remote.addr, remote.key,
                           FI_UINT8, FI_SUM, this);
  });
  return error != 0 ? error : wait();
}

int Client::wait() {
  ssize_t count = 0;
  faults::await("an operation ends", [&] {
    for (int i = 0; i < 1000 && (count = fi_cq_read(cq, &last_entry, 1)) == -FI_EAGAIN; ++i) {
    }
    return count != -FI_EAGAIN;
  });
  fi_cq_err_entry error{};
  return count == 1 ? 0 : fi_cq_readerr(cq, &error, 0) == 1 ? error.err : FI_EOTHER;
}

void Client::await_unexpected() {
  const fi_msg_tagged peek{.addr = FI_ADDR_UNSPEC, .context = this};
  faults::await("a message arrives", [&] {
    succeed(fi_trecvmsg(ep, &peek, FI_PEEK | FI_COMPLETION), "a peek");
    return wait() == 0;
  });
}

Counts Client::counts() const {
  const stand_in::Controls* now = vendor_->controls;
  if (now == nullptr) return {};
  return {now->calls,        now->host_copies, now->host_bytes,        now->pageable_bytes,
          now->device_bytes, now->exports,     now->unordered_exports, now->imports};
}

}  // namespace weft::hmem_test
