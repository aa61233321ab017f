// Payloads arrive whole and in order: every form, size and layout, on every kind of endpoint.
#include <algorithm>

#include "fabtests/cases/catalog.hpp"
#include "fabtests/fixture/link.hpp"

namespace weft::fabtests {
namespace {

constexpr size_t largest_size = 4 << 20;
constexpr Form receive_forms[] = {Form::plain, Form::vectored, Form::msg};

// Every send form that can carry `size` bytes, with CQ data and without. The receive forms
// rotate, so that each pairing comes up over a few sizes.
Steps steps_in_every_form(const Node& node, size_t size, uint64_t round) {
  Steps steps;
  for (Form form : {Form::plain, Form::vectored, Form::msg, Form::inject}) {
    if (form == Form::inject && size > node.inject_size()) continue;
    for (bool with_data : {false, true}) {
      if (with_data && (form == Form::vectored || !node.setup.cq_data)) continue;
      const uint64_t id = round * 10 + steps.size();
      Message message{.size = size, .id = id, .tag = id};
      if (with_data) message.data = node.fit_cq_data(0xfedcba9876543210 + id);
      steps.push_back({message, {.form = form}, {.form = receive_forms[id % 3]}});
    }
  }
  return steps;
}

void forms(Side& side) {
  const Link link(side, {.cq_data = offers_cq_data(side)});
  const size_t inject = link.node.inject_size();
  uint64_t round = 0;
  for (size_t size : {size_t{0}, size_t{1}, small_size, inject, inject + 1, medium_size,
                      size_t{20'000}, large_size, largest_size / 2 + 1}) {
    const Steps steps = steps_in_every_form(link.node, link.node.capped(size), round++);
    link.deliver(steps);
    if (!side.flavor.connected && size <= large_size) link.deliver(steps, Arrival::unexpected);
  }
}

// Each power of two and its neighbours. The last of the three gets a buffer with room to spare.
void sweep_sizes(Side& side, Arrival arrival) {
  const Link link(side);
  link.greet();
  for (size_t power = 1; power <= link.node.capped(largest_size); power *= 2) {
    Steps steps;
    for (size_t size : {power - 1, power, link.node.capped(power + 1)}) {
      steps.push_back({{.size = size, .id = size + steps.size(), .tag = power}});
    }
    steps.back().receive.segments = Segments{link.node.capped(power + 100)};
    link.deliver(steps, arrival);
  }
}

void sizes(Side& side) { sweep_sizes(side, Arrival::expected); }

void unexpected_sizes(Side& side) { sweep_sizes(side, Arrival::unexpected); }

// SmallVector rounds, because each may cost a NIC its receiver-not-ready timer.
void late_receive(Side& side) {
  const Link link(side, {.late_receives = true});
  for (size_t size : {small_size, large_size}) {
    link.deliver(
        {{{.size = link.node.capped(size), .id = 1}}, {{.size = 0}}, {{.size = 9, .id = 2}}},
        Arrival::unexpected);
  }
}

using Layouts = std::vector<Segments>;

Layouts uneven_layouts(size_t size) {
  return {{size}, {1, size - 1}, {size - 1, 1}, split(size, 4)};
}

Layouts layouts_with_gaps(size_t size) {
  return {{size}, {0, size, 0}, {size / 2, 0, 0, size - size / 2}};
}

Layouts within(size_t iov_limit, Layouts layouts) {
  std::erase_if(layouts, [&](const Segments& layout) { return layout.size() > iov_limit; });
  return layouts;
}

// Every layout is sent into every other.
template <Layouts (*layouts_of)(size_t)>
void segments(Side& side) {
  const Link link(side);
  const fi_info& info = *link.node.info;
  uint64_t id = 0;
  for (size_t wanted : {small_size, medium_size, size_t{70'000}}) {
    const size_t size = link.node.capped(wanted);
    for (const Segments& gather : within(info.tx_attr->iov_limit, layouts_of(size))) {
      Steps steps;
      for (const Segments& scatter : within(info.rx_attr->iov_limit, layouts_of(size))) {
        const Form form = ++id % 2 ? Form::vectored : Form::msg;
        steps.push_back({{.size = size, .id = id},
                         {.form = form, .segments = gather},
                         {.form = form, .segments = scatter}});
      }
      link.deliver(steps);
      if (!side.flavor.connected) link.deliver(steps, Arrival::unexpected);
    }
  }
}

// No segments at all: a NULL buffer, or a NULL iov with a count of 0.
void empty_iov(Side& side) {
  const Link link(side);
  for (Form send : {Form::plain, Form::vectored, Form::msg, Form::inject}) {
    Steps steps{{{.size = 0}, {.form = send, .segments = Segments{}}, {.segments = Segments{8}}}};
    for (Form receive : receive_forms) {
      steps.push_back({{.size = 0},
                       {.form = send, .segments = Segments{}},
                       {.form = receive, .segments = Segments{}}});
    }
    link.deliver(steps);
  }
}

// The tags and the buffers are all alike, so only the order pairs a message with its receive.
void ordering(Side& side) {
  const Link link(side);
  const size_t room = link.node.capped(large_size);
  const size_t mix[] = {room, 1, medium_size, 0, 20'000, small_size, small_size};
  Steps steps;
  for (uint64_t id = 0; id < 28; ++id) {
    const size_t size = link.node.capped(mix[id % std::size(mix)]);
    const Form form = id % 2 && size <= link.node.inject_size() ? Form::inject : Form::plain;
    steps.push_back({{.size = size, .id = id}, {.form = form}, {.segments = Segments{room}}});
  }
  for (Arrival arrival : both_arrivals) link.deliver(steps, arrival);
}

// Endpoint::send overwrites each buffer as soon as the call returns. The first is sent before
// any connection exists, which is when a provider is tempted to keep the pointer.
void inject_flag(Side& side) {
  const Link link(side);
  Steps steps;
  for (size_t size : {link.node.inject_size(), link.node.inject_size() / 2, size_t{0}}) {
    steps.push_back({{.size = size, .id = size}, {.form = Form::msg, .flags = FI_INJECT}});
  }
  link.deliver(steps);
  if (link.node.info->domain_attr->resource_mgmt == FI_RM_ENABLED) {
    link.deliver(steps, Arrival::unexpected);
  }
}

// More injects than the transmit queue holds, with no completion to reclaim it by.
void inject_stream(Side& side) {
  const Link link(side);
  const size_t count = std::clamp(2 * link.node.info->tx_attr->size, size_t{1000}, size_t{10'000});
  const size_t window = std::min(link.node.info->rx_attr->size, size_t{500});
  const size_t size_limit = std::min(link.node.inject_size(), size_t{256});
  for (uint64_t id = 0; id < count;) {
    Steps steps;
    for (; steps.size() < window; ++id) {
      steps.push_back({{.size = id % (size_limit + 1), .id = id}, {.form = Form::inject}});
    }
    link.deliver(steps);
  }
}

// Both sides send at once, with no barrier between windows.
void flood(Side& side) {
  const Link link(side);
  const size_t window = std::min(link.node.info->rx_attr->size / 2, size_t{100});
  const auto message = [&](uint64_t index, bool from_client) -> Message {
    const size_t size = index % 50 == 49 ? 40'000 : index * 37 % 1500;
    return {.size = link.node.capped(size), .id = 2 * index + from_client};
  };
  const auto receive_window = [&](uint64_t first) {
    Batch batch;
    while (batch.size() < window) {
      batch.push_back(link.ep.receive(message(first + batch.size(), !link.client)));
    }
    return batch;
  };
  // Receives stay a window ahead, so that neither side's sends can wait on the other's.
  constexpr size_t rounds = 15;
  Batch incoming = receive_window(0);
  link.node.barrier();
  for (size_t round = 0; round < rounds; ++round) {
    Batch next = round + 1 < rounds ? receive_window((round + 1) * window) : Batch();
    Batch outgoing;
    while (outgoing.size() < window) {
      outgoing.push_back(link.ep.send(message(round * window + outgoing.size(), link.client)));
    }
    link.ep.finish(incoming);
    link.ep.finish(outgoing);
    incoming = std::move(next);
  }
}

}  // namespace

void add_transfer_cases(Catalog& catalog) {
  using namespace flavor;
  catalog.add({tagged, untagged, msg, no_mr_local}, "forms", forms);
  catalog.add({tagged, msg}, "sizes", sizes);
  catalog.add({tagged}, "unexpected_sizes", unexpected_sizes);
  catalog.add({msg}, "late_receive", late_receive);
  catalog.add({tagged, msg}, "segments", segments<uneven_layouts>);
  catalog.add({tagged, msg}, "empty_segments", segments<layouts_with_gaps>);
  catalog.add({tagged, msg}, "empty_iov", empty_iov);
  catalog.add({tagged, untagged}, "ordering", ordering);
  catalog.add({tagged, msg}, "inject_flag", inject_flag);
  catalog.add({tagged, msg}, "inject_stream", inject_stream);
  catalog.add({tagged, msg}, "flood", flood);
}

}  // namespace weft::fabtests
