#pragma once

#include "prov/verbs/channel/send_path.hpp"
#include "util/id_map.hpp"

namespace weft::verbs::channel {

// The buffers of large sends that one queue pair's peer may read. Each has a key that lives for
// this one transfer: that of a memory window over a cached registration where the device has
// windows, and otherwise that of a registration of its own, unless a copy costs less. With
// FI_WEFT_WINDOWS=0 it is the cached registration's, which lives on.
class Exposures {
 public:
  explicit Exposures(SendPath& sends) noexcept : sends_(sends) {}

  // The first call in a process takes a moment. The queue pair must still exist.
  WindowSupport window_support() const noexcept;
  // The rights that a buffer is cached with, so that sends and receives share one registration.
  int cached_rights() const noexcept;

  // As those of rdm::Link, except that the keys are the device's.
  Status expose(Context& send, rdm::Exposure& exposure) noexcept;
  static bool try_revoke(Context& send) noexcept;
  Status revoke(Context& send) noexcept;

  // For a key that the arrival of a packet has invalidated.
  void on_invalidated(uint32_t key) noexcept;
  // For each operation that the send queue gives back.
  void on_completed(Context& operation) noexcept {
    if (!revoking_.empty() && &revoking_.front().send == &operation) on_revoked(operation);
  }
  // Some devices cannot destroy a queue pair while a window is bound to it.
  void destroy_windows() noexcept;

 private:
  // The attachment of an exposed send. Its windows are destroyed before their registrations.
  struct Exposed : Registrations, ListHook<> {
    explicit Exposed(Context& of) noexcept : send(of) {}

    Context& send;
    SmallVector<Window> windows;
  };

  void expose_all(Context& send, rdm::Exposure& exposure, Status& posted);
  std::optional<uint32_t> expose_buffer(Exposed& exposed, size_t index, Status& posted);
  void on_revoked(Context& send) noexcept;
  void recycle_windows(Exposed& exposed) noexcept;

  SendPath& sends_;
  List<Exposed> bound_;     // those that have windows
  List<Exposed> revoking_;  // and whose invalidations are posted, in that order
  IdMap<Exposed> by_key_;   // those in `bound_` whose one window the peer may invalidate
};

}  // namespace weft::verbs::channel
