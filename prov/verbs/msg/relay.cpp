#include "prov/verbs/msg/relay.hpp"

#include <poll.h>
#include <rdma/fi_cm.h>

#include "prov/rdm/endpoint.hpp"
#include "util/thread.hpp"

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

// The port is in bits 32 to 47 of a key. These are the bits above.
constexpr uint64_t kOfDeviceMemory = rdm::kFirstServedKey >> 48;
constexpr uint64_t kForCqData = (rdm::kFirstUnlistedKey >> 48) - 1;

}  // namespace

Relay::Job::Job(const Transfer& transfer, const Access& access)
    : data(access.size),
      takes_receive((transfer.flags & FI_REMOTE_CQ_DATA) != 0 &&
                    access.remote.items[0].key >> 48 != kForCqData) {
  if ((transfer.flags & (FI_ATOMIC | FI_READ)) != FI_READ)
    gather(data.data(), slice(transfer.iovs, 0, access.size).all());
  gather(reinterpret_cast<std::byte*>(&compare),
         slice(access.compare.all(), 0, sizeof compare).all());
}

struct Relay::Region final : Attachment {
  Owned<fid_mr> mr;
};

struct Relay::Listing final : Attachment {
  Listing(Regions& in, uint64_t as) noexcept : regions(in), key(as) {}
  ~Listing() override { regions.remove(key); }

  Regions& regions;
  uint64_t key;
};

// FI_RMA_EVENT has every access served by the CPU.
Relay::Relay(fid_fabric& fabric, Info offer, DomainEngine& engine, Notices& notices)
    : fabric_(fabric), engine_(engine), notices_(notices), info_(std::move(offer)) {
  if (!info_)
    Log().fail(Status::kNotSupported, "this needs RDM endpoints, which the device cannot have");
  info_->caps &= ~(FI_SOURCE | FI_SOURCE_ERR | FI_AV_USER_ID | FI_NAMED_RX_CTX | FI_COLLECTIVE);
  info_->tx_attr->caps &= info_->caps;
  info_->rx_attr->caps &= info_->caps;
  info_->tx_attr->op_flags = info_->rx_attr->op_flags = 0;
  info_->tx_attr->size = info_->rx_attr->size = 0;
  info_->domain_attr->mr_mode |= FI_MR_HMEM;
  fi_av_attr av_attr{};
  fi_cq_attr cq_attr{.format = FI_CQ_FORMAT_DATA, .wait_obj = FI_WAIT_FD};
  open_into(domain_, [&](auto made) { return fi_domain(&fabric, &*info_, made, this); });
  open_into(av_, [&](auto made) { return fi_av_open(domain_.get(), &av_attr, made, this); });
  open_into(cq_, [&](auto made) { return fi_cq_open(domain_.get(), &cq_attr, made, this); });
  open_into(endpoint_, [&](auto made) { return fi_endpoint(domain_.get(), &*info_, made, this); });
  require_success(fi_ep_bind(endpoint_.get(), &av_->fid, 0));
  require_success(fi_ep_bind(endpoint_.get(), &cq_->fid, FI_TRANSMIT | FI_RECV));
  require_success(fi_enable(endpoint_.get()));
  Address name;
  size_t size = sizeof name;
  require_success(fi_getname(&endpoint_->fid, name.data(), &size));
  port_ = name.port();
  thread_ = std::make_unique<std::thread>(start_service_thread("weft-relay", [this] { run(); }));
}

// In a forked child there is no thread to join.
Relay::~Relay() {
  if (owner_ != getpid()) {
    static_cast<void>(thread_.release());
    return;
  }
  stopping_ = true;
  wake_.raise();
  thread_->join();
}

bool Relay::takes(const Transfer& transfer, const Access& access) noexcept {
  if (access.size == 0 && (transfer.flags & FI_REMOTE_CQ_DATA) == 0) return false;
  if (access.size == 0 && (transfer.flags & FI_ATOMIC) != 0) return false;
  const uint64_t kind = access.remote.items[0].key >> 48;
  return kind == kOfDeviceMemory ||
         (kind == kForCqData && (transfer.flags & FI_REMOTE_CQ_DATA) != 0);
}

std::unique_ptr<Attachment> Relay::expose(const fi_mr_attr& attr, uint64_t flags, uint64_t& key) {
  auto region = std::make_unique<Region>();
  open_into(region->mr,
            [&](auto made) { return fi_mr_regattr(domain_.get(), &attr, flags, made); });
  key = region->mr->key + (uint64_t{port_} << 32);
  return region;
}

