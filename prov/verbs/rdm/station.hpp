#pragma once

#include "prov/verbs/rdm/engine.hpp"

namespace weft::verbs::rdm {

// One address, and the engines behind it: one for an endpoint, and one for each number of a
// scalable endpoint's contexts. The transmit and the receive context of a number share theirs.
class Station {
 public:
  Station(Domain& domain, const fi_info& info, size_t engines);
  ~Station();

  Engine& engine(size_t number) noexcept { return *engines_[number]; }
  size_t size() const noexcept { return engines_.size(); }

  void bind_av(Av& av);
  // Starts listening, unless it has.
  void start();
  bool permits_shared_memory() const noexcept { return port_.permits_shared_memory; }
  Status permit_shared_memory(bool permitted);
  void set_name(void* address, size_t size);
  Status get_name(void* address, size_t* size) const;

 private:
  Domain& domain_;
  Use<Av> av_;
  bool started_ = false;
  Port port_;
  std::vector<std::unique_ptr<Engine>> engines_;
};

}  // namespace weft::verbs::rdm
