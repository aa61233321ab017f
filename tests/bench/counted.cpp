// weft-counted domain|safe WINDOW COUNT: two endpoints send each other COUNT messages of 8 bytes,
// WINDOW at a time. No call waits, so that scripts/bench can count their instructions.

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_tagged.h>

#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "util/backoff.hpp"

namespace {

void check(ssize_t result, const char* call) {
  if (result >= 0) return;
  std::fprintf(stderr, "weft-counted: %s: %s\n", call, fi_strerror(static_cast<int>(-result)));
  std::exit(1);
}

// It stays open until the process ends.
struct End {
  explicit End(fi_threading threading) {
    fi_info* hints = fi_allocinfo();
    hints->caps = FI_TAGGED;
    hints->ep_attr->type = FI_EP_RDM;
    hints->fabric_attr->prov_name = strdup("weft");
    hints->domain_attr->threading = threading;
    fi_info* info = nullptr;
    const char* address = std::getenv("WEFT_TEST_ADDRESS");
    check(fi_getinfo(FI_VERSION(1, 17), address != nullptr ? address : "127.0.0.1", nullptr,
                     FI_SOURCE, hints, &info),
          "fi_getinfo");
    fid_fabric* fabric = nullptr;
    fid_domain* domain = nullptr;
    fi_av_attr av_attr{};
    fi_cq_attr cq_attr{.format = FI_CQ_FORMAT_TAGGED};
    check(fi_fabric(info->fabric_attr, &fabric, nullptr), "fi_fabric");
    check(fi_domain(fabric, info, &domain, nullptr), "fi_domain");
    check(fi_av_open(domain, &av_attr, &av, nullptr), "fi_av_open");
    check(fi_cq_open(domain, &cq_attr, &cq, nullptr), "fi_cq_open");
    check(fi_endpoint(domain, info, &ep, nullptr), "fi_endpoint");
    check(fi_ep_bind(ep, &av->fid, 0), "binding the AV");
    check(fi_ep_bind(ep, &cq->fid, FI_TRANSMIT | FI_RECV), "binding the CQ");
    check(fi_enable(ep), "fi_enable");
  }

  void meet(const End& other) {
    std::array<char, FI_NAME_MAX> name{};
    size_t size = name.size();
    check(fi_getname(&other.ep->fid, name.data(), &size), "fi_getname");
    check(fi_av_insert(av, name.data(), 1, &peer, 0, nullptr), "fi_av_insert");
  }

  void receive_from(End& sender, size_t window) {
    for (size_t i = 0; i < window; ++i)
      check(fi_trecv(ep, &word, 8, nullptr, FI_ADDR_UNSPEC, 1, 0, &word), "fi_trecv");
    for (size_t i = 0; i < window; ++i)
      check(fi_tinject(sender.ep, &word, 8, sender.peer, 1), "fi_tinject");
    const bool arrived = weft::poll_until(weft::Deadline(std::chrono::seconds(60)), [&] {
      for (ssize_t count = 0; window != 0; window -= count) {
        count = fi_cq_read(cq, entries.data(), entries.size());
        if (count == -FI_EAGAIN) return fi_cq_read(sender.cq, nullptr, 0), false;
        check(count, "fi_cq_read");
      }
      return true;
    });
    check(arrived ? 0 : -FI_ETIMEDOUT, "fi_cq_read");
  }

  fid_av* av = nullptr;
  fid_cq* cq = nullptr;
  fid_ep* ep = nullptr;
  fi_addr_t peer = FI_ADDR_NOTAVAIL;
  uint64_t word = 0;
  std::array<fi_cq_tagged_entry, 64> entries{};
};

void exchange(End& one, End& other, size_t window, size_t count) {
  for (size_t done = 0; done < count; done += 2 * window) {
    one.receive_from(other, window);
    other.receive_from(one, window);
  }
}

}  // namespace

// The counts start anew here.
extern "C" [[gnu::noinline]] void after_warm_up() { asm volatile(""); }

int main(int argc, char** argv) {
  check(argc == 4 ? 0 : -FI_EINVAL, "usage: weft-counted domain|safe WINDOW COUNT");
  const fi_threading threading =
      std::strcmp(argv[1], "safe") == 0 ? FI_THREAD_SAFE : FI_THREAD_DOMAIN;
  End one(threading);
  End other(threading);
  one.meet(other);
  other.meet(one);
  const size_t window = std::strtoul(argv[2], nullptr, 10);
  exchange(one, other, 1, 2);
  exchange(one, other, window, 20'000);
  after_warm_up();
  exchange(one, other, window, std::strtoul(argv[3], nullptr, 10));
}
