# shellcheck shell=bash
# weft-costs and weft-growth, as commands for tests/run.

# Takes Catch2's arguments.
cost_tests() { catch_cases run_program tests/costs/weft-costs "$@"; }

# The same, with the stand-in NIC behind an address in a network namespace of its own.
cost_tests_with_nic() {
    SOFTVERBS_PROFILE=infiniband WEFT_TEST_ADDRESS=${own_address:?} \
        catch_cases isolated soft "${built:?}/tests/costs/weft-costs" "$@"
}

growth_tests() { catch_cases run_program tests/weft-growth; }
