#include "fabtests/cases/catalog.hpp"

namespace weft::fabtests {

void Catalog::add(std::initializer_list<Flavor> flavors, const char* name, void (*body)(Side&),
                  Traits traits) {
  for (const Flavor& flavor : flavors) {
    cases.push_back({std::string(flavor.prefix) + '.' + name, flavor, body, traits});
  }
}

std::vector<Case> all_cases() {
  Catalog catalog;
  add_transfer_cases(catalog);
  return std::move(catalog.cases);
}

}  // namespace weft::fabtests
