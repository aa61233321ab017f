// The provider is linked into this program, so that its domain's own type can be used.

#include "prov/verbs/rdm_transport.hpp"
#include "tests/rdm/medium.hpp"
#include "tests/support/catch.hpp"

extern "C" fi_provider* fi_prov_ini();

namespace weft::rdm::test {
namespace {

// An endpoint's first channel is shared memory, unless FI_WEFT_DEVICE names one device.
class ProviderMedium final : public Medium {
 public:
  explicit ProviderMedium(bool shared_memory) : shared_memory_(shared_memory) {
    constexpr uint32_t kVersion = FI_VERSION(1, 17);
    static const fi_provider& verbs = *fi_prov_ini();
    static const std::string device =
        (setenv("FI_WEFT_DEVICE", "soft0", 0), getenv("FI_WEFT_DEVICE"));
    shared_memory ? unsetenv("FI_WEFT_DEVICE") : setenv("FI_WEFT_DEVICE", device.c_str(), 1);
    setenv("WEFT_TEST_ADDRESS", "127.0.0.1", 0);
    setenv("FI_WEFT_PIPELINE_SIZE", "1", 1);  // or a buffer might be copied, and never exposed
    const Info hints(fi_allocinfo());
    hints->caps = FI_MSG | FI_RMA;
    hints->ep_attr->type = FI_EP_RDM;
    hints->domain_attr->mr_mode = FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
    fi_info* found = nullptr;
    REQUIRE(verbs.getinfo(kVersion, getenv("WEFT_TEST_ADDRESS"), nullptr, FI_SOURCE, hints.get(),
                          &found) == 0);
    info_.reset(found);
    info_->fabric_attr->api_version = kVersion;
    fid_fabric* fabric = nullptr;
    REQUIRE(verbs.fabric(info_->fabric_attr, &fabric, nullptr) == 0);
    opened_.push_back(&fabric->fid);
    REQUIRE(fi_domain(fabric, info_.get(), &domain_, nullptr) == 0);
    opened_.push_back(&domain_->fid);
  }

  ~ProviderMedium() override {
    for (; !opened_.empty(); opened_.pop_back()) CHECK(fi_close(opened_.back()) == 0);
  }

  std::unique_ptr<Transport> open_transport() override {
    return verbs::open_rdm_transport(static_cast<DomainBase&>(*domain_), *info_);
  }

  Segment share(std::span<std::byte> memory) override {
    fid_mr* region = nullptr;
    REQUIRE(fi_mr_reg(domain_, memory.data(), memory.size(), FI_REMOTE_READ | FI_REMOTE_WRITE, 0, 0,
                      0, &region, nullptr) == 0);
    opened_.push_back(&region->fid);
    return {reinterpret_cast<uintptr_t>(memory.data()), memory.size(), fi_mr_key(region)};
  }

  bool has_links_that_break() const override { return !shared_memory_; }

 private:
  bool shared_memory_;
  Info info_;
  fid_domain* domain_ = nullptr;
  std::vector<fid*> opened_;
};

}  // namespace

std::unique_ptr<Medium> open_verbs_medium() { return std::make_unique<ProviderMedium>(false); }
std::unique_ptr<Medium> open_shm_medium() { return std::make_unique<ProviderMedium>(true); }

}  // namespace weft::rdm::test
