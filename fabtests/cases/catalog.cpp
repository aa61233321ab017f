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
  add_getinfo_cases(catalog);
  add_object_cases(catalog);
  add_queue_cases(catalog);
  add_address_vector_cases(catalog);
  add_connection_cases(catalog);
  add_transfer_cases(catalog);
  add_completion_cases(catalog);
  add_rma_cases(catalog);
  add_shared_rx_cases(catalog);
  add_matching_cases(catalog);
  add_probe_cases(catalog);
  add_peer_cases(catalog);
  add_rma_completion_cases(catalog);
  add_protection_cases(catalog);
  add_atomic_cases(catalog);
  add_atomicity_cases(catalog);
  add_counter_cases(catalog);
  add_rma_event_cases(catalog);
  add_waiting_cases(catalog);
  add_progress_cases(catalog);
  add_multi_recv_cases(catalog);
  add_source_cases(catalog);
  add_shared_context_cases(catalog);
  add_scalable_cases(catalog);
  add_alias_cases(catalog);
  add_datagram_cases(catalog);
  add_av_insertion_cases(catalog);
  add_attribute_cases(catalog);
  add_rma_limit_cases(catalog);
  add_thread_cases(catalog);
  add_huge_cases(catalog);
  return std::move(catalog.cases);
}

}  // namespace weft::fabtests
