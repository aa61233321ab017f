# The build folder mirrors the package, so PYTHONPATH=<build>/python imports it.
package_files = [
  '__init__.py',
  '_aio.py',
  '_errors.py',
  '_future.py',
  '_handle.py',
  '_loading.py',
  '_native.pyi',
  '_received.py',
  'py.typed',
]
python.install_sources(package_files, pure: false, subdir: 'weft')
foreach name : package_files
  configure_file(input: name, output: name, copy: true)
endforeach

# Always merged: each source includes pybind11, which takes most of the time.
python_native = python.extension_module(
  '_native',
  native_sources,
  cpp_args: [
    '-DWEFT_VERSION="@0@"'.format(meson.project_version()),
    '-DWEFT_SYSTEM_PROVIDERS="@0@"'.format(libfabric.get_variable('libdir') / 'libfabric'),
  ],
  include_directories: include_directories('../../include'),
  dependencies: [python.dependency().as_system(), pybind11, libfabric, threads, dependency('dl')],
  install: true,
  subdir: 'weft',
)

python_plugin = custom_target(
  input: plugin,
  output: 'libweft-fi.so',
  command: ['cp', '@INPUT@', '@OUTPUT@'],
  install: true,
  install_dir: python.get_install_dir(pure: false, subdir: 'weft'),
)
