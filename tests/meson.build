catch_major = catch2.version().split('.')[0]
if catch_major.to_int() >= 3
  catch_main = dependency('catch2-with-main', include_type: 'system')
else
  catch_main = meson.get_compiler('cpp').find_library('Catch2WithMain')
endif

test_sources = files(
  '../prov/verbs/driver_defects.cpp',
  '../softverbs/cm/addrinfo.cpp',
  'provider/clients_test.cpp',
  'provider/discovery_test.cpp',
  'provider/fixture.cpp',
  'provider/msg_test.cpp',
  'provider/peek_test.cpp',
  'provider/rdm_load_test.cpp',
  'provider/rdm_test.cpp',
  'provider/service_test.cpp',
  'provider/stat_test.cpp',
  'provider/waiting_test.cpp',
  'provider/wire_test.cpp',
  'support/soft_peer.cpp',
  'unit/atomics_test.cpp',
  'unit/containers_test.cpp',
  'unit/driver_defects_test.cpp',
  'unit/faults_test.cpp',
  'unit/fork_test.cpp',
  'unit/genlock_test.cpp',
  'unit/matching_test.cpp',
  'unit/other_user_test.cpp',
  'unit/ports_test.cpp',
  'unit/softverbs_test.cpp',
)
if get_option('b_sanitize') == 'none'
  test_sources += files('provider/allocation_test.cpp')
endif

unit_tests = executable(
  'weft-tests',
  test_sources,
  cpp_args: '-DWEFT_CATCH_MAJOR=' + catch_major,
  dependencies: [catch2, catch_main, core, softverbs, rdma_core],
  override_options: 'optimization=0',
)

# This program has its own build of the matching queues, in which the compiler counts basic blocks.
# It replaces operator new, as a sanitizer's runtime does.
if get_option('b_sanitize') == 'none'
  growth_tests = executable(
    'weft-growth',
    '../core/hmem/stages.cpp',
    '../core/log.cpp',
    '../core/posted_receives.cpp',
    '../core/unexpected_messages.cpp',
    'growth/matching_test.cpp',
    cpp_args: [
      '-fsanitize-coverage=trace-pc',
      '-DWEFT_CATCH_MAJOR=' + catch_major,
      '-DWEFT_VERSION_MAJOR=0',
      '-DWEFT_VERSION_MINOR=0',
    ],
    link_with: static_library('weft-growth-meter', 'growth/meter.cpp', dependencies: util),
    dependencies: [catch2, catch_main, libfabric, util],
    build_by_default: get_option('buildtype') == 'release',
    override_options: 'optimization=1',
  )
endif

subdir('bench')
subdir('rdm')
subdir('conformance')
subdir('memory')
subdir('costs')
if mgmt.found()
  subdir('mgmt')
endif
subdir('faults')
subdir('hmem')
subdir('suites')
