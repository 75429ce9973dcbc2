"""How much was sampled, and in words what was missing."""

from loopprof.collectors.model.profile import Profile
from loopprof.collectors.model.stacks import CUT, Note
from loopprof.reports.analysis.code.scaling import Scaled
from loopprof.reports.function_model import Sampled

_WORDS = {
    "no-perf-events": "This host forbids perf events ({detail}), so only stalls have stacks. Lower "
    "kernel.perf_event_paranoid to 2, or in a container allow perf_event_open.",
    "unknown-runtime": "Pid {pid} runs {detail}, which loopprof does not know, so it has only "
    "native frames.",
    "no-jvm-map": "Java methods have no names. Run `jcmd {pid} Compiler.perfmap` as the JVM's "
    "user, and record again. That needs JDK 16, and no restart.",
    "no-perf-map": "Pid {pid} runs code from a JIT, which has no names until it writes a perf map "
    "in its /tmp.",
    "unreadable-lines": "The debug information of {detail} could not be read, so it has no lines.",
    "unreadable-file": "{detail} could not be read, so its functions have no names.",
    "unwinder-failed": "The unwinder could not go on, so later stacks are missing.",
    "unwinder-late": "The unwinder had not finished at the end, so the last stacks are missing. "
    "The target's file system may be slow.",
}


def _words(note: Note) -> str:
    words = _WORDS.get(note.code, "Some stacks are incomplete: {code} {detail}.")
    return words.format(code=note.code, detail=note.detail, pid=note.pid)


def sampled_of(profile: Profile, on_cpu: list[Scaled] | None) -> Sampled | None:
    notes = [_words(note) for source in profile.sources for note in source.stacks.notes]
    notes = list(dict.fromkeys(notes))
    if on_cpu is None:
        return Sampled(samples=None, cut=None, notes=notes) if notes else None
    return Sampled(
        samples=sum(each.samples for each in on_cpu),
        cut=sum(each.samples for each in on_cpu if each.user[-1:] == (CUT,)),
        notes=notes,
    )
