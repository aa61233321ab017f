preload_exports = meson.current_source_dir() / 'exports.map'
preload_dir = get_option('libdir') / 'weft'

preload_link_args = ['-Wl,--version-script=' + preload_exports]
if get_option('static_libstdcxx')
  preload_link_args += ['-static-libstdc++', '-static-libgcc', '-Wl,--exclude-libs=ALL']
endif

preload = shared_library(
  'softverbs-preload',
  '../cm/addrinfo.cpp',
  '../cm/endpoints.cpp',
  '../cm/resources.cpp',
  'devices.cpp',
  'rdmacm.cpp',
  'unsupported.cpp',
  'verbs.cpp',
  dependencies: [softverbs, rdma_core.partial_dependency(compile_args: true, includes: true)],
  link_args: preload_link_args,
  link_depends: preload_exports,
  install: true,
  install_dir: preload_dir,
)

configure_file(
  input: 'softverbs-run.in',
  output: 'softverbs-run',
  configuration: {'RELATIVE_DIR': preload_dir, 'INSTALLED_DIR': get_option('prefix') / preload_dir},
  install_dir: get_option('bindir'),
  install_mode: 'rwxr-xr-x',
)
