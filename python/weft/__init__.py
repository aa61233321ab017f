"""Tagged messages, RDMA and atomics between processes, over the weft libfabric provider."""

from weft import _loading
from weft._errors import ClosedError, Error, TimeoutError
from weft._handle import RegionHandle
from weft._received import Message, Received

with _loading.keeping_signal_handlers():
    from weft import _native
    from weft._native import Domain, Endpoint, Region, Request, devices, wait_all, wait_any

__version__: str = _native.VERSION
__all__ = ["ClosedError", "Domain", "Endpoint", "Error", "Message", "Received", "Region",
           "RegionHandle", "Request", "TimeoutError", "devices", "wait_all",
           "wait_any"]
