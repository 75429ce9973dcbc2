#!/bin/sh
# Runs a tracer under the orders of our standard input. A pipe, unlike a signal, reaches through
# sudo, and closes even if loopprof is killed.
#
#     supervise.sh [--tracefs] TRACER ARGUMENT...
#
# Each line gives the seconds after which the tracer is to print its last totals, and replaces the
# line before. When the input closes, nobody is reading any more, and the tracer is killed.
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

# loopprof takes the signals that reach its whole group, and tells us. A second signal to the tracer
# could cut its last totals short.
trap '' INT HUP TSTP
if command -v setsid >/dev/null; then
    set -- setsid "$@"
fi

pause() {
    sleep "$1" &
    wait
}

end_tracer_after() {
    trap 'kill -s KILL $!; wait; exit' USR2
    pause "$1"
    # A tracer that is starting may miss the signal, and one that hangs must still end.
    for signal in TERM TERM TERM KILL; do
        kill -s "$signal" "$tracer"
        pause 10
    done
}

cancel_timer() {
    [ $! = "$tracer" ] || kill -s USR2 $!
    wait
}

obey_input() {
    trap 'cancel_timer; exit' USR1
    while read -r seconds; do
        cancel_timer
        end_tracer_after "$seconds" &
    done
    # Left to end by itself, Linux's DTrace spends many seconds of CPU freeing the kernel's types.
    kill -s KILL "$tracer"
    cancel_timer
}

# Linux's DTrace defines uprobes for BEGIN and END, which outlive it if it is killed.
remove_uprobes() {
    events=/sys/kernel/tracing/uprobe_events
    defined=$(grep -o "dt_${tracer}_[^ ]*" "$events")
    for event in $defined; do
        echo "-:$event" >>"$events"
    done
}

set +e
exec 3<&0
"$@" 3<&- &
tracer=$!
# Only now, since DTrace would go on ignoring it.
trap '' TERM
obey_input <&3 >/dev/null 2>&1 &
watcher=$!

wait "$tracer" 2>/dev/null
status=$?
kill -s USR1 "$watcher" 2>/dev/null
wait 2>/dev/null
remove_uprobes 2>/dev/null
exit "$status"
