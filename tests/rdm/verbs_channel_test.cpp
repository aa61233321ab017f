// Races between the verbs channel's connection thread and its poller, forced on soft0.

#include "prov/verbs/channel/queue_pair.hpp"
#include "softverbs/softverbs.hpp"
#include "tests/rdm/channel_end.hpp"

namespace weft::rdm::test {
namespace {

// Keeps back the event that tells the dialing side that its connection is up.
constinit std::atomic<bool> withholds_acceptance = false;
constinit std::atomic<rdma_cm_event*> withheld_event = nullptr;

uint32_t number_of(const Link* link) {
  return static_cast<const verbs::channel::QueuePair*>(link)->number();
}

// soft0 gives out the numbers of a block in turn. This uses them up until `wanted` is next.
void make_next_qp_number(uint32_t wanted) {
  constexpr uint32_t kBlockSize = 4096;
  ibv_context* context = softverbs::get_devices(nullptr)[0];
  ibv_pd* pd = softverbs::alloc_pd(context);
  ibv_cq* cq = softverbs::create_cq(context, 1, nullptr, nullptr, 0);
  uint32_t last = wanted;
  for (uint32_t tries = 0; tries < kBlockSize && (last + 1 - wanted) % kBlockSize != 0; ++tries) {
    ibv_qp_init_attr attr{.send_cq = cq, .recv_cq = cq, .cap = {1, 1, 1, 1}, .qp_type = IBV_QPT_RC};
    ibv_qp* qp = softverbs::create_qp(pd, &attr);
    last = qp->qp_num;
    softverbs::destroy_qp(qp);
  }
  softverbs::destroy_cq(cq);
  softverbs::dealloc_pd(pd);
  REQUIRE((last + 1 - wanted) % kBlockSize == 0);
}

}  // namespace

// The linker puts the second in the place of softverbs::get_cm_event: see meson.build.
int real_get_cm_event(rdma_event_channel* channel,
                      rdma_cm_event** event) asm("__real_" WEFT_WRAPPED);
int wrapped_get_cm_event(rdma_event_channel* channel,
                         rdma_cm_event** event) asm("__wrap_" WEFT_WRAPPED);

int wrapped_get_cm_event(rdma_event_channel* channel, rdma_cm_event** event) {
  if (!withholds_acceptance && (*event = withheld_event.exchange(nullptr)) != nullptr) return 0;
  if (real_get_cm_event(channel, event) != 0) return -1;
  const bool is_acceptance =
      (*event)->event == RDMA_CM_EVENT_ESTABLISHED && (*event)->param.conn.private_data_len != 0;
  if (!withholds_acceptance || !is_acceptance) return 0;
  withheld_event = *event;
  errno = EAGAIN;
  return -1;
}

TEST_CASE("a packet that arrives before its link is announced is kept", "[soft0]") {
  using Kind = Event::Kind;
  const auto medium = open_verbs_medium();
  const PeerName nobody = ChannelEnd(*medium).name();
  ChannelEnd dialer(*medium);
  ChannelEnd acceptor(*medium);
  withholds_acceptance = true;
  REQUIRE(dialer.channel().connect(acceptor.name()) == Status::kOk);
  acceptor.send(*acceptor.expect(Kind::kConnected).link, 7, {}, &acceptor.operation(FI_SEND));
  CHECK(acceptor.expect(Kind::kCompleted, &dialer).status == Status::kOk);
  for (int i = 0; i < 1000; ++i) dialer.progress();
  CHECK((dialer.seen.empty() && withheld_event != nullptr));

  withholds_acceptance = false;
  // Any other event has the connection thread ask for the next.
  REQUIRE(acceptor.channel().connect(nobody) == Status::kOk);
  dialer.expect(Kind::kConnected);
  CHECK(dialer.expect(Kind::kPacket).header.tag == 7);
}

TEST_CASE("a new link is not taken for a closing one whose queue pair had its number", "[soft0]") {
  using Kind = Event::Kind;
  const auto medium = open_verbs_medium();
  ChannelEnd hub(*medium);
  ChannelEnd first(*medium);
  ChannelEnd second(*medium);
  Link* old_link = hub.connect(first).first;
  make_next_qp_number(number_of(old_link));
  old_link->close();
  REQUIRE(hub.poll());  // it has posted a request, to see it flushed
  REQUIRE(hub.poll());
  REQUIRE(hub.poll());  // it has destroyed the queue pair, and has yet to empty the CQ
  REQUIRE(hub.seen.empty());

  REQUIRE(hub.channel().connect(second.name()) == Status::kOk);
  Link* second_link = second.expect(Kind::kConnected).link;
  second.send(*second_link, 7, {}, &second.operation(FI_SEND));
  second.expect(Kind::kCompleted);
  const auto is_packet = [](const ChannelEnd::Seen& event) { return event.kind == Kind::kPacket; };
  REQUIRE(weft::test::eventually(
      [&] { return hub.progress(), std::ranges::any_of(hub.seen, is_packet); }));
  std::erase_if(hub.seen, [](const auto& event) { return event.kind == Kind::kClosed; });
  Link* new_link = hub.expect(Kind::kConnected).link;
  CHECK(hub.expect(Kind::kPacket).link == new_link);
  second.send(*second_link, 8);
  CHECK(hub.expect(Kind::kPacket, &second).header.tag == 8);
}

// On iWARP the accepting side must not send before the other, so it waits to be greeted.
TEST_CASE("what a failed dial has left in a CQ does not announce a new link", "[.iwarp]") {
  using Kind = Event::Kind;
  const auto medium = open_verbs_medium();
  ChannelEnd hub(*medium);
  ChannelEnd other(*medium);
  ChannelEnd caller(*medium);
  const PeerName nobody{caller.name().address, 5};
  const uint32_t number = number_of(other.connect(caller).first) + 100;
  make_next_qp_number(number);
  REQUIRE(hub.channel().connect(nobody) == Status::kOk);
  for (int i = 0; i < 2; ++i) {
    REQUIRE(other.channel().connect(nobody) == Status::kOk);
    other.expect(Kind::kUnreachable);
  }

  make_next_qp_number(number - 1);
  withholds_acceptance = true;
  REQUIRE(caller.channel().connect(hub.name()) == Status::kOk);
  REQUIRE(weft::test::eventually([] { return withheld_event != nullptr; }));
  hub.expect(Kind::kUnreachable);
  CHECK(hub.seen.empty());

  withholds_acceptance = false;
  REQUIRE(other.channel().connect(nobody) == Status::kOk);
  CHECK(number_of(hub.expect(Kind::kConnected, &caller).link) == number);
}

}  // namespace weft::rdm::test
