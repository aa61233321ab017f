#pragma once

#include <infiniband/verbs.h>

// The context's asynchronous events. There are none until somebody has called open_device().
// `element` is the ibv_qp, ibv_cq or ibv_srq that an event is about.
namespace weft::softverbs {

// Any thread, any lock.
void raise_event(ibv_event_type type, void* element) noexcept;
void raise_port_event(ibv_event_type type) noexcept;

// For an object that is being destroyed and can raise no more. As in libibverbs, this waits until
// the events that were taken have been acknowledged, so the caller must hold no lock.
void forget_events(const void* element) noexcept;

}  // namespace weft::softverbs
