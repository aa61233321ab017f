#pragma once

#include <list>
#include <mutex>

#include "prov/shm/hello.hpp"
#include "util/watchers.hpp"

namespace weft::shm {

// An endpoint's presence for the processes of its host: a socket that is named after its address.
// It lives on a service thread of the provider's, and passes each request to the acceptor of the
// context that is asked for. A caller that it cannot serve is hung up on, and tries another
// channel.
class Port final : private Watcher {
 public:
  // It is called on the service thread, under the mutex.
  class Acceptor {
   public:
    virtual void on_request(Fd socket, const Greeting& theirs) = 0;
    // Called each millisecond after request_fast_ticks(), until all acceptors return false.
    virtual bool on_fast_tick() = 0;
    virtual void on_tick() = 0;

   protected:
    ~Acceptor() = default;
  };

  Port(std::mutex& mutex, Watchers& watchers);
  ~Port() { close(); }

  // These three take the mutex. `bound` may be a wildcard, and `name` is what peers are told. The
  // first returns false if that is taken. Callers wait from then on, until accept().
  bool try_bind(const Address& bound, const Address& name);
  // By context number. They must last until close().
  void accept(std::vector<Acceptor*> acceptors);
  void close() noexcept;

  // The rest is under the mutex.
  std::mutex& mutex() const noexcept { return mutex_; }
  Watchers& watchers() const noexcept { return watchers_; }
  const Address& name() const noexcept { return name_; }
  bool is_open() const noexcept { return static_cast<bool>(listener_); }
  // For the provider to call at the interval of keep-alives.
  void tick() noexcept;
  void request_fast_ticks() noexcept { timer_.start(); }

  // False, with errno, if no port listens there, or it has too many callers.
  static bool dial(const Fd& socket, const Address& address);

 private:
  struct Caller final : Watcher {
    Caller(Port& owner, Fd accepted) noexcept : port(owner), socket(std::move(accepted)) {}
    void on_readable() override { port.hear(*this); }

    Port& port;
    Fd socket;
  };

  class Timer final : public Watcher {
   public:
    explicit Timer(Port& port);
    int fd() const noexcept { return fd_.get(); }
    void start() noexcept { set(true); }
    void on_readable() override;

   private:
    void set(bool running) noexcept;

    Port& port_;
    Fd fd_;
    bool running_ = false;
  };

  void on_readable() override;
  void hear(Caller& caller);

  std::mutex& mutex_;
  Watchers& watchers_;
  Address name_;
  Fd listener_;
  Timer timer_{*this};
  bool is_paused_ = false;  // the listener is not watched, as there is no descriptor for a caller
  std::list<Caller> callers_;
  std::vector<Acceptor*> acceptors_;
};

}  // namespace weft::shm
