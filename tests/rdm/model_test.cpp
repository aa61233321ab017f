// Random schedules of calls, polls and steps of the network, checked against the model. A failure
// names its seed, which WEFT_TEST_SEED runs alone. WEFT_TEST_ROUNDS sets how many seeds are run.

#include "tests/rdm/model.hpp"

#include <random>

#include "tests/support/catch.hpp"

namespace weft::rdm::test {
namespace {

class Schedule {
 public:
  Schedule(uint64_t seed, bool breaks, bool stripes)
      : random_(seed), breaks_(breaks), largest_(stripes ? kArea : 700) {
    network_.delayed = true;
    network_.exposes = !one_in(4);
    network_.pins = !one_in(4);
    network_.revocation = static_cast<FakeNetwork::Revocation>(below(3));
    network_.limits.completes_on_arrival = !one_in(4);
    if (one_in(3)) network_.options.most_associations = 1;
    if (one_in(3)) {
      network_.unreached = [this] { return static_cast<FakeNetwork::Unreached>(below(3)); };
    }
    if (stripes) {
      network_.limits.least_stripe = 320;
      network_.side_links = 1 + below(kMostSideLinks);
      network_.side_speed = static_cast<uint16_t>(1 + below(2));
    }
    network_.tap = [this](const PeerName& from, const PeerName& to, const Header& header) {
      if (!model_error_) try_model([&] { model_.on_packet(from, to, header); });
    };
    while (nodes_.size() < 3) nodes_.push_back(&owned_.emplace_back(network_, FI_ORDER_RMA_RAW));
    for (size_t i = 0; i < nodes_.size(); ++i)
      windows_[i] = nodes_[i]->share(network_, memories_[i]);
  }
  ~Schedule() { network_.tap = nullptr; }

  void run() {
    for (int steps = 0; steps < (is_striped() ? 300 : 120); ++steps) {
      act(*nodes_[below(nodes_.size())]);
      if (steps % 8 == 0) model_.check_progress();
    }
    wind_up();
    if (model_error_) std::rethrow_exception(model_error_);
    model_.check_outcomes();
    if (network_.overrun) throw std::logic_error("a sender exceeded its credits");
    if (network_.open_keys() != nodes_.size())
      throw std::logic_error("a key outlived its transfer");
    if (network_.side_watchers != 0) throw std::logic_error("side links are still watched");
    for (size_t from = 0; from < nodes_.size(); ++from) {
      for (size_t to = 0; to < nodes_.size(); ++to) {
        if (!std::ranges::equal(areas_[from][to].content,
                                std::span(memories_[to]).subspan(area_of(from), kArea)))
          throw std::logic_error("a write was lost, or landed late");
      }
    }
    for (Node* node : nodes_) {
      if (node->has_unexpected()) throw std::logic_error("a message came twice");
      if (!node->without_context.empty())
        throw std::logic_error("an entry belongs to no operation");
    }
    for (const auto& [call, error, fetched] : accesses_) {
      if (!call->ended || call->entry.err != error || (error == 0 && call->buffer != fetched))
        throw std::logic_error("RMA or an atomic was lost, repeated or overtaken: flags " +
                               std::to_string(call->entry.flags) + ", error " +
                               std::to_string(call->entry.err));
    }
  }
  size_t bytes_on_sides() const { return network_.bytes_on_sides; }

