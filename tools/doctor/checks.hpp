// The checks of `weft doctor` that no other command needs.
#pragma once

#include <string>
#include <vector>

#include "../fabric/survey.hpp"
#include "../findings.hpp"

namespace weft::tools::doctor {

// A port of a real device, as the kernel describes it to any user.
struct Port {
  std::string device;
  int number = 0;
  std::string state;           // such as ACTIVE
  std::string physical_state;  // such as LinkUp
  std::string link_layer;
  std::string rate;
  std::string gid;
  std::vector<std::string> interfaces;
  std::vector<std::string> addresses;

  std::string name() const { return device + " port " + std::to_string(number); }
};

// Those of the devices that FI_WEFT_DEVICE allows.
std::vector<Port> read_ports();

// For each port, that weft uses it or why not; then whether that leaves a job a device.
Findings check_ports(const std::vector<Port>& ports, const Survey& survey);

// Where an RDM endpoint would use several ports: which, and why.
Findings check_port_choice(const Survey& survey);

// What the kernel grants a process: locked memory, userfaultfd, and copies from its neighbours.
Findings check_host(bool has_nic);

// Scans the InfiniBand subnet of a port that has a link. Only with the management library.
Findings check_subnet(const Port& port);

// Sends and verifies messages between two processes, over each device that weft offers.
Findings check_transfers(const Survey& survey);

// The same with a GPU's memory, if the host has one, and whether each device reaches it directly.
Findings check_gpu(const Survey& survey);

}  // namespace weft::tools::doctor
