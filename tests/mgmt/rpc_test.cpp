#include <cerrno>

#include "tests/mgmt/helpers.hpp"

namespace weft::mgmt::test {
namespace {

using Kind = MadError::Kind;

const std::vector<MadClass> kAllClasses = {MadClass::kSubnetByRoute, MadClass::kSubnetByLid,
                                           MadClass::kPerformance, MadClass::kSubnetAdministration};

struct Rpc {
  ScriptedTransport transport;
  MadPort port{transport, {}, kAllClasses, {100ms, 2}};

  void always(const std::function<Packet(const Sent&)>& reply) {
    transport.respond = [reply](const Sent& sent) { return Deliveries{{reply(sent)}}; };
  }
  std::string description() { return query_description(port, Route()).str(); }
  PortCounters counters() { return query_port_counters(port, 5, 1); }
  std::vector<PathRecord> paths() { return query_path_records(port, 1, 2, 0); }
};

Packet named(const Sent& sent, char name) {
  Packet reply = sent.reply();
  reply[IB_SMP_DATA_OFFS] = name;
  return reply;
}

Packet redirect(const Sent& sent, int offset, uint16_t lid) {
  Packet reply = sent.reply(IB_MAD_STS_REDIRECT);
  set(reply, IB_MAD_ATTRID_F, CLASS_PORT_INFO);
  set(reply, IB_CPI_REDIRECT_LID_F, lid, offset);
  set(reply, IB_CPI_REDIRECT_QP_F, 77, offset);
  set(reply, IB_CPI_REDIRECT_QKEY_F, 0x1234, offset);
  set(reply, IB_CPI_REDIRECT_SL_F, 3, offset);
  return reply;
}

// As the kernel joins it: the first packet's header, then every packet's data.
Packet path_table(const Sent& sent, int records) {
  const int packets = std::max(1, (64 * records + 199) / 200);
  Packet reply = sent.reply();
  reply.resize(IB_SA_DATA_OFFS + 64 * records);
  set(reply, IB_SA_RMPP_TYPE_F, IB_RMPP_TYPE_DATA);
  set(reply, IB_SA_RMPP_FLAGS_F,
      IB_RMPP_FLAG_ACTIVE | IB_RMPP_FLAG_FIRST | (packets == 1 ? IB_RMPP_FLAG_LAST : 0));
  set(reply, IB_SA_RMPP_LEN_F, 64 * records + 20 * packets);
  set(reply, IB_SA_ATTROFFS_F, 8);
  for (int i = 0; i < records; ++i) set(reply, IB_SA_PR_DLID_F, i + 1, IB_SA_DATA_OFFS + 64 * i);
  return reply;
}

}  // namespace

TEST_CASE("A port without a twin has one channel, and a pair has each class on its side") {
  ScriptedTransport transport;
  const bool paired = GENERATE(false, true);
  if (paired) transport.pair = {{"smi0", 2}, {"hca0", 1}};
  transport.respond = [](const Sent& sent) { return Deliveries{{sent.reply()}}; };
  MadPort port(transport, {}, kAllClasses);
  CHECK(transport.open_channels == (paired ? 2 : 1));
  CHECK(transport.agents.count("hca0") == (paired ? 2 : 4));
  query_description(port, Route());
  query_description(port, uint16_t{9});
  query_port_counters(port, 9, 1);
  CHECK(transport.sent[0].port == transport.pair.subnet_management);
  CHECK(transport.sent[1].port == transport.pair.subnet_management);
  CHECK(transport.sent[2].port == transport.pair.general_services);
  CHECK(transport.sent[1].to.queue_pair == 0);
  CHECK(transport.sent[2].to.queue_pair == 1);
}

TEST_CASE("Only the side of a pair that is needed is opened") {
  ScriptedTransport transport;
  transport.pair = {{"smi0", 2}, {"hca0", 1}};
  MadPort port(transport, {}, {MadClass::kPerformance});
  CHECK(transport.open_channels == 1);
  CHECK(transport.agents.count("hca0") == 1);
  check_mentions(failure_of<Error>([&] { query_node_info(port, Route()); }).what(), "not opened");
}

TEST_CASE("An open that fails at any step leaves nothing open") {
  ScriptedTransport transport;
  transport.pair = {{"smi0", 2}, {"hca0", 1}};
  transport.steps_before_failure = GENERATE(0, 1, 2, 3, 4, 5, 6);
  CHECK(failure_of([&] { const MadPort port(transport, {}, kAllClasses); }).kind() ==
        Kind::kTransport);
  CHECK(transport.open_channels == 0);
  CHECK(transport.agents.empty());
}

TEST_CASE_METHOD(Rpc, "Silence is retried as the port or the call says, then is a timeout") {
  CHECK(failure_of([&] { description(); }).kind() == Kind::kTimeout);
  CHECK(transport.sent.size() == 3);
  CHECK(transport.elapsed == 300ms);
  CHECK(failure_of([&] { port.call({}, Patience{7ms, 0}); }).kind() == Kind::kTimeout);
  CHECK(transport.sent.size() == 4);
  CHECK(transport.sent[3].timeout == 7ms);
  CHECK(transport.elapsed == 307ms);
  CHECK_THROWS_AS(port.call({}, Patience{0ms, 0}), Error);
}

TEST_CASE_METHOD(Rpc,
                 "The kernel's notice of a timeout, or a busy reply, starts the next attempt") {
  transport.respond = [&](const Sent& sent) -> Deliveries {
    if (transport.sent.size() == 1)
      return {{{sent.mad.begin(), sent.mad.begin() + 24}, 5ms, ETIMEDOUT}};
    return {{transport.sent.size() == 2 ? sent.reply(IB_MAD_STS_BUSY) : named(sent, 'c')}};
  };
  CHECK(description() == "c");
  CHECK(transport.elapsed == 7ms);
}

TEST_CASE_METHOD(Rpc, "A late reply is not taken for the next attempt's") {
  transport.respond = [&](const Sent& sent) -> Deliveries {
    if (transport.sent.size() == 1) return {{named(sent, 'a'), 110ms}};
    return {{named(sent, 'b'), 50ms}};
  };
  CHECK(description() == "b");
}

TEST_CASE_METHOD(Rpc, "Stale and foreign packets do not extend the deadline") {
  transport.respond = [](const Sent& sent) {
    Packet stale = sent.reply();
    set(stale, IB_MAD_TRID_F, get(sent.mad, IB_MAD_TRID_F) - 1);
    Packet other_class = sent.reply();
    set(other_class, IB_MAD_MGMTCLASS_F, IB_PERFORMANCE_CLASS);
    Deliveries flood{{other_class}, {sent.mad}, {Packet(10)}};
    for (int i = 1; i <= 50; ++i) flood.push_back({stale, i * 30ms});
    return flood;
  };
  CHECK(failure_of([&] { port.call({}, Patience{100ms, 0}); }).kind() == Kind::kTimeout);
  CHECK(transport.elapsed == 100ms);
}

TEST_CASE_METHOD(Rpc, "A status is an error of its own, and is not retried") {
  always([](const Sent& sent) { return sent.reply(IB_MAD_STS_METHOD_ATTR_NOT_SUPPORTED); });
  const MadError error = failure_of([&] { description(); });
  CHECK(error.kind() == Kind::kStatus);
  CHECK(error.status() == 0xc);
  check_mentions(error.what(), "unsupported attribute");
  CHECK(transport.sent.size() == 1);
  always([](const Sent& sent) { return sent.reply(0x0700); });
  check_mentions(failure_of([&] { paths(); }).what(), "request denied");
}

TEST_CASE_METHOD(Rpc, "A reply that is short, or to another question, is refused") {
  const int fault = GENERATE(0, 1, 2);
  always([&](const Sent& sent) {
    Packet reply = sent.reply();
    if (fault == 0) reply.resize(127);
    if (fault == 1) set(reply, IB_MAD_ATTRID_F, IB_ATTR_NODE_INFO);
    if (fault == 2) set(reply, IB_MAD_ATTRMOD_F, 9);
    return reply;
  });
  CHECK(failure_of([&] { description(); }).kind() == Kind::kMalformed);
}

TEST_CASE_METHOD(Rpc, "A redirect is followed with the same request") {
  always([](const Sent& sent) {
    if (sent.to.lid == 5) return redirect(sent, IB_PC_DATA_OFFS, 6);
    if (sent.to.lid == 1) return redirect(sent, IB_SA_DATA_OFFS, 7);
    if (sent.to.lid == 7) return path_table(sent, 2);
    Packet reply = sent.reply();
    set(reply, IB_PC_VL15_DROPPED_F, 41 + get(sent.mad, IB_PC_PORT_SELECT_F, 64), 64);
    return reply;
  });
  CHECK(counters().errors.back() == 42);
  const Destination to = transport.sent.at(1).to;
  CHECK(std::tuple(to.lid, to.queue_pair, to.queue_key, to.service_level) ==
        std::tuple(6, 77U, 0x1234U, 3));
  CHECK(paths().size() == 2);
}

TEST_CASE_METHOD(Rpc, "Endless redirects, and one by GID, are errors") {
  always([](const Sent& sent) { return redirect(sent, IB_PC_DATA_OFFS, 6); });
  CHECK(failure_of([&] { counters(); }).kind() == Kind::kRedirect);
  CHECK(transport.sent.size() == 1 + MadPort::kMaxRedirects);
  always([](const Sent& sent) { return redirect(sent, IB_PC_DATA_OFFS, 0); });
  const MadError error = failure_of([&] { counters(); });
  CHECK(error.kind() == Kind::kRedirect);
  check_mentions(error.what(), "by GID");
}

TEST_CASE_METHOD(Rpc, "A table of any length comes whole") {
  const int records = GENERATE(0, 1, 3, 4, 25, 40'000);
  const bool states_length = GENERATE(true, false);
  always([&](const Sent& sent) {
    Packet reply = path_table(sent, records);
    if (!states_length) set(reply, IB_SA_RMPP_LEN_F, 0);
    if (states_length && records <= 3) reply.resize(256);
    return reply;
  });
  const std::vector<PathRecord> found = paths();
  REQUIRE(found.size() == size_t(records));
  if (records != 0) CHECK(found.back().destination_lid == records);
}

TEST_CASE_METHOD(Rpc, "A table that is cut short or given up is an error") {
  const int fault = GENERATE(0, 1, 2, 3, 4, 5);
  always([&](const Sent& sent) {
    Packet reply = path_table(sent, 25);
    if (fault == 0) reply.resize(reply.size() - 64);
    if (fault == 1 || fault == 2) set(reply, IB_SA_RMPP_LEN_F, 0);
    if (fault == 1) reply.resize(IB_SA_DATA_OFFS + 3 * 64);
    if (fault == 2) reply.resize(reply.size() - 8);
    if (fault == 3) set(reply, IB_SA_RMPP_TYPE_F, IB_RMPP_TYPE_ABORT);
    if (fault == 4) set(reply, IB_SA_ATTROFFS_F, 0);
    if (fault == 5) set(reply, IB_SA_ATTROFFS_F, 1);
    return reply;
  });
  CHECK(failure_of([&] { paths(); }).kind() == Kind::kMalformed);
}

TEST_CASE("Routes read as infiniband-diags writes them") {
  CHECK(Route::parse("0").hops().empty());
  CHECK(Route::parse("0,1,17").str() == "0,1,17");
  for (const char* bad : {"", "1,2", "0,", "0,,1", "0,0", "0,255", "0,x", "01"}) {
    CHECK_THROWS_AS(Route::parse(bad), Error);
  }
}

}  // namespace weft::mgmt::test
