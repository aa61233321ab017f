#include "prov/verbs/msg/relay.hpp"

#include <rdma/fi_cm.h>

#include "prov/rdm/endpoint.hpp"

namespace weft::verbs::msg {
namespace {

// The callee has logged the cause.
void require_success(int result) {
  if (result < 0) throw Error{from_errno(-result)};
}

template <class T, class Closer>
void open_into(std::unique_ptr<T, Closer>& owner, auto call) {
  T* object = nullptr;
  require_success(call(&object));
  owner.reset(object);
}

rdm::Endpoint& as_rdm(fid_ep& endpoint) noexcept {
  return *object_cast<rdm::Endpoint>(&endpoint.fid);
}

}  // namespace

// A follow-up is a write of no bytes.
Relay::Job::Job(const Transfer& call, const Access& target) {
  constexpr uint64_t kKind = FI_RMA | FI_ATOMIC | FI_READ | FI_WRITE | FI_REMOTE_CQ_DATA;
  const RelayGate::Notice notice{static_cast<uint32_t>(call.data),
                                 static_cast<uint32_t>(target.size)};
  transfer = {.user = this, .flags = (call.flags & kKind) | FI_COMPLETION, .data = notice.word()};
  if (!carries(call, target)) return;
  data.resize(target.size);
  buffer = {data.data(), data.size()};
  transfer.iovs = {&buffer, call.iovs.empty() ? 0U : 1U};
  access = {
      .size = target.size, .remote = target.remote, .datatype = target.datatype, .op = target.op};
  if ((call.flags & (FI_ATOMIC | FI_READ)) != FI_READ)
    gather(data.data(), slice(call.iovs, 0, target.size).all());
  gather(reinterpret_cast<std::byte*>(&compare),
         slice(target.compare.all(), 0, sizeof compare).all());
  if (target.compare.count != 0) access.compare.push({&compare, target.size});
  if (target.result.count != 0) access.result.push(buffer);
}

struct Relay::Listing final : Attachment {
  explicit Listing(Regions& in) noexcept : regions(in) {}
  ~Listing() override { regions.remove(key); }

  Regions& regions;
  uint64_t key = 0;
};

// FI_RMA_EVENT has every access served by the CPU.
Relay::Relay(fid_fabric& fabric, Info offer, DomainEngine& engine, RelayGate& gate,
             hmem::Memory* devices)
    : engine_(engine), info_(std::move(offer)) {
  if (!info_)
    Log().fail(Status::kNotSupported, "this needs RDM endpoints, which the device cannot have");
  info_->caps &= ~(FI_SOURCE | FI_SOURCE_ERR | FI_AV_USER_ID | FI_NAMED_RX_CTX | FI_COLLECTIVE);
  info_->tx_attr->caps &= info_->caps;
  info_->rx_attr->caps &= info_->caps;
  info_->tx_attr->op_flags = info_->rx_attr->op_flags = 0;
  fi_av_attr av_attr{};
  fi_cq_attr cq_attr{.format = FI_CQ_FORMAT_CONTEXT, .wait_obj = FI_WAIT_FD};
  open_into(domain_, [&](auto made) { return fi_domain(&fabric, &*info_, made, this); });
  open_into(av_, [&](auto made) { return fi_av_open(domain_.get(), &av_attr, made, this); });
  open_into(cq_, [&](auto made) { return fi_cq_open(domain_.get(), &cq_attr, made, this); });
  open_into(endpoint_, [&](auto made) { return fi_endpoint(domain_.get(), &*info_, made, this); });
  require_success(fi_ep_bind(endpoint_.get(), &av_->fid, 0));
  require_success(fi_ep_bind(endpoint_.get(), &cq_->fid, FI_TRANSMIT | FI_RECV));
  as_rdm(*endpoint_).serve_behind(gate, devices);
  require_success(fi_enable(endpoint_.get()));
  Address name;
  size_t size = sizeof name;
  require_success(fi_getname(&endpoint_->fid, name.data(), &size));
  port_ = name.port();
  int readable = -1;
  require_success(fi_control(&cq_->fid, FI_GETWAIT, &readable));
  loop_.emplace("weft-relay", [this, &fabric, readable](ServiceLoop& loop) {
    fid* queue = &cq_->fid;
    if (fi_trywait(&fabric, &queue, 1) == 0) loop.sleep(readable, -1);
    collect();
  });
}

std::unique_ptr<Attachment> Relay::expose(const Regions::Region& region, RegionKey& key) {
  Regions& regions = static_cast<DomainBase&>(*domain_).regions();
  auto listing = std::make_unique<Listing>(regions);
  do {
    if (key.has(RegionKey::kBeyondNic)) key.number = ++last_number_;
    if (regions.add(key.word(), region)) return listing->key = key.word(), std::move(listing);
  } while (key.has(RegionKey::kBeyondNic));
  Log().fail(Status::kNoKey, "key %#" PRIx64 " is in use", key.word());
}

fi_addr_t Relay::index_of(const Address& relay) {
  if (const auto known = peers_.find(relay); known != peers_.end()) return known->second;
  fi_addr_t index = FI_ADDR_NOTAVAIL;
  if (fi_av_insert(av_.get(), relay.data(), 1, &index, 0, nullptr) != 1)
    Log().fail(Status::kNoAccess, "a key is not one of the peer's");
  return peers_[relay] = index;
}

auto Relay::prepare(const Transfer& transfer, const Access& access, const Address& peer,
                    const RelayGate::Pass& pass) -> std::shared_ptr<Job> {
  auto job = std::make_shared<Job>(transfer, access);
  job->transfer.tag = pass.name_at_peer();
  const std::lock_guard guard(mutex_);
  job->transfer.address =
      index_of(peer.with_port(RegionKey::of(access.remote.items[0].key).relay_port));
  return job;
}

void Relay::start(const std::shared_ptr<Job>& job) {
  const std::lock_guard guard(mutex_);
  rdm::Endpoint& endpoint = as_rdm(*endpoint_);
  jobs_.emplace(job.get(), job);
  Status status = Status::kOk;
  const Status thrown = attempt([&] {
    status = endpoint.progress().with_lock(
        [&](Held& held) { return endpoint.access(held, job->transfer, job->access); });
  });
  if (status == Status::kOk && thrown == Status::kOk) return loop_->wake();
  jobs_.erase(job.get());
  throw Error{thrown != Status::kOk ? thrown : status};
}

void Relay::collect() noexcept {
  const std::lock_guard guard(mutex_);
  for (;;) {
    fi_cq_err_entry entry{};
    const ssize_t count = fi_cq_read(cq_.get(), &entry, 1);
    if (count != 1 && (count != -FI_EAVAIL || fi_cq_readerr(cq_.get(), &entry, 0) != 1)) return;
    if (const auto ended = jobs_.extract(entry.op_context))
      ended.mapped()->status.store(count == 1 ? Status::kOk : from_errno(entry.err));
    engine_.schedule_flush();
    engine_.wake();
  }
}

}  // namespace weft::verbs::msg
