// The headers of requests and replies. Replies are untrusted: nothing is read past their end.
#pragma once

#include <weft/mgmt/mad.hpp>

namespace weft::mgmt {

inline constexpr size_t kMadSize = 256;
// Every attribute that the library reads fits, but for the extended error counters. A reply's data
// is never shorter, but for a table's.
inline constexpr size_t kAttributeSize = 64;

constexpr uint8_t class_version(MadClass mad_class) {
  return mad_class == MadClass::kSubnetAdministration ? 2 : 1;
}

// A start for a channel's transaction ids that differs from the last channel's.
uint32_t first_transaction(Transport& transport);
Milliseconds time_until(Transport& transport, TimePoint deadline);
void require_valid(Patience patience);

Destination destination_of(const Request& request);
void send_request(Channel& channel, const Request& request, const Destination& to,
                  uint32_t transaction, uint64_t management_key, Milliseconds timeout);

// The transaction that a reply, or the notice of a failed request, belongs to. The kernel owns
// the id's upper half.
std::optional<uint32_t> transaction_of(const Received& received, MadClass mad_class);

// The rest take a MAD for which transaction_of() had an answer.
bool is_busy(Bytes mad);
std::optional<Destination> redirect_of(const Request& request, Bytes mad);
Reply decode_reply(const Request& request, Bytes mad);

MadError timeout_error(Patience patience);

}  // namespace weft::mgmt
