// FI_MULTI_RECV: one buffer takes messages until too little of it is left.
#include <algorithm>
#include <deque>

#include "fabtests/cases/catalog.hpp"
#include "fabtests/fixture/link.hpp"
#include "fabtests/harness/threads.hpp"

namespace weft::fabtests {
namespace {

using Messages = std::vector<Message>;

void set_minimum(fid_ep* ep, size_t minimum) {
  check_ok(fi_setopt(&ep->fid, FI_OPT_ENDPOINT, FI_OPT_MIN_MULTI_RECV, &minimum, sizeof minimum),
           "setting FI_OPT_MIN_MULTI_RECV");
}

// A buffer that the last of `wanted` takes below the minimum, with room to spare for alignment.
class MultiBuffer {
 public:
  MultiBuffer(const Endpoint& ep, Messages wanted, size_t minimum,
              Post post = {.form = Form::msg, .flags = FI_MULTI_RECV | FI_COMPLETION})
      : ep_(ep), messages_(std::move(wanted)) {
    size_t size = minimum - messages_.back().size / 2;
    for (const Message& message : messages_) size += message.size;
    post.segments = Segments{size};
    receive_ = ep.prepare(FI_RECV, {.size = size}, post);
    operation().collect_into(entries_);
    ep.submit(*receive_);
  }

  Operation& operation() const { return receive_->operation; }
  size_t entry_count() const { return entries_.size(); }

  // Waits for the release. Messages lie in the order sent, though they may complete in another.
  void finish() {
    ep_.cq().wait(operation());
    if (entries_.back().flags == FI_MULTI_RECV) entries_.pop_back();
    check_eq(entries_.size(), messages_.size(), "the number of messages in the buffer");
    std::stable_sort(entries_.begin(), entries_.end(),
                     [](const Completion& a, const Completion& b) {
                       return std::pair(a.buf, a.len) < std::pair(b.buf, b.len);
                     });
    const std::string content = receive_->buffer.load();
    const char* free = content.data();
    const char* const end = free + content.size();
    for (size_t i = 0; i < entries_.size(); ++i) {
      const Note note("message " + std::to_string(i));
      const Completion& entry = entries_[i];
      const char* const start = content.data() + (static_cast<char*>(entry.buf) -
                                                  static_cast<char*>(receive_->buffer.data()));
      check_eq(entry.flags & (FI_RECV | FI_MSG), FI_RECV | FI_MSG, "the completion's flags");
      check_eq(entry.len, messages_[i].size, "the received length");
      check(start >= free && start + entry.len <= end,
            "the message has its own part of the buffer");
      ep_.check_envelope(entry, messages_[i]);
      verify_pattern(start, entry.len, messages_[i].id);
      free = start + entry.len;
    }
    verify_untouched(free, end - free);
  }

