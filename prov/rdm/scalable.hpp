#pragma once

#include "prov/rdm/endpoint_group.hpp"

namespace weft::rdm {

// A scalable endpoint. Its contexts are Endpoints of one direction.
class Scalable : public Object<fid_ep> {
 public:
  Scalable(DomainBase& domain, OpenTransport open_transport, const fi_info& info, void* context);

  Status before_close() noexcept { return group_.close(); }
  void bind(struct fid* object, uint64_t flags);
  Status control(int command, void* argument);
  Status get_option(int level, int name, void* value, size_t* size);
  Status set_option(int level, int name, const void* value, size_t size);
  void set_name(void* address, size_t size) { group_.set_name(address, size); }
  Status get_name(void* address, size_t* size) const { return group_.get_name(address, size); }
  void open_tx(int number, fi_tx_attr* attr, fid_ep** opened, void* context);
  void open_rx(int number, fi_rx_attr* attr, fid_ep** opened, void* context);

 private:
  const fi_info& open(size_t fclass, int number, const fi_info& info, fid_ep** opened,
                      void* context);

  Use<DomainBase> domain_;
  Info info_;
  Use<Eq> eq_;
  EndpointGroup group_;
};

}  // namespace weft::rdm
