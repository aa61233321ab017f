// Ownership of libfabric's objects, for the clients in this tree. It is not installed.
#pragma once

#include <rdma/fabric.h>

#include <memory>

namespace weft {

// A client's way to report an error. It is given the status that libfabric's `call` returned.
using StatusCheck = void(ssize_t status, const char* call);

// `Check` runs in a destructor.
template <StatusCheck& Check>
struct CloseFid {
  template <class T>
  void operator()(T* object) const {
    Check(fi_close(&object->fid), "fi_close");
  }
};

template <class T, StatusCheck& CheckClose>
using UniqueFid = std::unique_ptr<T, CloseFid<CheckClose>>;

// Calls `open(T**)`, which returns libfabric's status, and owns the new object. `CheckOpen` must
// not return if the status is an error.
template <class Fid, StatusCheck& CheckOpen>
struct OpenFid {
  template <class Open>
  Fid operator()(const char* call, Open open) const {
    typename Fid::pointer object = nullptr;
    CheckOpen(open(&object), call);
    return Fid(object);
  }
};

}  // namespace weft
