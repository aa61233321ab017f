// Regions that requests name by another address than that of their memory.

#include <sys/mman.h>
#include <unistd.h>

#include "tests/conformance/endpoint.hpp"

namespace weft::conformance {
namespace {

constexpr size_t kPage = 64 << 10;  // a multiple of any host's
constexpr size_t kFileSize = 4 * kPage;
constexpr size_t kOffset = kPage + 24;
constexpr size_t kLength = 2 * kPage;

// A part of a memfd, registered as a dmabuf or else through a mapping. The program cannot touch the
// memory at its iova, as it cannot a GPU's.
struct Shifted : Device {
  Shifted() { REQUIRE(ftruncate(file, kFileSize) == 0); }
  Shifted(const Shifted&) = delete;
  ~Shifted() {
    region.reset();
    munmap(mapped, kFileSize);
    munmap(forbidden, kFileSize);
    close(file);
  }

  void register_mapping(int access = kFullAccess) {
    region = own(ibv_reg_mr_iova2(pd(), mapped + kOffset, kLength, iova, access), ibv_dereg_mr);
  }

  // By each way that the device has. A dmabuf's descriptor need not outlast the call.
  void register_either(int access = kFullAccess) {
    if (!GENERATE_REF(range(0, expected(kRegistersDmabufs) ? 2 : 1)))
      return register_mapping(access);
    const int copy = dup(file);
    region = own(ibv_reg_dmabuf_mr(pd(), kOffset, kLength, iova, copy, access), ibv_dereg_mr);
    close(copy);
    CHECK(reinterpret_cast<uintptr_t>(region->addr) == kOffset);
  }

  int dmabuf_error(uint64_t offset, size_t length, int fd, int access = 0, int skew = 0) const {
    const Owned<ibv_mr> made(ibv_reg_dmabuf_mr(pd(), offset, length, offset + skew, fd, access),
                             ibv_dereg_mr);
    return made ? 0 : errno;
  }

  ibv_sge span(size_t offset, size_t length) const {
    return {iova + offset, static_cast<uint32_t>(length), region->lkey};
  }
  ibv_sge put(std::string_view text, size_t offset) const {
    text.copy(mapped + kOffset + offset, text.size());
    return span(offset, text.size());
  }
  std::string text(size_t offset, size_t length) const {
    return {mapped + kOffset + offset, length};
  }

