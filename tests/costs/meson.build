# The cases replace functions of the C library and trace memory, as a sanitizer's runtime does.
if get_option('b_sanitize') != 'none'
  subdir_done()
endif

cost_sources = files(
  '../memory/host.cpp',
  '../memory/pages.cpp',
  'chains_test.cpp',
  'fixture.cpp',
  'media_test.cpp',
  'meter.cpp',
  'peers_test.cpp',
  'resources_test.cpp',
  'streams_test.cpp',
)
if host_machine.cpu_family() == 'x86_64' and get_option('buildtype') == 'release'
  cost_sources += files('heap.cpp', 'sharing_test.cpp', 'tracer.cpp')
endif

cost_tests = executable(
  'weft-costs',
  cost_sources,
  cpp_args: '-DWEFT_CATCH_MAJOR=' + catch_major,
  dependencies: [catch2, catch_main, libfabric, rdma_core, util, dependency('dl')],
  export_dynamic: true,
  build_by_default: get_option('buildtype') == 'release',
  override_options: 'optimization=0',
)
