#include "tests/memory/fixture.hpp"

#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include <cstring>

namespace weft::memory_test {
namespace {

fi_info* find_info(Path path) {
  const std::unique_ptr<fi_info, void (*)(fi_info*)> hints(fi_allocinfo(), fi_freeinfo);
  hints->ep_attr->type = path >= Path::kMsg ? FI_EP_MSG : FI_EP_RDM;
  hints->caps = FI_MSG | FI_RMA;
  hints->domain_attr->threading = FI_THREAD_SAFE;
  hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY |
                                (path == Path::kMsgWithRegions ? FI_MR_LOCAL : 0);
  hints->domain_attr->name = strdup(device_name().c_str());
  hints->fabric_attr->prov_name = strdup("weft");
  fi_info* found = nullptr;
  ok(fi_getinfo(FI_VERSION(1, 17), host_address().c_str(), "0", FI_SOURCE, hints.get(), &found),
     "fi_getinfo");
  return found;
}

Address name_of(fid* endpoint) {
  Address address;
  size_t size = sizeof address;
  ok(fi_getname(endpoint, address.data(), &size), "fi_getname");
  return address;
}

std::vector<iovec> iovs_of(const Spans& spans) {
  std::vector<iovec> iovs;
  for (const Span span : spans) iovs.push_back({span.data(), span.size()});
  return iovs;
}

fi_eq_cm_entry expect_event(fid_eq* eq, uint32_t wanted) {
  fi_eq_cm_entry entry{};
  uint32_t event = 0;
  ok(fi_eq_sread(eq, &event, &entry, sizeof entry, 45'000, 0), "fi_eq_sread");
  if (event != wanted) throw std::runtime_error("an unexpected connection event");
  return entry;
}

}  // namespace

Domain::Domain(Path way, int mr_mode) : path(way), info(find_info(way), fi_freeinfo) {
  info->domain_attr->mr_mode |= mr_mode;
  fi_eq_attr attr{.wait_obj = FI_WAIT_UNSPEC};
  fabric = opened<fid_fabric>("fi_fabric",
                              [&](auto out) { return fi_fabric(info->fabric_attr, out, nullptr); });
  eq = opened<fid_eq>("fi_eq_open",
                      [&](auto out) { return fi_eq_open(fabric.get(), &attr, out, nullptr); });
  domain = opened<fid_domain>(
      "fi_domain", [&](auto out) { return fi_domain(fabric.get(), info.get(), out, nullptr); });
}

Opened<fid_mr> Domain::region(Span span, uint64_t access) const {
  return opened<fid_mr>("fi_mr_reg", [&](auto out) {
    return fi_mr_reg(domain.get(), span.data(), span.size(), access, 0, 0, 0, out, nullptr);
  });
}

Node::Node(const Domain& domain, fi_info* request) {
  fid_domain* parent = domain.domain.get();
  fi_info* info = request != nullptr ? request : domain.info.get();
  fi_cq_attr cq_attr{.format = FI_CQ_FORMAT_CONTEXT};
  fi_av_attr av_attr{};
  cq = opened<fid_cq>("fi_cq_open",
                      [&](auto out) { return fi_cq_open(parent, &cq_attr, out, nullptr); });
  av = opened<fid_av>("fi_av_open",
                      [&](auto out) { return fi_av_open(parent, &av_attr, out, nullptr); });
  ep = opened<fid_ep>("fi_endpoint",
                      [&](auto out) { return fi_endpoint(parent, info, out, nullptr); });
  ok(fi_ep_bind(ep.get(), domain.path >= Path::kMsg ? &domain.eq->fid : &av->fid, 0), "fi_ep_bind");
  ok(fi_ep_bind(ep.get(), &cq->fid, FI_TRANSMIT | FI_RECV), "fi_ep_bind");
  ok(fi_enable(ep.get()), "fi_enable");
}

Address Node::name() const { return name_of(&ep->fid); }

void Node::send_to(const Address& address) {
  ok(fi_av_insert(av.get(), address.data(), 1, &peer, 0, nullptr) - 1, "fi_av_insert");
}

void Node::send(const Spans& from, void* descriptor) const {
  ok(fi_sendv(ep.get(), iovs_of(from).data(), descriptor != nullptr ? &descriptor : nullptr,
              from.size(), peer, nullptr),
     "fi_sendv");
}

void Node::receive(const Spans& to, void* descriptor) const {
  ok(fi_recvv(ep.get(), iovs_of(to).data(), descriptor != nullptr ? &descriptor : nullptr,
              to.size(), FI_ADDR_UNSPEC, ep.get()),
     "fi_recvv");
}

std::optional<int> Node::poll() const {
  fi_cq_err_entry entry{};
  const ssize_t count = fi_cq_read(cq.get(), &entry, 1);
  if (count == -FI_EAGAIN) return std::nullopt;
  ok(count == -FI_EAVAIL ? fi_cq_readerr(cq.get(), &entry, 0) : count, "fi_cq_read");
  return entry.err;
}

int Node::outcome(const Node& other) const {
  std::optional<int> error;
  wait_for("a completion", [&] { return other.drive(), (error = poll()).has_value(); });
  return *error;
}

Pair::Pair(std::shared_ptr<Domain> shared) : domain(std::move(shared)), sender(*domain) {
  if (domain->path >= Path::kMsg) {
    connect_msg();
    return;
  }
  receiver.emplace(*domain);
  sender.send_to(receiver->name());
  transfer(Spans{}, Spans{});
}

void Pair::connect_msg() {
  fid_eq* eq = domain->eq.get();
  const auto listener = opened<fid_pep>("fi_passive_ep", [&](auto out) {
    return fi_passive_ep(domain->fabric.get(), domain->info.get(), out, nullptr);
  });
  ok(fi_pep_bind(listener.get(), &eq->fid, 0), "fi_pep_bind");
  ok(fi_listen(listener.get()), "fi_listen");
  ok(fi_connect(sender.ep.get(), name_of(&listener->fid).data(), nullptr, 0), "fi_connect");
  const std::unique_ptr<fi_info, void (*)(fi_info*)> request(expect_event(eq, FI_CONNREQ).info,
                                                             fi_freeinfo);
  receiver.emplace(*domain, request.get());
  ok(fi_accept(receiver->ep.get(), nullptr, 0), "fi_accept");
  expect_event(eq, FI_CONNECTED);
  expect_event(eq, FI_CONNECTED);
}

void Pair::transfer(Span from, Span to) const {
  if (domain->path == Path::kWrite || domain->path == Path::kRead) return access_remotely(from, to);
  if (domain->path != Path::kMsgWithRegions) return transfer(Spans{from}, Spans{to});
  const auto source = domain->region(from, FI_SEND);
  const auto sink = domain->region(to, FI_RECV);
  receiver->receive({to}, fi_mr_desc(sink.get()));
  sender.send({from}, fi_mr_desc(source.get()));
  finish();
}

void Pair::transfer(const Spans& from, const Spans& to) const {
  receiver->receive(to);
  sender.send(from);
  finish();
}

void Pair::access_remotely(Span from, Span to) const {
  const bool write = domain->path == Path::kWrite;
  const auto [local, remote] = write ? std::pair(from, to) : std::pair(to, from);
  const auto target = domain->region(remote, write ? FI_REMOTE_WRITE : FI_REMOTE_READ);
  const iovec iov{local.data(), local.size()};
  const fi_rma_iov range{address_of(remote), remote.size(), fi_mr_key(target.get())};
  const fi_msg_rma access{
      .msg_iov = &iov, .iov_count = 1, .addr = sender.peer, .rma_iov = &range, .rma_iov_count = 1};
  ok(write ? fi_writemsg(sender.ep.get(), &access, FI_COMPLETION | FI_DELIVERY_COMPLETE)
           : fi_readmsg(sender.ep.get(), &access, FI_COMPLETION),
     "posting RMA");
  ok(-sender.outcome(*receiver), "RMA");
}

void Pair::finish() const {
  int completions = 0;
  wait_for("a message", [&] {
    for (const Node* node : {&sender, &*receiver}) {
      const std::optional<int> error = node->poll();
      if (error) ok(-*error, "a message"), ++completions;
    }
    return completions == 2;
  });
}

bool Pair::delivers(Span from, Span to) const {
  const unsigned pattern = fill(from);
  transfer(from, to);
  return holds(to, pattern);
}

}  // namespace weft::memory_test
