// What steady traffic costs in doorbells, completions, packets and bytes.

#include <algorithm>

#include "tests/costs/fixture.hpp"

namespace weft::cost_test {
namespace {

constexpr size_t kHeaderBytes = 24;
constexpr size_t kCredits = 128;
constexpr size_t kMessages = 2048;

// Sends `burst` messages at a time, and waits for them to arrive.
void stream(Link& link, size_t size, size_t burst) {
  const Batch batch(burst, size);
  for (size_t sent = 0; sent < kMessages; sent += burst) {
    batch.post_receives(link.receiver);
    for (const Span message : batch.messages) {
      ok(link.sender.send(link.receiver.address, message), "fi_tsendmsg");
    }
    complete(link.sender, burst, link.receiver, burst);
  }
  REQUIRE(batch.arrived());
}

void ping_pong(Link& link, size_t size) {
  for (size_t sent = 0; sent < kMessages; sent += 2) {
    deliver(link.sender, link.receiver, size);
    deliver(link.receiver, link.sender, size);
  }
}

std::string label(const char* what, size_t size, size_t burst) {
  return std::string(what) + ", " + std::to_string(size) + " B, " + std::to_string(burst) +
         " at a time";
}

}  // namespace

TEST_CASE("a backlog is posted in chains", "[nic][stream]") {
  const size_t size = GENERATE(8, 4096);
  CAPTURE(size);
  on_nic([&] {
    Link link;
    const Batch batch(4 * kCredits, size);
    batch.post_receives(link.receiver);
    for (const Span message : batch.messages) {
      ok(link.sender.send(link.receiver.address, message), "fi_tsendmsg");
    }
    const size_t backlog = batch.messages.size() - meter::bill().requests();
    REQUIRE(backlog >= 3 * kCredits);
    meter::forget();
    complete(link.sender, batch.messages.size(), link.receiver, batch.messages.size());
    REQUIRE(batch.arrived());
    const meter::Bill bill = meter::bill().of(link.sender_qp);
    show_figure(label("posts of a backlog", size, backlog), bill.posts.size());
    REQUIRE(bill.requests() == backlog);
    REQUIRE(bill.posts.size() <= backlog / 8);
  });
}

TEST_CASE("at most one send in 16 of a stream is signaled", "[nic][stream]") {
  const size_t size = GENERATE(8, 192, 256, 4096, 8192);
  const size_t burst = GENERATE(1, 64, 512);
  CAPTURE(size, burst);
  on_nic([&] {
    Link link;
    stream(link, size, burst);
    const meter::Bill bill = meter::bill().of(link.sender_qp);
    show_figure(label("signaled of 2048", size, burst), bill.signaled());
    REQUIRE(bill.requests() == kMessages);
    REQUIRE(bill.signaled() <= kMessages / 16);
    REQUIRE(bill.send_completions.size() <= bill.signaled());
    REQUIRE_FALSE(bill.send_completions.empty());
  });
}

TEST_CASE("receives are reposted in batches", "[nic][stream]") {
  const size_t burst = GENERATE(1, 64);
  CAPTURE(burst);
  on_nic([&] {
    Link link;
    stream(link, 8, burst);
    const meter::Bill bill = meter::bill();
    show_figure(label("receives reposted", 8, burst), bill.receive_requests);
    show_figure(label("posts of those", 8, burst), bill.receive_posts);
    REQUIRE(bill.receive_requests >= kMessages - 32);
    REQUIRE(bill.receive_posts <= bill.receive_requests / 16);
  });
}

TEST_CASE("in a ping-pong, credits ride on the messages", "[nic][stream]") {
  const size_t size = GENERATE(8, 4096);
  CAPTURE(size);
  on_nic([&] {
    Link link;
    ping_pong(link, size);
    const meter::Bill bill = meter::bill();
    show_figure(label("requests for 2048 messages of a ping-pong", size, 1), bill.requests());
    REQUIRE(bill.requests() == kMessages);
    REQUIRE(bill.bytes() <= kMessages * (size + kHeaderBytes));
  });
}

TEST_CASE("a one-way stream gets one packet of credits for each half window", "[nic][stream]") {
  const size_t burst = GENERATE(1, 64, 512);
  CAPTURE(burst);
  on_nic([&] {
    Link link;
    stream(link, 8, burst);
    const size_t packets = meter::bill().of(link.receiver_qp).requests();
    show_figure(label("packets of credits for 2048", 8, burst), packets);
    REQUIRE(packets >= kMessages / kCredits - 1);
    REQUIRE(packets <= kMessages / (kCredits / 2) + 1);
  });
}

TEST_CASE("a tagged message with CQ data has at most 24 bytes of header", "[nic][stream]") {
  on_nic([] {
    constexpr uint64_t kTag = 0xFEDC'BA98'7654'3210;
    Link link;
    const Batch batch(1, 8 * kKiB);
    for (const size_t size : {0, 8, 192, 4096, 8192}) {
      CAPTURE(size);
      meter::forget();
      link.receiver.receive(batch.places[0], kTag);
      ok(link.sender.send(link.receiver.address, batch.messages[0].first(size), FI_REMOTE_CQ_DATA,
                          kTag),
         "fi_tsendmsg");
      wait_for("a message", [&] { return link.receiver.poll(), !link.receiver.received.empty(); });
      const fi_cq_err_entry entry = link.receiver.received[0];
      complete(link.sender, 1, link.receiver, 1);
      REQUIRE((entry.len == size && entry.tag == kTag && entry.data == ~kTag));
      const meter::Bill bill = meter::bill();
      show_figure(label("bytes beyond the payload", size, 1), bill.bytes() - size);
      REQUIRE(bill.requests() == 1);
      REQUIRE(bill.bytes() <= size + kHeaderBytes);
    }
    REQUIRE(batch.arrived());
  });
}

TEST_CASE("on soft0 the poll that finds a large message also completes it", "[stream]") {
  on_devices("soft0", [] {
    const Domain domain;
    Endpoint sender(domain);
    Endpoint receiver(domain);
    deliver(sender, receiver, 16 * kKiB);  // the first one has the device's windows tried
    const Batch batch(1, 16 * kKiB);
    batch.post_receives(receiver);
    ok(sender.send(receiver.address, batch.messages[0]), "fi_tsendmsg");
    fi_cq_tagged_entry entry{};
    REQUIRE(fi_cq_read(receiver.rx_cq, &entry, 1) == 1);
    REQUIRE(batch.arrived());
    complete(sender, 1, receiver, 0);
  });
}

TEST_CASE("the reads of 8 large messages are all posted before one completes", "[nic][stream]") {
  on_nic([] {
    constexpr size_t kCount = 8;
    Link link;
    deliver(link.sender, link.receiver, kMiB);  // the first one has the device's windows tried
    const Batch batch(kCount, kMiB);
    batch.post_receives(link.receiver);
    meter::forget();
    for (const Span message : batch.messages) {
      ok(link.sender.send(link.receiver.address, message), "fi_tsendmsg");
    }
    // Each offer follows the binding of its window, which the stand-in does only in its turn.
    link.sender.poll();
    complete(link.sender, kCount, link.receiver, kCount);
    REQUIRE(batch.arrived());

    size_t posts = 0;
    size_t bytes = 0;
    const meter::Bill bill = meter::bill().of(link.receiver_qp);
    for (const meter::Post& post : bill.posts) {
      const size_t before = bytes;
      for (const meter::Request& request : post.requests) {
        bytes += request.opcode == IBV_WR_RDMA_READ ? request.bytes : 0;
      }
      if (bytes == before) continue;
      ++posts;
      REQUIRE(post.reads_completed == 0);
    }
    show_figure("posts for the reads of 8 large messages", posts);
    REQUIRE(bytes == kCount * kMiB);
    REQUIRE(posts <= 2);
  });
}

}  // namespace weft::cost_test
