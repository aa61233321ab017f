// The tables in this file are the source of the reference in docs/parameters.md and man/fi_weft.7.
// After changing one, build and run scripts/update-parameters.

#include "prov/verbs/settings.hpp"

#include <strings.h>

#include <algorithm>
#include <charconv>
#include <string_view>

#include "core/log.hpp"
#include "prov/rdm/wire.hpp"
#include "prov/verbs/api.hpp"
#include "util/words.hpp"

namespace weft::verbs {
namespace {

struct Text {
  const char* name;
  const char* values;
  const char* default_value;
  const char* help;
};

constexpr std::array kTexts{
    Text{"DEVICE", "names, separated by commas", "all",
         "Devices to use, such as mlx5_0,soft0. Naming one alone also keeps RDM peers of this host "
         "on it. In a longer list, soft0 permits shared memory, and RDM stripes over all the "
         "others"},
    Text{"LOCK", "mutex or spin", "none under FI_THREAD_DOMAIN, otherwise mutex",
         "The lock of the progress engine. Automatic progress always has one"},
    Text{"REPORT", "a file that exists", "none",
         "Where each process leaves its counters for weft run --report, which sets this itself"},
};

struct Switch {
  const char* name;
  bool Settings::*field;
  bool default_value;
  const char* help;
};

constexpr std::array kSwitches{
    Switch{"LAYERING", &Settings::layering, false,
           "1 lets utility providers such as ofi_rxm run over weft. libfabric then lists them "
           "first, as in weft;ofi_rxm. On a device with short queues, also lower "
           "FI_OFI_RXM_MSG_TX_SIZE"},
    Switch{
        "SHARED_MEMORY", &Settings::shared_memory, true,
        "0 reaches RDM peers on the same host over the device too, and not through shared memory. "
        "FI_OPT_SHARED_MEMORY_PERMITTED does the same for one endpoint on a NIC. Neither hides "
        "soft0 as a device of its own"},
    Switch{"WINDOWS", &Settings::windows, true,
           "0 uses no memory windows, and leaves cached send buffers readable by peers"},
    Switch{"RELAXED_ORDERING", &Settings::relaxed_ordering, false,
           "1 allows relaxed PCIe ordering for memory that peers cannot write"},
};

struct Number {
  const char* name;
  uint32_t Settings::*field;
  uint32_t min;
  uint32_t default_value;
  uint32_t max;
  const char* help;
};

constexpr std::array kNumbers{
    Number{"EAGER_SIZE", &Settings::eager_size, rdm::kLeastEagerSize, 8192, 1 << 20,
           "The largest RDM message, in bytes, that is sent eagerly, by copying. A larger one goes "
           "by rendezvous: the receiver reads it from the sender's buffer"},
    Number{"COPY_SIZE", &Settings::copy_size, 0, 0, 1 << 20,
           "The same for a busy peer in shared memory, where that is larger. 0 chooses: 65536 on "
           "an AMD CPU unless the eager size is set, and otherwise the eager size"},
    Number{"PIPELINE_SIZE", &Settings::pipeline_size, 0, 0, UINT32_MAX,
           "The largest buffer, in bytes, that is copied through registered buffers where it would "
           "otherwise be registered for one transfer. 0 measures which costs less"},
    Number{"CREDITS", &Settings::credits, rdm::kLeastCredits, 128, 4096,
           "Flow-control credits: the messages that one peer may leave unconsumed at an RDM "
           "endpoint. At most half of the receive buffers"},
    Number{"RECEIVE_BUFFERS", &Settings::receive_buffers, 64, 512, 16384,
           "Receive buffers that an RDM endpoint shares among its peers on the device"},
    Number{"LINGER", &Settings::linger, 0, 30, 86400,
           "Seconds that a close, a shutdown or an exit waits for sends to reach their peers"},
    Number{"PEER_TIMEOUT", &Settings::peer_timeout, 1, 30, 86400,
           "Seconds for which a peer may be unreachable before its operations fail"},
    Number{"UNEXPECTED_MEGABYTES", &Settings::unexpected_megabytes, 1, 1024, 1 << 24,
           "MiB of unexpected messages past which an RDM endpoint has senders keep the payloads"},
    Number{"CONNECTIONS", &Settings::connections, 1, 16384, 1 << 24,
           "Connections past which an RDM endpoint closes idle ones"},
    Number{"PORTS", &Settings::ports, 0, 0, 4,
           "The most ports that an RDM endpoint uses, with its domain's own. 0 lets it use any of "
           "the host's, and four at a time for one peer"},
    Number{"CACHE_ENTRIES", &Settings::cache_entries, 0, 4096, 1 << 24,
           "Memory registrations that the process's registration cache keeps for reuse"},
    Number{"CACHE_MEGABYTES", &Settings::cache_megabytes, 0, 4096, 1 << 24,
           "MiB of memory that the cached registrations may cover"},
};

// Two copies through a ring beat one by the kernel up to 64 KiB on AMD's CPUs. On Intel's they lose
// from 16 KiB on.
uint32_t usual_copy_size() noexcept {
#ifdef __x86_64__
  if (__builtin_cpu_is("amd")) return 64 << 10;
#endif
  return 0;
}

std::string_view trim(std::string_view text) noexcept {
  constexpr const char* kBlanks = " \t\r\n";
  text.remove_prefix(std::min(text.find_first_not_of(kBlanks), text.size()));
  return text.substr(0, text.find_last_not_of(kBlanks) + 1);
}

// Returns an empty string if the variable is not set. Every variable is read as text, because
// libfabric would accept "12x" or "x" as a number.
std::string text_of(const char* name) {
  char* value = nullptr;
  if (fi_param_get_str(&provider, name, &value) != 0 || value == nullptr) return {};
  return std::string(trim(value));
}

bool is_one_of(const std::string& text, std::initializer_list<const char*> words) noexcept {
  return std::any_of(words.begin(), words.end(),
                     [&](const char* word) { return strcasecmp(word, text.c_str()) == 0; });
}

uint32_t read_number(const Number& number) {
  const std::string text = text_of(number.name);
  if (text.empty()) return number.default_value;
  uint32_t value = 0;
  const char* end = text.data() + text.size();
  const std::from_chars_result parsed = std::from_chars(text.data(), end, value);
  const bool whole = parsed.ptr == end && parsed.ec == std::errc();
  if (whole && value >= number.min && value <= number.max) return value;
  Log().warn("FI_WEFT_%s='%s' is not a number from %u to %u: using %u", number.name, text.c_str(),
             number.min, number.max, number.default_value);
  return number.default_value;
}

std::vector<std::string> read_devices() {
  std::vector<std::string> names;
  for_each_word(text_of("DEVICE").c_str(),
                [&](std::string_view name) { names.emplace_back(name); });
  return names;
}

std::optional<LockKind> read_lock() {
  const std::string text = text_of("LOCK");
  if (is_one_of(text, {"mutex"})) return LockKind::kMutex;
  if (is_one_of(text, {"spin"})) return LockKind::kSpin;
  if (!text.empty()) Log().warn("FI_WEFT_LOCK='%s' is not mutex or spin: ignored", text.c_str());
  return std::nullopt;
}

bool read_switch(const Switch& choice) {
  const std::string text = text_of(choice.name);
  if (is_one_of(text, {"1", "yes", "true", "on"})) return true;
  if (is_one_of(text, {"0", "no", "false", "off"})) return false;
  if (!text.empty())
    Log().warn("FI_WEFT_%s='%s' is not 0 or 1: using %d", choice.name, text.c_str(),
               choice.default_value);
  return choice.default_value;
}

}  // namespace

void Settings::define() {
  for (const Text& text : kTexts) {
    fi_param_define(&provider, text.name, FI_PARAM_STRING, "%s. Values: %s (default: %s)",
                    text.help, text.values, text.default_value);
  }
  for (const Switch& choice : kSwitches) {
    fi_param_define(&provider, choice.name, FI_PARAM_STRING, "%s. Values: 0 or 1 (default: %d)",
                    choice.help, choice.default_value);
  }
  for (const Number& number : kNumbers) {
    fi_param_define(&provider, number.name, FI_PARAM_STRING, "%s. Values: %u to %u (default: %u)",
                    number.help, number.min, number.max, number.default_value);
  }
}

Settings Settings::read() {
  Settings settings{.devices = read_devices(), .lock = read_lock()};
  for (const Switch& choice : kSwitches) settings.*choice.field = read_switch(choice);
  for (const Number& number : kNumbers) settings.*number.field = read_number(number);
  if (settings.copy_size == 0 && text_of("EAGER_SIZE").empty())
    settings.copy_size = usual_copy_size();
  return settings;
}

bool Settings::allows(const std::string& device) const {
  return devices.empty() || std::find(devices.begin(), devices.end(), device) != devices.end();
}

bool Settings::uses_shared_memory() const {
  return shared_memory && devices.size() != 1 && allows(kSoftName);
}

LockKind Settings::lock_for(const fi_domain_attr& domain) const noexcept {
  const bool serial =
      domain.threading == FI_THREAD_DOMAIN && domain.data_progress != FI_PROGRESS_AUTO;
  return lock.value_or(serial ? LockKind::kNoop : LockKind::kMutex);
}

}  // namespace weft::verbs
