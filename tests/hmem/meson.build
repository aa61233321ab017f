# The stand-ins lie in this folder of the build, under the names of the vendors' libraries.
libraries = []
foreach name, source : {'cuda': 'libcuda.cpp', 'hsa-runtime64': 'libhsa.cpp'}
  libraries += shared_library(
    name,
    source,
    'gpu.cpp',
    soversion: '1',
    dependencies: util,
    link_args: '-Wl,-Bsymbolic',
    override_options: 'optimization=0',
  )
endforeach

# Tests depend on this, as Meson would put the folder of a library in their LD_LIBRARY_PATH.
stand_ins = custom_target(output: 'stand-ins', depends: libraries, command: ['touch', '@OUTPUT@'])

hmem_tests = executable(
  'weft-hmem',
  'client.cpp',
  'clients_test.cpp',
  'errors_test.cpp',
  'links_test.cpp',
  'msg_test.cpp',
  'party.cpp',
  'paths_test.cpp',
  'vendor.cpp',
  fault_processes,
  cpp_args: '-DWEFT_CATCH_MAJOR=' + catch_major,
  dependencies: [catch2, catch_main, libfabric, util, dl],
  override_options: 'optimization=0',
  build_by_default: get_option('buildtype') != 'debug',
)
