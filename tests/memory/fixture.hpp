#pragma once

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

#include <array>
#include <memory>
#include <optional>

#include "tests/memory/host.hpp"
#include "tests/memory/opened.hpp"
#include "tests/memory/pages.hpp"
#include "util/address.hpp"

// Endpoints, through the public API. Failures are exceptions, so any thread may use these.
namespace weft::memory_test {

// The ways in which a buffer reaches the cache.
enum class Path { kRdm, kWrite, kRead, kMsg, kMsgWithRegions };
inline constexpr std::array kPaths{Path::kRdm, Path::kWrite, Path::kRead, Path::kMsg,
                                   Path::kMsgWithRegions};

// A device that pins pages caches a buffer at its second use.
inline constexpr int kUsesToCache = 2;

class Domain {
 public:
  // `mr_mode` is added to what the provider asks for.
  explicit Domain(Path way = Path::kRdm, int mr_mode = 0);

  Opened<fid_mr> region(Span span, uint64_t access) const;

  const Path path;
  const std::unique_ptr<fi_info, void (*)(fi_info*)> info;
  Opened<fid_fabric> fabric;
  Opened<fid_eq> eq;
  Opened<fid_domain> domain;
};

// An endpoint with a CQ of its own.
class Node {
 public:
  explicit Node(const Domain& domain, fi_info* request = nullptr);

  Address name() const;
  void send_to(const Address& address);
  void send(const Spans& from, void* descriptor = nullptr) const;
  void receive(const Spans& to, void* descriptor = nullptr) const;
  // Makes progress. Gives the next completion's error, which is 0 for a success.
  std::optional<int> poll() const;
  void drive() const { fi_cq_read(cq.get(), nullptr, 0); }
  // Waits for a completion, and also drives `other`.
  int outcome(const Node& other) const;

  Opened<fid_cq> cq;
  Opened<fid_av> av;
  Opened<fid_ep> ep;
  fi_addr_t peer = 0;
};

// Two connected endpoints.
class Pair {
 public:
  explicit Pair(Path path = Path::kRdm) : Pair(std::make_shared<Domain>(path)) {}
  explicit Pair(std::shared_ptr<Domain> shared);

  // By the domain's path.
  void transfer(Span from, Span to) const;
  // As one message.
  void transfer(const Spans& from, const Spans& to) const;
  // Waits for both sides of a message to succeed.
  void finish() const;
  // Whether new contents of `from` arrive in `to`.
  bool delivers(Span from, Span to) const;

  const std::shared_ptr<Domain> domain;
  Node sender;
  std::optional<Node> receiver;

 private:
  void connect_msg();
  void access_remotely(Span from, Span to) const;
};

}  // namespace weft::memory_test
