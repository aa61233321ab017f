# shellcheck shell=bash
# The steps of weft-costs and weft-growth. Source it after steps.sh, suites.sh and programs.sh.

# Takes Catch2's arguments.
cost_tests() { catch_cases run_program tests/costs/weft-costs "$@"; }

# The same, with the stand-in NIC behind an address in a network namespace of its own.
cost_tests_with_nic() {
    SOFTVERBS_PROFILE=infiniband WEFT_TEST_ADDRESS=${own_address:?} \
        catch_cases isolated soft "${built:?}/tests/costs/weft-costs" "$@"
}

cost_steps() {
    step "costs: matching grows linearly" catch_cases run_program tests/weft-growth
    step "costs: requests, doorbells and rails" cost_tests_with_nic '[nic]'
    [[ $(uname -m) != x86_64 ]] || step "costs: no shared cache line" cost_tests '[sharing]'
}