  int file = memfd_create("region", MFD_CLOEXEC);
  char* mapped =
      static_cast<char*>(mmap(nullptr, kFileSize, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0));
  void* forbidden = mmap(nullptr, kFileSize, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  uint64_t iova = reinterpret_cast<uintptr_t>(forbidden) + kOffset;
  Owned<ibv_mr> region{nullptr, ibv_dereg_mr};
};

TEST_CASE_METHOD(Shifted, "messages leave and reach a region by its iova", "[iova]") {
  register_either();
  auto [a, b] = Pair(*this);
  const std::string data = pattern(GENERATE(1, 60000));
  REQUIRE(b.try_receive({b.memory.span(0, 4), span(kPage, kPage)}) == 0);
  a.perform({IBV_WR_SEND, {a.memory.put("head"), put(data, 3)}});
  CHECK(b.received().byte_len == 4 + data.size());
  CHECK(b.memory.text(0, 4) == "head");
  CHECK(text(kPage, data.size()) == data);
}

TEST_CASE_METHOD(Shifted, "datagrams leave and reach a region by its iova", "[iova]") {
  register_either();
  const auto [a, b] = Pair(*this, {.type = IBV_QPT_UD}, {.type = IBV_QPT_UD});
  ibv_ah_attr attr = address();
  const Owned<ibv_ah> handle = own(ibv_create_ah(pd(), &attr), ibv_destroy_ah);
  b.receive(span(kPage, 256));
  a.perform(send_of(put("postcard", 0)).to(handle.get(), b.qp()));
  b.received();
  CHECK(text(kPage + sizeof(ibv_grh), 8) == "postcard");
}

TEST_CASE_METHOD(Shifted, "RDMA and atomics use the iova at both ends", "[iova]") {
  register_either();
  const auto [a, b] = Pair(*this);
  const std::string data = pattern(30000);
  a.perform(Request(IBV_WR_RDMA_WRITE, {put(data, 0)}).remote(iova + 40000, region->rkey));
  a.perform(Request(IBV_WR_RDMA_READ, {span(80000, 30000)}).remote(iova + 40000, region->rkey));
  CHECK(text(40000, 30000) == data);
  CHECK(text(80000, 30000) == data);
  a.perform(Request(IBV_WR_ATOMIC_CMP_AND_SWP, {put("previous", 0)})
                .remote(iova + kLength - 8, region->rkey)
                .operands(0, 0x2A2A2A2A2A2A2A2A));
  CHECK(text(0, 8) == std::string(8, '\0'));
  CHECK(text(kLength - 8, 8) == "********");
}

TEST_CASE_METHOD(Shifted, "a region's bounds are those of its iova", "[iova]") {
  register_either();
  auto [a, b] = Pair(*this);
  const uint64_t own_address = reinterpret_cast<uintptr_t>(mapped) + kOffset;
  const uint64_t outside = GENERATE(true, false) ? iova + kLength - 4 : own_address;
  a.perform(Request(IBV_WR_RDMA_WRITE, {a.memory.put("trespass")}).remote(outside, region->rkey),
            IBV_WC_REM_ACCESS_ERR);
  CHECK(std::string(mapped, kFileSize) == std::string(kFileSize, '\0'));
}

TEST_CASE_METHOD(Shifted, "inline data is at its own address, whatever its key", "[iova]") {
  register_mapping();
  auto [a, b] = Pair(*this, {.cap = {1, 1, 1, 1, 16}});
  ibv_sge data = a.memory.put("in line");
  data.lkey = region->lkey;
  b.receive();
  a.perform(send_of(data).flags(IBV_SEND_SIGNALED | IBV_SEND_INLINE));
  b.received();
  CHECK(b.memory.text(0, 7) == "in line");
}

TEST_CASE_METHOD(Shifted, "a window is opened by its region's iova", "[iova]") {
  register_mapping(IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND);
  auto [a, b] = Pair(*this);
  const Owned<ibv_mw> window = own(ibv_alloc_mw(pd(), IBV_MW_TYPE_2), ibv_dealloc_mw);
  const uint32_t key = ibv_inc_rkey(window->rkey);
  b.perform(Request(IBV_WR_BIND_MW, {})
                .binds(window.get(), key, {region.get(), iova + 64, 64, IBV_ACCESS_REMOTE_WRITE}));
  a.perform(Request(IBV_WR_RDMA_WRITE, {a.memory.put("a breeze")}).remote(iova + 72, key));
  CHECK(text(72, 8) == "a breeze");
}

TEST_CASE_METHOD(Shifted, "an iova keeps its place in the page", "[iova]") {
  CHECK(ibv_reg_mr_iova2(pd(), mapped, 8, 8, 0) == nullptr);
  CHECK(errno == EINVAL);
}

TEST_CASE_METHOD(Shifted, "a bad dmabuf is refused", "[iova]") {
  const auto or_unsupported = [&](int error) {
    return expected(kRegistersDmabufs) ? error : EOPNOTSUPP;
  };
  CHECK(dmabuf_error(0, kFileSize, file) == or_unsupported(0));
  CHECK(dmabuf_error(0, 8, -1) == or_unsupported(EBADF));  // how programs probe for support
  CHECK(dmabuf_error(0, 0, file) == or_unsupported(EINVAL));
  CHECK(dmabuf_error(8, kFileSize, file) == or_unsupported(EINVAL));
  CHECK(dmabuf_error(UINT64_MAX - 7, 16, file) == or_unsupported(EINVAL));
  CHECK(dmabuf_error(0, 8, file, 0, 8) == or_unsupported(EINVAL));
  CHECK(dmabuf_error(0, 8, file, IBV_ACCESS_MW_BIND) == or_unsupported(EINVAL));
  CHECK(dmabuf_error(0, 8, file, IBV_ACCESS_REMOTE_WRITE) == or_unsupported(EINVAL));
}

}  // namespace
}  // namespace weft::conformance
