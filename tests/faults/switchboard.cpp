#include "tests/faults/switchboard.hpp"

#include <cmath>
#include <fstream>
#include <numeric>

#include "tests/support/stat_socket.hpp"

namespace weft::faults {
namespace {

std::string address_of(int host, int port) {
  return "127." + std::to_string(port + 1) + ".0." + std::to_string(host);
}

}  // namespace

Switchboard::Switchboard() {
  std::string name = std::filesystem::temp_directory_path() / "weft-switches-XXXXXX";
  REQUIRE(mkdtemp(name.data()) != nullptr);
  folder_ = name;
}

Environment Switchboard::host(int number, const std::vector<std::string>& nics, Environment more,
                              int home) const {
  std::string list;
  for (int port = 0; port < std::ssize(nics); ++port)
    list += address_of(number, port) + "/24:" + nics[port] + ",";
  more.insert(more.begin(), {"SOFTVERBS_NICS=" + list, "SOFTVERBS_SWITCHES=" + folder_.string(),
                             "WEFT_TEST_ADDRESS=" + address_of(number, home),
                             "FI_WEFT_DEVICE=", "FI_WEFT_SHARED_MEMORY=0"});
  return more;
}

void Switchboard::fail(int host, int port, const std::string& how) const {
  expect(std::ofstream(folder_ / (address_of(host, port) + "." + how)).good(), "a switch is set");
}

void Switchboard::restore_all() const {
  for (const auto& file : std::filesystem::directory_iterator(folder_))
    std::filesystem::remove(file);
}

std::vector<stat_wire::Port> ports_of(Actor& actor) {
  const auto answer = actor.with([](Node& /*node*/) {
    const std::optional<stat_wire::Answer> reply = test::ask_stat(test::own_stat_socket());
    expect(reply.has_value(), "the process answers weft stat");
    return *reply;
  });
  return {answer.ports.begin(), answer.ports.begin() + answer.port_count};
}

Shares shares_of(Actor& actor, const std::function<void()>& transfer) {
  const std::vector<stat_wire::Port> before = ports_of(actor);
  transfer();
  std::vector<double> bytes;
  for (const stat_wire::Port& port : ports_of(actor)) {
    const stat_wire::Port& old = before.at(bytes.size());
    bytes.push_back(
        static_cast<double>(port.bytes_in + port.bytes_out - old.bytes_in - old.bytes_out));
  }
  const double total = std::accumulate(bytes.begin(), bytes.end(), 0.0);
  Shares shares;
  for (const double part : bytes)
    shares.push_back(static_cast<int>(std::lround(100 * part / total)));
  return shares;
}

}  // namespace weft::faults
