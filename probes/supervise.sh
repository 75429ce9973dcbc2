#!/bin/sh
# Runs a tracer until it ends or our standard input closes. A pipe, unlike a signal, reaches through
# sudo, and closes even if loopprof is killed.
#
#     supervise.sh [--tracefs] TRACER ARGUMENT...
set -eu

case $1 in
--tracefs)
    shift
    # Tracers look in one place or the other. The mounts vanish with their namespace.
    if [ ! -d /sys/kernel/tracing/events ] || [ ! -d /sys/kernel/debug/tracing/events ]; then
        exec unshare --mount sh "$0" --mount-tracefs "$@"
    fi
    ;;
--mount-tracefs)
    shift
    [ -d /sys/kernel/tracing/events ] || mount -t tracefs tracefs /sys/kernel/tracing
    if [ -d /sys/kernel/debug ] && [ ! -d /sys/kernel/debug/tracing/events ]; then
        mount -t tmpfs tmpfs /sys/kernel/debug
        mkdir /sys/kernel/debug/tracing
        mount -t tracefs tracefs /sys/kernel/debug/tracing
    fi
    ;;
esac

# loopprof takes Ctrl-C and closes the pipe. A second signal could cut the last totals short.
trap '' INT
if command -v setsid >/dev/null; then
    set -- setsid "$@"
fi

# A tracer that is starting may miss the signal, and one that hangs must still end.
end_tracer() {
    trap exit TERM
    for signal in TERM TERM TERM KILL; do
        kill -s "$signal" "$tracer" || exit
        tenths=0
        while [ $((tenths += 1)) -le 100 ]; do sleep 0.1; done
    done
}

exec 3<&0
"$@" 3<&- &
tracer=$!
{ read -r _ <&3 || end_tracer; } >/dev/null 2>&1 &
watcher=$!

status=0
wait "$tracer" 2>/dev/null || status=$?
kill "$watcher" 2>/dev/null || true
wait
exit "$status"
