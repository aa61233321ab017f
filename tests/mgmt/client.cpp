// A program outside the project: live_test.py builds it against the installed files.
#include <cstdio>
#include <weft/mgmt/queries.hpp>

using namespace weft::mgmt;

int main(int argc, char** argv) {
  if (argc != 2) return 2;
  const auto lid = static_cast<uint16_t>(std::stoi(argv[1]));
  const auto transport = umad_transport();
  MadPort port(*transport, {},
               {MadClass::kSubnetByRoute, MadClass::kSubnetByLid, MadClass::kSubnetAdministration});

  std::printf("%s has %d ports, the first at %s\n", query_description(port, lid).str().c_str(),
              query_node_info(port, lid).port_count,
              query_port_info(port, lid, 1).rate.str().c_str());
  const PortInfo local = query_port_info(port, Route(), 0);
  for (const PathRecord& path : query_path_records(port, local.manager_lid, local.lid, lid)) {
    std::printf("path from %d to %d: MTU %d, key %#x\n", path.source_lid, path.destination_lid,
                path.mtu, path.partition_key);
  }
  try {
    std::printf("all paths: %zu\n",
                query_path_records(port, local.manager_lid, local.lid, 0).size());
  } catch (const MadError& error) {
    std::printf("all paths: %.22s\n", error.what());
  }
  const std::vector<uint8_t> table = query_forwarding_table(port, lid);
  for (size_t to = 0; to < table.size(); ++to) {
    if (table[to] != kNoRoute) std::printf("%zu %d\n", to, table[to]);
  }
}
