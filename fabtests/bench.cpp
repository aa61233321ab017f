#include "fabtests/bench.hpp"

#include <fmt/core.h>
#include <rdma/fi_tagged.h>
#include <sched.h>

#include <algorithm>
#include <cstdio>

#include "fabtests/harness/runner.hpp"

namespace weft::fabtests {
namespace {

constexpr size_t max_window = 64;
constexpr size_t max_window_bytes = size_t{64} << 20;
constexpr size_t spins_per_yield = 1 << 14;
constexpr uint64_t tag = 1;

// The timed loops for one message size. They call libfabric directly, and only count completions.
class Loops {
 public:
  // Up to `window` messages of `out_size` are sent at a time, and as many of `in_size` received.
  Loops(const Link& link, size_t out_size, size_t in_size, size_t window)
      : ep_(link.ep.get()),
        cq_(link.node.cq.get()),
        peer_(link.ep.peer),
        client_(link.client),
        inject_(out_size <= link.node.info->tx_attr->inject_size && !link.node.side.is_on_gpu()),
        window_(window),
        out_(link.node, {out_size}, FI_SEND) {
    out_.fill(client_);
    const size_t wanted = link.node.side.options.buffers;
    const size_t buffers = client_ ? 1 : std::min(window, wanted == 0 ? window : wanted);
    while (in_.size() < buffers) in_.emplace_back(link.node, Segments{in_size}, FI_RECV);
    for (size_t slot = 0; slot < window; ++slot) buffer_of_[slot] = &in_[slot % buffers];
  }

  void ping_pong(size_t round_trips) {
    for (size_t i = 0; i < round_trips; ++i) {
      if (client_) send(0);
      receive(0);
      drain();
      if (!client_) send(0);
    }
    drain();
  }

  // The server answers each window, once it has posted the receives of the next.
  void stream(size_t messages) {
    if (!client_) receive_window(messages);
    while (messages > 0) {
      const size_t count = std::min(window_, messages);
      messages -= count;
      if (client_) {
        receive(0);
        for (size_t slot = 0; slot < count; ++slot) send(slot);
      }
      drain();
      if (!client_) {
        receive_window(messages);
        send(0);
      }
    }
    drain();
  }

  // Checks the last message in each buffer that `messages` reached, and empties the buffers.
  void verify(size_t messages) {
    for (size_t slot = 0; slot < std::min(in_.size(), messages); ++slot) {
      in_[slot].verify(!client_, in_[slot].size());
      in_[slot].clear();
    }
  }

 private:
  void send(size_t slot) {
    if (inject_) {
      post("fi_tinject", [&] { return fi_tinject(ep_, out_.data(), out_.size(), peer_, tag); });
      return;
    }
    post("fi_tsend", [&] {
      return fi_tsend(ep_, out_.data(), out_.size(), out_.descriptor(), peer_, tag, &sends_[slot]);
    });
    ++outstanding_;
  }

  void receive(size_t slot) {
    const Buffer& in = *buffer_of_[slot];
    post("fi_trecv", [&] {
      return fi_trecv(ep_, in.data(), in.size(), in.descriptor(), FI_ADDR_UNSPEC, tag, 0,
                      &receives_[slot]);
    });
    ++outstanding_;
  }

  void receive_window(size_t messages) {
    for (size_t slot = 0; slot < std::min(window_, messages); ++slot) receive(slot);
  }

  template <class Call>
  void post(const char* name, Call call) {
    ssize_t status = 0;
    for (size_t polls = 1; (status = call()) == -FI_EAGAIN; ++polls) poll(polls);
    if (status != 0) check_ok(status, name);
  }

  void drain() {
    for (size_t polls = 1; outstanding_ > 0; ++polls) poll(polls);
  }

  // `polls` counts within one wait, so only a stall reads the clock.
  void poll(size_t polls) {
    const ssize_t count = fi_cq_read(cq_, entries_, std::size(entries_));
    if (count > 0) {
      outstanding_ -= count;
    } else if (count != -FI_EAGAIN) {
      fi_cq_err_entry error{};
      if (count == -FI_EAVAIL && fi_cq_readerr(cq_, &error, 0) == 1) {
        check_ok(-error.err, "a transfer");
      }
      check_status(count, -FI_EAGAIN, "fi_cq_read");
    }
    if (polls % spins_per_yield != 0) return;
    if (polls == spins_per_yield) restart_deadline();
    check_deadline("a completion");
    check_peer();
    sched_yield();  // the peer may be waiting for this CPU
  }

  fid_ep* const ep_;
  fid_cq* const cq_;
  const fi_addr_t peer_;
  const bool client_;
  const bool inject_;
  const size_t window_;
  size_t outstanding_ = 0;
  Buffer out_;
  std::vector<Buffer> in_;
  const Buffer* buffer_of_[max_window]{};
  fi_context2 sends_[max_window]{};
  fi_context2 receives_[max_window]{};
  fi_cq_tagged_entry entries_[16]{};
};

// What each side's matching has to get past: posted receives and unexpected messages, each with a
// tag of its own.
class Bystanders {
 public:
  explicit Bystanders(const Link& link) : link_(link), options_(link.node.side.options) {
    if (options_.unmatched == 0 && options_.unexpected == 0) return;
    const size_t room = link.node.info->rx_attr->size;
    const size_t own = options_.benchmark == Benchmark::latency ? 1 : max_window;
    check(options_.unmatched == 0 || options_.unmatched + own <= room,
          fmt::format("--unmatched leaves room in a receive queue of {}", room).c_str());
    for (size_t i = 0; i < options_.unmatched; ++i) posted_.push_back(link.ep.receive(message(i)));
    for (size_t i = 0; i < options_.unexpected; ++i) send(options_.unmatched + i);
    link.greet();  // arrives after them
  }

