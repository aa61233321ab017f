// An endpoint's fids, its peers, and the buffers that it holds.

#include "endpoint.hpp"

#include <rdma/fi_cm.h>

#include <utility>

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

Endpoint::Endpoint(const Domain& domain)
    : Resource("endpoint"), fabric_(domain.fabric()), takes_gpu_memory_(domain.takes_gpu_memory()) {
  fi_av_attr av_attr{.type = FI_AV_TABLE};
  fi_cq_attr cq_attr{.format = FI_CQ_FORMAT_TAGGED, .wait_obj = FI_WAIT_FD};
  av_ = open_fid<fid_av>(
      "fi_av_open", [&](auto* out) { return fi_av_open(domain.get(), &av_attr, out, nullptr); });
  cq_ = open_fid<fid_cq>(
      "fi_cq_open", [&](auto* out) { return fi_cq_open(domain.get(), &cq_attr, out, nullptr); });
  endpoint_ = open_fid<fid_ep>("fi_endpoint", [&](auto* out) {
    return fi_endpoint(domain.get(), &domain.info(), out, nullptr);
  });
  check(fi_control(&cq_->fid, FI_GETWAIT, &wait_descriptor_), "FI_GETWAIT");
  check(fi_ep_bind(endpoint_.get(), &av_->fid, 0), "fi_ep_bind");
  check(fi_ep_bind(endpoint_.get(), &cq_->fid, FI_TRANSMIT | FI_RECV), "fi_ep_bind");
  check(fi_enable(endpoint_.get()), "fi_enable");
  address_ = name_of(*endpoint_);
  matcher_.emplace(*endpoint_, *av_);
}

// The GIL is held throughout, so closing cannot begin. A table numbers its entries from 0.
fi_addr_t Endpoint::add_peer(const std::string& address) {
  require_open();
  if (const auto known = peers_.find(address); known != peers_.end()) return known->second;
  if (address.size() != address_.size()) {
    throw py::value_error("add_peer: the address has " + std::to_string(address.size()) +
                          " bytes, and those of this domain have " +
                          std::to_string(address_.size()));
  }
  fi_addr_t peer = FI_ADDR_NOTAVAIL;
  const int inserted = fi_av_insert(av_.get(), address.data(), 1, &peer, 0, nullptr);
  check(inserted, "fi_av_insert");
  if (inserted == 0) throw py::value_error("add_peer: these bytes are not an endpoint's address");
  return peers_[address] = peer;
}

void Endpoint::post_receive(const OperationPtr& receive) {
  const bool suspicious = std::exchange(wait_ended_early_, false);
  post(receive, [&](fid_ep* /*endpoint*/) { return matcher_->start(*receive, suspicious); });
}

bool Endpoint::has_failed(const Operation& operation) {
  return with_mutex(true, [&] { return operation.error() != 0; });
}

void Endpoint::name_sender(Operation& operation) const noexcept {
  Completion& message = operation.result;
  if (message.stranger.empty() || !operation.place) return;
  if (const auto known = peers_.find(message.stranger); known != peers_.end()) {
    message.source = known->second;
  }
}

void Endpoint::take(Operation& operation) noexcept {
  name_sender(operation);
  retire(operation);
}

void Endpoint::refuse(Operation& operation, ssize_t status) {
  retire(operation);
  require_open();
  const int code = static_cast<int>(-status);
  const char* cause =
      code == FI_EAGAIN ? "too many operations are waiting for this peer" : fi_strerror(code);
  throw Failure(code, std::string(operation.name()) + ": " + cause);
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
  if (endpoint_) delivered_ = fi_close(&endpoint_.release()->fid) == 0;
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
