#pragma once

#include <rdma/fi_errno.h>

#include <cerrno>

namespace weft {

// Zero, or a negative fabric errno. No integer converts to it silently, so a call that returns
// a Status cannot return an error with the wrong sign.
enum class [[nodiscard]] Status : int{
    kOk = 0,
    kAgain = -FI_EAGAIN,
    kAddressInUse = -FI_EADDRINUSE,
    kAddressNotAvailable = -FI_EADDRNOTAVAIL,
    kBadFlags = -FI_EBADFLAGS,
    kBadState = -FI_EOPBADSTATE,
    kBusy = -FI_EBUSY,
    kCanceled = -FI_ECANCELED,
    kConnectionAborted = -FI_ECONNABORTED,
    kConnectionRefused = -FI_ECONNREFUSED,
    kConnectionReset = -FI_ECONNRESET,
    kErrorAvailable = -FI_EAVAIL,
    kFault = -FI_EFAULT,
    kHostUnreachable = -FI_EHOSTUNREACH,
    kInvalid = -FI_EINVAL,
    kIo = -FI_EIO,
    kMessageSize = -FI_EMSGSIZE,
    kNetworkDown = -FI_ENETDOWN,
    kNoAccess = -FI_EACCES,
    kNoAv = -FI_ENOAV,
    kNoCq = -FI_ENOCQ,
    kNoData = -FI_ENODATA,
    kNoDevice = -FI_ENODEV,
    kNoEq = -FI_ENOEQ,
    kNoKey = -FI_ENOKEY,
    kNoMemory = -FI_ENOMEM,
    kNoMessage = -FI_ENOMSG,
    kNoOption = -FI_ENOPROTOOPT,
    kNoReceive = -FI_ENORX,
    kNotConnected = -FI_ENOTCONN,
    kNotImplemented = -FI_ENOSYS,
    kNotSupported = -FI_EOPNOTSUPP,
    kOther = -FI_EOTHER,
    kOverrun = -FI_EOVERRUN,
    kProtocol = -EPROTO,
    kRemoteIo = -FI_EREMOTEIO,
    kTimedOut = -FI_ETIMEDOUT,
    kTooSmall = -FI_ETOOSMALL,
    kTruncated = -FI_ETRUNC,
    kWrongDomain = -FI_EDOMAIN,
};

// Converts the errno of a failed call. Drivers report errno with either sign, and sometimes not at
// all.
constexpr Status from_errno(int error) noexcept {
  if (error == 0) return Status::kOther;
  return static_cast<Status>(error < 0 ? error : -error);
}

// The positive form, which error entries carry.
constexpr int to_errno(Status status) noexcept { return -static_cast<int>(status); }

}  // namespace weft
