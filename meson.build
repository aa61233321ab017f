project(
  'weft',
  'cpp',
  version: '0.1.0',
  license: 'BSD-2-Clause',
  meson_version: '>=1.0',
  default_options: [
    'cpp_std=c++20',
    'buildtype=release',
    'b_ndebug=if-release',
    'warning_level=2',
    'pkgconfig.relocatable=true',
    'unity=on',
    'unity_size=100',
  ],
)

add_project_arguments(
  '-Wconversion',
  '-Wno-sign-conversion',
  '-Wno-missing-field-initializers',
  language: 'cpp',
)

# Packing a pair of counters or pointers into a vector costs more than it saves.
data_path_args = ['-fno-tree-slp-vectorize']
if host_machine.cpu_family() == 'x86_64'
  data_path_args += '-mprfchw'
endif

root_include = include_directories('.', 'include')
threads = dependency('threads')
dl = dependency('dl')
libfabric = dependency('libfabric', version: '>=1.17', include_type: 'system')
libfabric_headers = libfabric.partial_dependency(compile_args: true, includes: true)
rdma_core = declare_dependency(
  dependencies: [
    dependency('libibverbs', include_type: 'system'),
    dependency('librdmacm', include_type: 'system'),
  ],
)

subdir('util')
subdir('softverbs')
subdir('core')
subdir('prov/rdm')
subdir('prov/shm')
subdir('prov/verbs')
if get_option('python') != 'disabled'
  subdir('python')
endif
if get_option('python') == 'only'
  subdir_done()
endif

install_headers('include/weft/fi_ext_weft.h', subdir: 'weft')
install_man('man/fi_weft.7')

# A client links only libfabric. `providerdir` is what it puts in FI_PROVIDER_PATH.
import('pkgconfig').generate(
  name: 'weft',
  description: 'A libfabric provider over RDMA verbs',
  requires: 'libfabric >= 1.17',
  variables: {'providerdir': '${prefix}' / get_option('libdir') / 'libfabric'},
)
meson.override_dependency(
  'weft',
  declare_dependency(
    include_directories: 'include',
    dependencies: libfabric,
    variables: {'providerdir': meson.current_build_dir() / 'prov/verbs'},
  ),
)

# The weft command needs a part of fabtests/.
programs = get_option(get_option('fabtests').disabled() ? 'tools' : 'fabtests')
cli11 = dependency('CLI11', include_type: 'system', required: programs)
fmt = dependency('fmt', include_type: 'system', required: programs)
if cli11.found() and fmt.found()
  subdir('fabtests')
endif

libibumad = dependency('libibumad', include_type: 'system', required: get_option('mgmt'))
libibmad = dependency('libibmad', include_type: 'system', required: get_option('mgmt'))
nlohmann_json = dependency('nlohmann_json', include_type: 'system', required: get_option('mgmt'))
fmt = dependency('fmt', include_type: 'system', required: get_option('mgmt'))
mgmt = dependency('', required: false)
if libibumad.found() and libibmad.found() and nlohmann_json.found() and fmt.found()
  subdir('mgmt')
endif

cli11 = dependency('CLI11', include_type: 'system', required: get_option('tools'))
fmt = dependency('fmt', include_type: 'system', required: get_option('tools'))
nlohmann_json = dependency('nlohmann_json', include_type: 'system', required: get_option('tools'))
if cli11.found() and fmt.found() and nlohmann_json.found()
  subdir('tools')
endif

subdir('softverbs/preload')

wants_mpi = get_option('mpi').disable_auto_if(meson.is_subproject())
open_mpi = dependency('ompi-c', include_type: 'system', required: wants_mpi)
if open_mpi.found()
  mpi = declare_dependency(compile_args: '-DOMPI_SKIP_MPICXX', dependencies: open_mpi)
  subdir('examples')
  subdir('tests/mpi')
endif

wants_tests = get_option('tests').disable_auto_if(meson.is_subproject())
catch2 = dependency('catch2', include_type: 'system', required: wants_tests)
if catch2.found()
  subdir('tests')
endif
