# shellcheck shell=bash
# weft-memory, as commands for tests/run.

# Takes Catch2's arguments, and runs on the plug-in's own soft0.
memory_tests() { catch_cases run_program tests/memory/weft-memory "$@"; }

# Under softverbs-run a peer in plain verbs can reach the plug-in. weft looks for a NIC only behind
# an address other than loopback, so this also makes a network namespace that has one.
memory_tests_on() {
    FI_WEFT_DEVICE=$1 WEFT_TEST_ADDRESS=${own_address:?} \
        catch_cases isolated soft "${built:?}/tests/memory/weft-memory" "${@:2}"
}

# threads_under LIBRARY. Both allocators are told to give memory back at once.
threads_under() {
    if [[ -n $(LD_PRELOAD=$1 env true 2>&1) ]]; then
        printf 'skipped %s is not installed\n0 passed, 0 failed, 1 skipped\n' "$1"
        return
    fi
    MALLOC_CONF=dirty_decay_ms:0,muzzy_decay_ms:0 MIMALLOC_PAGE_RESET=1 \
        catch_cases timeout 120 env LD_PRELOAD="$1" "$built/tests/memory/weft-memory" '[threads]'
}

# On rxe0, inside the VM. The checkout may be closed to an ordinary user, so this runs a copy.
memory_tests_unprivileged() {
    local copy
    copy=$(mktemp -d) && chmod 755 "$copy" || return
    install -m 755 "$built/tests/memory/weft-memory" "$FI_PROVIDER_PATH/libweft-fi.so" "$copy"
    FI_PROVIDER_PATH=$copy WEFT_TEST_ADDRESS=${address:?} catch_cases \
        setpriv --reuid 65534 --regid 65534 --clear-groups "$copy/weft-memory" "$@"
}
