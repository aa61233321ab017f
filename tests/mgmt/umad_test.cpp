// The transport over libibumad, whose device calls this program replaces with its own.
#include <infiniband/umad.h>

#include <cerrno>
#include <cstring>
#include <set>

#include "tests/mgmt/helpers.hpp"

namespace {

struct FakeKernel {
  int open_error = 0;
  int refused_class = 0;
  std::vector<uint8_t> incoming;
  int receive_error = ETIMEDOUT;

  int descriptors = 0;
  std::set<std::string> opened;
  std::map<int, std::pair<int, int>> agents;  // the class's version and RMPP version, by class
} kernel;

int fail_with(int error, int result) {
  errno = error;
  return -result;
}

}  // namespace

#ifdef WEFT_UMAD_HAS_PAIRS
int umad_get_smi_gsi_pair_by_ca_name(const char* name, uint8_t, umad_ca_pair* pair, unsigned) {
  if (name != nullptr) return -ENODEV;
  *pair = {"smi0", 2, "hca0", 1};
  return 0;
}
const std::set<std::string> kOpenedPorts = {"smi0/2", "hca0/1"};
#else
int umad_get_port(const char* name, int, umad_port_t* port) {
  if (name != nullptr) return -ENODEV;
  *port = {.ca_name = "hca0", .portnum = 1};
  return 0;
}
int umad_release_port(umad_port_t*) { return 0; }
const std::set<std::string> kOpenedPorts = {"hca0/1"};
#endif

int umad_open_port(const char* name, int number) {
  if (kernel.open_error != 0) return fail_with(kernel.open_error, EIO);
  kernel.opened.insert(name + ('/' + std::to_string(number)));
  return ++kernel.descriptors;
}

int umad_close_port(int) { return --kernel.descriptors; }

int umad_register(int, int mad_class, int version, uint8_t rmpp_version, long*) {
  if (mad_class == kernel.refused_class) return fail_with(EINVAL, EPERM);
  kernel.agents[mad_class] = {version, rmpp_version};
  return mad_class;
}

int umad_unregister(int, int agent) { return kernel.agents.erase(agent) == 1 ? 0 : -EINVAL; }

int umad_recv(int, void* umad, int* length, int) {
  if (kernel.incoming.empty()) {
    return fail_with(kernel.receive_error,
                     kernel.receive_error == EINTR ? EIO : kernel.receive_error);
  }
  const int room = std::exchange(*length, static_cast<int>(kernel.incoming.size()));
  if (room < *length) return fail_with(ENOSPC, ENOSPC);
  std::memcpy(umad_get_mad(umad), kernel.incoming.data(), kernel.incoming.size());
  kernel.incoming.clear();
  return 0;
}

namespace weft::mgmt::test {
namespace {

struct Umad {
  Umad() { kernel = {}; }

  MadPort open(const PortName& name = {}) {
    return {*transport, name, {MadClass::kSubnetByRoute, MadClass::kSubnetAdministration}};
  }

  std::unique_ptr<Transport> transport = umad_transport();
};

}  // namespace

TEST_CASE_METHOD(Umad, "A port registers its classes, and releases all that it took") {
  {
    const MadPort port = open();
    CHECK(kernel.opened == kOpenedPorts);
    CHECK(kernel.agents == decltype(kernel.agents){{0x81, {1, 0}}, {0x03, {2, 1}}});
  }
  CHECK(kernel.descriptors == 0);
  CHECK(kernel.agents.empty());
}

TEST_CASE_METHOD(Umad, "A failed open names its cause, and leaks nothing") {
  check_mentions(failure_of([&] { open({"mlx5_9", 2}); }).what(), "port 2 on adapter \"mlx5_9\"");
  kernel.refused_class = 0x03;
  check_mentions(failure_of([&] { open(); }).what(), "class 0x03: Invalid argument");
  CHECK(kernel.descriptors == 0);
  CHECK(kernel.agents.empty());
  kernel.open_error = EACCES;
  check_mentions(failure_of([&] { open(); }).what(), "root only): Permission denied");
}

TEST_CASE_METHOD(Umad, "A reply larger than a packet is read again, with room for it") {
  const std::unique_ptr<Channel> channel = transport->open({"hca0", 1});
  kernel.incoming.assign(100'000, 7);
  Received received;
  REQUIRE(channel->receive(received, 1ms));
  CHECK(bool(received.mad == Packet(100'000, 7)));

  CHECK_FALSE(channel->receive(received, 1ms));
  kernel.receive_error = EINTR;
  CHECK_FALSE(channel->receive(received, 1ms));
  kernel.receive_error = ENODEV;
  CHECK(failure_of([&] { channel->receive(received, 1ms); }).kind() == MadError::Kind::kTransport);
}

}  // namespace weft::mgmt::test
