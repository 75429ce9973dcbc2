"""For each call: who makes it, and what the kernel does in it."""

from collections import Counter, defaultdict

from loopprof.collectors.model.stacks import CodeFrame, Stack
from loopprof.reports.analysis.code.call_graph import OTHER_FUNCTIONS
from loopprof.reports.analysis.code.names import (
    KERNEL,
    FunctionKey,
    function_of,
    name_of,
    stack_frame,
)
from loopprof.reports.analysis.code.ownership import own_index, owners_of
from loopprof.reports.analysis.code.scaling import Scaled
from loopprof.reports.function_model import CallSites, Share, Site

MAX_SITES = 5
MAX_SITE_FRAMES = 3
# The kernel's time is scattered over hundreds of functions. One with this much stands for its own.
_NOTABLE_KERNEL_SHARE = 0.2
_ENTRY_NAMES = "entry_", "do_syscall", "x64_sys_call", "el0", "do_el0", "invoke_syscall"


def _site_of(stack: Stack) -> Stack:
    owners = owners_of(stack)
    if (at := own_index(owners)) is None:
        return stack[:1]
    frames: dict[FunctionKey, CodeFrame] = {}
    for frame, owner in zip(stack, owners, strict=True):
        if owner == owners[at]:
            frames.setdefault(function_of(frame), frame)
    return tuple(frames.values())[:MAX_SITE_FRAMES]


def _callers(stacks: list[Scaled]) -> list[Site]:
    sites = {user: _site_of(user) for user in {each.user for each in stacks}}
    sites_ns, samples = Counter[Stack](), Counter[Stack]()
    for each in stacks:
        site = sites[each.user]
        sites_ns[site] += each.ns
        samples[site] += each.samples
    callers = [
        Site(ns=ns, samples=samples[site], frames=list(map(stack_frame, site)))
        for site, ns in sites_ns.most_common(MAX_SITES)
    ]
    if len(sites_ns) > MAX_SITES:
        rest_ns = sites_ns.total() - sum(site.ns for site in callers)
        rest = samples.total() - sum(site.samples for site in callers)
        callers.append(Site(ns=rest_ns, samples=rest, frames=[]))
    return callers


def _kernel(stacks: list[Scaled]) -> list[Share]:
    """Each sample goes to the innermost function that is notable."""
    stacks_ns = Counter[tuple[str, ...]]()
    for each in stacks:
        names = tuple(it for it in map(name_of, each.kernel) if not it.startswith(_ENTRY_NAMES))
        stacks_ns[names] += each.ns
    if not any(stacks_ns):
        return []
    total_ns, shares_ns = Counter[str](), Counter[str]()
    for names, ns in stacks_ns.items():
        total_ns.update(dict.fromkeys(names, ns))
    least_ns = _NOTABLE_KERNEL_SHARE * stacks_ns.total()
    for names, ns in stacks_ns.items():
        shares_ns[next((it for it in names if total_ns[it] >= least_ns), OTHER_FUNCTIONS)] += ns
    kept = [each for each in shares_ns.most_common(MAX_SITES) if each[0] != OTHER_FUNCTIONS]
    shares = [Share(name=name, module=KERNEL, ns=ns) for name, ns in kept]
    if rest_ns := shares_ns.total() - sum(share.ns for share in shares):
        shares.append(Share(name=OTHER_FUNCTIONS, module=None, ns=rest_ns))
    return shares


def sites_of(stacks: list[Scaled]) -> list[CallSites]:
    """Costliest first, of the calls that have samples."""
    by_call: defaultdict[str, list[Scaled]] = defaultdict(list)
    for each in stacks:
        if each.samples and each.entry and not each.entry.startswith("["):
            by_call[each.entry].append(each)
    sites = [
        CallSites(
            call=call,
            ns=sum(each.ns for each in own),
            samples=sum(each.samples for each in own),
            callers=_callers(own),
            kernel=_kernel(own),
        )
        for call, own in by_call.items()
    ]
    return sorted(sites, key=lambda each: -each.ns)
