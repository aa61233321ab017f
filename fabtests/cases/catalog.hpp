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

void add_getinfo_cases(Catalog& catalog);
void add_object_cases(Catalog& catalog);
void add_queue_cases(Catalog& catalog);
void add_address_vector_cases(Catalog& catalog);
void add_connection_cases(Catalog& catalog);
void add_transfer_cases(Catalog& catalog);
void add_completion_cases(Catalog& catalog);
void add_rma_cases(Catalog& catalog);
void add_shared_rx_cases(Catalog& catalog);
void add_matching_cases(Catalog& catalog);
void add_probe_cases(Catalog& catalog);
void add_peer_cases(Catalog& catalog);
void add_rma_completion_cases(Catalog& catalog);
void add_protection_cases(Catalog& catalog);
void add_atomic_cases(Catalog& catalog);
void add_atomicity_cases(Catalog& catalog);
void add_counter_cases(Catalog& catalog);
void add_rma_event_cases(Catalog& catalog);
void add_waiting_cases(Catalog& catalog);
void add_progress_cases(Catalog& catalog);
void add_multi_recv_cases(Catalog& catalog);
void add_source_cases(Catalog& catalog);
void add_shared_context_cases(Catalog& catalog);
void add_scalable_cases(Catalog& catalog);
void add_alias_cases(Catalog& catalog);
void add_datagram_cases(Catalog& catalog);
void add_av_insertion_cases(Catalog& catalog);
void add_attribute_cases(Catalog& catalog);
void add_rma_limit_cases(Catalog& catalog);
void add_thread_cases(Catalog& catalog);
void add_huge_cases(Catalog& catalog);

std::vector<Case> all_cases();

}  // namespace weft::fabtests
