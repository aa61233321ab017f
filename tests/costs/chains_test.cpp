// FI_MORE: many work requests for one doorbell.

#include <algorithm>

#include "tests/costs/fixture.hpp"

namespace weft::cost_test {
namespace {

using Lengths = std::vector<size_t>;

constexpr size_t kLongestChain = 16;

struct Form {
  const char* name;
  size_t size;
  uint64_t flags = 0;
  bool write = false;
};

constexpr std::array kForms{Form{"inline sends", 8},
                            Form{"copied sends", 4 * kKiB},
                            Form{"injects", 8, FI_INJECT},
                            Form{"acknowledged sends", 8, FI_TRANSMIT_COMPLETE},
                            Form{"inline writes", 8, 0, true},
                            Form{"copied writes", 4 * kKiB, 0, true},
                            Form{"injected writes", 8, FI_INJECT, true}};

// Operations of one form over a link. Writes go to the places that sends would arrive in.
class Series {
 public:
  Series(Link& link, const Form& form, size_t count)
      : batch(count, form.size), link_(link), form_(form) {
    if (!form.write) batch.post_receives(link.receiver);
    region_ = opened<fid_mr>("fi_mr_reg", [&](auto out) {
      return fi_mr_reg(link.domain.domain.get(), batch.places[0].data(), count * form.size,
                       FI_REMOTE_WRITE, 0, 0, 0, out, nullptr);
    });
  }

  // An inject's buffer is overwritten as soon as the call returns.
  ssize_t post_next(uint64_t flags) {
    const Span message = batch.messages.at(posted_);
    const Remote remote{address_of(batch.places[posted_++]), fi_mr_key(region_.get())};
    const fi_addr_t to = link_.receiver.address;
    const ssize_t status = form_.write
                               ? link_.sender.write(to, message, remote, form_.flags | flags)
                               : link_.sender.send(to, message, form_.flags | flags);
    if (injects()) fill(message);
    return status;
  }

  void post(size_t count, uint64_t flags) {
    for (size_t i = 0; i < count; ++i) ok(post_next(flags), form_.name);
  }

  void finish() {
    complete(link_.sender, injects() ? 0 : posted_, link_.receiver, form_.write ? 0 : posted_);
    wait_for("the data",
             [&] { return link_.sender.poll(), link_.receiver.poll(), batch.arrived(); });
  }

  const Batch batch;

 private:
  bool injects() const { return (form_.flags & FI_INJECT) != 0; }

