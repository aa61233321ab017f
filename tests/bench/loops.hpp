#pragma once

#include <sched.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

// The loops of `weft-fabtests bench --buffers 1`, for contenders that are no libfabric provider. A
// contender is a class with these members:
//
//   Shared                  what is made before the two processes fork
//   Contender(shared, line) made in each of them
//   send(data, size)        these two start a tagged transfer
//   receive(data, size)
//   drain()                 returns when all transfers have ended

namespace weft::bench {

inline void insist(bool holds, const char* what) {
  if (!holds) throw std::runtime_error(what);
}

// A socket between the two processes, for what is not timed.
struct Line {
  std::string exchange(const std::string& ours) const {
    std::string theirs(1 << 16, '\0');
    insist(send(socket, ours.c_str(), ours.size() + 1, MSG_NOSIGNAL) > 0, "the peer has gone");
    const ssize_t size = recv(socket, theirs.data(), theirs.size(), 0);
    insist(size > 0, "the peer has gone");
    theirs.resize(size - 1);
    return theirs;
  }
  void barrier() const { exchange(""); }

  int socket;
  bool client;
};

template <class Contender>
class Loops {
 public:
  static constexpr size_t kWindow = 64;

  Loops(Contender& contender, bool client, size_t out_size, size_t in_size)
      : contender_(contender), client_(client), out_size_(out_size), in_size_(in_size) {
    std::fill_n(out_.get(), out_size, client ? 'c' : 's');
    std::fill_n(in_.get(), in_size, 0);
  }

  void ping_pong(size_t round_trips) {
    for (size_t i = 0; i < round_trips; ++i) {
      if (client_) send();
      receive(1);
      contender_.drain();
      if (!client_) send();
    }
    contender_.drain();
  }

  // The server answers each window, once it has posted the receives of the next.
  void stream(size_t messages) {
    if (!client_) receive(messages);
    while (messages > 0) {
      const size_t count = std::min(kWindow, messages);
      messages -= count;
      if (client_) {
        receive(1);
        for (size_t slot = 0; slot < count; ++slot) send();
      }
      contender_.drain();
      if (!client_) {
        receive(messages);
        send();
      }
    }
    contender_.drain();
  }

  void verify() {
    const size_t right = std::count(in_.get(), in_.get() + in_size_, client_ ? 's' : 'c');
    insist(right == in_size_, "the wrong bytes have arrived");
    std::fill_n(in_.get(), in_size_, 0);
  }

 private:
  using Buffer = std::unique_ptr<char, decltype(&std::free)>;

  static Buffer pages_for(size_t size) {
    return {static_cast<char*>(std::aligned_alloc(4096, (size / 4096 + 1) * 4096)), std::free};
  }
  void send() { contender_.send(out_.get(), out_size_); }
  void receive(size_t messages) {
    for (size_t slot = 0; slot < std::min(kWindow, messages); ++slot)
      contender_.receive(in_.get(), in_size_);
  }

  Contender& contender_;
  const bool client_;
  const size_t out_size_;
  const size_t in_size_;
  const Buffer out_ = pages_for(out_size_);
  const Buffer in_ = pages_for(in_size_);
};

template <class Contender>
double seconds_per_message(Contender& contender, const Line& line, bool latency, size_t size,
                           size_t iterations) {
  const size_t reply_size = latency ? size : 0;
  Loops loops(contender, line.client, line.client ? size : reply_size,
              line.client ? reply_size : size);
  std::chrono::duration<double> elapsed{};
  const size_t warm_up = std::max(iterations / 10, latency ? 1 : Loops<Contender>::kWindow);
  for (const size_t count : {warm_up, iterations}) {
    line.barrier();
    const auto start = std::chrono::steady_clock::now();
    latency ? loops.ping_pong(count) : loops.stream(count);
    elapsed = std::chrono::steady_clock::now() - start;
    loops.verify();
  }
  return elapsed.count() / static_cast<double>(latency ? 2 * iterations : iterations);
}

// The arguments are: latency|stream CPU CPU BYTES ITERATIONS [BYTES ITERATIONS...]
template <class Contender>
int run(const std::vector<std::string>& arguments) try {
  insist(arguments.size() >= 5 && arguments.size() % 2 == 1,
         "expected latency|stream CPU CPU BYTES ITERATIONS [BYTES ITERATIONS...]");
  int sockets[2];
  insist(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, sockets) == 0, "socketpair has failed");
  typename Contender::Shared shared;
  const pid_t server = fork();
  insist(server >= 0, "fork has failed");
  const Line line{sockets[server != 0], server != 0};
  close(sockets[server == 0]);
  if (!line.client) prctl(PR_SET_PDEATHSIG, SIGKILL);

  Contender contender(shared, line);
  cpu_set_t cpus;
  CPU_ZERO(&cpus);
  CPU_SET(std::stoul(arguments[line.client ? 2 : 1]), &cpus);
  insist(sched_setaffinity(0, sizeof cpus, &cpus) == 0, "cannot run on that CPU");
  for (size_t i = 3; i < arguments.size(); i += 2) {
    const double seconds =
        seconds_per_message(contender, line, arguments[0] == "latency", std::stoul(arguments[i]),
                            std::stoul(arguments[i + 1]));
    if (line.client) std::printf("seconds %.6e\n", seconds);
  }
  line.barrier();
  int status = 0;
  return line.client && (waitpid(server, &status, 0) != server || status != 0) ? 1 : 0;
} catch (const std::exception& error) {
  std::fprintf(stderr, "%s: %s\n", program_invocation_short_name, error.what());
  return 1;
}

}  // namespace weft::bench
