"""What a row of the corpus says: how to run a server, and what the right verdict on it is."""

from dataclasses import dataclass, field

from corpus.programs import Program

# A load is the options of `support.clients.Load`. The server supplies the protocol.
PACED = {"connections": 4, "think_s": 0.01}
CROWD = {"connections": 16}
RECONNECTING = {"connections": 4, "think_s": 0.02, "reconnect": True}
# Three requests that meet the fault, well apart.
SLOW = {"connections": 1, "request": b"slow\n", "requests": 3, "start_s": 0.2, "think_s": 0.2}


@dataclass(frozen=True, kw_only=True)
class Harm:
    """The least that a sick server must be seen to do, without loopprof's help.

    An empty one is for waste that is there by construction, and too small to show in these.
    """

    # To the clients of the case's `load`.
    p50_ms: float = 0
    longest_ms: float = 0
    failures: int = 0
    # Waste that clients do not feel: the server's share of one core, and what it leaves open.
    cpu: float = 0
    close_waits: int = 0


@dataclass(frozen=True)
class Case:
    name: str
    program: Program
    # Ordinary clients. What they measure shows the harm, and may excuse an alarm.
    load: dict = field(default_factory=PACED.copy)
    # Further groups, whose requests set off the fault or are slow by design.
    also: tuple[dict, ...] = ()
    # One that runs, unmeasured, from before the recording until after it.
    backdrop: dict | None = None
    seconds: float = 2
    flags: tuple[str, ...] = ()

    # Whether connections are opened before the recording attaches.
    open_first: bool = True
    # Sent before the recording, and answered.
    prepare: bytes | None = None
    # How long the clients run before the recording attaches.
    head_start_s: float = 0
    # SIGSTOP, before the clients start.
    stopped: bool = False
    # SIGUSR1, once the recording has attached.
    cue: bool = False
    # Busy processes that share one CPU with the server.
    rivals: int = 0
    kernel: tuple[int, int] = (0, 0)
    # Too long for the test suite. Only scripts/corpus runs it.
    script_only: bool = False

    # Finding ids. A case with none in `must` is healthy.
    must: tuple[str, ...] = ()
    may: tuple[str, ...] = ()
    # The first of `must` has to lead the verdict, unless two faults have equal claim.
    ordered: bool = True
    # Patterns that the JSON of the first of `must` has to hold. UPSTREAM stands for that address.
    mentions: tuple[str, ...] = ()
    # How many stalls the requests of the first group in `also` cause.
    stalls: int | None = None
    serving_rings: int | None = None
    # From when to when the fault lasted, in seconds from the clients' start.
    episode_s: tuple[float, float] | None = None
    harm: Harm | None = None
    # The sick case of which this is the advised fix.
    cures: str | None = None
    # A public report of this kind of fault, on GitHub: owner/repository#number.
    source: str | None = None

    @property
    def fills_a_core(self):
        needs_cpu = self.harm and self.harm.cpu >= 0.2
        return bool(needs_cpu or "loop-saturated" in self.must + self.may)