  Link& link_;
  const Form form_;
  Opened<fid_mr> region_;
  size_t posted_ = 0;
};

// `trigger` must post what FI_MORE has held back. The sender has a CQ for each direction.
void check_released_by(const std::function<void(Link&, Endpoint& other)>& trigger) {
  on_nic([&] {
    for (const Form& form : kForms) {
      CAPTURE(form.name);
      Link link({.two_cqs = true});
      Endpoint other(link.domain);
      deliver(link.sender, other);
      meter::forget();
      Series series(link, form, 3);
      series.post(3, FI_MORE);
      REQUIRE(meter::bill().posts.empty());
      trigger(link, other);
      REQUIRE(meter::bill().of(link.sender_qp).chain_lengths() == Lengths{3});
      series.finish();
    }
  });
}

// The device takes `taken` requests of a chain, and refuses the rest.
void check_refusal(const Form& form, size_t count, size_t taken) {
  CAPTURE(form.name, count, taken);
  Link link;
  Series series(link, form, count);
  meter::refuse_request(taken + 1);
  std::vector<ssize_t> returned(count);
  for (size_t i = 0; i < count; ++i) returned[i] = series.post_next(i + 1 < count ? FI_MORE : 0);
  const size_t accepted = std::count(returned.begin(), returned.end(), 0);
  const auto& ended = link.sender.sent;
  wait_for("every operation's end",
           [&] { return link.sender.poll(), link.receiver.poll(), ended.size() >= accepted; });
  REQUIRE(meter::bill().of(link.sender_qp).chain_lengths().at(0) == taken);

  // Anything more that the old connection had to say comes before a message over a new one.
  const Pages word(8);
  link.receiver.receive(word, 1);
  ok(link.sender.send(link.receiver.address, word, FI_INJECT, 1), "fi_tsendmsg");
  const auto& arrivals = link.receiver.received;
  wait_for("a new connection", [&] {
    return link.sender.poll(), link.receiver.poll(), !arrivals.empty() && arrivals.back().tag == 1;
  });
  REQUIRE(accepted == count);
  REQUIRE(arrivals.size() - 1 == (form.write ? 0 : count));
  REQUIRE(series.batch.arrived());
  for (size_t i = 0; i < count; ++i) {
    CAPTURE(i);
    const auto is_its = [&](auto& end) {
      return end.op_context == series.batch.messages[i].data();
    };
    REQUIRE(std::count_if(ended.begin(), ended.end(), is_its) == 1);
    REQUIRE(std::ranges::find_if(ended, is_its)->err == 0);
  }
}

}  // namespace

TEST_CASE("what has FI_MORE goes out with the next operation, in one post", "[nic][more]") {
  on_nic([] {
    for (const Form& form : kForms) {
      for (const size_t count : Lengths{2, 7, kLongestChain}) {
        CAPTURE(form.name, count);
        Link link;
        Series series(link, form, count);
        series.post(count - 1, FI_MORE);
        REQUIRE(meter::bill().posts.empty());
        series.post(1, 0);
        REQUIRE(meter::bill().chain_lengths() == Lengths{count});
        series.finish();
      }
    }
  });
}

TEST_CASE("a chain holds 16 requests", "[nic][more]") {
  on_nic([] {
    for (const Form& form : kForms) {
      if (form.size > 8) continue;  // a connection may not hold so many buffers
      CAPTURE(form.name);
      Link link;
      Series series(link, form, 40);
      series.post(39, FI_MORE);
      series.post(1, 0);
      REQUIRE(meter::bill().chain_lengths() == Lengths{kLongestChain, kLongestChain, 8});
      series.finish();
    }
  });
}

TEST_CASE("a chain of different operations keeps their order", "[nic][more]") {
  on_nic([] {
    Link link;
    const fi_addr_t to = link.receiver.address;
    const Target target(link.domain, 4 * kKiB);
    const Batch copied(2, 4 * kKiB);
    const Batch small(3, 8);
    for (const Span place : {copied.places[0], small.places[0], small.places[1]}) {
      link.receiver.receive(place);
    }
    ok(link.sender.write(to, copied.messages[1], target.at(0), FI_MORE), "fi_writemsg");
    ok(link.sender.send(to, copied.messages[0], FI_MORE), "fi_tsendmsg");
    ok(link.sender.write(to, small.messages[2], target.at(0), FI_MORE), "fi_writemsg");
    ok(link.sender.send(to, small.messages[0], FI_MORE | FI_INJECT), "fi_tsendmsg");
    ok(fi_tinject(link.sender.tx, small.messages[1].data(), 8, to, 0), "fi_tinject");
    REQUIRE(meter::bill().chain_lengths() == Lengths{5});
    complete(link.sender, 3, link.receiver, 3);
    REQUIRE((copied.arrived(1) && small.arrived(2)));
    REQUIRE(std::ranges::equal(target.pages.first(8), small.messages[2]));
    REQUIRE(std::ranges::equal(target.pages.subspan(8), copied.messages[1].subspan(8)));
  });
}

TEST_CASE("a send to another peer posts what was held back", "[nic][more]") {
  check_released_by([](Link& link, Endpoint& other) {
    ok(fi_tinject(link.sender.tx, "", 1, other.address, 0), "fi_tinject");
  });
}

TEST_CASE("so does one to a peer that has no connection yet", "[nic][more]") {
  on_nic([] {
    Link link;
    const Endpoint stranger(link.domain);
    Series series(link, kForms[0], 3);
    series.post(3, FI_MORE);
    REQUIRE(meter::bill().posts.empty());
    ok(fi_tinject(link.sender.tx, "", 1, stranger.address, 0), "fi_tinject");
    REQUIRE(meter::bill().of(link.sender_qp).chain_lengths() == Lengths{3});
    series.finish();
  });
}

TEST_CASE("a transmit call that fails posts what was held back", "[nic][more]") {
  const uint64_t more = GENERATE(uint64_t{0}, uint64_t{FI_MORE});
  CAPTURE(more);
  SECTION("an inject that is too large") {
    check_released_by([&](Link& link, Endpoint& /*other*/) {
      REQUIRE(link.sender.send(link.receiver.address, Pages(kMiB), FI_INJECT | more) < 0);
    });
  }
  SECTION("a send to an address that is not in the AV") {
    check_released_by([&](Link& link, Endpoint& /*other*/) {
      REQUIRE(link.sender.send(999, Pages(8), more) == -FI_EINVAL);
    });
  }
  SECTION("an injected write that is too large") {
    check_released_by([&](Link& link, Endpoint& /*other*/) {
      REQUIRE(link.sender.write(link.receiver.address, Pages(kMiB), {}, FI_INJECT | more) < 0);
    });
  }
  SECTION("a message of too many pieces") {
    check_released_by([&](Link& link, Endpoint& other) {
      const std::vector<iovec> pieces(link.domain.info->tx_attr->iov_limit + 1);
      const fi_msg message{
          .msg_iov = pieces.data(), .iov_count = pieces.size(), .addr = other.address};
      REQUIRE(fi_sendmsg(link.sender.tx, &message, more) < 0);
    });
  }
}

TEST_CASE("reading either CQ posts what was held back", "[nic][more]") {
  SECTION("that of the sends") {
    check_released_by(
        [](Link& link, Endpoint& /*other*/) { fi_cq_read(link.sender.tx_cq, {}, 0); });
  }
  SECTION("that of the receives") {
    check_released_by([](Link& link, Endpoint& /*other*/) {
      fi_cq_tagged_entry entry{};
      REQUIRE(fi_cq_read(link.sender.rx_cq, &entry, 1) == -FI_EAGAIN);
    });
  }
}

TEST_CASE("a CQ read that finds an entry waiting also posts what was held back", "[nic][more]") {
  on_nic([] {
    Link link;
    Series series(link, kForms[0], 4);
    series.post(1, 0);
    meter::forget();
    series.post(3, FI_MORE);
    REQUIRE(meter::bill().posts.empty());
    fi_cq_err_entry entry{};
    REQUIRE(fi_cq_read(link.sender.tx_cq, &entry, 1) == 1);
    REQUIRE(meter::bill().chain_lengths() == Lengths{3});
    link.sender.sent.push_back(entry);
    series.finish();
  });
}

TEST_CASE("a chain that is refused part-way is carried out in full, and once", "[nic][more]") {
  for (const Form& form : kForms) {
    if ((form.flags & FI_INJECT) != 0) continue;  // these have no completions
    DYNAMIC_SECTION(form.name) {
      on_nic([&] {
        for (const size_t taken : Lengths{0, 1, 4, 7}) check_refusal(form, 8, taken);
      });
    }
  }
}

}  // namespace weft::cost_test
