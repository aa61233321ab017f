#pragma once

#include <infiniband/verbs.h>

#include <vector>

#include "tests/memory/pages.hpp"

// Stands between the provider and libibverbs, and records what would cost something on a NIC.
// Unlike weft-memory's spy it passes chains on whole. The plug-in's own soft0 is out of its reach.
namespace weft::cost_test::meter {

struct Request {
  ibv_wr_opcode opcode;
  bool signaled;
  size_t bytes;
};

// One call of ibv_post_send, which rings the doorbell once.
struct Post {
  uint32_t qp;
  std::vector<Request> requests;  // those that the device took
  size_t reads_completed;         // before this call
};

// What has happened since the last forget().
struct Bill {
  // Only the sending side's entries, and only those of one queue pair.
  Bill of(uint32_t qp) const;
  std::vector<size_t> chain_lengths() const;
  size_t requests() const;
  size_t signaled() const;
  size_t bytes() const;

  std::vector<Post> posts;
  std::vector<ibv_wc> send_completions;
  size_t receive_posts = 0;
  size_t receive_requests = 0;
};

Bill bill();
void forget();

// What exists now.
struct Holdings {
  // For each of rdma_cm's queue pairs, that of its parent domain, or null.
  std::vector<const ibv_td*> queue_pairs;
  size_t thread_domains = 0;
  size_t parent_domains = 0;
  memory_test::Spans regions;
};
Holdings holdings();

// The device takes a chain only up to the `nth` work request from now. It strikes once.
void refuse_request(size_t nth);

enum class Refusal { kNothing, kThreadDomains, kParentDomains };
// For the rest of the process.
void refuse(Refusal what);

}  // namespace weft::cost_test::meter
