#pragma once

#include "prov/rdm/transmitter.hpp"
#include "prov/rdm/worker.hpp"
#include "tests/rdm/fake_network.hpp"
#include "tests/rdm/pattern.hpp"

namespace weft::rdm::test {

// An operation as the application has it: its buffer, and its completion once there is one.
struct Call {
  bool succeeded() const { return ended && entry.err == 0; }
  // Whether it received this much of the pattern of this seed, and nothing beyond.
  bool received(size_t size, uint64_t seed) const;

  Buffer buffer;
  bool ended = false;
  fi_cq_err_entry entry{};
};

// A message is the pattern of its seed, and has the seed as its CQ data.
struct Message {
  size_t size = 8;
  uint64_t tag = 0;
  uint64_t seed = 1;
  uint64_t flags = 0;
};

// The RDM protocol as an endpoint drives it, without the fi_* entries. Nothing happens except in
// its calls and the network's.
class Node {
 public:
  // `order` is the endpoint's msg_order.
  explicit Node(std::unique_ptr<Transport> transport, uint64_t order = 0);
  explicit Node(FakeNetwork& network, uint64_t order = 0) : Node(network.open_transport(), order) {}
  ~Node() { close(); }
  // Returns whether every inject and completed send was delivered.
  bool close();

  PeerName name() const { return {transport_->name()}; }

  // A send with FI_INJECT has no completion, and has ended at once.
  Call& send(const Node& to, const Message& message = {});
  // `from` is null for any.
  Call& receive(size_t size, uint64_t tag = 0, uint64_t ignore = 0, const Node* from = nullptr);
  // `flags` says which kind. An atomic is a sum of 64-bit integers.
  Call& access(const Node& to, uint64_t flags, Buffer buffer, const Segment& remote);
  void cancel(const Call& call);

  // One turn of the engine's loop. Returns whether there was anything.
  bool poll();
  void tick() { worker_.tick(); }
  fi_weft_counters counters() { return worker_.counters(); }
  bool has_unexpected() { return counters().unexpected_messages != 0; }
  // Lets peers reach the memory, by RDMA and through this node's CPU.
  Segment share(FakeNetwork& network, Buffer& memory);

  std::vector<fi_cq_err_entry> without_context;  // the entries that belong to no call

 private:
  fi_addr_t index_of(const Node& peer);
  template <class Fn>
  Call& call(Buffer buffer, Fn post);
  void collect();

  Users domain_;
  fi_av_attr av_attr_{};
  Av av_{domain_, AF_INET, av_attr_, nullptr};
  std::map<Address, fi_addr_t> indices_;
  Regions regions_{LockKind::kNoop};
  Completions completions_{FI_CQ_FORMAT_TAGGED, 16, LockKind::kNoop, nullptr};
  std::deque<Call> calls_;
  std::unique_ptr<Transport> transport_;
  fi_tx_attr tx_attr_;
  bool closed_ = false;
  Worker worker_{
      *transport_, 0, LockKind::kNoop, {.caps = FI_DIRECTED_RECV, .tx_attr = &tx_attr_}, regions_};
  Transmitter transmitter_{worker_.engine(), SIZE_MAX};
};

// Runs the network and polls the nodes until nothing is left to do.
void settle(FakeNetwork& network, const std::vector<Node*>& nodes);

}  // namespace weft::rdm::test
