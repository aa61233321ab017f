#include "tests/provider/fixture.hpp"
#include "weft/fi_ext_weft.h"

namespace weft::test {
namespace {

std::vector<std::string> rdm_providers() {
  const OwnedInfo hints = make_hints(FI_EP_RDM);
  hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
  const OwnedInfo list = query(hints.get());
  std::vector<std::string> names;
  for (const fi_info* info = list.get(); info != nullptr; info = info->next) {
    names.emplace_back(info->fabric_attr->prov_name);
  }
  return names;
}

}  // namespace

TEST_CASE("nothing is layered over weft unless that is asked for") {
  CHECK(rdm_providers() == std::vector<std::string>{"weft"});
  const Variable layering("FI_WEFT_LAYERING", GENERATE("1", " Yes\r"));
  const std::vector<std::string> names = rdm_providers();
  CHECK(std::count(names.begin(), names.end(), "weft;ofi_rxm") > 0);
}

TEST_CASE("RDM asks for no mode bits and no registration") {
  const OwnedInfo hints = make_hints(FI_EP_RDM);
  hints->caps |= FI_REMOTE_COMM;
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_ALLOCATED;
  const OwnedInfo info = query(hints.get());
  REQUIRE(info != nullptr);
  CHECK(info->ep_attr->protocol == FI_PROTO_WEFT_RDM);
  CHECK(info->mode == 0);
  CHECK(info->domain_attr->mr_mode == 0);
  CHECK(info->ep_attr->max_msg_size > uint64_t{4} << 30);
}

TEST_CASE("what weft cannot do is not offered") {
  const OwnedInfo hints = make_hints(FI_EP_RDM);
  SECTION("a capability") {
    hints->caps |= GENERATE(FI_HMEM, FI_TRIGGER, FI_SHARED_AV, FI_MULTICAST);
  }
  SECTION("an order between RMA and atomics") { hints->tx_attr->msg_order = FI_ORDER_RAW; }
  SECTION("an unknown traffic class") { hints->tx_attr->tclass = FI_TC_LABEL + 6; }
  CHECK(query(hints.get()) == nullptr);
}

TEST_CASE("API versions before 1.5 are refused, except in MPICH's first query") {
  const OwnedInfo hints = make_hints(FI_EP_RDM);
  CHECK(query(hints.get(), 0, FI_VERSION(1, 5)) != nullptr);
  CHECK(query(hints.get(), 0, GENERATE(FI_VERSION(1, 0), FI_VERSION(1, 4))) == nullptr);

  // MPICH passes version 0.0 and no hints, and later offers the mr_mode that it got.
  fi_info* list = nullptr;
  REQUIRE(fi_getinfo(0, nullptr, nullptr, 0, nullptr, &list) == 0);
  const OwnedInfo owner(list, fi_freeinfo);
  const fi_info* info = list;
  while (info != nullptr && std::string(info->fabric_attr->prov_name) != "weft") info = info->next;
  REQUIRE(info != nullptr);
  CHECK(info->ep_attr->type == FI_EP_RDM);
  CHECK(info->domain_attr->mr_mode == (FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY));
}

TEST_CASE("a client that can meet the terms of real RDMA gets it") {
  constexpr int kUsual = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
  const OwnedInfo hints = make_hints(FI_EP_RDM);
  hints->caps |= FI_RMA;
  const auto granted = [&](int mr_mode) {
    hints->domain_attr->mr_mode = mr_mode;
    const OwnedInfo info = query(hints.get());
    return info ? info->domain_attr->mr_mode : -1;
  };
  CHECK(granted(kUsual | FI_MR_LOCAL | FI_MR_ENDPOINT) == kUsual);
  CHECK(granted(0) == 0);
  for (const int some : {FI_MR_VIRT_ADDR, FI_MR_PROV_KEY | FI_MR_ALLOCATED, FI_MR_ENDPOINT})
    CHECK(granted(some) == 0);
  hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_ASYNC_IOV | FI_RX_CQ_DATA;
  hints->ep_attr->mem_tag_format = 0x00C000007FFFFFFF;
  CHECK(granted(FI_MR_ENDPOINT) == -1);  // MPICH's first try, before it offers the usual bits
  hints->caps |= FI_RMA_EVENT;
  CHECK(granted(kUsual) == 0);
  hints->caps = 0;
  CHECK((query(hints.get())->caps & (FI_RMA_EVENT | FI_SOURCE | FI_NAMED_RX_CTX)) == 0);
}

TEST_CASE("a client with atomics and no messages gets automatic progress, unless it chooses") {
  const OwnedInfo hints = make_hints(FI_EP_RDM);
  const auto progress = [&](uint64_t caps) {
    hints->caps = caps;
    return query(hints.get())->domain_attr->data_progress;
  };
  CHECK(progress(FI_RMA | FI_ATOMIC) == FI_PROGRESS_AUTO);
  CHECK(progress(FI_TAGGED | FI_ATOMIC) == FI_PROGRESS_MANUAL);
  hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
  CHECK(progress(FI_RMA | FI_ATOMIC) == FI_PROGRESS_MANUAL);
}

TEST_CASE("datagrams are offered exactly when the device has them") {
  CHECK((query(make_hints(FI_EP_DGRAM).get()) != nullptr) == softverbs::profile().datagrams);
}

TEST_CASE("MSG offers a feature exactly when the device has it") {
  const softverbs::Profile device = usable_profile();
  const OwnedInfo hints = make_hints(FI_EP_MSG);
  bool expected = true;
  SECTION("resource management") {
    hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
    expected = !device.iwarp;
  }
  SECTION("FI_DELIVERY_COMPLETE") { hints->tx_attr->op_flags = FI_DELIVERY_COMPLETE; }
  SECTION("atomics") {
    hints->caps |= FI_ATOMIC;
    hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
    expected = device.atomics;
  }
  SECTION("CQ data") {
    hints->domain_attr->cq_data_size = 1;
    expected = device.immediates;
  }
  SECTION("a shared context") {
    hints->ep_attr->rx_ctx_cnt = FI_SHARED_CONTEXT;
    expected = device.shared_receives;
  }
  CHECK((query(hints.get()) != nullptr) == expected);
}

TEST_CASE("MSG has the device's limits") {
  const softverbs::Profile device = usable_profile();
  const OwnedInfo info = query(make_hints(FI_EP_MSG).get());
  REQUIRE(info != nullptr);
  CHECK(info->domain_attr->resource_mgmt == (device.iwarp ? FI_RM_DISABLED : FI_RM_ENABLED));
  CHECK(info->tx_attr->inject_size == std::min(192U, device.max_inline));
  CHECK(info->tx_attr->iov_limit <= device.max_sges);
  CHECK(info->rx_attr->iov_limit == std::min(4U, device.max_sges));
  CHECK(info->tx_attr->size <= device.max_work_requests);
  CHECK(info->rx_attr->size <= device.max_work_requests);
  CHECK(info->ep_attr->max_msg_size == device.max_message);
}

TEST_CASE("RDM offers the same on every device") {
  const OwnedInfo hints = make_hints(FI_EP_RDM);
  hints->domain_attr->resource_mgmt = FI_RM_ENABLED;
  hints->domain_attr->cq_data_size = 8;
  hints->tx_attr->op_flags = FI_TRANSMIT_COMPLETE;
  hints->tx_attr->inject_size = 192;
  hints->tx_attr->iov_limit = hints->rx_attr->iov_limit = 4;
  CHECK(query(hints.get()) != nullptr);
}

TEST_CASE("FI_WEFT_DEVICE is a list of names") {
  const CapturedErrors log;
  SECTION("with soft0") {
    const Variable devices("FI_WEFT_DEVICE", GENERATE("absent0,soft0", " soft0 , absent0,\r"));
    CHECK(query(make_hints(FI_EP_RDM).get()) != nullptr);
  }
  SECTION("without it") {
    const Variable devices("FI_WEFT_DEVICE", "absent0");
    CHECK(query(make_hints(FI_EP_RDM).get()) == nullptr);
  }
  CHECK(log.count("FI_WEFT_DEVICE names 'absent0'") > 0);
  CHECK(log.count("names 'soft0'") == 0);
}

TEST_CASE("a bad setting is named in a warning, and the default stands") {
  using Setting = std::pair<std::string, std::string>;
  const Setting setting =
      GENERATE(Setting("FI_WEFT_LOCK", "none"), Setting("FI_WEFT_LAYERING", "2"),
               Setting("FI_WEFT_CREDITS", "31"), Setting("FI_WEFT_CREDITS", "%s%n"),
               Setting("FI_WEFT_EAGER_SIZE", "8192k"), Setting("FI_WEFT_LINGER", "99999999999"),
               Setting("FI_WEFT_RECEIVE_BUFFERS", "-64"));
  const Variable variable(setting.first.c_str(), setting.second.c_str());
  const CapturedErrors log;
  const Rdm rdm;
  const Rdm other;
  rdm.deliver(other, rdm.insert(other.name()), 1000);
  CHECK(log.count(setting.first + "='" + setting.second + "'") > 0);
}

TEST_CASE("libfabric lists the settings") {
  fi_param* params = nullptr;
  int count = 0;
  REQUIRE(fi_getparams(&params, &count) == 0);
  std::vector<std::string> names;
  for (const fi_param& param : std::span(params, count)) {
    if (std::string(param.name).starts_with("FI_WEFT_")) names.emplace_back(param.name + 8);
  }
  fi_freeparams(params);
  CHECK(names == std::vector<std::string>{"DEVICE", "LOCK", "REPORT", "LAYERING", "SHARED_MEMORY",
                                          "WINDOWS", "RELAXED_ORDERING", "EAGER_SIZE", "COPY_SIZE",
                                          "PIPELINE_SIZE", "CREDITS", "RECEIVE_BUFFERS", "LINGER",
                                          "PEER_TIMEOUT", "UNEXPECTED_MEGABYTES", "CONNECTIONS",
                                          "PORTS", "CACHE_ENTRIES", "CACHE_MEGABYTES"});
}

}  // namespace weft::test
