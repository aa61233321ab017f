memory_sources = files(
  'fixture.cpp',
  'host.cpp',
  'pages.cpp',
  'threads_test.cpp',
)
# A sanitizer's runtime has its own malloc, and its own idea of the address space.
if get_option('b_sanitize') == 'none'
  memory_sources += files(
    'cache_test.cpp',
    'clock.cpp',
    'cost_test.cpp',
    'failure_test.cpp',
    'fork_test.cpp',
    'hit_bench.cpp',
    'limits_test.cpp',
    'mapping_test.cpp',
    'monitor_test.cpp',
    'page_faults.cpp',
    'paging_test.cpp',
    'pipeline_test.cpp',
    'plain_peer.cpp',
    'replay_test.cpp',
    'rights_test.cpp',
    'spy.cpp',
    'stale_test.cpp',
    'watch.cpp',
    'windows_test.cpp',
  )
endif

memory_tests = executable(
  'weft-memory',
  memory_sources,
  cpp_args: '-DWEFT_CATCH_MAJOR=' + catch_major,
  dependencies: [catch2, catch_main, libfabric, rdma_core, util, dependency('dl')],
  export_dynamic: true,
  build_by_default: get_option('buildtype') == 'release' or get_option('b_sanitize') == 'thread',
  override_options: 'optimization=0',
)
