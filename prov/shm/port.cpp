#include "prov/shm/port.hpp"

#include <poll.h>
#include <sys/timerfd.h>

#include "core/log.hpp"

namespace weft::shm {
namespace {

constexpr std::string_view kPrefix = "weft/shm/";

}  // namespace

Port::Timer::Timer(Port& port)
    : port_(port),
      fd_(Fd::close_on_fork(
          [] { return timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC | TFD_NONBLOCK); },
          "timerfd_create")) {}

void Port::Timer::set(bool running) noexcept {
  if (std::exchange(running_, running) == running) return;
  const timespec interval{.tv_nsec = running ? 1'000'000 : 0};
  const itimerspec setting{interval, interval};
  timerfd_settime(fd(), 0, &setting, nullptr);
}

void Port::Timer::on_readable() {
  uint64_t expiries = 0;
  if (read(fd(), &expiries, sizeof expiries) < 0) return;
  bool more = false;
  for (Acceptor* acceptor : port_.acceptors_) more = acceptor->on_fast_tick() || more;
  set(more);
}

Port::Port(std::mutex& mutex, Watchers& watchers) : mutex_(mutex), watchers_(watchers) {}

bool Port::try_bind(const Address& bound, const Address& name) {
  Fd listener = open_socket();
  if (!bind_name(listener, name_of_address(kPrefix, bound))) return false;
  if (listen(listener.get(), SOMAXCONN) != 0) throw_errno(errno, "listen");
  const std::lock_guard guard(mutex_);
  listener_ = std::move(listener);
  name_ = name;
  return true;
}

bool Port::dial(const Fd& socket, const Address& address) {
  return connect_to_address(socket, kPrefix, address);
}

void Port::accept(std::vector<Acceptor*> acceptors) {
  const std::lock_guard guard(mutex_);
  acceptors_ = std::move(acceptors);
  watchers_.unwatch(timer_.fd());
  watchers_.watch(timer_.fd(), timer_);
  watchers_.watch(listener_.get(), *this);
}

void Port::close() noexcept {
  const std::lock_guard guard(mutex_);
  for (const Caller& caller : callers_) watchers_.unwatch(caller.socket.get());
  watchers_.unwatch(timer_.fd());
  watchers_.unwatch(listener_.get());
  callers_.clear();
  acceptors_.clear();
  listener_ = {};
}

void Port::tick() noexcept {
  static_cast<void>(attempt([this] {
    if (is_paused_ && is_open()) watchers_.watch(listener_.get(), *this);
    is_paused_ = false;
    for (Acceptor* acceptor : acceptors_) acceptor->on_tick();
  }));
}

void Port::on_readable() {
  Fd socket = accept_caller(listener_);
  if (!socket && errno != EAGAIN && errno != ECONNABORTED && errno != EINTR) {
    Log().warn("cannot accept a peer on this host: %s", describe(from_errno(errno)));
    watchers_.unwatch(listener_.get());
    is_paused_ = true;
  }
  if (!socket || !trusted_peer(socket)) return;
  std::list<Caller> caller;
  caller.emplace_back(*this, std::move(socket));
  watchers_.watch(caller.front().socket.get(), caller.front());
  callers_.splice(callers_.begin(), caller);
  hear(callers_.front());
}

// A caller that has hung up has given up, or has accepted a request of ours that crossed its own.
void Port::hear(Caller& caller) {
  const std::optional<Greeting> theirs = Greeting::receive(caller.socket);
  if (!theirs) return;
  Fd socket = std::move(caller.socket);
  watchers_.unwatch(socket.get());
  callers_.remove_if([&](const Caller& other) { return &other == &caller; });
  const Hello& hello = theirs->hello;
  pollfd hangup{.fd = socket.get(), .events = POLLRDHUP};
  if (!hello.is_usable() || hello.kind != Hello::Kind::kRequest ||
      hello.to.context >= acceptors_.size() || poll(&hangup, 1, 0) != 0) {
    return;
  }
  static_cast<void>(
      attempt([&] { acceptors_[hello.to.context]->on_request(std::move(socket), *theirs); }));
}

}  // namespace weft::shm