std::unique_ptr<Attachment> Relay::expose_for_cq_data(const iovec& memory, uint64_t& key) {
  auto listing = std::make_unique<Listing>(static_cast<DomainBase&>(*domain_).regions(), key);
  listing->regions.add(
      key, {static_cast<std::byte*>(memory.iov_base), reinterpret_cast<uintptr_t>(memory.iov_base),
            memory.iov_len, FI_REMOTE_WRITE});
  key |= kForCqData << 48 | uint64_t{port_} << 32;
  return listing;
}

fi_addr_t Relay::index_of(const Address& relay) {
  if (const auto known = peers_.find(relay); known != peers_.end()) return known->second;
  fi_addr_t index = FI_ADDR_NOTAVAIL;
  if (fi_av_insert(av_.get(), relay.data(), 1, &index, 0, nullptr) != 1)
    Log().fail(Status::kNoAccess, "a key is not one of the peer's");
  return peers_[relay] = index;
}

auto Relay::start(const Transfer& transfer, const Access& access, const Address& peer,
                  uint32_t peers_qp) -> std::shared_ptr<Job> {
  const auto job = std::make_shared<Job>(transfer, access);
  const iovec data{job->data.data(), access.size};
  Access copy{
      .size = access.size, .remote = access.remote, .datatype = access.datatype, .op = access.op};
  uint64_t& key = copy.remote.items[0].key;
  const auto port = static_cast<uint16_t>(key >> 32);
  key = (key >> 48 == kOfDeviceMemory ? rdm::kFirstServedKey : 0) | static_cast<uint32_t>(key);
  if (access.compare.count != 0) copy.compare.push({&job->compare, access.size});
  if (access.result.count != 0) copy.result.push(data);

  const std::lock_guard guard(mutex_);
  const uint64_t kind = FI_RMA | FI_ATOMIC | FI_READ | FI_WRITE | FI_REMOTE_CQ_DATA;
  const Transfer relayed{.iovs = {&data, transfer.iovs.empty() ? 0U : 1U},
                         .address = index_of(peer.with_port(port)),
                         .user = job.get(),
                         .flags = (transfer.flags & kind) | FI_COMPLETION,
                         .data = uint64_t{peers_qp} << 32 | static_cast<uint32_t>(transfer.data)};
  auto& endpoint = *object_cast<rdm::Endpoint>(&endpoint_->fid);
  jobs_.emplace(job.get(), job);
  Status status = Status::kOk;
  const Status thrown = attempt([&] {
    status = endpoint.progress().with_lock(
        [&](Held& held) { return endpoint.access(held, relayed, copy); });
  });
  if (status == Status::kOk && thrown == Status::kOk) return wake_.raise(), job;
  jobs_.erase(job.get());
  throw Error{thrown != Status::kOk ? thrown : status};
}

void Relay::collect() noexcept {
  const std::lock_guard guard(mutex_);
  for (;;) {
    fi_cq_data_entry entry{};
    fi_cq_err_entry error{};
    const ssize_t count = fi_cq_read(cq_.get(), &entry, 1);
    if (count != 1 && (count != -FI_EAVAIL || fi_cq_readerr(cq_.get(), &error, 0) != 1)) return;
    if ((entry.flags & FI_REMOTE_WRITE) != 0) {
      const Notices::Notice notice{static_cast<uint32_t>(entry.data), entry.len};
      static_cast<void>(
          attempt([&] { notices_.add(static_cast<uint32_t>(entry.data >> 32), notice); }));
    } else if (const auto ended = jobs_.extract(count == 1 ? entry.op_context : error.op_context)) {
      ended.mapped()->status.store(count == 1 ? Status::kOk : from_errno(error.err));
    }
    engine_.schedule_flush();
    engine_.wake();
  }
}

void Relay::run() noexcept {
  std::array sources{pollfd{wake_.fd(), POLLIN}, pollfd{-1, POLLIN}};
  fid* queue = &cq_->fid;
  fi_control(queue, FI_GETWAIT, &sources[1].fd);
  while (!stopping_) {
    if (fi_trywait(&fabric_, &queue, 1) == 0) poll(sources.data(), sources.size(), -1);
    if (std::exchange(sources[0].revents, 0) != 0) wake_.clear();
    collect();
  }
}

}  // namespace weft::verbs::msg
