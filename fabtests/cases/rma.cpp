// Reads and writes move the right bytes. The client initiates, and the server only drives progress.
#include <deque>

#include "fabtests/cases/catalog.hpp"
#include "fabtests/fixture/link.hpp"
#include "fabtests/fixture/target.hpp"
#include "fabtests/harness/threads.hpp"

namespace weft::fabtests {
namespace {

struct Access {
  uint64_t direction;  // FI_READ or FI_WRITE
  Message message;
  Post post;
  Segments regions;
};

// All are in flight at once, each with a target that has only the right that it needs.
void perform(const Link& link, const std::vector<Access>& accesses) {
  std::deque<Target> targets;
  std::vector<Windows> remotes;
  for (const Access& access : accesses) {
    const bool read = access.direction == FI_READ;
    targets.emplace_back(link.node, access.regions, read ? FI_REMOTE_READ : FI_REMOTE_WRITE);
    if (read) targets.back().buffer.fill(access.message.id);
    remotes.push_back(targets.back().trade());
    if (access.message.size == 0) remotes.back().front().len = 0;
  }
  Batch batch;
  for (size_t i = 0; link.client && i < accesses.size(); ++i) {
    const Access& access = accesses[i];
    batch.push_back(link.ep.access(access.direction, access.message, remotes[i], access.post));
  }
  link.ep.finish(batch);
  link.flush();
  for (size_t i = 0; !link.client && i < accesses.size(); ++i) {
    const Access& access = accesses[i];
    const Note note(std::string(form_name(access.post.form)) + " access of " +
                    std::to_string(access.message.size) + " bytes");
    if (access.direction == FI_WRITE)
      targets[i].buffer.verify(access.message.id, access.message.size);
    targets[i].buffer.verify_guards();
  }
}

std::vector<Access> accesses_in_every_form(const Node& node, size_t size) {
  std::vector<Access> accesses;
  const auto add = [&](uint64_t direction, const Post& post) {
    accesses.push_back(
        {direction, {size, size + accesses.size()}, post, {std::max(size, size_t{1})}});
  };
  // The first is posted before any connection exists, when it is tempting to keep the pointer.
  if (size <= node.inject_size()) {
    add(FI_WRITE, {.form = Form::inject});
    add(FI_WRITE, {.form = Form::msg, .flags = FI_INJECT});
  }
  add(FI_WRITE, {.form = Form::msg, .flags = FI_MORE});
  for (Form form : {Form::plain, Form::vectored, Form::msg}) {
    add(FI_WRITE, {.form = form});
    add(FI_READ, {.form = form});
  }
  return accesses;
}

void read_and_write(Side& side) {
  const Link link(side, flushable(side, {.caps = FI_RMA}));
  const size_t inject = link.node.inject_size();
  for (size_t size : {inject, size_t{1}, inject + 1, medium_size, large_size}) {
    perform(link, accesses_in_every_form(link.node, link.node.capped(size)));
  }
  const size_t size = link.node.capped((2 << 20) + 1);
  perform(link, {{FI_WRITE, {size, 1}, {}, {size}}, {FI_READ, {size, 2}, {}, {size}}});
}

void zero_length(Side& side) {
  const Link link(side, flushable(side, {.caps = FI_RMA}));
  perform(link, accesses_in_every_form(link.node, 0));
}

// The two sides' segments end in different places, and each remote one has its own key.
void vectors(Side& side) {
  const Link link(side, flushable(side, {.caps = FI_RMA}));
  const fi_tx_attr& limits = *link.node.info->tx_attr;
  for (size_t size : {small_size, link.node.capped(70'000)}) {
    const Segments layouts[] = {{size}, {1, size - 1}, {size - 1, 1}, split(size, 4)};
    std::vector<Access> accesses;
    for (const Segments& local : layouts) {
      for (const Segments& remote : layouts) {
        if (local.size() > limits.iov_limit || remote.size() > limits.rma_iov_limit) continue;
        Post post{.form = Form::msg, .segments = local};
        accesses.push_back({FI_READ, {size, accesses.size()}, post, remote});
        if (size <= link.node.inject_size() && local != remote) post.flags = FI_INJECT;
        accesses.push_back({FI_WRITE, {size, accesses.size()}, post, remote});
      }
    }
    check(!accesses.empty(), "the limits allow one segment");
    perform(link, accesses);
  }
}

// Writes `count` neighbouring pieces of a region and reads them back, with no pause in between.
void write_then_read(const Link& link, const Windows& remote, size_t first, size_t count,
                     size_t size) {
  for (uint64_t direction : {FI_WRITE, FI_READ}) {
    Batch batch;
    for (size_t id = first; id < first + count; ++id) {
      const bool inject = direction == FI_WRITE && id % 4 != 3 && size <= link.node.inject_size();
      batch.push_back(link.ep.access(direction, {size, id}, slice(remote, id * size, size),
                                     {.form = inject ? Form::inject : Form::plain}));
    }
    link.ep.finish(batch);
  }
}

constexpr Setup read_after_write{.caps = FI_RMA, .order = FI_ORDER_RMA_RAW};

// More than the transmit queue holds, from both sides at once.
void stream(Side& side) {
  const Link link(side, read_after_write);
  const size_t count = std::min(link.node.info->tx_attr->size + 100, size_t{1200});
  constexpr size_t size = 13;
  const Target target(link.node, {count * size});
  write_then_read(link, target.trade(), 0, count, size);
  link.node.barrier();
  target.buffer.verify_guards();
}

void accessing_threads(Side& side) {
  Setup setup = read_after_write;
  setup.threads = true;
  const Link link(side, setup);
  constexpr size_t count = 24;
  for (size_t size : {small_size, link.node.capped(medium_size)}) {
    const Target target(link.node, {thread_count * count * size});
    const Windows remote = target.trade();
    in_threads([&](size_t thread) { write_then_read(link, remote, thread * count, count, size); });
    link.node.barrier();
  }
}

void access_self(Side& side) {
  const Node node(side, read_after_write);
  Endpoint ep(node);
  ep.peer = node.insert(ep.name());
  for (size_t size : {small_size, node.capped(large_size)}) {
    const Target target(node, {size});
    for (uint64_t direction : {FI_WRITE, FI_READ}) {
      ep.finish(ep.access(direction, {size, size}, target.windows));
    }
    target.buffer.verify(size, size);
  }
}

// More than manual progress promises, and what RDMA is for: the target makes no call.
void passive_target(Side& side) {
  const Link link(side, read_after_write);
  link.greet();
  const size_t size = link.node.capped(large_size);
  const Target target(link.node, {2 * size});
  const Windows remote = target.trade();
  side.channel.exchange("no more calls");
  if (link.client) write_then_read(link, remote, 0, 2, size);
  side.channel.exchange("done");
}

}  // namespace

void add_rma_cases(Catalog& catalog) {
  using namespace flavor;
  catalog.add({rdm, own_keys, msg, no_mr_local}, "rma", read_and_write);
  catalog.add({rdm, own_keys, msg}, "rma_zero_length", zero_length);
  catalog.add({rdm, own_keys, msg}, "rma_vectors", vectors);
  catalog.add({rdm, own_keys, msg}, "rma_stream", stream);
  catalog.add({rdm, own_keys, msg}, "rma_threads", accessing_threads);
  catalog.add({rdm, own_keys}, "rma_to_self", access_self, solo);
  catalog.add({rdm, msg}, "rma_passive_target", passive_target);
}

}  // namespace weft::fabtests
