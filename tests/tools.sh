# shellcheck shell=bash
# The tests of the `weft` command and of the installed files, as commands for tests/run.

# tool_tests FILE [TEST...]: in network and mount namespaces of its own. Open MPI 5 will not reach
# another host over loopback, so there is also a cable with both of its ends inside.
tool_tests() {
    # shellcheck disable=SC2016  # the inner shell expands these
    PYTHONPATH=$PWD/tests/mgmt timeout 3000 \
        unshare --net --mount --map-root-user bash -c \
        'source tests/programs.sh && own_address=198.51.100.1 raise_interfaces && exec "$@"' \
        bash "tests/tools/$1" "${@:2}"
}
