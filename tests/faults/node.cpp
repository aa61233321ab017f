#include "tests/faults/node.hpp"

#include <arpa/inet.h>
#include <sys/resource.h>

#include <cstring>
#include <utility>

#include "tests/support/seccomp.hpp"
#include "util/backoff.hpp"

namespace weft::faults {
namespace {

const char* variable_or(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : otherwise;
}

}  // namespace

std::string device_name() { return variable_or("FI_WEFT_DEVICE", "soft0"); }
bool through_shared_memory() { return number_or("WEFT_TEST_SHARED_MEMORY", 0) != 0; }
const char* host_address() { return variable_or("WEFT_TEST_ADDRESS", "127.0.0.1"); }

Address with_host(const char* host, uint16_t port) {
  in_addr parsed{};
  expect(inet_pton(AF_INET, host, &parsed) == 1, "a host is an IPv4 address");
  return Address::from_host(bytes_of(parsed), port);
}

Address address_of(fid* endpoint) {
  Address address;
  size_t size = sizeof address;
  succeed(fi_getname(endpoint, address.data(), &size), "fi_getname");
  return address;
}

uint64_t number_or(const char* variable, uint64_t otherwise) {
  const char* value = std::getenv(variable);
  return value != nullptr ? std::stoull(value) : otherwise;
}

Milliseconds await(const char* what, const std::function<bool()>& done) {
  using Clock = std::chrono::steady_clock;
  Clock::duration spent{};
  Clock::time_point last = Clock::now();
  const auto look = [&] {
    const Clock::time_point now = Clock::now();
    spent += std::min<Clock::duration>(now - std::exchange(last, now), 2ms);
    return done();
  };
  expect(poll_until(Deadline(kPatience), look), what);
  return std::chrono::duration_cast<Milliseconds>(spent);
}

OwnedInfo find_info(const Shape& shape) {
  const OwnedInfo hints(fi_allocinfo(), fi_freeinfo);
  hints->ep_attr->type = shape.type;
  hints->caps = FI_MSG | (shape.type != FI_EP_DGRAM ? FI_RMA : 0) |
                (shape.type == FI_EP_RDM ? FI_TAGGED | FI_DIRECTED_RECV | FI_ATOMIC : 0);
  hints->rx_attr->size = shape.receives;
  hints->tx_attr->msg_order = shape.order;
  hints->mode = FI_RX_CQ_DATA;
  hints->fabric_attr->prov_name = strdup("weft");
  fi_domain_attr& domain = *hints->domain_attr;
  // With several NICs, the address says which is the domain's.
  if (!device_name().empty() && std::getenv("SOFTVERBS_NICS") == nullptr)
    domain.name = strdup(device_name().c_str());
  domain.mr_mode = shape.served ? 0 : FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
  domain.threading = FI_THREAD_DOMAIN;
  domain.data_progress = shape.automatic ? FI_PROGRESS_AUTO : FI_PROGRESS_MANUAL;
  fi_info* found = nullptr;
  succeed(fi_getinfo(FI_VERSION(1, 17), host_address(), std::to_string(shape.port).c_str(),
                     FI_SOURCE, hints.get(), &found),
          "fi_getinfo");
  return {found, fi_freeinfo};
}

Objects::~Objects() {
  for (; !all.empty(); all.pop_back()) {
    if (fi_close(all.back()) == 0) continue;
    fprintf(stderr, "cannot close an object of class %zu\n", all.back()->fclass);
    std::abort();
  }
}

int Objects::try_close(fid* object) {
  const int result = fi_close(object);
  if (result != -FI_EBUSY) std::erase(all, object);
  return result;
}

Node::Node(const Shape& shape) : memory(shape.window), info(find_info(shape)) {
  if (shape.lock_limit != 0) {
    const rlimit limit{shape.lock_limit, shape.lock_limit};
    setrlimit(RLIMIT_MEMLOCK, &limit);  // if the hard limit is lower, that will do
    expect(test::drop_capabilities(), "capabilities are dropped");
  }
  fi_eq_attr eq_attr{};
  fi_cq_attr cq_attr{.format = FI_CQ_FORMAT_TAGGED};
  fi_av_attr av_attr{};
  fabric = objects.open<fid_fabric>(
      "fi_fabric", [&](auto out) { return fi_fabric(info->fabric_attr, out, nullptr); });
  eq = objects.open<fid_eq>("fi_eq_open",
                            [&](auto out) { return fi_eq_open(fabric, &eq_attr, out, nullptr); });
  domain = objects.open<fid_domain>(
      "fi_domain", [&](auto out) { return fi_domain(fabric, info.get(), out, nullptr); });
  cq = objects.open<fid_cq>("fi_cq_open",
                            [&](auto out) { return fi_cq_open(domain, &cq_attr, out, nullptr); });
  if (shape.type != FI_EP_DGRAM) open_window(shape);
  if (shape.type == FI_EP_MSG) return;
  av = objects.open<fid_av>("fi_av_open",
                            [&](auto out) { return fi_av_open(domain, &av_attr, out, nullptr); });
  add_endpoint();
}

void Node::open_window(const Shape& shape) {
  auto* region = objects.open<fid_mr>("fi_mr_reg", [&](auto out) {
    return fi_mr_reg(domain, memory.data(), memory.size(), FI_REMOTE_READ | FI_REMOTE_WRITE, 0, 1,
                     0, out, nullptr);
  });
  window = {shape.served ? 0 : reinterpret_cast<uintptr_t>(memory.data()), fi_mr_key(region)};
}

fid_ep* Node::add_endpoint(fi_info* from) {
  ep = objects.open<fid_ep>("fi_endpoint", [&](auto out) {
    return fi_endpoint(domain, from != nullptr ? from : info.get(), out, nullptr);
  });
  if (av != nullptr) succeed(fi_ep_bind(ep, &av->fid, 0), "binding the AV");
  succeed(fi_ep_bind(ep, &eq->fid, 0), "binding the EQ");
  succeed(fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV), "binding the CQ");
  succeed(fi_enable(ep), "fi_enable");
  return ep;
}

