// The out-of-band channel: framed messages over a stream socket. Nothing here uses libfabric.
#pragma once

#include <cstring>
#include <string>
#include <utility>

#include "fabtests/harness/check.hpp"

namespace weft::fabtests {

class Descriptor {
 public:
  explicit Descriptor(int fd = -1) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor();

  int get() const { return fd_; }
  bool readable(int wait_ms) const;  // also true at end of file

 private:
  int fd_;
};

class Channel {
 public:
  Channel() = default;
  explicit Channel(Descriptor socket) : socket_(std::move(socket)) {}

  static std::pair<Channel, Channel> local_pair();
  static Channel accept(const Descriptor& listener);
  static Channel connect(const std::string& host_and_port);  // retries until the deadline

  int fd() const { return socket_.get(); }
  bool readable() const { return socket_.readable(0); }
  void send(const std::string& message) const;
  std::string receive() const;
  std::string exchange(const std::string& message) const;

 private:
  std::string read_exactly(size_t size) const;

  Descriptor socket_;
};

Descriptor listen_on(const std::string& host_and_port);

// Plain values cross as they lie in memory, so both hosts must have the same byte order.
template <class T>
std::string to_bytes(const T& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

template <class T>
T from_bytes(const std::string& bytes) {
  T value;
  check_eq(bytes.size(), sizeof value, "the size of an out-of-band message");
  std::memcpy(&value, bytes.data(), sizeof value);
  return value;
}

}  // namespace weft::fabtests
