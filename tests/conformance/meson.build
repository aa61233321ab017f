# Uses the first device that libibverbs lists: run it under softverbs-run or scripts/rxe-vm.
conformance = executable(
  'weft-conformance',
  files(
    'cm_link.cpp',
    'completion_test.cpp',
    'datagram_test.cpp',
    'device.cpp',
    'endpoint.cpp',
    'error_test.cpp',
    'extended_test.cpp',
    'iwarp_test.cpp',
    'profile_test.cpp',
    'srq_test.cpp',
    'state_test.cpp',
    'transfer_test.cpp',
    'vendor_test.cpp',
    'window_test.cpp',
  ),
  cpp_args: '-DWEFT_CATCH_MAJOR=' + catch_major,
  dependencies: [catch2, catch_main, rdma_core],
  include_directories: root_include,
  override_options: 'optimization=0',
)
