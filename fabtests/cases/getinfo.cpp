// fi_getinfo returns what the hints ask for, or nothing.
#include <arpa/inet.h>

#include <cstdlib>
#include <cstring>

#include "fabtests/cases/catalog.hpp"
#include "fabtests/fixture/info.hpp"

namespace weft::fabtests {
namespace {

// Primary capabilities, which a provider may enable only on request.
constexpr uint64_t primary_caps = FI_MSG | FI_RMA | FI_TAGGED | FI_ATOMIC | FI_MULTICAST |
                                  FI_NAMED_RX_CTX | FI_DIRECTED_RECV | FI_HMEM | FI_COLLECTIVE;

constexpr uint64_t every_order = FI_ORDER_RAR | FI_ORDER_RAW | FI_ORDER_RAS | FI_ORDER_WAR |
                                 FI_ORDER_WAW | FI_ORDER_WAS | FI_ORDER_SAR | FI_ORDER_SAW |
                                 FI_ORDER_SAS;

struct Limit {
  const char* name;
  size_t& (*in)(const fi_info&);
};

constexpr Limit limits[] = {
    {"inject_size", [](const fi_info& i) -> size_t& { return i.tx_attr->inject_size; }},
    {"tx size", [](const fi_info& i) -> size_t& { return i.tx_attr->size; }},
    {"rx size", [](const fi_info& i) -> size_t& { return i.rx_attr->size; }},
    {"tx iov_limit", [](const fi_info& i) -> size_t& { return i.tx_attr->iov_limit; }},
    {"rx iov_limit", [](const fi_info& i) -> size_t& { return i.rx_attr->iov_limit; }},
    {"max_msg_size", [](const fi_info& i) -> size_t& { return i.ep_attr->max_msg_size; }},
    {"cq_data_size", [](const fi_info& i) -> size_t& { return i.domain_attr->cq_data_size; }},
};

void check_subset(uint64_t bits, uint64_t allowed, const char* excess) {
  check_eq(bits & ~allowed, 0, excess);
}

void check_domain(const fi_domain_attr& offer, const fi_domain_attr& hints) {
  check_subset(offer.mr_mode, hints.mr_mode, "mr_mode beyond the hints");
  check(offer.threading == hints.threading || offer.threading == FI_THREAD_SAFE,
        "the threading model is at least the one asked for");
  if (hints.resource_mgmt != FI_RM_UNSPEC) {
    check_eq(offer.resource_mgmt, hints.resource_mgmt, "resource_mgmt");
  }
  if (hints.av_type != FI_AV_UNSPEC) check_eq(offer.av_type, hints.av_type, "av_type");
  if (hints.data_progress == FI_PROGRESS_AUTO) {
    check_eq(offer.data_progress, FI_PROGRESS_AUTO, "data_progress");
  }
  check(offer.name != nullptr, "the domain has a name");
  check(!hints.name || std::strcmp(offer.name, hints.name) == 0, "the domain is the one named");
}

// Any hints may be declined, but whatever is offered must meet them. Returns the number of offers.
size_t check_offers(const Side& side, const fi_info& hints) {
  const std::vector<Info> all = offers(side, hints);
  for (const Info& offer : all) {
    check_eq(offer->ep_attr->type, hints.ep_attr->type, "the endpoint type");
    check_subset(hints.caps, offer->caps, "caps missing");
    check_subset(offer->caps & primary_caps, hints.caps, "primary caps not asked for");
    check_subset(offer->tx_attr->caps | offer->rx_attr->caps, offer->caps, "context-only caps");
    check_subset(offer->mode | offer->tx_attr->mode | offer->rx_attr->mode, hints.mode,
                 "mode beyond the hints");
    check_subset(hints.tx_attr->msg_order, offer->tx_attr->msg_order, "msg_order missing");
    check_domain(*offer->domain_attr, *hints.domain_attr);
    for (const Limit& limit : limits) {
      const Note note(limit.name);
      check(limit.in(*offer) >= limit.in(hints), "the limit is at least the one asked for");
    }
  }
  return all.size();
}

template <class Change>
size_t check_offers_with(const Side& side, const std::string& label, Change change) {
  const Note note(label);
  const Info hints = make_hints(side);
  change(*hints);
  return check_offers(side, *hints);
}

void rename(char*& name, const char* value) {
  std::free(name);
  name = strdup(value);
}

void hints_are_met(Side& side) {
  const Info first = first_offer(side, *make_hints(side));
  check(check_offers(side, *make_hints(side)) > 0, "the same hints match twice");
  const auto same_names = [&](fi_info& hints) {
    rename(hints.domain_attr->name, first->domain_attr->name);
    rename(hints.fabric_attr->name, first->fabric_attr->name);
  };
  check(check_offers_with(side, "names", same_names) > 0, "an offer's own names match");
  for (uint64_t cap : {FI_RMA, FI_TAGGED, FI_ATOMIC, FI_DIRECTED_RECV, FI_MULTICAST, FI_HMEM,
                       FI_MULTI_RECV, FI_SOURCE, FI_TRIGGER, FI_REMOTE_COMM}) {
    check_offers_with(side, "one more capability", [&](fi_info& hints) { hints.caps |= cap; });
  }
  check_offers_with(side, "no modes", [](fi_info& hints) {
    hints.mode = 0;
    hints.domain_attr->mr_mode = 0;
  });
  check_offers_with(side, "every order",
                    [](fi_info& hints) { hints.tx_attr->msg_order = every_order; });
  check_offers_with(side, "FI_THREAD_SAFE",
                    [](fi_info& hints) { hints.domain_attr->threading = FI_THREAD_SAFE; });
  check_offers_with(side, "FI_RM_ENABLED",
                    [](fi_info& hints) { hints.domain_attr->resource_mgmt = FI_RM_ENABLED; });
  check_offers_with(side, "FI_PROGRESS_AUTO",
                    [](fi_info& hints) { hints.domain_attr->data_progress = FI_PROGRESS_AUTO; });
}

void limits_are_met(Side& side) {
  const Info first = first_offer(side, *make_hints(side));
  for (const Limit& limit : limits) {
    const auto offers_at = [&](size_t value) {
      return check_offers_with(side, std::string(limit.name) + " = " + std::to_string(value),
                               [&](fi_info& hints) { limit.in(hints) = value; });
    };
    const size_t offered = limit.in(*first);
    const Note note(limit.name);
    check(offers_at(offered) > 0, "an offer's own limit matches");
    if (offered < SIZE_MAX) offers_at(offered + 1);
    offers_at(size_t{1} << 50);
  }
}

void unknown_names(Side& side) {
  first_offer(side, *make_hints(side));  // otherwise finding nothing would prove nothing
  const auto no_domain = [](fi_info& hints) { rename(hints.domain_attr->name, "no-such-name"); };
  const auto no_fabric = [](fi_info& hints) { rename(hints.fabric_attr->name, "no-such-name"); };
  check_eq(check_offers_with(side, "unknown domain", no_domain), 0, "the number of offers");
  check_eq(check_offers_with(side, "unknown fabric", no_fabric), 0, "the number of offers");
}

void check_address(const void* address, size_t length, const sockaddr_in& wanted) {
  check(address != nullptr, "the offer has the address");
  check_eq(length, sizeof wanted, "the address length");
  const auto& got = *static_cast<const sockaddr_in*>(address);
  check_eq(got.sin_family, AF_INET, "the address family");
  check_eq(ntohl(got.sin_addr.s_addr), ntohl(wanted.sin_addr.s_addr), "the IP address");
  check_eq(ntohs(got.sin_port), ntohs(wanted.sin_port), "the port");
}

// Only this side's own address is looked up, and nothing is sent to it.
void node_and_service(Side& side) {
  const Info hints = make_hints(side);
  hints->addr_format = FI_SOCKADDR_IN;
  const Info first = first_offer(side, *hints);
  check_eq(first->addr_format, FI_SOCKADDR_IN, "addr_format");
  check(first->src_addr != nullptr, "the offer has a source address");
  sockaddr_in own = *static_cast<const sockaddr_in*>(first->src_addr);
  own.sin_port = htons(4791);
  char node[INET_ADDRSTRLEN];
  inet_ntop(AF_INET, &own.sin_addr, node, sizeof node);

  const std::vector<Info> local = offers(side, *hints, {node, "4791", FI_SOURCE | FI_NUMERICHOST});
  check(!local.empty(), "the provider can listen at its own address");
  for (const Info& offer : local) check_address(offer->src_addr, offer->src_addrlen, own);

  const std::vector<Info> remote = offers(side, *hints, {node, "4791", FI_NUMERICHOST});
  check(!remote.empty(), "the provider can reach its own address");
  for (const Info& offer : remote) check_address(offer->dest_addr, offer->dest_addrlen, own);
}

}  // namespace

void add_getinfo_cases(Catalog& catalog) {
  using namespace flavor;
  catalog.add({rdm, dgram, msg}, "getinfo_hints", hints_are_met, solo);
  catalog.add({rdm, dgram, msg}, "getinfo_limits", limits_are_met, solo);
  catalog.add({msg}, "getinfo_names", unknown_names, solo);
  catalog.add({msg}, "getinfo_addresses", node_and_service, solo);
}

}  // namespace weft::fabtests
