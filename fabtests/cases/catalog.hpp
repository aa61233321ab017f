// The list of all cases. Each file in this folder adds its own.
#pragma once

#include <initializer_list>
#include <vector>

#include "fabtests/harness/case.hpp"

namespace weft::fabtests {

struct Catalog {
  // Adds `body` once for each flavor, as "<prefix>.<name>".
  void add(std::initializer_list<Flavor> flavors, const char* name, void (*body)(Side&),
           Traits traits = {});

  std::vector<Case> cases;
};

void add_transfer_cases(Catalog& catalog);

std::vector<Case> all_cases();

}  // namespace weft::fabtests
