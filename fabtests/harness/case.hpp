// What a case is, and what it is given.
#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "fabtests/harness/channel.hpp"

namespace weft::fabtests {

enum class Benchmark { latency, rate, bandwidth };

struct Options {
  // From --memory: "host" or "cuda", once for both sides or once for each.
  void place_buffers(const std::vector<std::string>& kinds) {
    on_gpu = {kinds.front() == "cuda", kinds.back() == "cuda"};
  }

  std::string provider;
  std::string domain;
  std::string source;
  std::string listen;
  std::string connect;
  double timeout = 60;
  bool thread_safe = false;
  std::array<bool, 2> on_gpu{};  // the buffers of the server, and of the client

  std::vector<std::string> only;
  std::vector<std::string> skip;
  bool list = false;
  bool no_skips = false;
  size_t max_size = SIZE_MAX;

  Benchmark benchmark = Benchmark::latency;
  std::vector<size_t> sizes;
  size_t iterations = 0;  // 0: chosen from the size
  std::map<size_t, size_t> iterations_by_size;
  std::vector<unsigned> cpus;
  size_t buffers = 0;  // 0: one for each message of a window
  size_t unmatched = 0;
  size_t unexpected = 0;
};

// One case body may run on several kinds of endpoint; the flavor says which, and starts its name.
struct Flavor {
  const char* prefix;
  bool connected = false;
  bool tagged = false;
  bool offers_mr_local = true;
  bool own_keys = false;  // offers no mr_mode bit at all
  bool datagram = false;
};

namespace flavor {
inline constexpr Flavor rdm{.prefix = "rdm", .tagged = true};
inline constexpr Flavor tagged{.prefix = "rdm.tagged", .tagged = true};
inline constexpr Flavor untagged{.prefix = "rdm.untagged"};
inline constexpr Flavor own_keys{.prefix = "rdm.own_keys", .tagged = true, .own_keys = true};
inline constexpr Flavor dgram{.prefix = "dgram", .datagram = true};
inline constexpr Flavor msg{.prefix = "msg", .connected = true};
inline constexpr Flavor no_mr_local{
    .prefix = "msg.no_mr_local", .connected = true, .offers_mr_local = false};
}  // namespace flavor

// One of the two processes of a case. The client connects, and sends where traffic is one-way.
struct Side {
  // Both sides then ask for FI_HMEM, so that they are offered the same.
  bool asks_for_hmem() const {
    return !flavor.datagram && (options.on_gpu[0] || options.on_gpu[1]);
  }
  bool is_on_gpu() const { return !flavor.datagram && options.on_gpu[client ? 1 : 0]; }

  const Options& options;
  Flavor flavor;
  bool client;
  Channel channel;
};

struct Traits {
  bool solo = false;        // needs no peer
  size_t needs_size = 0;    // deselected by a smaller --max-size
  double time_factor = 1;   // multiplies --timeout
  bool open_ended = false;  // may run for any time, as long as no single wait times out
};

inline constexpr Traits solo{.solo = true};

struct Case {
  std::string name;
  Flavor flavor;
  std::function<void(Side&)> body;
  Traits traits;
};

}  // namespace weft::fabtests
