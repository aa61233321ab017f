#include "prov/verbs/channel/transport.hpp"

#include "core/hints.hpp"
#include "prov/verbs/channel/channel.hpp"
#include "prov/verbs/ticker.hpp"

namespace weft::verbs::channel {
namespace {

class Transport final : public rdm::Transport {
 public:
  Transport(Domain& domain, const fi_info& info)
      : domain_(domain),
        serves_rma_(domain.serves_rma() || (info.caps & FI_RMA_EVENT) != 0),
        port_(domain, *dscp_of(info.tx_attr->tclass)) {
    port_.bind(source_of(info).value_or(domain.interface().address));
  }

  rdm::Options options() const noexcept override {
    const Settings& settings = domain_.settings();
    return {.linger = std::chrono::seconds(settings.linger),
            .unexpected_megabytes = settings.unexpected_megabytes,
            .most_associations = settings.connections,
            .serves_atomics = !domain_.has_device_atomics(),
            .counts_writes = domain_.serves_rma()};
  }

  rdm::Channels open_channels(ProgressSource& engine) override {
    auto channel = std::make_unique<Channel>(domain_, port_, engine,
                                             static_cast<uint16_t>(acceptors_.size()), serves_rma_);
    acceptors_.push_back(&channel->connector());
    rdm::Channels channels;
    channels.push_back(std::move(channel));
    return channels;
  }

  const Address& name() const noexcept override { return port_.name(); }
  bool permits_shared_memory() const noexcept override { return port_.permits_shared_memory; }
  void bind(const Address& address) override { port_.bind(address); }

  Status permit_shared_memory(bool permitted) override {
    if (!permitted && domain_.interface().device->host_only)
      return Log().refuse(Status::kNotSupported, "%s has no path but shared memory", kSoftName);
    port_.permits_shared_memory = permitted;
    return Status::kOk;
  }

  void start(std::vector<Client*> clients) override {
    stop_calling_clients();
    clients_ = std::move(clients);
    ticker_.emplace(cm(), domain_.settings().tick(), [this] {
      for (Client* client : clients_) client->tick();
    });
    port_.listen(acceptors_);
    const std::lock_guard guard(cm().mutex());
    for (Client* client : clients_) cm().stat().add(*client);
  }

  void stop() noexcept override {
    port_.close();
    stop_calling_clients();
  }

  std::string devices() const override {
    std::string names;
    for (const ProtectionDomain& rail : domain_.rails())
      names += (names.empty() ? "" : "+") + rail.device.name;
    return names;
  }

  void add_statistics(fi_weft_counters& counters) const noexcept override {
    domain_.rails()[0].cache().add_statistics(counters);
  }

 private:
  CmService& cm() const noexcept { return domain_.fabric().cm(); }

  void stop_calling_clients() noexcept {
    ticker_.reset();
    const std::lock_guard guard(cm().mutex());
    for (const Client* client : clients_) cm().stat().remove(*client);
  }

  Domain& domain_;
  bool serves_rma_;  // a device tells nobody of a peer's write, so only the CPU can count one
  Port port_;
  std::vector<Port::Acceptor*> acceptors_;
  std::vector<Client*> clients_;
  std::optional<Ticker> ticker_;
};

}  // namespace

std::unique_ptr<rdm::Transport> open_transport(DomainBase& domain, const fi_info& info) {
  return std::make_unique<Transport>(static_cast<Domain&>(domain), info);
}

}  // namespace weft::verbs::channel
