#include "tests/conformance/endpoint.hpp"

namespace weft::conformance {
namespace {

// `b` opens a type 2 window for `a`. No case may invalidate a window twice: that panics the kernel
// under Soft-RoCE.
struct Window : Device {
  static constexpr size_t kStart = 1024;
  static constexpr size_t kLength = 64;

  Request binding(const Memory& region, unsigned access) {
    key = ibv_inc_rkey(window->rkey);
    return Request(IBV_WR_BIND_MW, {})
        .binds(window.get(), key, {region.mr(), region.address(kStart), kLength, access});
  }

  void open(unsigned access = IBV_ACCESS_REMOTE_WRITE) {
    CHECK(b.perform(binding(target, access)).opcode == IBV_WC_BIND_MW);
    window->rkey = key;
  }

  void close() const {
    CHECK(b.perform(Request(IBV_WR_LOCAL_INV, {}).invalidates(key)).opcode == IBV_WC_LOCAL_INV);
  }

  Request write_with(uint32_t rkey, size_t offset = kStart) {
    return Request(IBV_WR_RDMA_WRITE, {a.memory.put("a breeze")})
        .remote(target.address(offset), rkey);
  }

  Memory target{pd(), IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_MW_BIND};
  Pair pair{*this};
  Pair others{*this};
  Endpoint& a = pair.a;
  Endpoint& b = pair.b;
  Owned<ibv_mw> window = own(ibv_alloc_mw(pd(), IBV_MW_TYPE_2), ibv_dealloc_mw);
  uint32_t key = 0;
};

TEST_CASE_METHOD(Window, "a window grants its own rights and no others", "[window]") {
  open();
  a.perform(write_with(key));
  CHECK(target.text(kStart, 8) == "a breeze");
  a.perform(Request(IBV_WR_RDMA_READ, {a.memory.span(0, 8)}).remote(target.address(kStart), key),
            IBV_WC_REM_ACCESS_ERR);
}

TEST_CASE_METHOD(Window, "a window has bounds", "[window]") {
  open();
  a.perform(write_with(key, kStart + kLength - 8));
  a.perform(write_with(key, kStart + kLength), expected(kWriteBeyondWindow));
}

TEST_CASE_METHOD(Window, "a window serves only the QP that bound it", "[window]") {
  open();
  others.a.perform(write_with(key), IBV_WC_REM_ACCESS_ERR);
  CHECK(target.untouched());
}

TEST_CASE_METHOD(Window, "a window needs a region that allows binding", "[window]") {
  b.perform(binding(b.memory, IBV_ACCESS_REMOTE_WRITE), expected(kBadBind));
  CHECK(b.fails());
}

TEST_CASE_METHOD(Window, "local invalidation revokes a key", "[window]") {
  open();
  close();
  a.perform(write_with(key), IBV_WC_REM_ACCESS_ERR);
  CHECK(target.untouched());
}

TEST_CASE_METHOD(Window, "a rebound window accepts only its new key", "[window]") {
  open();
  const uint32_t old_key = key;
  close();
  open();
  a.perform(write_with(key));
  CHECK(target.text(kStart, 8) == "a breeze");
  a.perform(write_with(old_key), IBV_WC_REM_ACCESS_ERR);
}

TEST_CASE_METHOD(Window, "a send can revoke the receiver's key", "[window]") {
  open();
  b.receive();
  a.perform(Request(IBV_WR_SEND_WITH_INV, {a.memory.put("done")}).invalidates(key));
  const ibv_wc received = b.received();
  CHECK(received.byte_len == 4);
  CHECK(received.invalidated_rkey == key);
  CHECK(((received.wc_flags & IBV_WC_WITH_INV) != 0) == expected(kFlagsRemoteInvalidation));
  a.perform(write_with(key), IBV_WC_REM_ACCESS_ERR);
  CHECK(target.untouched());
}

}  // namespace
}  // namespace weft::conformance
