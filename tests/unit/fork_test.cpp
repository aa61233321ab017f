#include <poll.h>

#include "tests/support/soft_peer.hpp"

namespace weft::test {

TEST_CASE("a child finds a close-on-fork descriptor's number taken, but cannot use it") {
  Signal signal;
  signal.raise();
  Child child([&] {
    return fcntl(signal.fd(), F_GETFD) == FD_CLOEXEC && eventfd_write(signal.fd(), 1) != 0;
  });
  CHECK(child.status() == 0);
  eventfd_t count = 0;
  CHECK((eventfd_read(signal.fd(), &count) == 0 && count == 1));
}

TEST_CASE("a number that has been close-on-fork is inherited again once it is another file's") {
  const auto is_inherited = [](int fd) {
    return Child([=] { return eventfd_write(fd, 1) == 0; }).status() == 0;
  };
  SECTION("after closing") {
    const int number = Signal().fd();
    const Fd own(eventfd(0, 0), "eventfd");
    REQUIRE(own.get() == number);
    CHECK(is_inherited(number));
  }
  SECTION("in a child that reuses it") {
    const Signal signal;
    Child child([&] { return dup2(eventfd(0, 0), signal.fd()) >= 0 && is_inherited(signal.fd()); });
    CHECK(child.status() == 0);
  }
}

TEST_CASE("a forked child that opens soft0 has asynchronous events of its own") {
  Child parent([] {
    pollfd events{.fd = softverbs::open_device()->async_fd, .events = POLLIN};
    Child child([] { return eventfd_write(softverbs::open_device()->async_fd, 1) == 0; });
    return child.status() == 0 && poll(&events, 1, 0) == 0;
  });
  CHECK(parent.status() == 0);
}

}  // namespace weft::test
