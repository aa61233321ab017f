# shellcheck shell=bash
# Commands for tests/run, under one of soft0's profiles.

# The weft-fabtests cases that a profile's device, or siw0, cannot serve, one a line.
expected_skips() {
    local atomics=(counter_atomics {,no_mr_local.}atomic_operations
        atomic_{inject,protection,refused,threads,valid})
    local shared=({,no_mr_local.}srx_endpoints srx_{busy_close,endpoint_closes,threads,full})
    case $1 in
        iwarp* | cxgb4 | siw0)
            printf 'msg.%s\n' late_receive rma_cq_data srx_threads "${atomics[@]}"
            run_program fabtests/weft-fabtests --list --only 'dgram.*' ;;
        minimal*) printf 'msg.%s\n' "${shared[@]}" atomic_inject ;;
        bnxt_re) printf 'msg.%s\n' "${shared[@]}" "${atomics[@]}" ;;
        irdma) printf 'msg.%s\n' "${shared[@]}" "${atomics[@]}" rma_cq_data ;;
    esac
}

# Fails unless, of the cases that it runs, exactly the expected ones are skipped.
profile_fabtests() {
    local output status=0
    output=$(run_program fabtests/weft-fabtests -p weft -s "${address:?}" "$@") || status=$?
    echo "$output"
    diff --label expected --label skipped -U0 \
        <(expected_skips "${SOFTVERBS_PROFILE:-${RXE_DEVICE:-}}" | sort -u |
            comm -12 - <(awk '{ print $2 }' <<<"$output" | sort)) \
        <(awk '$1 == "skipped" { print $2 }' <<<"$output" | sort) && ((status == 0))
}

# The tests in tests/provider/. Those of soft0 itself are written for its default profile.
# By default ofi_rxm asks for a longer send queue than minimal has.
provider_tests() {
    local file tags=()
    for file in tests/provider/*_test.cpp; do tags+=("[#$(basename "$file" .cpp)]"); done
    FI_OFI_RXM_MSG_TX_SIZE=64 unit_tests '-#' "$(IFS=,; echo "${tags[*]}")"
}

unknown_profile_is_explained() {
    local output
    output=$(SOFTVERBS_PROFILE=unknown FI_LOG_LEVEL=warn FI_LOG_PROV=weft fi_info -p weft 2>&1)
    echo "$output"
    [[ $output == *'there is no soft0: SOFTVERBS_PROFILE'* && $output != *'domain: soft0'* ]]
}
