#pragma once

#include <list>
#include <unordered_map>

#include "prov/rdm/protocol/gate.hpp"
#include "prov/verbs/cm_id.hpp"
#include "prov/verbs/domain_engine.hpp"

namespace weft::verbs::msg {

// The connections for which a domain's relay may serve its peers. Any thread may call it.
class RelayGate final : public rdm::Gate {
 public:
  // What a CQ entry says of a peer's write. It travels as the 64 bits of RDM's CQ data.
  struct Notice {
    static Notice of(uint64_t word) noexcept {
      return {static_cast<uint32_t>(word), static_cast<uint32_t>(word >> 32)};
    }
    uint64_t word() const noexcept { return uint64_t{length} << 32 | data; }

    uint32_t data;
    uint32_t length;
  };

  // One end of a connection.
  class Pass {
   public:
    explicit Pass(RelayGate& gate) noexcept : gate_(gate) {}
    Pass(const Pass&) = delete;
    ~Pass() { close(); }

    // The peer's requests are served between these two. Its notices can still be taken afterwards.
    void open(const CmId& id);
    void close() noexcept;
    // What the peer's gate knows the connection by, once this has been opened.
    uint64_t name_at_peer() const noexcept { return name_at_peer_; }
    // The oldest. With `data`, only if it has that.
    std::optional<Notice> take_notice(std::optional<uint32_t> data = {}) noexcept;

    hmem::Means means = hmem::Means::kAny;  // set it before open()

   private:
    friend RelayGate;

    RelayGate& gate_;
    uint64_t name_ = 0;
    uint64_t name_at_peer_ = 0;
    std::list<Notice> notices_;
  };

  // The engine is woken to flush when a notice comes.
  explicit RelayGate(DomainEngine& engine) noexcept : engine_(engine) {}

  std::optional<hmem::Means> admit(uint64_t connection) noexcept override;
  void on_cq_data(uint64_t connection, uint64_t data) override;

 private:
  DomainEngine& engine_;
  std::unordered_map<uint64_t, Pass*> open_;
};

}  // namespace weft::verbs::msg
