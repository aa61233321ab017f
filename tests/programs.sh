# shellcheck shell=bash
# Debian's RDMA programs, unmodified, under softverbs-run from the build that use_build has chosen.

# libfabric's verbs provider ignores loopback, so each namespace also has an interface with this.
own_address=192.0.2.1
meeting_port=18515
time_limit=60

preload_dir() { echo "${built:?}/softverbs/preload"; }

# soft PROGRAM [ARG...]
soft() { timeout --kill-after 5 "$time_limit" "$(preload_dir)/softverbs-run" "$@"; }

# isolated FUNCTION [ARG...]: runs one of this file's functions in a network namespace of its own.
isolated() {
    # shellcheck disable=SC2016  # the inner shell expands these
    built=$built unshare --net --map-root-user \
        bash -c 'source "$0" && raise_interfaces && "$@"' "${BASH_SOURCE[0]}" "$@"
}

raise_interfaces() {
    PATH=$PATH:/usr/sbin:/sbin
    ip -batch - <<END
link set lo up
link add near type veth peer name far
address add $own_address/24 dev near
link set far up
link set near up
END
}

# Whether something listens on the port, be it TCP's or soft0's.
port_is_open() { ss -H --listening --numeric --tcp --unix | grep -q "[:/]$meeting_port "; }

# pair SERVER [ARG...] -- CLIENT [ARG...]: both must succeed.
pair() {
    local server=() pid status=0
    while [[ $1 != -- ]]; do server+=("$1") && shift; done
    timeout --kill-after 5 "$time_limit" "$(preload_dir)/softverbs-run" "${server[@]}" &
    pid=$!
    until port_is_open || ! kill -0 "$pid" 2>/dev/null; do sleep 0.02; done
    soft "${@:2}" || { status=$? && kill "$pid"; }
    wait "$pid" && return "$status"
}

# by_host PROGRAM [ARG...]: for a program that is the client when it is given a host.
by_host() { pair "$@" -- "$@" "$own_address"; }

# pingpong KIND [OPTION...]
pingpong() { by_host "ibv_$1_pingpong" -p "$meeting_port" -n 200 -c "${@:2}"; }

# perftest TEST [OPTION...]
perftest() { by_host "ib_$1" -p "$meeting_port" -n 200 -F "${@:2}"; }

rping_pair() {
    local options=(-a "$own_address" -p "$meeting_port" -C 20 -V "$@")
    pair rping -s "${options[@]}" -- rping -c "${options[@]}"
}

ucmatose_pair() {
    local options=(-p "$meeting_port" -c 4 "$@")
    pair ucmatose "${options[@]}" -- ucmatose -s "$own_address" "${options[@]}"
}

synchronous_pair() {
    pair rdma_server -p "$meeting_port" -- rdma_client -s "$own_address" -p "$meeting_port"
}

# fabric_pingpong PROVIDER ENDPOINT_TYPE
fabric_pingpong() {
    local options=(-p "$1" -e "$2" -I 10 -c)
    unset FI_PROVIDER_PATH
    pair fi_pingpong "${options[@]}" -B "$meeting_port" -- \
        fi_pingpong "${options[@]}" -P "$meeting_port" "$own_address"
}

# Sharing a PD needs the kernel's command descriptor, which soft0 does not have.
rdma_core_tests() {
    time_limit=600 soft tests/rdma-core-tests soft0 --known-failure test_imported_rc_ex_rdma_write
}

device_is_listed() {
    local output
    output=$(soft ibv_devinfo -v) || return
    echo "$output"
    [[ $output == *soft0*PORT_ACTIVE*fe80:* ]]
}

bad_profile_leaves_no_device() {
    local output
    output=$(SOFTVERBS_PROFILE=unheard-of soft ibv_devinfo 2>&1) && return 1
    echo "$output"
    [[ $output == *SOFTVERBS_PROFILE* && $output != *soft0* ]]
}

installed_command() (
    root=$(mktemp -d)
    trap 'rm -rf "$root"' EXIT
    meson install -C "$built" --no-rebuild --destdir "$root" || exit
    command=$(find "$root" -name softverbs-run)
    "$command" printenv LD_PRELOAD | grep -F "$root" && "$command" ibv_devices | grep soft0
)

# The default version of each public symbol in the libraries named.
public_symbols() {
    nm -D --defined-only "$@" | awk '$2 != "A" && $3 ~ /@@/ && $3 !~ /PRIVATE/ { print $3 }' | sort
}

# The system's libraries keep only what touches none of our objects: names, rates, conversions,
# sysfs, page ranges, and the calls on an rsocket, of which there can be none.
exports_are_complete() {
    local library=("$(preload_dir)/libsoftverbs-preload.so") system left
    local helpers='_str@|_rate|^ibv_copy_.*_kern@|sysfs|fork_range@'
    system=("$(pkg-config --variable=libdir libibverbs)"/lib{ibverbs,rdmacm}.so.1)
    [[ -n $(public_symbols "${system[@]}") ]] || return
    left=$(comm -23 <(public_symbols "${system[@]}") <(public_symbols "${library[@]}") |
        grep -E '^(_?ibv_|rdma_|rsocket@)' | grep -Ev "$helpers")
    [[ -z $left ]] || { echo "Not exported: $left" && return 1; }
    ! nm -D --undefined-only "${library[@]}" | grep -E ' _?(ibv|rdma)_' &&
        ! nm -D --defined-only "${library[@]}" | grep -Ev ' A | _?(ibv|rdma|verbs|efadv|mlx4dv)_| rsocket@'
}
