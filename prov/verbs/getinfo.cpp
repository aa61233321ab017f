// Which offers suit a query.

#include <algorithm>

#include "core/hints.hpp"
#include "core/hmem/runtime.hpp"
#include "core/log.hpp"
#include "prov/verbs/hmem/direct_path.hpp"
#include "prov/verbs/locality.hpp"
#include "prov/verbs/offers.hpp"

namespace weft::verbs {
namespace {

// Set by a utility provider that is looking for a core provider to run over. The flag is private
// to libfabric, and has had this value in every release that we support.
constexpr uint64_t kAskedByUtility = uint64_t{1} << 59;

// The addresses that a query names. A name can stand for several, of either family.
struct Ends {
  std::vector<Address> sources;
  std::vector<Address> destinations;
};

std::optional<Ends> ends_of(const char* node, const char* service, uint64_t flags,
                            const fi_info* hints) {
  Ends ends;
  std::vector<Address>& named = (flags & FI_SOURCE) != 0 ? ends.sources : ends.destinations;
  if (node != nullptr || service != nullptr) {
    named = resolve(node, service, flags);
    if (named.empty()) return std::nullopt;
  }
  if (hints == nullptr) return ends;
  for (auto [list, data, size] :
       {std::tuple(&ends.sources, hints->src_addr, hints->src_addrlen),
        std::tuple(&ends.destinations, hints->dest_addr, hints->dest_addrlen)}) {
    if (!list->empty() || data == nullptr) continue;
    const std::optional<Address> address = Address::parse(data, size);
    if (!address) return std::nullopt;
    list->push_back(*address);
  }
  return ends;
}

bool has_format(const Address& address, uint32_t format) noexcept {
  return format == FI_FORMAT_UNSPEC || format == FI_SOCKADDR ||
         format == (address.family() == AF_INET ? FI_SOCKADDR_IN : FI_SOCKADDR_IN6);
}

template <class Predicate>
std::optional<Address> first_where(const std::vector<Address>& list, Predicate suits) {
  const auto found = std::find_if(list.begin(), list.end(), suits);
  return found != list.end() ? std::optional(*found) : std::nullopt;
}

// Gives the offer its addresses, or returns false if the interface is not between these ends.
bool place(fi_info& offer, const Interface& interface, const Ends& ends) {
  const Address& own = interface.address;
  // The kernel knows nothing of the addresses of soft NICs.
  const bool is_soft_nic = interface.device->host_only && !interface.is_fallback();
  const std::optional<Address> source = first_where(ends.sources, [&](const Address& wanted) {
    return wanted.family() == own.family() &&
           (wanted.is_wildcard() || wanted.same_host(own) ||
            (wanted.is_loopback() && own.is_loopback() && !is_soft_nic));
  });
  if (!source && !ends.sources.empty()) return false;
  if (source) set_source(offer, *source);
  if (ends.destinations.empty()) return true;
  const std::optional<Address> destination = first_where(ends.destinations, [&](const Address& to) {
    if (source && !source->is_wildcard()) return to.family() == own.family();
    return is_soft_nic ? interface.subnet().contains(to) : to.route_source() == own;
  });
  if (destination) set_destination(offer, *destination);
  return destination.has_value();
}

bool wants_device_memory(const fi_info* hints) noexcept {
  return hints != nullptr && (hints->caps & FI_HMEM) != 0;
}

// Among ports of the same speed, those nearest the calling thread's GPU come first.
void rank_by_gpu(std::vector<Interface>& interfaces) {
  hmem::Runtime* cuda = hmem::cuda_runtime();
  const std::optional<hmem::Gpu> gpu = cuda != nullptr ? cuda->current_gpu() : std::nullopt;
  if (!gpu) return;
  const std::string address = cuda->pci_address(*gpu);
  std::stable_sort(interfaces.begin(), std::ranges::find_if(interfaces, &Interface::is_fallback),
                   [&](const Interface& a, const Interface& b) {
                     return std::pair(b.device->gigabits(), distance_between(*a.device, address)) <
                            std::pair(a.device->gigabits(), distance_between(*b.device, address));
                   });
}

Info match(const Interface& interface, fi_ep_type type, const Ends& ends, const fi_info* hints,
           uint32_t api_version) {
  if (hints != nullptr && !has_format(interface.address, hints->addr_format)) return nullptr;
  Info offer = make_offer(
      interface, type, wants_device_memory(hints) && can_use_device_memory(interface, api_version));
  if (!offer || !place(*offer, interface, ends)) return nullptr;
  const char* unmet = apply_hints(*offer, default_queue_size(type), hints);
  if (unmet == nullptr) {
    offer->nic = describe_nic(interface);
    return offer;
  }
  Log().info("%s on %s at %s does not meet the hints' %s",
             type == FI_EP_RDM   ? "RDM"
             : type == FI_EP_MSG ? "MSG"
                                 : "DGRAM",
             interface.device->name.c_str(), interface.address.host_text().c_str(), unmet);
  return nullptr;
}

}  // namespace

// Unless layering is refused, "weft;ofi_rxm" is listed ahead of us and clients silently take it.
Info find_offers(uint32_t api_version, const char* node, const char* service, uint64_t flags,
                 const fi_info* hints) {
  if ((flags & FI_PROV_ATTR_ONLY) != 0) return copy_info(nullptr);
  // Before 1.5, error entries and fi_mr_attr were shorter, and mr_mode had another meaning. MPICH's
  // first query has version 0.0, but it only chooses a provider, and asks again before opening one.
  if (api_version != 0 && api_version < FI_VERSION(1, 5)) {
    Log().warn("the application asks for API version %u.%u, and weft needs 1.5 or later",
               FI_MAJOR(api_version), FI_MINOR(api_version));
    return nullptr;
  }
  const Settings settings = Settings::read();
  if ((flags & kAskedByUtility) != 0 && !settings.layering) return nullptr;
  const std::optional<Ends> ends = ends_of(node, service, flags, hints);
  if (!ends) return nullptr;

  std::vector<Interface> interfaces = find_interfaces(settings);
  if (wants_device_memory(hints)) rank_by_gpu(interfaces);
  Info list;
  fi_info* last = nullptr;
  for (const bool fallback : {false, true}) {
    for (const fi_ep_type type : {FI_EP_RDM, FI_EP_MSG, FI_EP_DGRAM}) {
      for (const Interface& interface : interfaces) {
        if (interface.is_fallback() != fallback) continue;
        fi_info* offer = match(interface, type, *ends, hints, api_version).release();
        if (offer == nullptr) continue;
        last != nullptr ? void(last->next = offer) : list.reset(offer);
        last = offer;
      }
    }
  }
  return list;
}

}  // namespace weft::verbs
