#pragma once

#include <rdma/fi_eq.h>

#include <deque>
#include <mutex>
#include <vector>

#include "core/info.hpp"
#include "core/object.hpp"
#include "util/fd.hpp"

namespace weft {

// An event queue. It has a mutex under every threading model, because the connection thread writes
// here and no model serializes reads. No other lock is taken under that mutex.
class Eq : public Object<fid_eq> {
 public:
  Eq(Users& fabric, const fi_eq_attr& attr, void* context);

  // The type is FI_CONNREQ, FI_CONNECTED or FI_SHUTDOWN. The reader will own `info`.
  void push_connection_event(uint32_t type, struct fid& about, Bytes data = {}, Info info = {});
  void push_error(struct fid& about, Status status, int device_error, Bytes data = {});
  void push_notice(struct fid& about, uint64_t data);
  void push_join(struct fid& group);
  // Reports the end of an asynchronous call. As fi_av(3) says, the event stays in the queue after
  // its object is closed.
  void push_outcome(uint32_t type, const fi_eq_entry& entry, Status status);
  // Drops the unread events of an object that is closing, and returns their infos.
  std::vector<Info> withdraw(const struct fid& about);
  bool empty();

  ssize_t read(uint32_t* type, void* buffer, size_t size, uint64_t flags);
  ssize_t read_blocking(uint32_t* type, void* buffer, size_t size, int timeout, uint64_t flags);
  ssize_t read_error(fi_eq_err_entry* error, uint64_t flags);
  ssize_t write(uint32_t type, const void* buffer, size_t size, uint64_t flags);
  const char* describe_error(int device_error, const void* data, char* buffer, size_t size) const;
  Status control(int command, void* argument);

 private:
  struct Event {
    uint32_t type = 0;
    struct fid* about = nullptr;  // null if the event outlasts its object
    std::vector<std::byte> data;
    Info info;
    Status status = Status::kOk;
    int device_error = 0;
    fi_eq_entry subject{};  // of an error
  };

  void push(Event event);
  void pop() noexcept;

  Use<Users> fabric_;
  fi_wait_obj wait_;
  bool writable_;
  std::mutex mutex_;
  std::deque<Event> events_;
  std::vector<std::byte> lent_error_data_;  // valid until the next error is read
  Signal ready_;                            // raised while there are events
};

}  // namespace weft
