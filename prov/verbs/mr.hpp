#pragma once

#include "core/counter.hpp"
#include "prov/verbs/domain.hpp"

namespace weft::verbs {

// A memory region. Its key has the device's in the lower half,
// and in the upper its place in the domain's shm::KeyTable, a serial number, or a msg::RegionKey's.
// Where the application chooses the keys, peers reach it only through the CPU.
class Mr : public Object<fid_mr>, private Descriptor {
 public:
  Mr(Domain& domain, const fi_mr_attr& attr, uint64_t flags);
  ~Mr();

  void bind(struct fid* object, uint64_t flags);
  Status control(int command, void* argument);

  // The local key, if there is a descriptor, and its region covers the buffer with these rights
  // there.
  static std::optional<uint32_t> key_for(const void* descriptor, const iovec& buffer, int rights,
                                         const ProtectionDomain& port) noexcept;

 private:
  struct Revoker {
    void operator()(shm::KeyTable* table) const noexcept { table->revoke(key); }

    uint64_t key;
  };

  void open_on_host(const iovec& memory, uint64_t access);
  void open_on_device(const fi_mr_attr& attr, uint64_t flags);
  void open_with_relay(const iovec& memory, uint64_t access, unsigned traits);
  Regions::Region entry_for(const iovec& memory, uint64_t access) const noexcept;
  void list(const iovec& memory, uint64_t access);

  Use<Domain> domain_;
  Use<Counter> counter_;
  bool listed_ = false;  // in the domain's Regions
  int rights_ = 0;
  Pin region_;
  std::unique_ptr<shm::KeyTable, Revoker> shared_;
  std::unique_ptr<Attachment> with_relay_;
  std::unique_ptr<Attachment> target_;  // its place among a GPU's
};

extern fi_ops_mr mr_ops;

}  // namespace weft::verbs
