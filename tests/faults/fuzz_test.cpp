// libFuzzer plays a peer of a live RDM endpoint on soft0, all in this process. An input is a
// handshake and then packets. WEFT_TEST_FUZZ has libFuzzer's options, separated by commas.

#include <cstring>

#include "prov/verbs/channel/hello.hpp"
#include "tests/faults/node.hpp"
#include "tests/support/soft_peer.hpp"
#include "util/words.hpp"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerRunDriver(int* argc, char*** argv, int (*run)(const uint8_t*, size_t));

namespace weft::faults {
namespace {

using verbs::channel::Hello;

constexpr uint64_t kHonestTag = UINT64_MAX;

// Gives zeros once it has run out.
class Input {
 public:
  explicit Input(Bytes bytes) : rest_(bytes) {}

  bool empty() const { return rest_.empty(); }
  uint8_t byte() {
    uint8_t value = 0;
    mix_into(&value, 1);
    return value;
  }
  // By exclusive or, so that zeros leave a well-formed value as it is.
  void mix_into(void* target, size_t size) {
    size = std::min(size, rest_.size());
    for (size_t i = 0; i < size; ++i) static_cast<std::byte*>(target)[i] ^= rest_[i];
    rest_ = rest_.subspan(size);
  }

 private:
  Bytes rest_;
};

// One input's endpoint, with a peer that follows the protocol and one that follows the input.
class Siege {
 public:
  Siege(Node& victim, Node& honest, Input input) : victim_(victim), honest_(honest), input_(input) {
    victim_.add_endpoint();
    victim_.ledger.expects_write_data = true;
  }

  void run() {
    const uint8_t choices = input_.byte();
    if ((choices & 1) != 0 ? answer(pick_hello(choices), (choices & 2) != 0)
                           : call(pick_hello(choices))) {
      while (!input_.empty() && step()) {
      }
    }
    stranger_.reset();
    check_recovery();
    victim_.objects.close(&victim_.ep->fid);
  }

 private:
  std::vector<std::byte> pick_hello(uint8_t choices) {
    const Hello good{.magic = Hello::kMagic,
                     .version = rdm::kWireVersion,
                     .instance = 1,
                     .eager_size = 256,
                     .credits = 32,
                     .port = address_.port()};
    std::vector<std::byte> hello(bytes_of(good).begin(), bytes_of(good).end());
    if ((choices & 4) != 0) hello.resize(input_.byte() % 57);
    if ((choices & 8) != 0) input_.mix_into(hello.data(), hello.size());
    return hello;
  }

  bool call(const std::vector<std::byte>& hello) {
    stranger_->start_connecting(victim_.name(), hello);
    const bool accepted = stranger_->next_event().type == RDMA_CM_EVENT_ESTABLISHED;
    stranger_->stop_listening();
    return accepted;
  }

  bool answer(const std::vector<std::byte>& hello, bool rejects) {
    post({Kind::kSend, peer_});
    if (!rejects) {
      stranger_->accept(hello);
    } else {
      stranger_->expect(RDMA_CM_EVENT_CONNECT_REQUEST);
      softverbs::reject(stranger_->id, hello.data(), static_cast<uint8_t>(hello.size()));
    }
    stranger_->stop_listening();
    return !rejects && stranger_->next_event().type == RDMA_CM_EVENT_ESTABLISHED;
  }

  void post(const Operation& operation) {
    const Ticket ticket = victim_.post(operation);
    if (operation.kind == Kind::kReceive) receives_.push_back(ticket);
  }

  // Either the victim does something that the stranger may answer, or the stranger sends a packet.
  bool step() {
    const uint8_t choice = input_.byte();
    const size_t size = size_t{input_.byte()} * ((choice & 0x40) != 0 ? 4 : 1);
    switch (choice % 8) {
      case 0: post({Kind::kReceive, FI_ADDR_UNSPEC, size, 0, 0, 0, 0xFF, (choice & 8) != 0}); break;
      case 1: post({Kind::kSend, peer_, size, 0, (choice & 8) != 0 ? FI_MATCH_COMPLETE : 0}); break;
      case 2: post({(choice & 8) != 0 ? Kind::kRead : Kind::kAdd, peer_, size + 8}); break;
      default: return send_packet(choice % 8, size);
    }
    return true;
  }

