# shellcheck shell=bash
# The tests of the management library and `weft topo`, as commands for tests/run.

# shellcheck disable=SC2154  # use_build sets $built
mgmt_tests() { catch_cases run_program tests/mgmt/weft-mgmt-tests "$@"; }

# topo_tests FILE: ibsim's sockets are abstract ones, which a network namespace keeps private.
topo_tests() { timeout 900 unshare --net --map-root-user "tests/mgmt/$1" "${@:2}"; }

# mgmt_fuzz RUNS [SEED_FOLDER]: an input that fails is kept in the build's folder.
mgmt_fuzz() (
    corpus=$(mktemp -d)
    trap 'rm -rf "$corpus"' EXIT
    run_program tests/mgmt/weft-mgmt-fuzz -seed=1 -runs="$1" -timeout=60 -len_control=20 \
        -artifact_prefix="$built/" "$corpus" "${@:2}"
)
