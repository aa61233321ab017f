// Closing objects in every order, with operations under way.

#include <numeric>

#include "tests/faults/actor.hpp"
#include "tests/faults/device.hpp"
#include "tests/faults/usage.hpp"

namespace weft::faults {
namespace {

using Setup = void (*)(Node&);

void start_rdm_work(Node& node) {
  const fi_addr_t self = node.insert(node.name());
  node.post({Kind::kSend, self, kLarge, 1});
  node.post({Kind::kReceive, self, 8, 2});
  expect(node.run({Kind::kSend, self, 8, 3, FI_DELIVERY_COMPLETE}).good(), "a message arrives");
}

// The endpoint's request is left unanswered at the listener.
void start_msg_work(Node& node) {
  node.connect(node.listen());
  node.post({Kind::kReceive});
}

void start_datagram_work(Node& node) {
  node.post({Kind::kReceive});
  node.post({Kind::kSend, node.insert(node.name())});
}

// A refusal changes nothing, so every order of attempts comes down to an order of successes, and
// the attempts that may be refused at each point. This follows `order` as far as it succeeds,
// returns how far that was, and then closes the rest.
size_t close_in_order(Node& node, const std::vector<size_t>& order) {
  const std::vector<fid*> objects = node.objects.all;
  const auto is_open = [&](const fid& object) {
    return std::ranges::count(node.objects.all, &object);
  };
  fid& cq = node.cq->fid;
  size_t closed = 0;
  for (; closed < order.size(); ++closed) {
    const int result = fi_close(objects[order[closed]]);
    expect(result == 0 || result == -FI_EBUSY, "fi_close succeeds, or says that it is busy");
    if (result == 0) std::erase(node.objects.all, objects[order[closed]]);
    if (is_open(cq) != 0) node.drive();
    if (result != 0) break;
  }
  return closed;
}

// Returns the number of orders in which everything closed at the first attempt.
size_t try_every_order(const Shape& shape, Setup setup) {
  std::vector<size_t> order;
  size_t smooth = 0;
  do {
    Node node(shape);
    setup(node);
    if (order.empty()) {
      order.resize(node.objects.all.size());
      std::iota(order.begin(), order.end(), 0);
    }
    const size_t closed = close_in_order(node, order);
    smooth += closed == order.size() ? 1 : 0;
    // Skips the orders that begin with the same refusal.
    if (closed < order.size()) std::sort(order.begin() + closed + 1, order.end(), std::greater());
  } while (std::next_permutation(order.begin(), order.end()));
  return smooth;
}

void check_every_order(const Shape& shape, Setup setup) {
  Process process({"FI_WEFT_RECEIVE_BUFFERS=64", "FI_WEFT_EAGER_SIZE=256"});
  const Usage before = usage_of(process);
  CHECK(process.call([=](Resident& /*none*/) { return try_every_order(shape, setup); }) > 1);
  CHECK(settled(before, [&] { return usage_of(process); }) == before);
}

}  // namespace

TEST_CASE("objects can be closed in every order") {
  SECTION("RDM") { check_every_order({}, start_rdm_work); }
  SECTION("RDM with a progress thread") {
    check_every_order({.served = true, .automatic = true}, start_rdm_work);
  }
  SECTION("MSG") { check_every_order({.type = FI_EP_MSG}, start_msg_work); }
  SECTION("DGRAM") {
    if (!on_iwarp()) check_every_order({.type = FI_EP_DGRAM}, start_datagram_work);
  }
}

TEST_CASE("an endpoint works on after its parents have refused to close", "[nic]") {
  Actor actor;
  Actor peer;
  const Ticket large = actor.post({Kind::kSend, actor(peer), kLarge, 1, 0, 7});
  actor.with([](Node& node) {
    for (fid* parent :
         {&node.fabric->fid, &node.eq->fid, &node.domain->fid, &node.cq->fid, &node.av->fid}) {
      expect(fi_close(parent) == -FI_EBUSY, "a parent is busy");
    }
  });
  CHECK(peer.run({Kind::kReceive, FI_ADDR_UNSPEC, kLarge, 1}).good());
  CHECK(actor.wait(large).good());
}

}  // namespace weft::faults
