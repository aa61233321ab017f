# shellcheck shell=bash
# Counts results, for tests/run and for the scripts that run outside Meson.

passed=0
failed=0
skipped=0

# results_in LOG STATUS: prints how many cases of a command passed, failed and were skipped.
# A command that prints "N passed, N failed" has that many, and any other is one case. That line
# may end in ", N skipped".
results_in() {
    local good bad skips
    read -r good bad skips < <(sed -En \
        's/^([0-9]+) passed, ([0-9]+) failed(, ([0-9]+) skipped)?.*/\1 \2 \4/p' "$1" | tail -n 1)
    : "${good:=$(($2 == 0))}" "${bad:=0}" "${skips:=0}"
    ((bad > 0 || ($2 == 0 && good + skips > 0))) || bad=1
    echo "$good $bad $skips"
}

without_noise() { grep -av '^passed \|<info>' "$1"; }

# add_results PASSED FAILED SKIPPED
add_results() { passed=$((passed + $1)) failed=$((failed + $2)) skipped=$((skipped + $3)); }

# step NAME COMMAND [ARG...]: shows the command's output only if it fails, apart from the first
# lines that start with "skipped". Returns whether it passed.
step() {
    local name=$1 log status=0 start=$SECONDS good bad skips
    log=$(mktemp)
    "${@:2}" >"$log" 2>&1 </dev/null || status=$?
    read -r good bad skips < <(results_in "$log" "$status")
    if ((bad == 0)); then
        printf 'ok      %-52s %4d tests %4d s\n' "$name" "$good" $((SECONDS - start))
        ((skips == 0)) || grep -am 5 '^skipped ' "$log"
    else
        without_noise "$log" | tail -n 100 | sed 's/^/    /'
        printf 'FAILED  %s (exit status %d)\n' "$name" "$status"
    fi
    rm -f "$log"
    add_results "$good" "$bad" "$skips"
    ((bad == 0))
}

# Prints the totals, and returns whether everything passed.
summarize() {
    echo "$passed passed, $failed failed$( ((skipped == 0)) || echo ", $skipped skipped")"
    ((failed == 0 && passed > 0))
}
