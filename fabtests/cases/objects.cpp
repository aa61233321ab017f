// Lifetimes, memory regions, and calls that must be refused without harm.
#include "fabtests/cases/catalog.hpp"
#include "fabtests/fixture/link.hpp"

namespace weft::fabtests {
namespace {

void check_busy(fid& object, const char* call) { check_status(fi_close(&object), -FI_EBUSY, call); }

// A refused close changes nothing: traffic still flows, and everything closes in order afterwards.
void busy_close(Side& side) {
  const Link link(side);
  const Node& node = link.node;
  check_busy(node.cq.get()->fid, "closing a bound CQ");
  if (node.av) check_busy(node.av->fid, "closing a bound AV");
  if (node.eq) check_busy(node.eq->fid, "closing a bound EQ");
  check_busy(node.domain->fid, "closing a domain in use");
  check_busy(node.fabric->fid, "closing a fabric in use");
  link.greet();
}

void close_discards_receives(Side& side) {
  Link link(side);
  link.greet();
  Batch receives;
  for (uint64_t id = 0; id < 8; ++id) receives.push_back(link.ep.receive({.size = 64, .tag = id}));
  link.node.barrier();
  // One at a time, for a connection's end would otherwise cancel the other side's receives.
  if (link.client) {
    link.ep.close();
    forget(receives);
    link.node.cq.settle();
  }
  side.channel.exchange("closed");
  if (!link.client) {
    link.ep.close();
    forget(receives);
  }
  for (const Posted& receive : receives) receive->buffer.verify(0, 0);
}

void enable_needs_a_cq(Side& side) {
  const Node node(side);
  const Fid<fid_ep> ep = node.open_unbound_endpoint(*node.info);
  check_ok(fi_ep_bind(ep.get(), node.av ? &node.av->fid : &node.eq->fid, 0), "fi_ep_bind");
  check_status(fi_enable(ep.get()), -FI_ENOCQ, "fi_enable without a CQ");
  check_ok(fi_ep_bind(ep.get(), &node.cq.get()->fid, FI_TRANSMIT | FI_RECV), "binding a CQ");
  check_ok(fi_enable(ep.get()), "fi_enable");
}

void bad_setup(Side& side) {
  const Node node(side);
  fi_cq_attr attr{.format = static_cast<fi_cq_format>(FI_CQ_FORMAT_TAGGED + 1)};
  fid_cq* cq = nullptr;
  check_refused(fi_cq_open(node.domain.get(), &attr, &cq, nullptr), "an unknown CQ format");

  const Cq second(node.domain.get(), {});
  const Fid<fid_ep> ep = node.open_unbound_endpoint(*node.info);
  check_refused(fi_ep_bind(ep.get(), &node.fabric->fid, 0), "binding a fabric");
  check_ok(fi_ep_bind(ep.get(), &node.cq.get()->fid, FI_TRANSMIT | FI_RECV), "binding a CQ");
  check_refused(fi_ep_bind(ep.get(), &second.get()->fid, FI_RECV), "binding a second CQ");
  if (node.av) check_refused(fi_enable(ep.get()), "fi_enable without an AV");

  size_t value = 0;
  size_t length = sizeof value;
  check_refused(fi_getopt(&ep->fid, FI_OPT_ENDPOINT, 9999, &value, &length), "an unknown option");
}

void check_post_refused(const Link& link, uint64_t direction, size_t size, const Post& post,
                        const char* what) {
  const Posted transfer = link.ep.prepare(direction, {.size = size}, post);
  check_refused(link.ep.try_post(*transfer), what);
}

void check_region_refused(const Node& node) {
  char byte = 0;
  const std::vector<iovec> iov(node.info->domain_attr->mr_iov_limit + 1, {&byte, 1});
  fid_mr* mr = nullptr;
  check_refused(
      fi_mr_regv(node.domain.get(), iov.data(), iov.size(), FI_SEND, 0, 0, 0, &mr, nullptr),
      "fi_mr_regv beyond mr_iov_limit");
}

// Nothing that was refused may reach the peer or the CQ, which the last greeting would show.
void bad_arguments(Side& side) {
  const Link link(side);
  link.greet();
  const fi_info& info = *link.node.info;
  const size_t too_long = info.tx_attr->inject_size + 1;
  check_post_refused(link, FI_SEND, too_long, {.form = Form::inject}, "an oversized inject");
  check_post_refused(link, FI_SEND, too_long, {.form = Form::msg, .flags = FI_INJECT},
                     "an oversized send with FI_INJECT");
  for (Form form : {Form::vectored, Form::msg}) {
    const Segments gather(info.tx_attr->iov_limit + 1, 1);
    const Segments scatter(info.rx_attr->iov_limit + 1, 1);
    check_post_refused(link, FI_SEND, gather.size(), {.form = form, .segments = gather},
                       "a send beyond iov_limit");
    check_post_refused(link, FI_RECV, scatter.size(), {.form = form, .segments = scatter},
                       "a receive beyond iov_limit");
  }
  if (link.node.av) {
    check_post_refused(link, FI_SEND, 1, {.address = link.ep.peer + 1000},
                       "a send to an address that is not in the AV");
  }
  check_region_refused(link.node);
  link.greet();
}

void memory_regions(Side& side) {
  const Node node(side, {.caps = FI_RMA});
  constexpr uint64_t access = FI_SEND | FI_RECV | FI_REMOTE_READ | FI_REMOTE_WRITE;
  std::vector<char> memory(10'000);
  const iovec iov{&memory[1], memory.size() - 2};
  fid_domain* const domain = node.domain.get();
  int contexts[3];
  const fi_mr_attr attr{.mr_iov = &iov,
                        .iov_count = 1,
                        .access = access,
                        .requested_key = 2,
                        .context = &contexts[2]};
  const Fid<fid_mr> regions[] = {
      open_fid<fid_mr>("fi_mr_reg",
                       [&](auto** mr) {
                         return fi_mr_reg(domain, iov.iov_base, iov.iov_len, access, 0, 0, 0, mr,
                                          &contexts[0]);
                       }),
      open_fid<fid_mr>("fi_mr_regv",
                       [&](auto** mr) {
                         return fi_mr_regv(domain, &iov, 1, access, 0, 1, 0, mr, &contexts[1]);
                       }),
      open_fid<fid_mr>("fi_mr_regattr",
                       [&](auto** mr) { return fi_mr_regattr(domain, &attr, 0, mr); })};
  for (size_t i = 0; i < std::size(regions); ++i) {
    check(regions[i]->fid.context == &contexts[i], "a region keeps its context");
    const uint64_t key = fi_mr_key(regions[i].get());
    check(key != FI_KEY_NOTAVAIL, "a region has a key");
    if (!node.needs(FI_MR_PROV_KEY)) check_eq(key, i, "the key");
  }
}

}  // namespace

void add_object_cases(Catalog& catalog) {
  using namespace flavor;
  catalog.add({rdm, dgram, msg}, "busy_close", busy_close);
  catalog.add({rdm, dgram, msg}, "close_discards", close_discards_receives);
  catalog.add({rdm, dgram, msg}, "enable_needs_cq", enable_needs_a_cq, solo);
  catalog.add({rdm, dgram, msg}, "bad_setup", bad_setup, solo);
  catalog.add({rdm, dgram, msg}, "bad_arguments", bad_arguments);
  catalog.add({rdm, own_keys, msg}, "memory_regions", memory_regions, solo);
}

}  // namespace weft::fabtests
