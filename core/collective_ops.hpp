#pragma once

#include "core/collective.hpp"
#include "core/transfer_ops.hpp"

// Reduces every collective call to one. An endpoint T provides:
//
//   Status start_collective(Held&, const CollectiveCall&);      const OpFlags& tx_flags();
namespace weft {

template <class T>
struct CollectiveForms {
  static Status barrier(T& self, Held& held, fi_addr_t group, void* user) {
    return barrier_with_flags(self, held, group, self.tx_flags().defaults & FI_COMPLETION, user);
  }
  static Status barrier_with_flags(T& self, Held& held, fi_addr_t group, uint64_t flags,
                                   void* user) {
    return self.start_collective(held, {FI_BARRIER, group, user, flags});
  }
  static Status broadcast(T& self, Held& held, void* buffer, size_t count, void* /*descriptor*/,
                          fi_addr_t group, fi_addr_t root, fi_datatype datatype, uint64_t flags,
                          void* user) {
    return self.start_collective(
        held, {FI_BROADCAST, group, user, flags, buffer, buffer, count, datatype, FI_NOOP, root});
  }
  template <fi_collective_op Kind>
  static Status move(T& self, Held& held, const void* buffer, size_t count, void* /*descriptor*/,
                     void* result, void* /*result_descriptor*/, fi_addr_t group,
                     fi_datatype datatype, uint64_t flags, void* user) {
    return self.start_collective(held, {Kind, group, user, flags, buffer, result, count, datatype});
  }
  template <fi_collective_op Kind>
  static Status move_with_root(T& self, Held& held, const void* buffer, size_t count,
                               void* /*descriptor*/, void* result, void* /*result_descriptor*/,
                               fi_addr_t group, fi_addr_t root, fi_datatype datatype,
                               uint64_t flags, void* user) {
    return self.start_collective(
        held, {Kind, group, user, flags, buffer, result, count, datatype, FI_NOOP, root});
  }
  template <fi_collective_op Kind>
  static Status reduce(T& self, Held& held, const void* buffer, size_t count, void* /*descriptor*/,
                       void* result, void* /*result_descriptor*/, fi_addr_t group,
                       fi_datatype datatype, fi_op reduction, uint64_t flags, void* user) {
    return self.start_collective(
        held, {Kind, group, user, flags, buffer, result, count, datatype, reduction});
  }
  static Status reduce_to_root(T& self, Held& held, const void* buffer, size_t count,
                               void* /*descriptor*/, void* result, void* /*result_descriptor*/,
                               fi_addr_t group, fi_addr_t root, fi_datatype datatype,
                               fi_op reduction, uint64_t flags, void* user) {
    return self.start_collective(
        held, {FI_REDUCE, group, user, flags, buffer, result, count, datatype, reduction, root});
  }
};

template <class T>
inline constinit fi_ops_collective collective_ops = [] {
  using Forms = CollectiveForms<T>;
  auto ops = unsupported_ops<fi_ops_collective>();
  ops.barrier = op<&Forms::barrier>;
  ops.barrier2 = op<&Forms::barrier_with_flags>;
  ops.broadcast = op<&Forms::broadcast>;
  ops.alltoall = op<&Forms::template move<FI_ALLTOALL>>;
  ops.allgather = op<&Forms::template move<FI_ALLGATHER>>;
  ops.scatter = op<&Forms::template move_with_root<FI_SCATTER>>;
  ops.gather = op<&Forms::template move_with_root<FI_GATHER>>;
  ops.allreduce = op<&Forms::template reduce<FI_ALLREDUCE>>;
  ops.reduce_scatter = op<&Forms::template reduce<FI_REDUCE_SCATTER>>;
  ops.reduce = op<&Forms::reduce_to_root>;
  return ops;
}();

}  // namespace weft
