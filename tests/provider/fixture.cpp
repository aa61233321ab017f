#include "tests/provider/fixture.hpp"

#include <cstring>
#include <numeric>

namespace weft::test {

OwnedInfo make_hints(fi_ep_type type, const char* provider) {
  OwnedInfo hints(fi_allocinfo(), fi_freeinfo);
  hints->ep_attr->type = type;
  hints->caps = type == FI_EP_RDM ? FI_TAGGED | FI_DIRECTED_RECV : FI_MSG;
  hints->domain_attr->name = strdup("soft0");
  hints->fabric_attr->prov_name = strdup(provider);
  return hints;
}

OwnedInfo query(const fi_info* hints, uint16_t port, uint32_t version) {
  fi_info* found = nullptr;
  const int status =
      fi_getinfo(version, "127.0.0.1", std::to_string(port).c_str(), FI_SOURCE, hints, &found);
  REQUIRE((status == 0 || status == -FI_ENODATA));
  return {found, fi_freeinfo};
}

Stack::Stack(OwnedInfo from) : info(std::move(from)) {
  REQUIRE(info != nullptr);
  fi_cq_attr attr{.size = 4, .format = FI_CQ_FORMAT_TAGGED};
  REQUIRE(fi_fabric(info->fabric_attr, &fabric, nullptr) == 0);
  REQUIRE(fi_domain(fabric, info.get(), &domain, nullptr) == 0);
  REQUIRE(fi_cq_open(domain, &attr, &cq, nullptr) == 0);
  opened = {&fabric->fid, &domain->fid, &cq->fid};
}

Stack::~Stack() {
  for (; !opened.empty(); opened.pop_back()) CHECK(fi_close(opened.back()) == 0);
}

fi_cq_err_entry Stack::next(const Stack* other) const {
  fi_cq_err_entry entry{};
  REQUIRE(eventually([&] {
    if (other != nullptr) other->drive();
    const ssize_t count = fi_cq_read(cq, &entry, 1);
    return count == 1 || (count == -FI_EAVAIL && fi_cq_readerr(cq, &entry, 0) == 1);
  }));
  return entry;
}

Rdm::Rdm(uint16_t port, uint32_t version)
    : Rdm(query(make_hints(FI_EP_RDM).get(), port, version)) {}

Rdm::Rdm(OwnedInfo from) : Stack(std::move(from)) {
  fi_av_attr attr{};
  REQUIRE(fi_av_open(domain, &attr, &av, nullptr) == 0);
  opened.push_back(&av->fid);
  ep = add_endpoint();
}

fid_ep* Rdm::add_endpoint() {
  fid_ep* added = nullptr;
  REQUIRE(fi_endpoint(domain, info.get(), &added, nullptr) == 0);
  opened.push_back(&added->fid);
  REQUIRE(fi_ep_bind(added, &av->fid, 0) == 0);
  REQUIRE(fi_ep_bind(added, &cq->fid, FI_TRANSMIT | FI_RECV) == 0);
  REQUIRE(fi_enable(added) == 0);
  return added;
}

Address name_of(fid* endpoint) {
  Address address;
  size_t size = sizeof address;
  REQUIRE(fi_getname(endpoint, address.data(), &size) == 0);
  return address;
}

fi_addr_t Rdm::insert(const Address& address) const {
  fi_addr_t index = FI_ADDR_NOTAVAIL;
  REQUIRE(fi_av_insert(av, address.data(), 1, &index, 0, nullptr) == 1);
  return index;
}

void Rdm::deliver(const Rdm& to, fi_addr_t address, size_t size) const {
  std::vector<uint8_t> sent(size);
  std::vector<uint8_t> received(size);
  std::iota(sent.begin(), sent.end(), size);
  REQUIRE(fi_trecv(to.ep, received.data(), size, nullptr, FI_ADDR_UNSPEC, size, 0, nullptr) == 0);
  REQUIRE(fi_tsend(ep, sent.data(), size, nullptr, address, size, nullptr) == 0);
  REQUIRE(to.next(this).err == 0);
  REQUIRE(next(&to).err == 0);
  CHECK((received == sent));
}

}  // namespace weft::test