 private:
  const Endpoint& ep_;
  Messages messages_;
  std::vector<Completion> entries_;
  Posted receive_;
};

Batch send_each(const Endpoint& ep, const Messages& messages) {
  Batch batch;
  for (const Message& message : messages) {
    batch.push_back(ep.send(message, {.form = Form::msg, .flags = FI_COMPLETION}));
  }
  return batch;
}

// Two buffers fill in turn, and the message after them goes to an ordinary receive.
void fill_two_buffers(const Endpoint& ep, const Messages& messages, size_t minimum,
                      Arrival arrival) {
  const Note note(arrival == Arrival::expected ? "expected" : "unexpected");
  const Node& node = ep.node();
  const Message last{.size = small_size, .id = 99};
  const bool goes_first = node.side.client == (arrival == Arrival::unexpected);
  if (!goes_first) node.barrier();
  if (node.side.client) {
    const Batch batches[] = {send_each(ep, messages), send_each(ep, messages),
                             send_each(ep, {last})};
    if (goes_first) node.barrier();
    for (const Batch& batch : batches) ep.finish(batch);
    return;
  }
  if (!goes_first) node.cq.settle();
  MultiBuffer first(ep, messages, minimum);
  MultiBuffer second(ep, messages, minimum);
  const Posted ordinary = ep.receive(last);
  if (goes_first) node.barrier();
  first.finish();
  second.finish();
  ep.finish(ordinary);
}

// The minimum is set before the endpoint is enabled, and then changed.
void small_messages(Side& side) {
  const Node node(side, {.caps = FI_MULTI_RECV, .cq_data = true});
  Endpoint ep(node, [](fid_ep* disabled) { set_minimum(disabled, 2000); });
  introduce(node, ep);
  const Messages messages{{.size = 1, .id = 1},
                          {.size = 0},
                          {.size = 333, .id = 2, .data = 7},
                          {.size = 1000, .id = 3}};
  for (Arrival arrival : both_arrivals) fill_two_buffers(ep, messages, 2000, arrival);
  set_minimum(ep.get(), 20'000);
  fill_two_buffers(ep, messages, 20'000, Arrival::expected);
  node.barrier();
}

// The small message that exhausts the buffer must not release it while a large one is on its way.
void large_messages(Side& side) {
  const Link link(side, {.caps = FI_MULTI_RECV});
  const size_t large = link.node.capped(large_size);
  set_minimum(link.ep.get(), large);
  const Messages messages{{large, 1}, {small_size, 2}, {large - 1, 3}, {1000, 4}};
  for (Arrival arrival : both_arrivals) fill_two_buffers(link.ep, messages, large, arrival);
}

const Messages& three_messages() {
  static const Messages messages(3, {.size = 1000, .id = 1});
  return messages;
}

// fi_recv takes FI_MULTI_RECV from the endpoint's op_flags.
void default_flag(Side& side) {
  const Node node(side, {.caps = FI_MULTI_RECV});
  const Info info = copy_info(*node.info);
  info->rx_attr->op_flags |= FI_MULTI_RECV;
  Endpoint ep(node, node.cq, *info);
  set_minimum(ep.get(), 1000);
  introduce(node, ep);
  MultiBuffer buffer(ep, three_messages(), 1000, {});
  ep.finish(send_each(ep, three_messages()));
  buffer.finish();
  node.barrier();
}

// The release is reported even when the messages are not, and only the messages are counted.
void silent_buffer(Side& side) {
  const Link link(side, {.caps = FI_MULTI_RECV, .selective = true, .counted = FI_RECV});
  set_minimum(link.ep.get(), 1000);
  if (link.client) {
    link.node.barrier();
    return link.ep.finish(send_each(link.ep, three_messages()));
  }
  const MultiBuffer buffer(link.ep, three_messages(), 1000,
                           {.form = Form::msg, .flags = FI_MULTI_RECV});
  link.node.barrier();
  link.node.cq.wait(buffer.operation());
  check_eq(buffer.entry_count(), 1, "the number of entries");
  link.node.counters.at(FI_RECV).expect(3);
}

// A buffer that is partly used is canceled, and takes no more.
void canceled_buffer(Side& side) {
  const Link link(side, {.caps = FI_MULTI_RECV});
  set_minimum(link.ep.get(), 1000);
  if (link.client) {
    link.ep.finish(link.ep.send(three_messages().front()));
  } else {
    const MultiBuffer buffer(link.ep, three_messages(), 1000);
    for (Wait wait("the first message"); buffer.entry_count() == 0; wait.pause())
      link.node.cq.poll();
    check_ok(fi_cancel(&link.ep.handle(), buffer.operation().context()), "fi_cancel");
    const Completion& entry = link.node.cq.wait(buffer.operation(), FI_ECANCELED);
    check_eq(entry.flags & FI_MULTI_RECV, FI_MULTI_RECV, "the flag that releases the buffer");
  }
  link.deliver({{{.size = 500, .id = 2}}});
}

// Threads post buffers while messages arrive. One alone reads the CQ, to keep its entries in order.
void posting_buffers(Side& side) {
  const Link link(side, {.caps = FI_MULTI_RECV, .threads = true});
  set_minimum(link.ep.get(), 1000);
  constexpr size_t each = 8;
  link.greet();
  if (link.client) {
    for (size_t i = 0; i < (thread_count - 1) * each; ++i)
      link.ep.finish(send_each(link.ep, three_messages()));
    return;
  }
  std::deque<MultiBuffer> buffers[thread_count];
  std::atomic<size_t> posting{thread_count - 1};
  in_threads([&](size_t thread) {
    for (Wait wait("the posts"); thread == 0 && posting > 0; wait.pause()) link.node.cq.poll();
    if (thread == 0) return;
    for (size_t i = 0; i < each; ++i) buffers[thread].emplace_back(link.ep, three_messages(), 1000);
    --posting;
  });
  for (auto& posted : buffers) {
    for (MultiBuffer& buffer : posted) buffer.finish();
  }
}

}  // namespace

void add_multi_recv_cases(Catalog& catalog) {
  using namespace flavor;
  catalog.add({untagged}, "multi_recv", small_messages);
  catalog.add({untagged}, "multi_recv_large", large_messages);
  catalog.add({untagged}, "multi_recv_op_flags", default_flag);
  catalog.add({untagged}, "multi_recv_selective", silent_buffer);
  catalog.add({untagged}, "multi_recv_cancel", canceled_buffer);
  catalog.add({untagged}, "multi_recv_threads", posting_buffers);
}

}  // namespace weft::fabtests
