#include "tests/conformance/cm_link.hpp"

#include <arpa/inet.h>

#include <cstdlib>

namespace weft::conformance {

CmLink::CmLink(const ibv_qp& caller, const ibv_qp& answerer)
    : events_(rdma_create_event_channel(), rdma_destroy_event_channel) {
  const char* host = std::getenv("WEFT_TEST_ADDRESS");
  sockaddr_in address{.sin_family = AF_INET};
  REQUIRE(host != nullptr);
  REQUIRE(inet_pton(AF_INET, host, &address.sin_addr) == 1);
  REQUIRE(rdma_bind_addr(listener_.get(), reinterpret_cast<sockaddr*>(&address)) == 0);
  REQUIRE(rdma_listen(listener_.get(), 1) == 0);
  REQUIRE(rdma_resolve_addr(caller_.get(), nullptr, rdma_get_local_addr(listener_.get()), 5000) ==
          0);
  await(RDMA_CM_EVENT_ADDR_RESOLVED);
  REQUIRE(rdma_resolve_route(caller_.get(), 5000) == 0);
  await(RDMA_CM_EVENT_ROUTE_RESOLVED);
  rdma_conn_param terms{.responder_resources = 4, .initiator_depth = 4, .qp_num = caller.qp_num};
  REQUIRE(rdma_connect(caller_.get(), &terms) == 0);
  answerer_.reset(await(RDMA_CM_EVENT_CONNECT_REQUEST));
  terms.qp_num = answerer.qp_num;
  REQUIRE(rdma_accept(answerer_.get(), &terms) == 0);
  await(RDMA_CM_EVENT_ESTABLISHED);
  await(RDMA_CM_EVENT_ESTABLISHED);
}

Owned<rdma_cm_id> CmLink::create_id() const {
  rdma_cm_id* id = nullptr;
  REQUIRE(events_ != nullptr);
  rdma_create_id(events_.get(), &id, nullptr, RDMA_PS_TCP);
  return own(id, rdma_destroy_id);
}

rdma_cm_id* CmLink::await(rdma_cm_event_type type) const {
  rdma_cm_event* event = nullptr;
  REQUIRE(eventually([this] { return readable(events_->fd); }));
  REQUIRE(rdma_get_cm_event(events_.get(), &event) == 0);
  const rdma_cm_event copy = *event;
  rdma_ack_cm_event(event);
  REQUIRE(copy.event == type);
  return copy.id;
}

}  // namespace weft::conformance
