// Preloaded into a libfabric client, counts the transfers that it posts. At exit it prints a line
// for each provider that was opened:
//
//   census: weft took 120 sends, 4 reads, 7 writes, 0 atomics
//
// An MPI can serve a window through shared memory or messages, and nothing else shows that.

#include <dlfcn.h>
#include <rdma/fabric.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <rdma/fi_tagged.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdio>
#include <cstring>
#include <map>
#include <mutex>
#include <new>
#include <string>

namespace weft::census {
namespace {

enum Kind { kSends, kReads, kWrites, kAtomics, kKinds };
using Counts = std::array<std::atomic<long>, kKinds>;

class Census {
 public:
  ~Census() {
    for (const auto& [name, counts] : providers_) {
      std::printf("census: %s took %ld sends, %ld reads, %ld writes, %ld atomics\n", name.c_str(),
                  counts[kSends].load(), counts[kReads].load(), counts[kWrites].load(),
                  counts[kAtomics].load());
    }
  }

  Counts& of(const char* provider) {
    const std::lock_guard lock(mutex_);
    return providers_[provider];
  }

 private:
  std::mutex mutex_;
  std::map<std::string, Counts> providers_;
} census;

// Lies just before our copy of an object's table of operations.
template <class Table>
struct Tap {
  const Table* original;
  Counts* counts;

  static const Tap& of(const Table* copy) { return reinterpret_cast<const Tap*>(copy)[-1]; }
};

// Gives an object a copy of its table, never freed. The provider's may be longer than ours.
template <class Table>
Table& tap(Table*& table, Counts& counts) {
  void* memory = operator new(sizeof(Tap<Table>) + std::max(table->size, sizeof(Table)));
  auto* header = new (memory) Tap<Table>{table, &counts};
  table = static_cast<Table*>(std::memcpy(header + 1, table, table->size));
  return *table;
}

// Counts the accepted calls to these slots of one of an endpoint's tables.
template <Kind kKind, auto kTable, auto... kSlots>
void count(fid_ep& endpoint) {
  const auto replace = []<auto kSlot, class Table, class... Args>(
      Table & table, ssize_t(*Table::*)(fid_ep*, Args...)) {
    table.*kSlot = [](fid_ep* ep, Args... args) {
      const auto& tapped = Tap<Table>::of(ep->*kTable);
      const ssize_t result = (tapped.original->*kSlot)(ep, args...);
      if (result == 0) ++(*tapped.counts)[kKind];
      return result;
    };
  };
  (replace.template operator()<kSlots>(*(endpoint.*kTable), kSlots), ...);
}

void tap_transfers(fid_ep& ep, Counts& counts) {
  using Msg = fi_ops_msg;
  using Tagged = fi_ops_tagged;
  using Rma = fi_ops_rma;
  using Atomic = fi_ops_atomic;
  tap(ep.msg, counts);
  tap(ep.tagged, counts);
  tap(ep.rma, counts);
  tap(ep.atomic, counts);
  count<kSends, &fid_ep::msg, &Msg::send, &Msg::sendv, &Msg::sendmsg, &Msg::inject, &Msg::senddata,
        &Msg::injectdata>(ep);
  count<kSends, &fid_ep::tagged, &Tagged::send, &Tagged::sendv, &Tagged::sendmsg, &Tagged::inject,
        &Tagged::senddata, &Tagged::injectdata>(ep);
  count<kReads, &fid_ep::rma, &Rma::read, &Rma::readv, &Rma::readmsg>(ep);
  count<kWrites, &fid_ep::rma, &Rma::write, &Rma::writev, &Rma::writemsg, &Rma::inject,
        &Rma::writedata, &Rma::injectdata>(ep);
  count<kAtomics, &fid_ep::atomic, &Atomic::write, &Atomic::writev, &Atomic::writemsg,
        &Atomic::inject, &Atomic::readwrite, &Atomic::readwritev, &Atomic::readwritemsg,
        &Atomic::compwrite, &Atomic::compwritev, &Atomic::compwritemsg>(ep);
}

int open_tx_context(fid_ep* scalable, int index, fi_tx_attr* attr, fid_ep** ep, void* context) {
  const auto& tapped = Tap<fi_ops_ep>::of(scalable->ops);
  const int result = tapped.original->tx_ctx(scalable, index, attr, ep, context);
  if (result == 0) tap_transfers(**ep, *tapped.counts);
  return result;
}

int open_scalable(fid_domain* domain, fi_info* info, fid_ep** ep, void* context) {
  const auto& tapped = Tap<fi_ops_domain>::of(domain->ops);
  const int result = tapped.original->scalable_ep(domain, info, ep, context);
  if (result == 0) tap((*ep)->ops, *tapped.counts).tx_ctx = open_tx_context;
  return result;
}

int open_endpoint(fid_domain* domain, fi_info* info, fid_ep** ep, void* context) {
  const auto& tapped = Tap<fi_ops_domain>::of(domain->ops);
  const int result = tapped.original->endpoint(domain, info, ep, context);
  if (result == 0) tap_transfers(**ep, *tapped.counts);
  return result;
}

int open_domain(fid_fabric* fabric, fi_info* info, fid_domain** domain, void* context) {
  const auto& tapped = Tap<fi_ops_fabric>::of(fabric->ops);
  const int result = tapped.original->domain(fabric, info, domain, context);
  if (result != 0) return result;
  fi_ops_domain& ops = tap((*domain)->ops, *tapped.counts);
  ops.endpoint = open_endpoint;
  ops.scalable_ep = open_scalable;
  return 0;
}

}  // namespace
}  // namespace weft::census

// Open MPI loads libfabric with a plug-in, where RTLD_NEXT may not find it.
extern "C" int fi_fabric(fi_fabric_attr* attr, fid_fabric** fabric, void* context) {
  using namespace weft::census;
  void* library = dlopen("libfabric.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (library == nullptr) return -FI_ENOSYS;
  const auto open = reinterpret_cast<decltype(&fi_fabric)>(dlsym(library, "fi_fabric"));
  dlclose(library);
  const int result = open(attr, fabric, context);
  if (result == 0) tap((*fabric)->ops, census.of(attr->prov_name)).domain = open_domain;
  return result;
}
