mgmt_test_support = files('fake_subnet.cpp', 'scripted_transport.cpp')
mgmt_test_options = ['optimization=0']

mgmt_tests = executable(
  'weft-mgmt-tests',
  mgmt_test_support,
  'analysis_test.cpp',
  'discovery_test.cpp',
  'ends_test.cpp',
  'link_list_test.cpp',
  'read_test.cpp',
  'rpc_test.cpp',
  'snapshot_test.cpp',
  'trace_test.cpp',
  'traffic_test.cpp',
  'umad_test.cpp',
  cpp_args: [
    '-DWEFT_CATCH_MAJOR=' + catch_major,
    '-DWEFT_SAMPLES="@0@"'.format(meson.current_source_dir() / 'samples'),
    umad_args,
  ],
  include_directories: root_include,
  dependencies: [catch2, catch_main, mgmt, libibmad, libibumad],
  override_options: mgmt_test_options,
)

if meson.get_compiler('cpp').get_id() == 'clang'
  mgmt_fuzzer = executable(
    'weft-mgmt-fuzz',
    mgmt_test_support,
    'fuzz.cpp',
    link_args: '-fsanitize=fuzzer',
    include_directories: root_include,
    dependencies: [mgmt, libibmad],
    override_options: mgmt_test_options,
    build_by_default: false,
  )
endif