  // Most packets start from a form that passes the first checks.
  bool send_packet(int form, size_t size) {
    struct {
      rdm::Header header;
      rdm::Request request;
    } packet{};
    if (form == 3) {
      packet = {{.op = size % 4 == 3 ? rdm::Op::kRepeat : rdm::Op::kRequest},
                {{victim_.window.address, size, victim_.window.key}}};
      packet.request.size = static_cast<uint32_t>(size);
      size += sizeof packet;
    } else if (form == 4) {
      packet.header = {.op = rdm::Op::kRts};
      packet.request.target = {stranger_->piece(0, 1).addr, size, stranger_->mr->rkey};
      size = sizeof packet.header + sizeof packet.request.target;
    } else if (form != 5) {
      size += sizeof packet.header;
    }
    input_.mix_into(&packet, std::min<size_t>(sizeof packet, input_.byte()));
    std::memcpy(stranger_->memory.data(), &packet, sizeof packet);
    stranger_->receive(stranger_->piece(4096, 4096));
    return stranger_->send(stranger_->piece(0, size)) == 0 && await_acknowledgement();
  }

  bool await_acknowledgement() {
    ibv_wc completion{};
    await("a packet is taken", [&] {
      victim_.drive();
      return ibv_poll_cq(stranger_->cq, 1, &completion) == 1 &&
             (completion.status != IBV_WC_SUCCESS || completion.opcode == IBV_WC_SEND);
    });
    return completion.status == IBV_WC_SUCCESS;
  }

  // With the stranger gone every operation ends, and another peer is served.
  void check_recovery() {
    for (const Ticket receive : receives_) victim_.ledger.cancel(victim_.ep, receive);
    victim_.wait_for_all();
    fi_addr_t index = victim_.insert(honest_.name());
    const Ticket receive = honest_.post({Kind::kReceive, FI_ADDR_UNSPEC, 8, kHonestTag});
    expect(victim_.run({Kind::kSend, index, 8, kHonestTag}).good() && honest_.wait(receive).good(),
           "an honest peer is served");
    for (fi_addr_t* added : {&index, &peer_}) fi_av_remove(victim_.av, added, 1, 0);
    for (Node* node : {&victim_, &honest_}) node->ledger.forget();
  }

  Node& victim_;
  Node& honest_;
  Input input_;
  std::optional<test::SoftPeer> stranger_{true};
  Address address_ = stranger_->listen();
  fi_addr_t peer_ = victim_.insert(address_);
  std::vector<Ticket> receives_;
};

int besiege(const uint8_t* data, size_t size) {
  static Node& victim = *new Node({.served = true, .window = 1000});
  static Node& honest = *new Node;
  [[maybe_unused]] static const test::SoftPeer& keeps_device_open = *new test::SoftPeer;
  Siege(victim, honest, Input(std::as_bytes(std::span(data, size)))).run();
  return 0;
}

}  // namespace

// libFuzzer ends the process, so this runs alone.
TEST_CASE("fuzzing the handshake and the packets", "[.fuzz]") {
  setenv("FI_WEFT_RECEIVE_BUFFERS", "64", 1);
  setenv("FI_WEFT_EAGER_SIZE", "512", 1);
  setenv("FI_LOG_PROV", "none", 0);
  besiege(nullptr, 0);  // loads the plug-in, whose counters libFuzzer must know from the start
  std::vector<std::string> words{"weft-faults", "-max_len=600", "-len_control=0",
                                 "-detect_leaks=0"};
  for_each_word(std::getenv("WEFT_TEST_FUZZ"),
                [&](std::string_view word) { words.emplace_back(word); });
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  auto count = static_cast<int>(words.size());
  char** start = arguments.data();
  REQUIRE(LLVMFuzzerRunDriver(&count, &start, besiege) == 0);
}

}  // namespace weft::faults