 private:
  bool is_striped() const { return network_.side_links != 0; }
  size_t below(size_t bound) { return random_() % bound; }
  bool one_in(size_t count) { return below(count) == 0; }
  template <class T>
  T one_of(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

  // The tap is called from inside the engine, which an exception must not pass through.
  template <class Fn>
  void try_model(Fn step) {
    try {
      step();
    } catch (...) {
      model_error_ = std::current_exception();
    }
  }

  void act(Node& node) {
    if (is_striped() && one_in(3)) return act_on_stripes();
    const size_t luck = below(100);
    if (luck < 20) return send(node, *nodes_[below(nodes_.size())]);
    if (luck < 35) return receive(node, one_in(2) ? nullptr : nodes_[below(nodes_.size())]);
    if (luck < 60) return static_cast<void>(node.poll());
    if (luck < 64) return access(below(nodes_.size()), below(nodes_.size()));
    if (luck < 88) {
      for (size_t steps = 1 + below(4); steps != 0; --steps) network_.step(random_());
    } else if (luck < 92) {
      cancel();
    } else if (luck < 94) {
      network_.refusals = below(6);
    } else if (luck < 96) {
      node.tick();
    } else if (luck < 97) {
      Node& to = *nodes_[below(nodes_.size())];
      for (size_t i = 0; i < kLeastCredits; ++i) send(node, to);
    } else if (breaks_ && network_.break_link(random_(), one_in(2))) {
      model_.links_broke = true;
    }
  }

  // Most of it is between two of the nodes, so that their side links come up in time to be used.
  void act_on_stripes() {
    const size_t luck = below(100);
    if (luck < 15) return access_area(0, 1);
    if (luck < 25) return send(*nodes_[0], *nodes_[1]);
    if (luck < 35) return receive(*nodes_[1], nodes_[0]);
    if (luck < 60) return static_cast<void>(nodes_[below(2)]->poll());
    if (luck < 92) {
      for (size_t steps = 1 + below(12); steps != 0; --steps) network_.step(random_());
    } else if (luck < 94) {
      network_.knows_keys = !one_in(3);
    } else if (breaks_ && network_.break_side_link(random_(), one_in(2))) {
      model_.links_broke = true;
    }
  }

  // Each initiator has an area in each window, where its writes overlap. A read is not promised to
  // miss later writes, so none is made while one is under way.
  void access_area(size_t from, size_t to) {
    Area& area = areas_[from][to];
    const size_t size = one_in(3) ? 8 : kArea - below(kArea / 2);
    const size_t offset = below(kArea - size + 1);
    const auto part = std::span(area.content).subspan(offset, size);
    const bool writes = (area.last_read == nullptr || area.last_read->ended) && !one_in(3);
    if (writes) std::ranges::copy(pattern(size, random_()), part.begin());
    const Buffer expected(part.begin(), part.end());
    const Call& call = nodes_[from]->access(
        *nodes_[to], FI_RMA | (writes ? FI_WRITE : FI_READ), writes ? expected : Buffer(size),
        {windows_[to].address + area_of(from) + offset, size, windows_[to].key});
    if (!writes) area.last_read = &call;
    accesses_.push_back({&call, 0, expected});
  }
  static size_t area_of(size_t initiator) { return 8 * kWords + initiator * kArea; }

  void send(Node& from, const Node& to) {
    const auto flags = one_of<uint64_t>({0, 0, FI_INJECT, FI_INJECT, FI_MORE, FI_TRANSMIT_COMPLETE,
                                         FI_DELIVERY_COMPLETE, FI_MATCH_COMPLETE});
    const auto size = flags == FI_INJECT
                          ? one_of<size_t>({0, 8, kInjectSize})
                          : one_of<size_t>({0, 8, 100, kLeastEagerSize, kLeastEagerSize + 1, 700,
                                            largest_, largest_});
    // An inject waits, by the clock, for a closing link to deliver.
    if (flags == FI_INJECT && network_.options.most_associations == 1) {
      network_.delayed = false;
      network_.run();
    }
    Model::Send& send = model_.add({&from, &to, {.size = size, .tag = below(4), .flags = flags}});
    send.call = &from.send(to, send.message);
    network_.delayed = true;
  }

  void receive(Node& at, const Node* from) {
    post(at, {&at, from, one_of<size_t>({largest_, largest_, largest_ * 3 / 4, 300, 4}), below(4),
              one_of<uint64_t>({0, 0, 1, UINT64_MAX})});
  }

  void post(Node& at, const Model::Receive& wanted) {
    Model::Receive& receive = model_.add(wanted);
    receive.call = &at.receive(receive.size, receive.tag, receive.ignore, receive.from);
  }

  // Each initiator has a counter in each window. Each other word is written once, and read back.
  void access(size_t from, size_t to) {
    const auto number = [](uint64_t value) {
      return Buffer(bytes_of(value).begin(), bytes_of(value).end());
    };
    const auto post = [&](uint64_t flags, Buffer buffer, size_t word, uint64_t key) {
      return &nodes_[from]->access(*nodes_[to], flags, std::move(buffer),
                                   {windows_[to].address + 8 * word, 8, key});
    };
    const uint64_t key = windows_[to].key;
    if (one_in(2)) {
      accesses_.push_back(
          {post(FI_ATOMIC | FI_READ, number(1), from, key), 0, number(sums_[from][to]++)});
    } else if (breaks_ && one_in(3)) {
      model_.links_broke = true;
      accesses_.push_back(
          {post(FI_RMA | one_of<uint64_t>({FI_READ, FI_WRITE}), Buffer(8), 0, 1 << 30), FI_EACCES});
    } else if (last_word_ + 1 < kWords) {
      const Buffer data = number(++last_word_);
      accesses_.push_back({post(FI_RMA | FI_WRITE, data, last_word_, key), 0, data});
      accesses_.push_back({post(FI_RMA | FI_READ, Buffer(8), last_word_, key), 0, data});
    }
  }

  // It picks among the latest, which are the likeliest not to have ended.
  void cancel() {
    const bool of_send = one_in(2);
    const size_t count = of_send ? model_.sends.size() : model_.receives.size();
    if (count == 0) return;
    const size_t index = count - 1 - below(std::min<size_t>(count, 6));
    if (of_send) {
      Model::Send& send = model_.sends[index];
      send.cancel_asked = true;
      own(send.from).cancel(*send.call);
    } else {
      model_.cancel(model_.receives[index]);
      own(model_.receives[index].at).cancel(*model_.receives[index].call);
    }
  }

  Node& own(const Node* node) { return **std::ranges::find(nodes_, node); }

  // Receives every message, and cancels the receives that are left.
  void wind_up() {
    for (settle(network_, nodes_); !model_.unexpected().empty(); settle(network_, nodes_)) {
      while (!model_.unexpected().empty()) {
        Node& at = own(model_.unexpected().front()->to);
        post(at, {&at, nullptr, largest_, 0, UINT64_MAX});
      }
    }
    while (!model_.posted().empty()) {
      Model::Receive& receive = *model_.posted().front();
      model_.cancel(receive);
      own(receive.at).cancel(*receive.call);
    }
  }

  struct Accessed {
    const Call* call;
    int error;
    Buffer fetched;
  };
  static constexpr size_t kWords = 32;
  static constexpr size_t kArea = 3000;
  struct Area {
    Buffer content = Buffer(kArea);
    const Call* last_read = nullptr;
  };

  std::mt19937_64 random_;
  std::vector<Buffer> memories_{3, Buffer(area_of(3))};
  std::array<std::array<Area, 3>, 3> areas_;
  std::array<Segment, 3> windows_{};
  std::array<std::array<uint64_t, 3>, 3> sums_{};
  size_t last_word_ = 3;
  std::vector<Accessed> accesses_;
  bool breaks_;
  size_t largest_;
  Model model_;
  std::exception_ptr model_error_;
  FakeNetwork network_;
  std::deque<Node> owned_;
  std::vector<Node*> nodes_;
};

// Returns how many bytes took side links.
size_t run_schedules(bool breaks, bool stripes = false) {
  size_t on_sides = 0;
  const char* seed = getenv("WEFT_TEST_SEED");
  const char* rounds = getenv("WEFT_TEST_ROUNDS");
  const uint64_t first = seed != nullptr ? std::stoull(seed) : 1;
  const uint64_t count = seed != nullptr ? 1 : rounds != nullptr ? std::stoull(rounds) : 1500;
  for (uint64_t next = first; next < first + count; ++next) {
    INFO("WEFT_TEST_SEED=" << next);
    Schedule schedule(next, breaks, stripes);
    REQUIRE_NOTHROW(schedule.run());
    on_sides += schedule.bytes_on_sides();
  }
  return on_sides;
}

}  // namespace

TEST_CASE("every message meets the receive that the model gives it", "[model]") {
  run_schedules(false);
}

TEST_CASE("so it does where links break, and only a bad key fails", "[model]") {
  run_schedules(true);
}

TEST_CASE("so it does over several links, which break amid a stripe too", "[model]") {
  CHECK(run_schedules(GENERATE(false, true), true) != 0);
}

}  // namespace weft::rdm::test
