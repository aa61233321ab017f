#include <weft/mgmt/traffic.hpp>

#include "tests/mgmt/helpers.hpp"

namespace weft::mgmt::test {
namespace {

constexpr uint32_t kWithWait = 1 << 12;
constexpr uint32_t kWithExtended = 1 << 9;

struct Traffic : SmallSubnet {
  Traffic() {
    transport.respond = [this](const Sent& sent) { return answer(sent); };
  }

  // Replies take no time, so that the interval is exact.
  Deliveries answer(const Sent& sent) {
    if (reaches(sent, "leaf2") && leaf2_is_silent) return {};
    Packet reply = sent.reply();
    const auto put = [&](MAD_FIELDS name, uint64_t value) {
      if (name >= IB_PC_EXT_XMT_BYTES_F && name != IB_CPI_CAPMASK_F && name != IB_CPI_CAPMASK2_F) {
        return mad_set_field64(reply.data(), IB_PC_DATA_OFFS, name, value);
      }
      set(reply, name, value, IB_PC_DATA_OFFS);
    };
    if (sent.attribute() == CLASS_PORT_INFO) {
      if (mask == 0) reply = sent.reply(IB_MAD_STS_METHOD_ATTR_NOT_SUPPORTED);
      put(IB_CPI_CAPMASK_F, mask);
      put(IB_CPI_CAPMASK2_F, second_mask);
    } else {
      const auto number = static_cast<uint8_t>(get(sent.mad, IB_PC_PORT_SELECT_F, IB_PC_DATA_OFFS));
      const bool extended = sent.attribute() == IB_GSI_PORT_COUNTERS_EXT;
      for (const auto& [name, value] : counters[{subnet.target(sent).node, number}]) {
        if ((name >= IB_PC_EXT_FIRST_F) == extended) put(name, value);
      }
    }
    reply.resize(reply_size);
    return {{reply, 0ms}};
  }

  std::map<MAD_FIELDS, uint64_t>& at(std::string_view node, uint8_t number) {
    return counters[subnet.at(node, number)];
  }

  std::string top(const std::function<void()>& meanwhile, size_t count = 10) {
    MadPort port(transport, {}, {MadClass::kPerformance}, {10ms, 0});
    const Samples first = sample_traffic(transport, port, subnet.truth);
    transport.elapsed += 2s;
    meanwhile();
    std::ostringstream out;
    write_top(out, subnet.truth, traffic_since(first, transport, port, subnet.truth), count);
    return without_guids(out.str());
  }

  uint32_t mask = kWithWait | kWithExtended;
  uint32_t second_mask = 0;
  size_t reply_size = 256;
  bool leaf2_is_silent = false;
  std::map<PortRef, std::map<MAD_FIELDS, uint64_t>> counters;
};

}  // namespace

TEST_CASE_METHOD(Traffic, "Ports are ranked by what they counted between the readings") {
  at("leaf0", 3) = {{IB_PC_EXT_XMT_BYTES_F, 1ULL << 50}, {IB_PC_XMT_BYTES_F, UINT32_MAX}};
  at("leaf1", 1) = {{IB_PC_ERR_SYM_F, 900}, {IB_PC_XMT_WAIT_F, 5000}};
  at("host5", 1) = {{IB_PC_ERR_LOCALINTEG_F, 15}, {IB_PC_XMT_WAIT_F, UINT32_MAX}};
  const auto meanwhile = [&] {
    at("leaf0", 3)[IB_PC_EXT_XMT_BYTES_F] += 6'250'000'000;
    at("host1", 1) = {{IB_PC_EXT_XMT_BYTES_F, 12'500'000'000}, {IB_PC_ERR_RCV_F, 7}};
    at("host2", 1) = {{IB_PC_EXT_XMT_BYTES_F, 1}};
    at("leaf1", 1) = {{IB_PC_ERR_SYM_F, 903}, {IB_PC_XMT_WAIT_F, 600}};  // the wait was reset
  };
  CHECK(top(meanwhile, 2) == R"(Read 24 ports twice.

Busiest, by what the first port sent:
   200.000 Gb/s 100% of 4xHDR  host1 port 1 to leaf0 port 2
   100.000 Gb/s  50% of 4xHDR  leaf0 port 3 to spine0 port 1
  and 1 more

Most congested, by how long the first port waited to send:
  300 ticks/s  leaf1 port 1 to host2 port 1

Most new errors, as the first port counted them:
  receive_errors +7  host1 port 1 to leaf0 port 2
  symbol_errors +3   leaf1 port 1 to host2 port 1

Stuck at their maximum, and blind until they are reset:
  transmit_wait, link_integrity_errors  host5 port 1 to leaf2 port 2
)");
}

TEST_CASE_METHOD(Traffic, "Errors and waits of 64 bits count on where the narrow ones are stuck") {
  second_mask = 2;
  at("leaf1", 1) = {{IB_PC_ERR_SYM_F, 65535}, {IB_PC_EXT_ERR_SYM_F, 70000}};
  const std::string text = top([&] {
    at("leaf1", 1)[IB_PC_EXT_ERR_SYM_F] += 100'000;
    at("leaf1", 1)[IB_PC_EXT_VL15_DROPPED_F] = 1;
    at("leaf1", 1)[IB_PC_EXT_XMT_WAIT_F] = 1ULL << 33;
  });
  check_mentions(text, "  symbol_errors +100000, vl15_dropped +1  leaf1 port 1");
  check_mentions(text, "  4294967296 ticks/s  leaf1 port 1");
  check_mentions(text, "reset: none");
  CHECK(transport.sent.size() == 11 + 2 * 24);

  reply_size = 224;
  check_mentions(top([] {}), "Read 0 ports");
  check_mentions(subnet.truth.gaps.at(0).what.str(), "cut short");
}

TEST_CASE_METHOD(Traffic, "An old agent has narrow data counters, and no count of its waits") {
  mask = 0;
  const std::string text = top([&] {
    at("host0", 1) = {{IB_PC_XMT_BYTES_F, UINT32_MAX}, {IB_PC_XMT_WAIT_F, 9}};
  });
  check_mentions(text, "Without a counter of congestion: 24.");
  check_mentions(text, "68.719 Gb/s");
  check_mentions(text, "waited to send: none");
  check_mentions(text, "  bytes_sent  host0 port 1");
}

TEST_CASE_METHOD(Traffic, "A switch that is silent in either reading is one gap") {
  leaf2_is_silent = GENERATE(false, true);
  check_mentions(top([&] { leaf2_is_silent = true; }), "Read 20 ports");
  CHECK(subnet.truth.gaps.size() == 1);
}

}  // namespace weft::mgmt::test
