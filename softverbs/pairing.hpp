#pragma once

#include <list>
#include <mutex>
#include <optional>

#include "softverbs/cm/socket.hpp"

namespace weft::softverbs {

class Qp;

// Finds the link for an RC queue pair that is connected by hand, with ibv_modify_qp. The side that
// reaches RTR first makes the link and offers it to the other, which keeps it until its own RTR.
// If both offer at once, the lower number's link stands. All under the device's mutex.
class Pairing {
 public:
  Pairing(Device& device, Qp& qp) noexcept : device_(device), qp_(qp) {}

  // Null if there is no such queue pair. Releases the mutex while it waits for the peer's agent.
  // A queue pair that names itself gets one end of a link, and the other when it asks again.
  std::shared_ptr<Link> link_to(uint32_t peer, std::unique_lock<std::mutex>& guard);
  void on_offer(Fd socket, const Incoming& offer);

  void drop_link_in_use() noexcept;
  void drop_all() noexcept { offers_.clear(); }

 private:
  struct Offer final : Watcher {
    Offer(Pairing& owner, std::shared_ptr<Link> offered);
    ~Offer();
    void on_readable() override;

    Pairing& pairing;
    std::shared_ptr<Link> link;
    bool in_use = false;
  };

  std::shared_ptr<Link> take_offer(uint32_t peer) noexcept;
  // Returns false if the peer has made an offer of its own instead.
  bool make_offer(uint32_t peer, std::unique_lock<std::mutex>& guard);

  Device& device_;
  Qp& qp_;
  std::optional<uint32_t> offering_to_;
  std::list<Offer> offers_;
};

}  // namespace weft::softverbs