Address Node::name() const { return address_of(&ep->fid); }

fi_addr_t Node::insert(const Address& address) const {
  fi_addr_t index = FI_ADDR_NOTAVAIL;
  const int count = fi_av_insert(av, address.data(), 1, &index, 0, nullptr);
  succeed(count == 1 ? 0 : -FI_EOTHER, "fi_av_insert");
  return index;
}

Address Node::listen() {
  listener = objects.open<fid_pep>(
      "fi_passive_ep", [&](auto out) { return fi_passive_ep(fabric, info.get(), out, nullptr); });
  succeed(fi_pep_bind(listener, &eq->fid, 0), "fi_pep_bind");
  succeed(fi_listen(listener), "fi_listen");
  return address_of(&listener->fid);
}

void Node::connect(const Address& address) {
  succeed(fi_connect(add_endpoint(), address.data(), nullptr, 0), "fi_connect");
}

void Node::accept() {
  if (request == nullptr) expect(next_event().type == FI_CONNREQ, "a request arrives");
  const OwnedInfo taken = std::move(request);
  succeed(fi_accept(add_endpoint(taken.get()), nullptr, 0), "fi_accept");
}

std::optional<Event> Node::poll_event() {
  alignas(fi_eq_cm_entry) std::array<std::byte, 256> bytes{};
  const auto& entry = *reinterpret_cast<const fi_eq_cm_entry*>(bytes.data());
  uint32_t type = 0;
  const ssize_t size = fi_eq_read(eq, &type, bytes.data(), bytes.size(), 0);
  if (size == -FI_EAGAIN) return {};
  if (size == -FI_EAVAIL) {
    fi_eq_err_entry error{};
    succeed(fi_eq_readerr(eq, &error, 0), "fi_eq_readerr");
    return Event{.error = error.err, .about = error.fid};
  }
  succeed(size, "fi_eq_read");
  if (type == FI_CONNREQ) request.reset(entry.info);
  const uint64_t data = type == FI_NOTIFY ? reinterpret_cast<const fi_eq_entry&>(entry).data : 0;
  return Event{.type = type, .about = entry.fid, .data = data};
}

Event Node::next_event() {
  std::optional<Event> event;
  await("an event arrives", [&] { return drive(), (event = poll_event()).has_value(); });
  return *event;
}

Ticket Node::post(Operation operation) {
  if (info->ep_attr->type != FI_EP_RDM) operation.tagged = false;
  std::optional<Ticket> ticket = ledger.post(ep, operation);
  if (ticket) return *ticket;
  await("a post is accepted",
        [&] { return drive(), (ticket = ledger.post(ep, operation)).has_value(); });
  return *ticket;
}

Outcome Node::wait(Ticket ticket) {
  await("an operation ends", [&] {
    while (!ledger[ticket].ended && drive()) {
    }
    return ledger[ticket].ended;
  });
  return ledger[ticket];
}

Milliseconds Node::wait_for_all() {
  return await("every operation ends", [&] {
    while (drive()) {
    }
    return ledger.pending() == 0;
  });
}

}  // namespace weft::faults
