# What scripts/compare runs besides weft-fabtests. It compiles the UCX program again, for the UCX
# that it installs.
sandbox = executable('weft-sandbox', 'sandbox.cpp', include_directories: root_include)
contenders = [sandbox, executable('weft-ring-bench', 'ring.cpp', include_directories: root_include)]

counted_loop = executable('weft-counted', 'counted.cpp', dependencies: [libfabric, util])

ucx = dependency('ucx', include_type: 'system', required: false)
if ucx.found()
  contenders += executable('weft-ucx-bench', 'ucx.cpp', include_directories: root_include, dependencies: ucx)
endif
