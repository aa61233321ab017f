// An endpoint's fids, its peers, and the buffers that it holds.

#include "endpoint.hpp"

#include <rdma/fi_cm.h>

#include <algorithm>
#include <utility>

#include "host_port.hpp"

namespace weft::python {
namespace {

std::string name_of(fid_ep& endpoint) {
  std::string name(FI_NAME_MAX, '\0');
  size_t size = name.size();
  check(fi_getname(&endpoint.fid, name.data(), &size), "fi_getname");
  name.resize(size);
  return name;
}

}  // namespace

Endpoint::Endpoint(const Domain& domain, const std::optional<std::string>& address)
    : Resource("endpoint"),
      fabric_(domain.fabric()),
      takes_gpu_memory_(domain.takes_gpu_memory()),
      adds_senders_(address),
      most_segments_(
          std::min(domain.info().tx_attr->iov_limit, domain.info().tx_attr->rma_iov_limit)) {
  const Info chosen = address ? domain.info_at(*address) : Info(nullptr, fi_freeinfo);
  fi_av_attr av_attr{.type = FI_AV_TABLE};
  fi_cq_attr cq_attr{.format = FI_CQ_FORMAT_TAGGED, .wait_obj = FI_WAIT_FD};
  av_ = open_fid<fid_av>(
      "fi_av_open", [&](auto* out) { return fi_av_open(domain.get(), &av_attr, out, nullptr); });
  cq_ = open_fid<fid_cq>(
      "fi_cq_open", [&](auto* out) { return fi_cq_open(domain.get(), &cq_attr, out, nullptr); });
  const std::string call = address ? "listen at " + host_port_of(*address) : "fi_endpoint";
  endpoint_ = open_fid<fid_ep>(call.c_str(), [&](auto* out) {
    return fi_endpoint(domain.get(), chosen ? chosen.get() : &domain.info(), out, nullptr);
  });
  check(fi_control(&cq_->fid, FI_GETWAIT, &wait_descriptor_), "FI_GETWAIT");
  check(fi_ep_bind(endpoint_.get(), &av_->fid, 0), "fi_ep_bind");
  check(fi_ep_bind(endpoint_.get(), &cq_->fid, FI_TRANSMIT | FI_RECV), "fi_ep_bind");
  check(fi_enable(endpoint_.get()), "fi_enable");
  address_ = name_of(*endpoint_);
  matcher_.emplace(*endpoint_, peers_);
}

// The GIL is held throughout, so closing cannot begin.
uint64_t Endpoint::add_peer(const std::string& address) {
  require_open();
  if (address.size() != address_.size()) {
    throw py::value_error("add_peer: the address has " + std::to_string(address.size()) +
                          " bytes, and those of this domain have " +
                          std::to_string(address_.size()));
  }
  return peers_.add(*av_, address).number;
}

// Its messages stay, as a stranger's. Those in the CQ have its number, and so are read first.
void Endpoint::remove_peer(const PeerPtr& peer) {
  peers_.begin_removal(*peer);
  Harvest found;
  with_mutex(false, [&] {
    if (closed()) return;
    check(fi_av_remove(av_.get(), &peer->index, 1, 0), "fi_av_remove");
    drain_cq(found);
    matcher_->estrange(*peer);
    matcher_->fail_receives(*peer, kPeerRemoved);
    read_cq(found);
    wake_sleepers();
  });
  for (const OperationPtr& operation : in_flight_.operations()) {
    if (operation->done && !operation->abandoned) operation->result.estrange(*peer);
  }
  peers_.end_removal(*peer);
  retire(found);
}

void Endpoint::post_receive(const OperationPtr& receive) {
  const bool suspicious = std::exchange(wait_ended_early_, false);
  post(receive, [&](fid_ep* /*endpoint*/) { return matcher_->start(*receive, suspicious); });
}

bool Endpoint::has_failed(const Operation& operation) {
  return with_mutex(true, [&] { return operation.error() != 0; });
}

// A sender that cannot be added stays a stranger, and its message is delivered all the same.
void Endpoint::name_sender(Operation& operation) noexcept try {
  Completion& message = operation.result;
  if (message.stranger.empty() || !operation.place) return;
  const Peer* sender = operation.peer ? operation.peer.get() : peers_.find(message.stranger);
  if (sender == nullptr && adds_senders_ && !closed()) sender = &peers_.add(*av_, message.stranger);
  if (sender != nullptr) message.source = sender->number;
} catch (const std::exception&) {
}

void Endpoint::take(Operation& operation) noexcept {
  name_sender(operation);
  retire(operation);
}

void Endpoint::refuse(Operation& operation, ssize_t status) {
  retire(operation);
  require_open();
  const int code = static_cast<int>(-status);
  throw Failure(code, std::string(operation.name()) + ": " + describe(code));
}

// The caller has a reference of its own to the operation.
void Endpoint::retire(Operation& operation) noexcept {
  if (!operation.place) return;
  in_flight_.remove(operation);
  operation.result.copy.reset();
  operation.buffer.release();
}

void Endpoint::retire(const Harvest& found) noexcept {
  posts_since_harvest_ = 0;
  for (const OperationPtr& operation : found.others) retire(*operation);
  if (found.any_large) in_flight_.expect_traffic();
}

// Closing the endpoint discards its operations, so nothing touches their buffers afterwards.
void Endpoint::close_fids() noexcept {
  const std::lock_guard lock(mutex_);
  wake_sleepers();
  if (endpoint_ && fi_close(&endpoint_.release()->fid) != 0) delivered_ = false;
  matcher_.reset();
  cq_.reset();
  av_.reset();
}

void Endpoint::release_buffers() noexcept {
  const std::vector<OperationPtr>& left = in_flight_.operations();
  while (!left.empty()) retire(*OperationPtr(left.back()));
}

int Endpoint::traverse(visitproc visit, void* arg) const {
  for (const OperationPtr& operation : in_flight_.operations()) {
    if (operation->belongs_to_request()) continue;
    if (const int result = operation->buffer.traverse(visit, arg)) return result;
  }
  return 0;
}

}  // namespace weft::python
