#pragma once

#include <bitset>

#include "prov/verbs/rdm/station.hpp"

namespace weft::verbs::rdm {

// A scalable endpoint. Its contexts are Endpoints of one direction.
class Scalable : public Object<fid_ep> {
 public:
  Scalable(Domain& domain, const fi_info& info, void* context);

  Station& station() noexcept { return station_; }
  Domain& domain() const noexcept { return *domain_; }
  void release(size_t fclass, size_t number) noexcept;

  void bind(struct fid* object, uint64_t flags);
  Status control(int command, void* argument);
  Status get_option(int level, int name, void* value, size_t* size);
  Status set_option(int level, int name, const void* value, size_t size);
  void set_name(void* address, size_t size) { station_.set_name(address, size); }
  Status get_name(void* address, size_t* size) const { return station_.get_name(address, size); }
  void open_tx(int number, fi_tx_attr* attr, fid_ep** opened, void* context);
  void open_rx(int number, fi_rx_attr* attr, fid_ep** opened, void* context);

 private:
  const fi_info& open(size_t fclass, int number, const fi_info& info, fid_ep** opened,
                      void* context);

  Use<Domain> domain_;
  Info info_;
  Use<Eq> eq_;
  std::mutex mutex_;
  std::array<std::bitset<kMostContexts>, 2> open_;  // of transmit and of receive contexts
  Station station_;
};

}  // namespace weft::verbs::rdm
