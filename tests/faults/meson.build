# tests/hmem/ uses these too.
fault_processes = files('actor.cpp', 'ledger.cpp', 'node.cpp', 'process.cpp', 'switchboard.cpp')
fault_sources = fault_processes + files(
  'collective_calls_test.cpp',
  'collective_job_test.cpp',
  'collective_test.cpp',
  'crowd.cpp',
  'death_test.cpp',
  'delivery_test.cpp',
  'flood_test.cpp',
  'host_test.cpp',
  'member.cpp',
  'model.cpp',
  'nic_test.cpp',
  'player.cpp',
  'ports_test.cpp',
  'random_test.cpp',
  'recovery_test.cpp',
  'scale_test.cpp',
  'shared_memory_test.cpp',
  'shutdown_test.cpp',
  'silence_test.cpp',
  'stranger_test.cpp',
  'sweep_test.cpp',
  'teardown_test.cpp',
  'two_hosts_test.cpp',
  'usage.cpp',
  '../support/soft_peer.cpp',
)
fault_dependencies = [catch2, catch_main, libfabric, softverbs]

has_wire_fuzzer = false
cpp = meson.get_compiler('cpp')
if cpp.get_id() == 'clang' and get_option('b_sanitize') != 'thread'
  fuzzer = cpp.find_library(
    'clang_rt.fuzzer_no_main-' + host_machine.cpu_family(),
    dirs: run_command(cpp.cmd_array(), '-print-runtime-dir', check: true).stdout().strip(),
    required: false,
  )
  has_wire_fuzzer = fuzzer.found()
  if has_wire_fuzzer
    fault_sources += files('fuzz_test.cpp')
    fault_dependencies += fuzzer
  endif
endif

fault_tests = executable(
  'weft-faults',
  fault_sources,
  cpp_args: '-DWEFT_CATCH_MAJOR=' + catch_major,
  dependencies: fault_dependencies,
  export_dynamic: true,
  override_options: 'optimization=0',
  build_by_default: get_option('buildtype') != 'debug',
)
