#include "prov/verbs/rdm_transport.hpp"

#include "core/hints.hpp"
#include "prov/shm/channel.hpp"
#include "prov/verbs/channel/channel.hpp"
#include "prov/verbs/ticker.hpp"

namespace weft::verbs {
namespace {

class Transport final : public rdm::Transport {
 public:
  Transport(Domain& domain, const fi_info& info)
      : domain_(domain),
        serves_rma_(domain.serves_rma() || (info.caps & FI_RMA_EVENT) != 0),
        listeners_(domain, *dscp_of(info.tx_attr->tclass)) {
    if (domain.settings().uses_shared_memory()) shared_port_.emplace(cm().mutex(), cm().watchers());
    bind(source_of(info).value_or(domain.interface().address));
  }

  rdm::Options options() const noexcept override {
    const Settings& settings = domain_.settings();
    return {.linger = std::chrono::seconds(settings.linger),
            .unexpected_megabytes = settings.unexpected_megabytes,
            .most_associations = settings.connections,
            .serves_atomics = !domain_.has_device_atomics(),
            .counts_writes = domain_.serves_rma(),
            .takes_descriptors = domain_.takes_descriptors(),
            .devices = domain_.device_memory()};
  }

  rdm::Channels open_channels(ProgressSource& engine) override {
    const auto context = static_cast<uint16_t>(acceptors_.size());
    rdm::Channels channels;
    if (shared_port_) {
      const Settings& settings = domain_.settings();
      const shm::Options options{
          {settings.eager_size, std::max(settings.eager_size, settings.copy_size)},
          static_cast<uint16_t>(settings.credits),
          std::chrono::seconds(settings.peer_timeout),
          serves_rma_ ? nullptr : domain_.shared_keys()};
      auto shared = std::make_unique<shm::Channel>(*shared_port_, options, engine, context);
      shared_acceptors_.push_back(&shared->acceptor());
      channels.push_back(std::move(shared));
    }
    auto own =
        std::make_unique<channel::Channel>(domain_, listeners_, engine, context, serves_rma_);
    acceptors_.push_back(&own->connector());
    rails_.push_back(&own->rails());
    channels.push_back(std::move(own));
    return channels;
  }

  const Address& name() const noexcept override { return listeners_.name(); }
  bool permits_shared_memory() const noexcept override { return permits_shared_memory_; }
  // A port that is free on the device may be taken in shared memory, by another device's endpoint.
  void bind(const Address& address) override {
    constexpr int kAttempts = 64;
    if (address == name()) return;
    for (int i = 0; i < (address.port() == 0 ? kAttempts : 1); ++i) {
      if (listeners_.try_bind(address) &&
          (!shared_port_ || shared_port_->try_bind(address.with_port(name().port()), name()))) {
        return;
      }
    }
    Log().fail(Status::kAddressInUse, "%s is in use", address.text().c_str());
  }

  Status permit_shared_memory(bool permitted) override {
    if (!permitted && domain_.interface().is_fallback())
      return Log().refuse(Status::kNotSupported, "%s has no path but shared memory", kSoftName);
    permits_shared_memory_ = permitted;
    return Status::kOk;
  }

  void start(std::vector<Client*> clients) override {
    stop_calling_clients();
    clients_ = std::move(clients);
    ticker_.emplace(cm(), domain_.settings().tick(), [this] {
      for (Client* client : clients_) client->tick();
      if (shared_port_) shared_port_->tick();
    });
    if (shared_port_ && !permits_shared_memory_) shared_port_->close();
    listeners_.listen(acceptors_);
    if (uses_shared_memory()) shared_port_->accept(shared_acceptors_);
    const std::lock_guard guard(cm().mutex());
    for (Client* client : clients_) cm().stat().add(*client);
  }

  void stop() noexcept override {
    listeners_.close();
    if (shared_port_) shared_port_->close();
    stop_calling_clients();
  }

  std::string devices() const override {
    return uses_shared_memory() ? domain_.name() + "+" + std::string(shm::kName) : domain_.name();
  }

  static_assert(kMostPorts <= std::tuple_size_v<decltype(stat_wire::Answer::ports)>);
  void add_statistics(fi_weft_counters& counters) const noexcept override {
    domain_.protection().cache().add_statistics(counters);
  }
  void describe_ports(uint16_t context, stat_wire::Answer& answer) const override {
    for (const ChosenPort& chosen : domain_.ports()) {
      const Device& device = *chosen.interface.device;
      const channel::Rail* rail = rails_[context]->find(answer.port_count);
      answer.ports[answer.port_count++] = {.device = stat_wire::name_of(device.name),
                                           .number = device.port,
                                           .is_up = device.condition() == IBV_EVENT_PORT_ACTIVE,
                                           .gigabits = device.gigabits(),
                                           .links = rail != nullptr ? rail->link_count() : 0,
                                           .bytes_in = rail != nullptr ? rail->bytes(true) : 0,
                                           .bytes_out = rail != nullptr ? rail->bytes(false) : 0};
    }
  }

 private:
  CmService& cm() const noexcept { return domain_.fabric().cm(); }
  bool uses_shared_memory() const noexcept { return shared_port_ && permits_shared_memory_; }

  void stop_calling_clients() noexcept {
    ticker_.reset();
    const std::lock_guard guard(cm().mutex());
    for (const Client* client : clients_) cm().stat().remove(*client);
  }

  Domain& domain_;
  bool serves_rma_;  // a device tells nobody of a peer's write, so only the CPU can count one
  bool permits_shared_memory_ = true;
  channel::Listeners listeners_;
  std::optional<shm::Port> shared_port_;
  std::vector<channel::Listeners::Acceptor*> acceptors_;
  std::vector<shm::Port::Acceptor*> shared_acceptors_;
  std::vector<const channel::Rails*> rails_;  // by context
  std::vector<Client*> clients_;
  std::optional<Ticker> ticker_;
};

}  // namespace

std::unique_ptr<rdm::Transport> open_rdm_transport(DomainBase& domain, const fi_info& info) {
  return std::make_unique<Transport>(static_cast<Domain&>(domain), info);
}

}  // namespace weft::verbs
