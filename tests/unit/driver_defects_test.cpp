#include "prov/verbs/driver_defects.hpp"

#include "tests/support/catch.hpp"

namespace weft::verbs {
namespace {

constexpr uint32_t kBnxtRe = 0x14e4;

DriverDefects defects_in(const char* library, uint32_t vendor = kBnxtRe) {
  return DriverDefects::of(vendor, Release::of_library(library));
}

TEST_CASE("the release of rdma-core is read from the name of its library") {
  const std::optional<Release> release = Release::of_library("/usr/lib/libibverbs.so.1.14.44.12");
  REQUIRE(release);
  CHECK(std::pair(release->major, release->minor) == std::pair(44U, 12U));
  for (const char* other : {"libibverbs.so.1", "libibverbs.so.1.0.0", "libmlx5.so.1.24.44.0", ""})
    CHECK_FALSE(Release::of_library(other));
  CHECK(Release::loaded());
}

TEST_CASE("a driver's defect is avoided in just the releases that have it") {
  CHECK(defects_in("libibverbs.so.1.14.44.0").atomics);
  CHECK_FALSE(defects_in("libibverbs.so.1.14.44.3").atomics);
  CHECK_FALSE(defects_in("libibverbs.so.1.14.46.9").inline_data);
  CHECK(defects_in("libibverbs.so.1.14.56.0").inline_data);
  CHECK_FALSE(defects_in("libibverbs.so.1.14.56.1").inline_data);
  CHECK(defects_in("libibverbs.so.1.14.49.8").shared_receives);
  CHECK_FALSE(defects_in("libibverbs.so.1.14.50.7").shared_receives);
  CHECK(defects_in("libibverbs.so.1.15.63.0").shared_receives);
  CHECK_FALSE(defects_in("libibverbs.so.1.16.64.0").shared_receives);
  CHECK(defects_in("libibverbs.so.1.14.51.0").retransmission);
  CHECK(defects_in("libibverbs.so.1.14.51.0", 0x8086).immediates);
  CHECK_FALSE(defects_in("libibverbs.so.1.14.52.0", 0x8086).immediates);
}

TEST_CASE("an unknown release has the defects of its own vendor only") {
  CHECK(defects_in("").shared_receives);
  CHECK_FALSE(defects_in("", 0x02c9).shared_receives);
}

}  // namespace
}  // namespace weft::verbs
