python = import('python').find_installation()
pybind11 = dependency('pybind11', version: '>=2.10', include_type: 'system')

native_sources = files(
  'src/arguments.cpp',
  'src/array.cpp',
  'src/blocks.cpp',
  'src/buffer.cpp',
  'src/domain.cpp',
  'src/endpoint.cpp',
  'src/errors.cpp',
  'src/gpu.cpp',
  'src/heartbeat.cpp',
  'src/host_port.cpp',
  'src/loading.cpp',
  'src/matcher.cpp',
  'src/method.cpp',
  'src/module.cpp',
  'src/peers.cpp',
  'src/posting.cpp',
  'src/request.cpp',
  'src/resource.cpp',
  'src/returned.cpp',
  'src/rma.cpp',
  'src/transfers.cpp',
  'src/wait_many.cpp',
  'src/waiting.cpp',
)

subdir('weft')
