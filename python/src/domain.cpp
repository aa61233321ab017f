#include "domain.hpp"

#include <rdma/fi_errno.h>
#include <weft/fi_ext_weft.h>

#include <algorithm>
#include <cstring>

#include "gpu.hpp"
#include "host_port.hpp"
#include "loading.hpp"

namespace weft::python {
namespace {

constexpr uint32_t kApiVersion = FI_VERSION(1, 17);
constexpr size_t kMostWaitingSends = size_t{1} << 20;

// Automatic progress lets a process serve its peers while it runs other Python code. The memory
// modes make reads and writes real RDMA. Without FI_MR_HMEM, the provider registers GPU memory
// itself.
Info make_hints(bool gpu) {
  Info hints(fi_allocinfo(), fi_freeinfo);
  if (!hints) throw std::bad_alloc();
  hints->caps =
      FI_TAGGED | FI_DIRECTED_RECV | FI_SOURCE | FI_SOURCE_ERR | FI_AV_USER_ID | FI_RMA | FI_ATOMIC;
  if (gpu) hints->caps |= FI_HMEM;
  hints->ep_attr->type = FI_EP_RDM;
  hints->tx_attr->size = kMostWaitingSends;
  hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
  hints->domain_attr->cq_data_size = sizeof(uint64_t);
  hints->domain_attr->threading = FI_THREAD_SAFE;
  hints->domain_attr->data_progress = FI_PROGRESS_AUTO;
  hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
  hints->fabric_attr->prov_name = strdup(FI_WEFT_PROV_NAME);
  if (hints->fabric_attr->prov_name == nullptr) throw std::bad_alloc();
  return hints;
}

// Null if there are none.
Info find_offers(const char* host, bool gpu = false) {
  load_providers();
  fi_info* offers = nullptr;
  const uint64_t flags = host != nullptr ? FI_SOURCE | FI_NUMERICHOST : 0;
  const int status = fi_getinfo(kApiVersion, host, nullptr, flags, make_hints(gpu).get(), &offers);
  if (status != -FI_ENODATA) check(status, "fi_getinfo");
  return {offers, fi_freeinfo};
}

std::string quoted(const std::string& text) { return py::repr(py::str(text)); }

std::string why_no_offer(const std::optional<std::string>& device,
                         const std::optional<std::string>& host) {
  const std::vector<std::string> names = device_names();
  if (names.empty()) {
    return "libfabric offers no weft device: FI_PROVIDER or FI_WEFT_DEVICE excludes them all, no "
           "interface is up, or something else started libfabric first";
  }
  if (host && (!device || std::find(names.begin(), names.end(), *device) != names.end())) {
    return "host " + quoted(*host) + " is not an IP address of " + device.value_or("any device");
  }
  std::string text = "there is no device " + quoted(device.value_or("")) + "; there is";
  for (const std::string& name : names) text += (name == names.front() ? " " : ", ") + name;
  return text;
}

Info choose_offer(const std::optional<std::string>& device, const std::optional<std::string>& host,
                  bool gpu) {
  if (host && host->find('\0') != std::string::npos) {
    throw py::value_error("host has a null character");
  }
  if (gpu) gpu::require_driver();
  const Info offers = find_offers(host ? host->c_str() : nullptr, gpu);
  for (const fi_info* offer = offers.get(); offer != nullptr; offer = offer->next) {
    if (device && *device != offer->domain_attr->name) continue;
    Info chosen(fi_dupinfo(offer), fi_freeinfo);
    if (!chosen) throw std::bad_alloc();
    return chosen;
  }
  throw Failure(FI_ENODATA, why_no_offer(device, host));
}

}  // namespace

std::vector<std::string> device_names() {
  std::vector<std::string> names;
  const Info offers = find_offers(nullptr);
  for (const fi_info* offer = offers.get(); offer != nullptr; offer = offer->next) {
    const char* name = offer->domain_attr->name;
    if (std::find(names.begin(), names.end(), name) == names.end()) names.emplace_back(name);
  }
  return names;
}

Domain::Domain(const std::optional<std::string>& device, const std::optional<std::string>& host,
               bool gpu)
    : Resource("domain"), info_(choose_offer(device, host, gpu)) {
  if (const std::string name = info_->domain_attr->name;
      name != "soft0" && forked_since_loading()) {
    throw Failure(FI_EACCES, "a process that was forked after weft's first use cannot open " +
                                 name + ": fork earlier, or spawn");
  }
  fabric_ = open_fid<fid_fabric>(
      "fi_fabric", [&](auto* out) { return fi_fabric(info_->fabric_attr, out, nullptr); });
  domain_ = open_fid<fid_domain>(
      "fi_domain", [&](auto* out) { return fi_domain(fabric(), info_.get(), out, nullptr); });
}

Info Domain::info_at(const std::string& address) const {
  Info info = choose_offer(info_->domain_attr->name, host_of(address), takes_gpu_memory());
  address.copy(static_cast<char*>(info->src_addr), info->src_addrlen);
  return info;
}

void Domain::close_fids() noexcept {
  domain_.reset();
  fabric_.reset();
}

// Acquiring a buffer can run Python code, so the domain is checked after it.
Region::Region(const Domain& domain, py::handle buffer) : Resource("region") {
  buffer_.acquire(buffer, Buffer::Use::kRead, "register", domain.takes_gpu_memory());
  domain.require_open();
  const uint64_t access = FI_REMOTE_READ | (buffer_.writable() ? FI_REMOTE_WRITE : 0);
  region_ = open_fid<fid_mr>("fi_mr_reg", [&](auto* out) {
    return fi_mr_reg(domain.get(), buffer_.data(), buffer_.size(), access, 0, 0, 0, out, nullptr);
  });
}

Remote Region::remote() const noexcept {
  return {reinterpret_cast<uintptr_t>(buffer_.data()), fi_mr_key(region_.get()), buffer_.size(),
          buffer_.writable()};
}

}  // namespace weft::python
