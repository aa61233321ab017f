# softverbs::get_cm_event, which verbs_channel_test.cpp wraps.
wrapped = '_ZN4weft9softverbs12get_cm_eventEP18rdma_event_channelPP13rdma_cm_event'

rdm_tests = executable(
  'weft-rdm-tests',
  'access_test.cpp',
  'association_test.cpp',
  'channel_end.cpp',
  'channel_test.cpp',
  'eager_test.cpp',
  'ending_test.cpp',
  'fake_channel.cpp',
  'fake_link.cpp',
  'fake_network.cpp',
  'flood_test.cpp',
  'model.cpp',
  'model_test.cpp',
  'node.cpp',
  'peer_keys_test.cpp',
  'provider_medium.cpp',
  'rendezvous_test.cpp',
  'replay_test.cpp',
  'ring_test.cpp',
  'shm_channel_test.cpp',
  'routes_test.cpp',
  'stripes_test.cpp',
  'verbs_channel_test.cpp',
  objects: plugin.extract_all_objects(recursive: false),
  cpp_args: ['-DWEFT_CATCH_MAJOR=' + catch_major, '-DWEFT_WRAPPED="@0@"'.format(wrapped)],
  link_args: '-Wl,--wrap=' + wrapped,
  dependencies: [catch2, catch_main, rdm, shm, softverbs, rdma_core],
  # Unoptimized, the fake network takes most of the time of the searches through schedules.
  override_options: 'optimization=1',
)
