cpp = meson.get_compiler('cpp')

umad_args = []
if cpp.has_function(
  'umad_get_smi_gsi_pair_by_ca_name',
  prefix: '#include <infiniband/umad.h>',
  dependencies: libibumad,
)
  umad_args += '-DWEFT_UMAD_HAS_PAIRS'
endif

# clang's address-sanitized build is the one that is fuzzed.
mgmt_args = umad_args
if cpp.get_id() == 'clang' and get_option('b_sanitize').contains('address')
  mgmt_args += '-fsanitize=fuzzer-no-link'
endif

mgmt_library = library(
  'weft-mgmt',
  files(
    'analysis/absence.cpp',
    'analysis/check.cpp',
    'analysis/diff.cpp',
    'analysis/ends.cpp',
    'analysis/levels.cpp',
    'analysis/news.cpp',
    'analysis/ports.cpp',
    'analysis/rates.cpp',
    'analysis/structure.cpp',
    'analysis/switches.cpp',
    'analysis/uplinks.cpp',
    'mad/decode.cpp',
    'mad/port.cpp',
    'mad/queries.cpp',
    'mad/umad_transport.cpp',
    'mad/wire.cpp',
    'read/findings.cpp',
    'read/json.cpp',
    'read/key.cpp',
    'read/line.cpp',
    'read/link_list.cpp',
    'read/link_state.cpp',
    'read/load.cpp',
    'read/port_list.cpp',
    'read/records.cpp',
    'read/snapshot.cpp',
    'read/warnings.cpp',
    'scan/counters.cpp',
    'scan/discovery.cpp',
    'scan/survey.cpp',
    'scan/trace.cpp',
    'scan/window.cpp',
    'text.cpp',
    'topology.cpp',
    'write/csv.cpp',
    'write/json_formats.cpp',
    'write/layout.cpp',
    'write/slurm.cpp',
    'write/svg.cpp',
    'write/text_formats.cpp',
    'write/top.cpp',
  ),
  cpp_args: mgmt_args,
  include_directories: root_include,
  dependencies: [
    libibumad,
    libibmad,
    fmt,
    nlohmann_json,
    rdma_core.partial_dependency(compile_args: true, includes: true),
  ],
  version: meson.project_version(),
  install: true,
  install_tag: 'mgmt',
)

mgmt = declare_dependency(link_with: mgmt_library, include_directories: '../include')

install_subdir(
  '../include/weft/mgmt',
  install_dir: get_option('includedir') / 'weft',
  install_tag: 'devel',
)
import('pkgconfig').generate(
  name: 'weft-mgmt',
  description: 'InfiniBand management datagrams and subnet discovery',
  libraries: ['-L${libdir}', '-lweft-mgmt'],
)
