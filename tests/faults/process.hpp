#pragma once

#include <array>
#include <bit>
#include <optional>
#include <string>
#include <type_traits>

#include "tests/faults/node.hpp"
#include "util/fd.hpp"

namespace weft::faults {

using Environment = std::vector<std::string>;  // each is NAME=VALUE

// What a forked process keeps between calls. Meanwhile it drives its node, unless it is busy.
struct Resident {
  std::optional<Node> node;
  bool busy = false;
};

// A forked process that runs the lambdas that it is sent, each within a deadline. They capture by
// value, and what they throw fails the test. The test's own process opens nothing, so it has no
// threads to lose in a fork, and each child reads SOFTVERBS_FAULTS afresh.
class Process {
 public:
  explicit Process(const Environment& environment = {});
  Process(const Process&) = delete;
  // Unless it was killed, it must close everything and exit cleanly.
  ~Process();

  template <class Fn>
  auto call(Fn fn) {
    start(fn);
    return finish<std::invoke_result_t<Fn, Resident&>>();
  }

  template <class Fn>
  void start(Fn fn) {
    static_assert(std::is_trivially_copyable_v<Fn>);
    const Thunk thunk = [](const void* closure, Resident& resident) -> std::string {
      const Fn& body = *static_cast<const Fn*>(closure);
      if constexpr (std::is_void_v<std::invoke_result_t<Fn, Resident&>>) {
        return body(resident), "";
      } else {
        const auto result = body(resident);
        static_assert(std::is_trivially_copyable_v<decltype(result)>);
        return {reinterpret_cast<const char*>(&result), sizeof result};
      }
    };
    send_call(thunk, bytes_of(fn));
  }

  template <class Result = void>
  Result finish() {
    const std::string reply = receive_reply();
    if constexpr (!std::is_void_v<Result>) {
      std::array<char, sizeof(Result)> bytes{};
      reply.copy(bytes.data(), bytes.size());
      return std::bit_cast<Result>(bytes);
    }
  }

  bool has_finished() const;
  // These return once it has happened. A process that had already died fails the test.
  void kill();
  void exit();
  void exit_without_closing();
  void stop() const;
  void resume() const;

  // Its standard error, with weft's warnings.
  std::string log() const;
  size_t count_in_log(const std::string& words) const;

 private:
  using Thunk = std::string (*)(const void*, Resident&);

  [[noreturn]] static void serve(int socket);
  void send_call(Thunk thunk, Bytes closure) const;
  std::string receive_reply() const;
  int reap();

  Fd log_{memfd_create("log", 0), "memfd_create"};
  Fd socket_;
  pid_t pid_ = 0;
};

}  // namespace weft::faults
