#include "tests/costs/fixture.hpp"

#include "tests/memory/interpose.hpp"

namespace weft::cost_test {
namespace {

fi_info* find_info(fi_threading threading, fi_progress progress, uint16_t port) {
  const std::unique_ptr<fi_info, void (*)(fi_info*)> hints(fi_allocinfo(), fi_freeinfo);
  hints->ep_attr->type = FI_EP_RDM;
  hints->caps = FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC;
  hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
  hints->domain_attr->threading = threading;
  hints->domain_attr->data_progress = progress;
  hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
  hints->fabric_attr->prov_name = strdup("weft");
  fi_info* found = nullptr;
  ok(fi_getinfo(FI_VERSION(1, 17), host_address().c_str(), std::to_string(port).c_str(), FI_SOURCE,
                hints.get(), &found),
     "fi_getinfo");
  return found;
}

// libfabric takes a tenth of a second to start, so each case's process inherits that. weft reads
// its settings and looks for devices later.
void load_providers() {
  fi_param* parameters = nullptr;
  int count = 0;
  ok(fi_getparams(&parameters, &count), "fi_getparams");
  fi_freeparams(parameters);
}

uint64_t with_completion(uint64_t flags) {
  return (flags & FI_INJECT) != 0 ? flags : flags | FI_COMPLETION;
}

uint32_t qp_of_a_delivery(Endpoint& from, Endpoint& to) {
  deliver(from, to);
  meter::forget();
  deliver(from, to);
  REQUIRE(meter::bill().posts.size() == 1);
  return meter::bill().posts[0].qp;
}

}  // namespace

void on_devices(const char* devices, const std::function<void()>& body) {
  load_providers();
  in_own_process([&] {
    devices != nullptr ? setenv("FI_WEFT_DEVICE", devices, 1) : unsetenv("FI_WEFT_DEVICE");
    unsetenv("FI_WEFT_RECEIVE_BUFFERS");
    unsetenv("FI_WEFT_EAGER_SIZE");
    unsetenv("FI_WEFT_LOCK");
    set_variable("FI_WEFT_PEER_TIMEOUT", 3600);
    body();
  });
}

void on_nic(const std::function<void()>& body) { on_devices(kStandIn, body); }

void show_figure(const std::string& what, size_t count) {
  if (getenv("WEFT_TEST_FIGURES") != nullptr) fprintf(stderr, "%8zu %s\n", count, what.c_str());
}

Domain::Domain(fi_threading threading, fi_progress progress)
    : info(find_info(threading, progress, 0), fi_freeinfo) {
  fi_av_attr attr{};
  fabric = opened<fid_fabric>("fi_fabric",
                              [&](auto out) { return fi_fabric(info->fabric_attr, out, nullptr); });
  domain = opened<fid_domain>(
      "fi_domain", [&](auto out) { return fi_domain(fabric.get(), info.get(), out, nullptr); });
  av = opened<fid_av>("fi_av_open",
                      [&](auto out) { return fi_av_open(domain.get(), &attr, out, nullptr); });
}

fi_addr_t Domain::insert(const Address& name) const {
  fi_addr_t index = FI_ADDR_NOTAVAIL;
  ok(fi_av_insert(av.get(), name.data(), 1, &index, 0, nullptr) - 1, "fi_av_insert");
  return index;
}

Target::Target(const Domain& domain, size_t size)
    : pages(size), region(opened<fid_mr>("fi_mr_reg", [&](auto out) {
        return fi_mr_reg(domain.domain.get(), pages.data(), size, FI_REMOTE_READ | FI_REMOTE_WRITE,
                         0, 0, 0, out, nullptr);
      })) {}

Endpoint::Endpoint(const Domain& domain, const Setup& setup) : domain_(domain) {
  fid_domain* parent = domain.domain.get();
  const auto open_cq = [&] {
    fi_cq_attr attr{.format = FI_CQ_FORMAT_TAGGED};
    cqs_.push_back(opened<fid_cq>(
        "fi_cq_open", [&](auto out) { return fi_cq_open(parent, &attr, out, nullptr); }));
    return cqs_.back().get();
  };
  tx_cq = setup.cq != nullptr ? setup.cq : open_cq();
  rx_cq = setup.two_cqs ? open_cq() : tx_cq;
  const fi_domain_attr& model = *domain.info->domain_attr;
  const std::unique_ptr<fi_info, void (*)(fi_info*)> info(
      find_info(model.threading, model.data_progress, setup.port), fi_freeinfo);
  endpoint_ = opened<fid_ep>("opening an endpoint", [&](auto out) {
    return (setup.scalable ? fi_scalable_ep : fi_endpoint)(parent, info.get(), out, nullptr);
  });
  ep = tx = rx = endpoint_.get();
  ok(fi_ep_bind(ep, &domain.av->fid, 0), "fi_ep_bind");
  if (!setup.scalable) bind_cqs();
  if (setup.enabled) enable();
}

void Endpoint::bind_cqs() const {
  ok(fi_ep_bind(tx, &tx_cq->fid, FI_TRANSMIT | FI_SELECTIVE_COMPLETION), "fi_ep_bind");
  ok(fi_ep_bind(rx, &rx_cq->fid, FI_RECV), "fi_ep_bind");
}

void Endpoint::open_contexts() {
  ok(fi_tx_context(ep, 0, nullptr, &tx, nullptr), "fi_tx_context");
  contexts_.emplace_back(tx);
  ok(fi_rx_context(ep, 0, nullptr, &rx, nullptr), "fi_rx_context");
  contexts_.emplace_back(rx);
  bind_cqs();
}

void Endpoint::enable() {
  if (ep->fid.fclass == FI_CLASS_SEP) open_contexts();
  ok(fi_enable(ep), "fi_enable");
  for (const Opened<fid_ep>& context : contexts_) ok(fi_enable(context.get()), "fi_enable");
  address = domain_.insert(name());
}

Address Endpoint::name() const {
  Address name;
  size_t size = sizeof name;
  ok(fi_getname(&ep->fid, name.data(), &size), "fi_getname");
  return name;
}

int Endpoint::permit_shared_memory(bool permitted) const {
  return fi_setopt(&ep->fid, FI_OPT_ENDPOINT, kSharedMemoryPermitted, &permitted, sizeof permitted);
}

bool Endpoint::permits_shared_memory() const {
  bool permitted = false;
  size_t size = sizeof permitted;
  ok(fi_getopt(&ep->fid, FI_OPT_ENDPOINT, kSharedMemoryPermitted, &permitted, &size), "fi_getopt");
  REQUIRE(size == sizeof permitted);
  return permitted;
}

ssize_t Endpoint::send(fi_addr_t to, Span from, uint64_t flags, uint64_t tag) const {
  const iovec iov{from.data(), from.size()};
  const fi_msg_tagged message{.msg_iov = &iov,
                              .iov_count = 1,
                              .addr = to,
                              .tag = tag,
                              .context = from.data(),
                              .data = ~tag};
  return fi_tsendmsg(tx, &message, with_completion(flags));
}

ssize_t Endpoint::write(fi_addr_t to, Span from, Remote remote, uint64_t flags) const {
  const iovec iov{from.data(), from.size()};
  const fi_rma_iov range{remote.address, from.size(), remote.key};
  const fi_msg_rma access{.msg_iov = &iov,
                          .iov_count = 1,
                          .addr = to,
                          .rma_iov = &range,
                          .rma_iov_count = 1,
                          .context = from.data()};
  return fi_writemsg(tx, &access, with_completion(flags));
}

void Endpoint::receive(Span to, uint64_t tag) const {
  ok(fi_trecv(rx, to.data(), to.size(), nullptr, FI_ADDR_UNSPEC, tag, 0, to.data()), "fi_trecv");
}

void Endpoint::poll() {
  for (const Opened<fid_cq>& cq : cqs_) {
    for (;;) {
      fi_cq_err_entry entry{};  // it starts as a tagged entry does
      const ssize_t count = fi_cq_read(cq.get(), &entry, 1);
      if (count == -FI_EAGAIN) break;
      ok(count == -FI_EAVAIL ? fi_cq_readerr(cq.get(), &entry, 0) : count, "fi_cq_read");
      ((entry.flags & FI_RECV) != 0 ? received : sent).push_back(entry);
    }
  }
}

void complete(Endpoint& from, size_t sends, Endpoint& to, size_t receives) {
  wait_for("completions", [&] {
    from.poll();
    to.poll();
    return from.sent.size() >= sends && to.received.size() >= receives;
  });
  REQUIRE(from.sent.size() == sends);
  REQUIRE(to.received.size() == receives);
  for (auto* entries : {&from.sent, &to.received}) {
    for (const fi_cq_err_entry& entry : std::exchange(*entries, {})) ok(-entry.err, "an operation");
  }
}

void deliver(Endpoint& from, Endpoint& to, size_t size) {
  const Batch batch(1, size);
  batch.post_receives(to);
  ok(from.send(to.address, batch.messages[0]), "fi_tsendmsg");
  complete(from, 1, to, 1);
  REQUIRE(batch.arrived());
  complete(from, 0, to, 0);
}

Link::Link(const Setup& setup)
    : sender(domain, setup),
      sender_qp(qp_of_a_delivery(sender, receiver)),
      receiver_qp(qp_of_a_delivery(receiver, sender)) {
  meter::forget();
}

Batch::Batch(size_t count, size_t size)
    : source_(count * size),
      sink_(count * size),
      messages(source_.split(count)),
      places(sink_.split(count)) {
  for (const Span message : messages) patterns_.push_back(fill(message));
}

void Batch::post_receives(const Endpoint& receiver) const {
  for (const Span place : places) receiver.receive(place);
}

bool Batch::arrived(size_t count) const {
  for (size_t i = 0; i < count; ++i) {
    if (!holds(places[i], patterns_[i])) return false;
  }
  return true;
}

}  // namespace weft::cost_test
