# soft0 uses the types of rdma-core's headers and none of its code.
softverbs = declare_dependency(
  link_with: static_library(
    'softverbs',
    'agent.cpp',
    'cm/cm_calls.cpp',
    'cm/id.cpp',
    'cm/id_events.cpp',
    'cm/socket.cpp',
    'cq.cpp',
    'device.cpp',
    'keys.cpp',
    'link.cpp',
    'memory.cpp',
    'qp.cpp',
    'receiver.cpp',
    'sender.cpp',
    'transmitter.cpp',
    'verbs_calls.cpp',
    dependencies: [util, rdma_core.partial_dependency(compile_args: true, includes: true)],
    gnu_symbol_visibility: 'inlineshidden',
  ),
  dependencies: util,
)
