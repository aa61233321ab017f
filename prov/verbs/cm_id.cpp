#include "prov/verbs/cm_id.hpp"

#include <bit>

#include "core/log.hpp"

namespace weft::verbs {
namespace {

// The kernel can overlook ARP's reply until the lookup times out. ARP goes on after that, so a
// caller that asks again loses nothing.
constexpr int kAddressMilliseconds = 200;
constexpr int kRouteMilliseconds = 10000;
constexpr uint8_t kEndless = 7;
constexpr uint8_t kRetries = 6;    // Soft-RoCE takes 7 as endless here too
constexpr uint8_t kRnrDelay = 12;  // the code for 0.64 ms; rdma_cm's default is 655 ms

void check(int result, const char* what) {
  if (result != 0) throw_errno(errno, what);
}

ScratchOffer scratch_in(const CmEvent& event) noexcept {
  ScratchOffer offer;
  if (event.data.size() >= CmId::kMaxData + sizeof offer)
    std::memcpy(&offer, &event.data[CmId::kMaxData], sizeof offer);
  return offer;
}

}  // namespace

CmId::CmId(CmService& service, const Api& api, CmHandler& handler, uint8_t dscp,
           rdma_port_space space)
    : api_(&api) {
  rdma_cm_id* id = nullptr;
  check(api.create_id(service.channel(api), &id, &handler, space), "rdma_create_id");
  id_ = {id, {api.destroy_id}};
  if (dscp == 0) return;
  auto type_of_service = static_cast<uint8_t>(dscp << 2);
  check(api.set_option(id, RDMA_OPTION_ID, RDMA_OPTION_ID_TOS, &type_of_service, 1),
        "rdma_set_option");
}

CmId::CmId(const CmEvent& request) noexcept
    : api_(&request.api),
      id_(request.id, {request.api.destroy_id}),
      responder_resources_(request.responder_resources),
      initiator_depth_(request.initiator_depth),
      requesters_qp_(request.qp_number),
      requesters_(scratch_in(request)) {}

CmId& CmId::operator=(CmId&& other) noexcept {
  destroy_qp();
  api_ = other.api_;
  id_ = std::move(other.id_);
  responder_resources_ = other.responder_resources_;
  initiator_depth_ = other.initiator_depth_;
  requesters_qp_ = other.requesters_qp_;
  requesters_ = other.requesters_;
  iwarp_ = std::move(other.iwarp_);
  return *this;
}

Address CmId::local() const noexcept {
  return Address::parse(rdma_get_local_addr(id_.get())).value_or(Address());
}

Address CmId::peer() const noexcept {
  return Address::parse(rdma_get_peer_addr(id_.get())).value_or(Address());
}

uint32_t CmId::serial() const noexcept {
  if (iwarp_) return (requesters_.exists() ? requesters_ : iwarp_->scratch.ours).greeting;
  return requesters_qp_ != 0 ? requesters_qp_ : id_->qp->qp_num;
}

bool CmId::try_bind(const Address& address) {
  if (api_->bind_addr(id_.get(), address.data()) == 0) return true;
  const Status status = from_errno(errno);
  if (status == Status::kAddressInUse) return false;
  Log().fail(status, "cannot bind %s: %s", address.text().c_str(), describe(status));
}

void CmId::bind(const Address& address) {
  if (!try_bind(address)) Log().fail(Status::kAddressInUse, "%s is in use", address.text().c_str());
}

bool CmId::try_bind_tcp_port(const Device& device, const Address& address) {
  constexpr int kAttempts = 16;
  for (int i = 0; device.iwarp && !device.host_only && address.port() == 0 && i < kAttempts; ++i) {
    const Fd probe(socket(address.family(), SOCK_STREAM | SOCK_CLOEXEC, 0), "socket");
    Address free = address;
    socklen_t size = free.size();
    if (::bind(probe.get(), free.data(), size) != 0) break;
    if (getsockname(probe.get(), free.data(), &size) == 0 && try_bind(free)) return true;
  }
  return false;
}

void CmId::listen(int backlog) { check(api_->listen(id_.get(), backlog), "rdma_listen"); }

void CmId::resolve_address(const Address& source, const Address& destination) {
  check(api_->resolve_addr(id_.get(), source.data(), destination.data(), kAddressMilliseconds),
        "rdma_resolve_addr");
}

void CmId::resolve_route() {
  check(api_->resolve_route(id_.get(), kRouteMilliseconds), "rdma_resolve_route");
}

ibv_qp* CmId::create_qp(const Device& device, ibv_pd* pd, ibv_qp_init_attr attr) {
  if (context() != device.context) {
    Log().fail(Status::kAddressNotAvailable, "%s is not an address of the domain's device, %s",
               local().host_text().c_str(), device.name.c_str());
  }
  attr.qp_type = id_->qp_type;
  attr.cap.max_inline_data = device.max_inline;
  check(api_->create_id_qp(id_.get(), pd, &attr), "rdma_create_qp");
  return id_->qp;
}

void CmId::destroy_qp() noexcept {
  if (iwarp_) iwarp_->connecting.reset();
  if (id_ && id_->qp != nullptr) api_->destroy_id_qp(id_.get());
}

// Some devices refuse, and then only a receiver that has run out of buffers is slower.
// iWARP has no such delay, and Soft-iWARP overlooks what arrives during the call.
void CmId::shorten_rnr_delay() noexcept {
  if (context()->device->transport_type == IBV_TRANSPORT_IWARP) return;
  ibv_qp_attr attr{.min_rnr_timer = kRnrDelay};
  api_->modify_qp(id_->qp, &attr, IBV_QP_MIN_RNR_TIMER);
}

// An attempt lasts 4.096 us times a power of two. Longer ones would only delay the resending of a
// lost packet. iWARP, and kernels before 5.1, refuse and keep their own.
void CmId::limit_retries(std::chrono::milliseconds time) noexcept {
  constexpr uint64_t kLongest = 18;
  const uint64_t units = std::chrono::nanoseconds(time).count() / (kRetries + 1) / 4096;
  auto exponent = static_cast<uint8_t>(std::min<uint64_t>(std::bit_width(units) - 1, kLongest));
  api_->set_option(id_.get(), RDMA_OPTION_ID, RDMA_OPTION_ID_ACK_TIMEOUT, &exponent, 1);
}

void CmId::offer_scratch(ScratchPage* page) {
  if (page == nullptr) return;
  iwarp_ = std::make_unique<Iwarp>();
  iwarp_->scratch = {page->first_byte(), page->offer(), requesters_};
}

void CmId::learn_scratch(const CmEvent& event) noexcept {
  if (iwarp_) iwarp_->scratch.theirs = scratch_in(event);
}

bool CmId::is_echo(const CmEvent& event) noexcept { return scratch_in(event).exists(); }

rdma_conn_param CmId::parameters(const Device& device, Bytes data,
                                 PrivateData& room) const noexcept {
  if (iwarp_) {
    copy_bytes(room.data(), data.data(), data.size());
    std::memcpy(&room[kMaxData], &iwarp_->scratch.ours, sizeof(ScratchOffer));
    data = Bytes(room).first(std::max(data.size(), kAfterGap));
  }
  const auto at_most = [](uint8_t wanted, int limit) {
    return static_cast<uint8_t>(std::min<int>(wanted, limit));
  };
  return {.private_data = data.data(),
          .private_data_len = static_cast<uint8_t>(data.size()),
          .responder_resources = at_most(responder_resources_, device.limits.max_qp_rd_atom),
          .initiator_depth = at_most(initiator_depth_, device.limits.max_qp_init_rd_atom),
          .flow_control = 1,
          .retry_count = kRetries,
          .rnr_retry_count = kEndless};
}

void CmId::connect(CmService& service, const Device& device, Bytes data) {
  PrivateData room{};
  rdma_conn_param param = parameters(device, data, room);
  if (!device.is_soft_iwarp()) return check(api_->connect(id_.get(), &param), "rdma_connect");
  iwarp_->connecting = std::make_unique<BlockingConnect>(service, *api_, *id_, param);
}

bool CmId::try_accept(const Device& device, Bytes data) {
  PrivateData room{};
  rdma_conn_param param = parameters(device, data, room);
  if (iwarp_) iwarp_->scratch.greeting_due = Deadline(std::chrono::seconds(2));
  if (api_->accept(id_.get(), &param) == 0) return true;
  if (errno != EINVAL && errno != ECONNRESET) throw_errno(errno, "rdma_accept");
  return false;
}

void CmId::accept(const Device& device, Bytes data) {
  if (!try_accept(device, data)) Log().fail(Status::kConnectionAborted, "the caller has given up");
}

void CmId::answer_lookup(uint32_t qp_number) {
  rdma_conn_param param{.qp_num = qp_number};
  check(api_->accept(id_.get(), &param), "rdma_accept");
}

// It fails only if the caller has already given up.
void CmId::reject(Bytes data) noexcept {
  api_->reject(id_.get(), data.data(), static_cast<uint8_t>(data.size()));
}

void CmId::disconnect() noexcept {
  if (!id_) return;
  if (iwarp_) iwarp_->connecting.reset();
  api_->disconnect(id_.get());
  fail_qp();
}

void CmId::fail_qp() noexcept {
  ibv_qp_attr attr{.qp_state = IBV_QPS_ERR};
  if (id_->qp != nullptr) api_->modify_qp(id_->qp, &attr, IBV_QP_STATE);
}

Status refuse_remote_peer(const Address& peer) {
  return Log().refuse(Status::kHostUnreachable,
                      "cannot reach %s: no RDMA device was found for this domain, and soft0 "
                      "reaches only this host",
                      peer.text().c_str());
}

}  // namespace weft::verbs
