# shellcheck shell=bash
# The steps of weft-faults, on the build that use_build has chosen. Source it after suites.sh.

# Takes Catch2's arguments.
fault_tests() { catch_cases run_program tests/faults/weft-faults "$@"; }

# fuzz_wire RUNS
fuzz_wire() {
    WEFT_TEST_FUZZ="-seed=1,-runs=$1,-artifact_prefix=${built:?}/" \
        run_program tests/faults/weft-faults '[fuzz]'
}
