#pragma once

#include <rdma/fabric.h>

#include <atomic>
#include <memory>
#include <mutex>
#include <set>
#include <vector>
#include <weft/fid.hpp>

#include "errors.hpp"
#include "gil.hpp"

namespace weft::python {

// Children are closed before their parents, so only that of an endpoint has a reason to fail.
inline void ignore_status(ssize_t /*status*/, const char* /*call*/) {}

template <class T>
using Fid = UniqueFid<T, ignore_status>;
template <class T>
inline constexpr OpenFid<Fid<T>, check> open_fid;

// The libfabric side of a Python object. Resources form trees, which the GIL guards. Teardown works
// on these alone, so it does not matter what state the collector has left the Python objects in.
class Resource : public std::enable_shared_from_this<Resource> {
 public:
  explicit Resource(const char* noun) noexcept : noun_(noun) {}
  Resource(const Resource&) = delete;
  Resource& operator=(const Resource&) = delete;
  virtual ~Resource() = default;

  bool closed() const noexcept { return closed_ || inherited(); }
  void require_open() const {
    if (closed()) fail_as_closed(noun_);
  }

  // Shows the collector the buffers that release_buffers() would let go.
  virtual int traverse(visitproc /*visit*/, void* /*arg*/) const { return 0; }

  // A root has a null parent. close_tree() must follow before `child` is dropped.
  friend void adopt(Resource* parent, Resource& child);
  // Closes the descendants of `top`, and then `top`. If another thread is at it, waits for that.
  // Returns false if an endpoint among them could not deliver its sends.
  friend bool close_tree(Resource& top) noexcept;
  // Has what is still open closed after the interpreter, and disowned by a forked child.
  friend void watch_process();

 protected:
  bool delivered_ = true;  // for an endpoint to clear, at the latest in close_fids()

 private:
  using Resources = std::vector<std::shared_ptr<Resource>>;

  // Runs once, without the GIL, when closed() is true and the children's fids are closed.
  virtual void close_fids() noexcept = 0;
  // Runs after that, with the GIL, and perhaps more than once.
  virtual void release_buffers() noexcept {}

  bool inherited() const noexcept { return birth_ != forks_; }
  std::set<Resource*>& siblings() noexcept;
  static void condemn(Resource& top, Resources& children_first);
  static void close_all_fids(const Resources& resources) noexcept;

  static inline unsigned forks_ = 0;  // between the first process and this one

  const char* noun_;
  const unsigned birth_ = forks_;
  std::atomic<bool> closed_{false};
  std::once_flag fids_closed_;
  std::shared_ptr<Resource> parent_;
  std::set<Resource*> children_;
};

void watch_process();

// What a Python object holds: its resource, and the Python object of the parent.
template <class T>
class Owner {
 public:
  explicit Owner(std::shared_ptr<T> resource, py::object parent = {}, Resource* above = nullptr)
      : parent_(std::move(parent)), resource_(std::move(resource)) {
    adopt(above, *resource_);
  }
  Owner(const Owner&) = delete;
  Owner& operator=(const Owner&) = delete;
  ~Owner() { finalize(); }

  const std::shared_ptr<T>& shared() const noexcept { return resource_; }
  T& open() const {
    resource_->require_open();
    return *resource_;
  }

  void require_open() const { resource_->require_open(); }
  bool closed() const noexcept { return resource_->closed(); }
  void close() {
    if (!close_tree(*resource_))
      throw Failure(FI_ETIMEDOUT,
                    "close: finished sends have not reached a peer that may be alive");
  }
  void finalize() noexcept { close_tree(*resource_); }

  int traverse(visitproc visit, void* arg) const {
    Py_VISIT(parent_.ptr());
    return resource_->traverse(visit, arg);
  }

 private:
  py::object parent_;
  std::shared_ptr<T> resource_;
};

}  // namespace weft::python
