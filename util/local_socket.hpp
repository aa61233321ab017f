#pragma once

#include <array>
#include <optional>
#include <string_view>

#include "util/address.hpp"
#include "util/fd.hpp"
#include "util/unix_socket.hpp"

// Connections between the processes of one host, over which descriptors can be passed. No call
// blocks. A name holds no user id, since one user has different ids inside and outside a container,
// so both ends check the other's credentials.

namespace weft {

Fd open_socket(int type = SOCK_SEQPACKET);
// False if the name is taken.
bool bind_name(const Fd& socket, std::string_view name);
bool connect_to_name(const Fd& socket, std::string_view name) noexcept;
// Empty, with errno, if nobody is waiting or there is no descriptor for it.
Fd accept_caller(const Fd& listener) noexcept;
// The process id is zero if the peer is in a PID namespace that we cannot see.
std::optional<ucred> credentials_of_peer(const Fd& socket) noexcept;

// Such as `prefix`192.0.2.1/7471.
std::string name_of_address(std::string_view prefix, const Address& address);
// To the listener with this address's name, or else to one with that of a wildcard that covers it.
bool connect_to_address(const Fd& socket, std::string_view prefix, const Address& address);

using PassedFiles = std::array<Fd, 3>;

bool send_with_files(int socket, Bytes message, std::span<const int> files = {}) noexcept;
// Returns the message's size, which is zero at the end of the connection and for one that was cut
// short. Nothing if none is waiting. `files` must be empty.
std::optional<size_t> receive_with_files(int socket, std::span<std::byte> message,
                                         PassedFiles& files) noexcept;

}  // namespace weft
