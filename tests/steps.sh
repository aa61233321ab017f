# shellcheck shell=bash
# Runs the steps of a test run and adds up their results.

passed=0
failed=0
skipped=0

# step NAME COMMAND [ARG...]
# A command that prints "N passed, N failed" counts as that many tests, and any other as one.
# That line may end in ", N skipped". Its output is shown only if it fails, apart from the first
# lines that start with "skipped". Returns whether it passed.
step() {
    local name=$1 log status=0 start=$SECONDS counts good=1 bad=0 skips
    log=$(mktemp)
    "${@:2}" >"$log" 2>&1 </dev/null || status=$?
    counts=$(sed -n 's/^\([0-9]*\) passed, \([0-9]*\) failed.*/\1 \2/p' "$log" | tail -n 1)
    [[ -z $counts ]] || read -r good bad <<<"$counts"
    skips=$(sed -n 's/^[0-9]* passed, [0-9]* failed, \([0-9]*\) skipped.*/\1/p' "$log" | tail -n 1)
    if ((status == 0 && bad == 0 && good > 0)); then
        printf 'ok      %-52s %4d tests %4d s\n' "$name" "$good" $((SECONDS - start))
        ((${skips:-0} == 0)) ||
            { echo "$skips skipped"; grep -am 5 '^skipped ' "$log"; } | sed 's/^/        /'
    else
        grep -av '^passed \|<info>' "$log" | tail -n 100 | sed 's/^/    /' || true
        printf 'FAILED  %s (exit status %d)\n' "$name" "$status"
        [[ -n $counts ]] || good=0
        ((bad > 0)) || bad=1
    fi
    rm -f "$log"
    passed=$((passed + good))
    failed=$((failed + bad))
    skipped=$((skipped + ${skips:-0}))
    ((bad == 0))
}

# Prints the last line, and returns whether everything passed.
summarize() {
    ((skipped == 0)) || echo "$skipped skipped"
    echo "$passed passed, $failed failed"
    ((failed == 0 && passed > 0))
}
