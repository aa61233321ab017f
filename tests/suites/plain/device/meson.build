# soft0 under softverbs-run: the conformance suite, and Debian's RDMA programs.

conforms = {'run': ['soft_conformance'], 'depends': conformance}
entries = {
  'conformance': conforms,
  'conformance, infiniband and late': conforms + {'env': {'SOFTVERBS_PROFILE': 'infiniband,late'}},
  'exports': {'run': ['exports_are_complete']},
  'the installed command': {'run': ['installed_command'], 'needs': ['ibv_devices']},
  'the tests of rdma-core': {'run': ['isolated', 'rdma_core_tests'], 'needs': ['ip']},
}
foreach profile : ['infiniband', 'iwarp', 'minimal', 'late', 'mlx5', 'bnxt_re', 'irdma', 'cxgb4']
  entries += {
    f'the rules of @profile@': conforms + {
      'run': ['soft_conformance', f'[@profile@]'],
      'env': {'SOFTVERBS_PROFILE': profile},
    },
  }
endforeach

commands = [
  'device_is_listed',
  'bad_profile_leaves_no_device',
  'pingpong rc',
  'pingpong rc -e',
  'pingpong rc -N',
  'pingpong ud',
  'pingpong srq',
  'rping_pair',
  'rping_pair -q',
  'ucmatose_pair',
  'ucmatose_pair -m',
  'synchronous_pair',
  'perftest send_bw -z',
  'perftest send_lat --connection UD',
  'fabric_pingpong verbs msg',
  'fabric_pingpong verbs;ofi_rxm rdm',
]
foreach operation : ['send', 'write', 'read', 'atomic']
  commands += [f'perftest @operation@_lat', f'perftest @operation@_bw']
endforeach

program = {'needs': ['ip', 'ibv_devinfo', 'rping', 'ib_send_lat', 'fi_pingpong'], 'alone': true}
foreach command : commands
  entries += {command: program + {'run': ['isolated', command.split()]}}
endforeach
entries += {
  'rping_pair, infiniband': entries['rping_pair'] + {'env': {'SOFTVERBS_PROFILE': 'infiniband'}},
}
suites += {'device': entries}
