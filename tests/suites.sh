# shellcheck shell=bash
# The main test programs, as commands for tests/run. They run the build that use_build has chosen.

source scripts/lib/mpi.sh

# Debian's libfabric loads a PSM library that would otherwise turn a crash into a stray file.
export IPATH_NO_BACKTRACE=1
export UBSAN_OPTIONS=halt_on_error=1:print_stacktrace=1 TSAN_OPTIONS=halt_on_error=1
address=127.0.0.1

# use_build FOLDER
use_build() {
    built=$1
    export WEFT_BUILD=$built FI_PROVIDER_PATH=$built/prov/verbs
}

# clang 14's sanitizers cannot start under the address randomization of recent kernels.
run_program() { timeout 900 setarch --addr-no-randomize "$built/$1" "${@:2}"; }

# catch_cases COMMAND [ARG...]: runs a Catch2 program, and counts its cases. Catch2 takes those that
# called report_skip for passes.
catch_cases() {
    local output cases skips
    output=$("$@" 2>&1) || { grep -v 'fi_getinfo_()' <<<"$output"; return 1; }
    cases=$(sed -n 's/^All tests passed .* in \([0-9]*\) test case.*/\1/p' <<<"$output")
    [[ -n $cases ]] || return
    mapfile -t skips < <(grep -a '^skipped ' <<<"$output" | sort -u)
    ((${#skips[@]} == 0)) || printf '%s\n' "${skips[@]}"
    echo "$((cases - ${#skips[@]})) passed, 0 failed, ${#skips[@]} skipped"
}

# These take Catch2's arguments.
unit_tests() { FI_LOG_LEVEL=warn FI_LOG_PROV=weft catch_cases run_program tests/weft-tests "$@"; }
rdm_tests() { catch_cases run_program tests/rdm/weft-rdm-tests "$@"; }
fault_tests() { catch_cases run_program tests/faults/weft-faults "$@"; }

# shm_fault_tests FILTER...: the cases of shared memory alone, and those others that fit a filter.
shm_fault_tests() {
    WEFT_TEST_SHARED_MEMORY=1 fault_tests "[shm]$(printf ',~[verbs]%s' "$@")"
}

# fuzz_wire RUNS
fuzz_wire() {
    WEFT_TEST_FUZZ="-seed=1,-runs=$1,-artifact_prefix=$built/" \
        run_program tests/faults/weft-faults '[fuzz]'
}

# The first uses whatever device the system has.
conformance() { catch_cases run_program tests/conformance/weft-conformance "$@"; }
soft_conformance() {
    catch_cases run_program softverbs/preload/softverbs-run \
        "$built/tests/conformance/weft-conformance" "$@"
}

# fabtests_on PROVIDER [OPTION...]
fabtests_on() { run_program fabtests/weft-fabtests -p "$1" -s "$address" --no-skips "${@:2}"; }
fabtests() { fabtests_on weft "$@"; }
sandboxed_fabtests() {
    run_program tests/bench/weft-sandbox "$built/fabtests/weft-fabtests" -p weft -s "$address" \
        --no-skips "$@"
}

# known_good_on PROVIDER GLOB: all but the cases that the provider is known to fail.
known_good_on() {
    local known
    mapfile -t known < <(awk -v name="$1" '$1 == name { print $2 }' fabtests/tcp-deviations.txt)
    fabtests_on "$1" --only "$2" --skip rdm.huge "${known[@]}"
}

# ofi_rxm drives MSG endpoints, RMA and a shared receive context as an outside client.
fabtests_under_rxm() {
    FI_WEFT_LAYERING=1 FI_OFI_RXM_USE_SRX=1 fabtests_on 'weft;ofi_rxm' --only 'rdm.*.forms' \
        'rdm.*sizes' 'rdm.*.ordering' 'rdm.*flood' 'rdm.crossed_first_sends' "$@"
}

# The number of ranks in a log whose census shows weft alone, taking each of these kinds of call.
ranks_on_weft() {
    local kind lines
    lines=$(grep -a '^census: ' "$1")
    ! grep -qv '^census: weft ' <<<"$lines" || lines=
    for kind in "${@:2}"; do lines=$(grep -E " [1-9][0-9]* $kind" <<<"$lines"); done
    grep -c . <<<"$lines"
}

# mpi_over DEVICE|shm RANKS PROGRAM [ARG...]: fails unless the connections were over that, and every
# rank gave weft each kind of call in $mpi_calls: sends (the default), reads, writes or atomics.
# The log must also show $mpi_reconnections, or more.
mpi_over() {
    local device=$1 ranks=$2 output log status=0 kinds users used repairs
    [[ $device != soft0 ]] || local -x FI_WEFT_DEVICE=soft0
    read -ra kinds <<<"${mpi_calls:-sends}"
    output=$(mktemp) log=$(mktemp)
    FI_LOG_LEVEL=info FI_LOG_PROV=weft weft_mpirun "$ranks" \
        env "LD_PRELOAD=$built/tests/mpi/libweft-census.so" "${@:3}" >"$output" 2>"$log" || status=$?
    users=$(ranks_on_weft "$output" "${kinds[@]}")
    used=$(devices_in_log "$log")
    repairs=$(grep -c 'reconnected to' "$log")
    cat "$output" "$log"
    rm -f "$output" "$log"
    echo "$users of $ranks ranks gave weft ${kinds[*]}, and connected over: $used"
    [[ $status == 0 && $users == "$ranks" && $used == "$device" && $repairs -ge ${mpi_reconnections:-0} ]]
}

# mpi_test DEVICE RANKS [OPTION...]
mpi_test() {
    local options=("${@:3}")
    # osc pt2pt stands still during a blocking send, and refuses MPI_THREAD_MULTIPLE.
    if [[ ${mpi_mode:-mtl} == mtl ]]; then
        options+=(--skip window/target-blocked)
        [[ " $* " != *" --threads "* ]] || options+=(--skip window/)
    fi
    mpi_over "$1" "$2" "${mpi_program:-$built/tests/mpi/weft-mpi-test}" "${options[@]}"
}

# netpipe DEVICE LARGEST_SIZE
netpipe() {
    local output
    output=$(mpi_over "$1" 2 NPopenmpi -i -n 5 -u "$2" -o /dev/null) || { echo "$output"; return 1; }
    echo "$output"
    (($(grep -c 'Integrity check passed' <<<"$output") >= 30))
}

# in_vm one-host|two-hosts|two-cables [all]
in_vm() {
    local hosts=()
    [[ $1 == one-host ]] || hosts=("--$1")
    RXE_VM_TIMEOUT=3000 scripts/rxe-vm "${hosts[@]}" env "WEFT_BUILD=$built" tests/in-vm "$@"
}

# The installed plug-in loads, exports one symbol, and needs only what the manual says.
installed_plugin() (
    set -o pipefail
    root=$(mktemp -d)
    trap 'rm -rf "$root"' EXIT
    meson install -C "$built" --no-rebuild --destdir "$root" || exit
    plugin=$(find "$root" -path '*/lib*/libfabric/libweft-fi.so')
    FI_PROVIDER_PATH=${plugin%/*} fi_info -p weft | grep -x 'provider: weft' || exit
    [[ $(nm -D --defined-only "$plugin" | cut -d' ' -f3) == fi_prov_ini ]] || exit
    readelf -d "$plugin" | grep NODELETE || exit
    ! readelf -d "$plugin" | grep NEEDED |
        grep -Ev '\[(lib(fabric|ibverbs|rdmacm|stdc\+\+|gcc_s|c|m)\.so|ld-linux)'
)
