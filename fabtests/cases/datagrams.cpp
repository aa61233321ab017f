// FI_EP_DGRAM. SmallVector datagrams are in flight, each with a receive posted, so none should be
// lost.
#include <algorithm>

#include "fabtests/cases/catalog.hpp"
#include "fabtests/fixture/link.hpp"
#include "fabtests/harness/threads.hpp"

namespace weft::fabtests {
namespace {

void datagram_forms(Side& side) {
  const Link link(side, {.cq_data = offers_cq_data(side)});
  const size_t largest = link.node.capped(60'000);
  uint64_t id = 0;
  for (size_t size : {size_t{0}, size_t{1}, link.node.inject_size(), largest - 1, largest}) {
    for (Form form : {Form::plain, Form::vectored, Form::msg, Form::inject}) {
      if (form == Form::inject && size > link.node.inject_size()) continue;
      Step step{{.size = size, .id = ++id}, {.form = form}, {.form = static_cast<Form>(id % 3)}};
      link.deliver({step});
      if (form == Form::vectored || !link.node.setup.cq_data) continue;
      step.message.data = link.node.fit_cq_data(~id);
      step.receive = {.segments = Segments{size + 100}};
      link.deliver({step});
    }
  }
}

// The provider may refuse the call or fail the operation, and goes on working.
void oversized_datagram(Side& side) {
  const Link link(side);
  const size_t limit = link.node.info->ep_attr->max_msg_size;
  if (limit > (1 << 20)) throw Skip{"datagrams have no limit within reach"};
  const Posted send = link.ep.prepare(FI_SEND, {.size = limit + 1});
  const ssize_t status = link.ep.try_post(*send);
  check_refused(status != 0 ? status : -link.node.cq.wait_any_status(send->operation).err,
                "a send beyond max_msg_size");
  link.greet();
}

// The first datagram is dropped or not, as the provider likes. The second must arrive.
void after_a_bad_start(Side& side, bool too_long) {
  Link link(side);
  const Message first = numbered(too_long ? 500 : 5);
  const Message marker = numbered(1);
  Batch receives;
  const auto post_receives = [&] {
    while (!link.client && receives.size() < 2) receives.push_back(link.ep.receive(numbered(50)));
  };
  if (too_long) post_receives();
  link.node.barrier();
  if (link.client) link.ep.finish(link.ep.send(first));
  link.node.barrier();
  link.node.cq.settle();
  post_receives();
  link.node.barrier();
  if (link.client) return link.ep.finish(link.ep.send(marker));
  const Completion& entry = link.node.cq.wait_any_status(receives[0]->operation);
  const bool dropped = entry.err == 0 && entry.len == marker.size;
  if (!dropped) check_eq(entry.err, too_long ? FI_ETRUNC : 0, "the first receive's error");
  check_eq(link.ep.identify(receives[dropped ? 0 : 1]), marker.id, "the second datagram");
  receives[0]->buffer.verify_guards();
  link.ep.close();
  forget(receives);
}

void no_receive_posted(Side& side) { after_a_bad_start(side, false); }

void datagram_too_long(Side& side) { after_a_bad_start(side, true); }

// One endpoint sends to several, and to itself.
void several_destinations(Side& side) {
  const Node node(side);
  std::vector<Endpoint> endpoints = linked_endpoints(node, 3);
  const Endpoint& sender = endpoints.front();
  const Posted own = sender.receive(numbered(9));
  sender.finish(sender.send(numbered(9), {.address = node.insert(sender.name())}));
  sender.finish(own);
  Batch batch;
  for (const Endpoint& ep : endpoints) batch.push_back(ep.receive(numbered(batch.size())));
  node.barrier();
  for (size_t i = 0; i < endpoints.size(); ++i) {
    batch.push_back(sender.send(numbered(i), {.address = endpoints[i].peer}));
  }
  sender.finish(batch);
  node.barrier();
}

// Threads post receives, and then send, on one endpoint.
void datagram_threads(Side& side) {
  const Link link(side, {.threads = true});
  constexpr size_t window = 8;
  for (int round = 0; round < 4; ++round) {
    std::vector<Batch> receives(thread_count);
    in_threads([&](size_t thread) {
      while (receives[thread].size() < window)
        receives[thread].push_back(link.ep.receive(numbered(thread_count * window)));
    });
    link.node.barrier();
    std::vector<std::atomic<unsigned>> arrivals(thread_count * window);
    in_threads([&](size_t thread) {
      Batch sends;
      while (sends.size() < window)
        sends.push_back(link.ep.send(numbered(thread * window + sends.size())));
      link.ep.finish(sends);
      for (const Posted& receive : receives[thread]) ++arrivals.at(link.ep.identify(receive));
    });
    for (const auto& count : arrivals) check_eq(count, 1, "the number of times a datagram arrived");
  }
}

// More than the transmit queue holds, with no completion to reclaim it by.
void datagram_injects(Side& side) {
  const Link link(side);
  const size_t count = std::min(link.node.info->tx_attr->size + 50, size_t{1200});
  constexpr size_t window = 32;
  for (size_t done = 0; done < count; done += window) {
    link.deliver(Steps(window, {{.size = std::min(link.node.inject_size(), small_size), .id = done},
                                {.form = Form::inject}}));
  }
}

}  // namespace

void add_datagram_cases(Catalog& catalog) {
  using namespace flavor;
  catalog.add({dgram}, "forms", datagram_forms);
  catalog.add({dgram}, "oversized", oversized_datagram);
  catalog.add({dgram}, "no_receive", no_receive_posted);
  catalog.add({dgram}, "truncation", datagram_too_long);
  catalog.add({dgram}, "destinations", several_destinations);
  catalog.add({dgram}, "threads", datagram_threads);
  catalog.add({dgram}, "inject_stream", datagram_injects);
}

}  // namespace weft::fabtests
