// Where libweft-fi.so is, and what makes libfabric use it.
#pragma once

#include <string>
#include <vector>

#include "../environment.hpp"

namespace weft::tools {

struct Plugin {
  std::string file;  // empty if there is none
  std::vector<std::string> folders_searched;
  bool found_by_libfabric = false;  // in the user's environment, as it is
  Variables selection;              // FI_PROVIDER and FI_PROVIDER_PATH
};

// The first of: the one in FI_PROVIDER_PATH, the one that was built or installed with this
// program, and the one in libfabric's own folder.
Plugin find_plugin();
// The variables that also select the plug-in that answers as verbs;ofi_rxm. Throws if it is
// missing.
Variables select_as_rxm(const Plugin& plugin);

}  // namespace weft::tools
