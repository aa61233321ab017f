#pragma once

#include "core/regions.hpp"
#include "prov/rdm/protocol/device_target.hpp"
#include "prov/rdm/protocol/gate.hpp"
#include "prov/rdm/protocol/protocol.hpp"
#include "util/block_cache.hpp"

namespace weft::rdm {

// The target's side of served operations. It checks each request against the domain's regions, and
// carries them out in the order of their arrival.
class Responder : Protocol {
 public:
  // What the responders of an endpoint have in common.
  struct Target {
    Regions& regions;
    bool serves_atomics;    // not where the device does them, which the CPU must never race
    bool counts_writes;     // whether a region may have a counter
    hmem::Memory* devices;  // null without FI_HMEM
    hmem::Means means = hmem::Means::kAny;
    Gate* gate = nullptr;
    BlockCache reply_blocks{};
  };

  Responder(Flow& flow, Reporter& reporter, Target& target) noexcept
      : Protocol(flow, reporter), target_(target) {}
  ~Responder() {
    while (!idle()) drop_first_reply();
  }

  void on_packet(const Source& peer, const Header& header, Bytes payload);
  void on_write_notice(const Source& peer, const Header& notice) noexcept;
  bool flush() noexcept;
  // These two are for the peer's emulation, which goes on while either end is repairing.
  void on_repeat(Bytes payload);
  bool flush_repeated() noexcept;
  bool idle() const noexcept { return replies_.empty(); }

 private:
  using Result = Request::Result;

  // What its request fetched follows it in memory.
  struct Reply : ListHook<> {
    std::byte* data() noexcept { return reinterpret_cast<std::byte*>(this + 1); }

    uint32_t size = 0;
    Result result = Result::kDone;
    bool last = false;
  };

  // The operation whose requests are arriving.
  struct Operation {
    Result result = Result::kDone;
    size_t bytes = 0;
    std::unique_ptr<DeviceTarget> on_device{};
  };

  // The answer to a kRepeat.
  struct Repeated {
    uint64_t link;
    Result result;
    std::vector<std::byte> fetched;
  };

  Reply& add_reply(uint32_t size);
  void drop_first_reply() noexcept;
  Result serve(const Header& header, const Request& request, const std::byte* operands,
               std::byte* fetched);
  Result carry_out(Operation& operation, const Request& request, const std::byte* operands,
                   std::byte* fetched, hmem::Means means);
  Status flush_devices(hmem::Means means) noexcept;
  void end_operation(const Source& peer, const Header& header, const Request& last) noexcept;

  Target& target_;
  Operation current_;
  // Of that operation. Made only where writes are counted, as it would add to every peer.
  std::unique_ptr<SmallVector<uint64_t>> written_keys_;
  List<Reply> replies_;  // those that have not been sent yet
  size_t reply_count_ = 0;
  std::unique_ptr<Repeated> repeated_;  // until it has been sent
};

}  // namespace weft::rdm