  // Matches them all, which shows that they were there throughout.
  void finish() const {
    link_.node.barrier();
    for (size_t i = 0; i < options_.unmatched; ++i) send(i);
    link_.ep.finish(posted_);
    for (size_t i = 0; i < options_.unexpected; ++i) {
      link_.ep.finish(link_.ep.receive(message(options_.unmatched + i)));
    }
  }

 private:
  static Message message(size_t index) { return {.size = 8, .id = index, .tag = tag + 1 + index}; }

  void send(size_t index) const {
    link_.ep.finish(link_.ep.send(message(index), {.form = Form::inject}));
  }

  const Link& link_;
  const Options& options_;
  Batch posted_;
};

void pin_to(unsigned cpu) {
  cpu_set_t set;
  CPU_ZERO(&set);
  CPU_SET(cpu, &set);
  if (sched_setaffinity(0, sizeof set, &set) != 0) fail(fmt::format("cannot run on CPU {}", cpu));
}

std::vector<size_t> sizes_for(const Options& options) {
  if (!options.sizes.empty()) return options.sizes;
  if (options.benchmark == Benchmark::bandwidth) return {4096, 65536, 1 << 20, 4 << 20};
  if (options.benchmark == Benchmark::rate) return {8, 64, 512};
  return {8, 64, 512, 4096, 65536};
}

size_t iterations_for(const Options& options, Benchmark benchmark, size_t size) {
  if (options.iterations_by_size.contains(size)) return options.iterations_by_size.at(size);
  if (options.iterations != 0) return options.iterations;
  const size_t most = benchmark == Benchmark::latency ? 100'000 : 1'000'000;
  return std::clamp((size_t{1} << 30) / (size + 1), size_t{100}, most);
}

size_t window_for(const Node& node, size_t size) {
  const size_t affordable = node.side.options.buffers != 0
                                ? max_window
                                : std::max(size_t{1}, max_window_bytes / (size + 1));
  const size_t mine =
      std::min({max_window, affordable, node.info->tx_attr->size, node.info->rx_attr->size});
  return std::min(mine, from_bytes<size_t>(node.exchange(to_bytes(mine))));
}

std::string row(Benchmark benchmark, size_t size, double seconds) {
  if (benchmark == Benchmark::latency) return fmt::format("{} {:.6g} us", size, seconds * 1e6);
  if (benchmark == Benchmark::rate) return fmt::format("{} {:.6g} Mmsg/s", size, 1e-6 / seconds);
  return fmt::format("{} {:.6g} MB/s", size, static_cast<double>(size) / seconds * 1e-6);
}

void benchmark(Side& side) {
  const Options& options = side.options;
  const Link link(side);
  prepare_to_measure(link);
  const Bystanders bystanders(link);
  const bool prints = side.client || !options.listen.empty();
  if (prints) fmt::print("# size value unit\n");
  for (size_t size : sizes_for(options)) {
    const double seconds = seconds_per_message(link, options.benchmark, size);
    if (prints) fmt::print("{}\n", row(options.benchmark, size, seconds));
    std::fflush(stdout);
  }
  bystanders.finish();
}

}  // namespace

void prepare_to_measure(const Link& link) {
  const std::vector<unsigned>& cpus = link.node.side.options.cpus;
  link.greet();
  // After set-up, so that the provider's own threads do not inherit the CPU.
  if (!cpus.empty()) pin_to(cpus[link.client]);
}

double seconds_per_message(const Link& link, Benchmark benchmark, size_t size) {
  const Note note(fmt::format("{} bytes", size));
  check(size <= link.node.info->ep_attr->max_msg_size, "the size is within max_msg_size");
  const bool latency = benchmark == Benchmark::latency;
  const size_t iterations = iterations_for(link.node.side.options, benchmark, size);
  const size_t window = latency ? 1 : window_for(link.node, size);
  const size_t reply_size = latency ? size : 0;
  Loops loops(link, link.client ? size : reply_size, link.client ? reply_size : size, window);
  double elapsed = 0;
  for (size_t count : {std::max(iterations / 10, window), iterations}) {  // warm up, then time
    link.node.barrier();
    const double start = now_seconds();
    latency ? loops.ping_pong(count) : loops.stream(count);
    elapsed = now_seconds() - start;
    restart_deadline();
    loops.verify(count);
  }
  const auto theirs = from_bytes<double>(link.node.exchange(to_bytes(elapsed)));
  return (link.client ? elapsed : theirs) /
         static_cast<double>(latency ? 2 * iterations : iterations);
}

int run_benchmark(const Options& options) {
  std::string plan = fmt::format("{} {} {} {}", static_cast<int>(options.benchmark),
                                 options.buffers, options.unmatched, options.unexpected);
  for (size_t size : sizes_for(options)) {
    plan += fmt::format(" {}x{}", size, iterations_for(options, options.benchmark, size));
  }
  const Verdict verdict =
      Runner(options, plan).run({"bench", flavor::tagged, benchmark, {.open_ended = true}});
  if (verdict.outcome == Outcome::passed) return 0;
  fmt::print(stderr, "weft-fabtests: {}\n", verdict.reason);
  return 1;
}

}  // namespace weft::fabtests
