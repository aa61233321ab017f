// What libfabric and the plug-in say of themselves on this host.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "../findings.hpp"
#include "library.hpp"
#include "plugin.hpp"

namespace weft::tools {

// A device, at one of its IP addresses.
struct Offer {
  std::string device;
  std::string address;
  size_t mtu = 0;
};

struct Survey {
  Plugin plugin;
  std::string failure;  // why the rest is missing
  std::string library;
  uint32_t library_version = 0;
  std::string library_error;
  std::string plugin_error;           // the dynamic loader's
  std::vector<std::string> settings;  // the FI_WEFT_* variables that the plug-in has
  std::vector<Offer> offers;          // best first
  std::vector<std::string> warnings;  // the plug-in's

  // With any other device allowed, two processes on one host would meet in shared memory.
  Variables selecting_only(const std::string& device) const {
    Variables variables = plugin.selection;
    variables["FI_WEFT_DEVICE"] = device;
    return variables;
  }
};

inline constexpr const char* kSoftDevice = "soft0";

Survey take_survey(const std::string& library = kLibfabric);

// On libfabric, the plug-in and its settings. A problem here means that the plug-in did not load.
Findings check_software(const Survey& survey);

}  // namespace weft::tools
