"""Runs what is still missing from an experiment, in random order."""

import random
import time
from collections.abc import Callable
from dataclasses import dataclass

from loopprof.lab.experiment.measure import carry_out
from loopprof.lab.experiment.plan import Cell, StagePlan
from loopprof.lab.experiment.store import Store
from loopprof.runs.results import Machine, Run

# Until a run has shown what starting and stopping really take.
_GUESSED_SETUP_S = 0.4


@dataclass(frozen=True)
class Job:
    plan: StagePlan
    cell: Cell
    repetition: int

    @property
    def nominal_s(self) -> float:
        config = self.cell.config
        if config.requests:
            return config.requests / config.rate if config.rate else 0
        return config.warmup_s + config.duration_s


def missing_jobs(plans: list[StagePlan], store: Store) -> list[Job]:
    """Each round runs every cell of a stage once, so that drift falls on all of them alike."""
    jobs = []
    for plan in plans:
        of_stage = []
        for cell in plan.cells:
            done = {number for number, run in store.runs(cell).items() if not run.error}
            repetitions = range(1, plan.stage.design.repetitions + 1)
            of_stage += [Job(plan, cell, number) for number in repetitions if number not in done]
        random.shuffle(of_stage)
        jobs += sorted(of_stage, key=lambda job: job.repetition)
    return jobs


def seconds_for(jobs: list[Job], setup_s: float = _GUESSED_SETUP_S) -> float:
    return sum(job.nominal_s + setup_s for job in jobs)


def run_jobs(
    jobs: list[Job], store: Store, machine: Machine, on_run: Callable[[Job, Run, float], None]
) -> None:
    """`on_run` gets each run once it is saved, with the seconds that the rest will take."""
    start_s = time.monotonic()
    for done, job in enumerate(jobs, 1):
        run = carry_out(job.cell.config, machine, store.pending_profile)
        store.save(job.cell, job.repetition, run)
        setup_s = (time.monotonic() - start_s - seconds_for(jobs[:done], 0)) / done
        on_run(job, run, seconds_for(jobs[done:], max(setup_s, 0)))
