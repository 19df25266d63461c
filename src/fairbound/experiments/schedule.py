"""Plan an experiment's trials, run those that are not stored, and store them as they finish."""

import itertools
import json
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from fairbound.experiments.keys import content_key
from fairbound.experiments.learners import Certified
from fairbound.experiments.study import Study, Trial
from fairbound.experiments.workers import run_trials
from fairbound.words import versions

JOURNAL = "journal.jsonl"


class Journal:
    """Records by key. With a folder, they are also appended to a file there."""

    def __init__(self, folder: Path | None) -> None:
        self.path = folder / JOURNAL if folder else None
        self.records: dict[str, dict[str, Any]] = {}
        if self.path and self.path.exists():
            for line in self.path.read_bytes().splitlines():
                with suppress(ValueError):  # A line that a kill cut short. Its trial runs again.
                    self.records.update(json.loads(line))

    def add(self, records: dict[str, dict[str, Any]]) -> None:
        self.records.update(records)
        if self.path:
            with self.path.open("a", encoding="ascii") as file:
                # The newline comes first, so that a cut line cannot spoil the next.
                file.write(f"\n{json.dumps(records)}")


class Schedule:
    """Which trials a study needs, and which of them the journal has."""

    def __init__(self, study: Study, fractions: list[float], trials: int, journal: Journal) -> None:
        self.study, self.fractions, self.trials, self.journal = study, fractions, trials, journal
        settings, measured = study.spec, [study.performance, study.violation, study.spec.measures]
        drawn = [study.data, study.pool_size, settings.seed, settings.group_blind, settings.drop]
        shared = content_key([drawn, measured, settings.pos_label, versions()])
        models = {name: content_key(learner) for name, learner in study.learners.items()}
        self._keys = {
            (name, index): content_key([shared, key, statement.text, settings.deltas[index]])[:32]
            for index, statement in enumerate(settings.statements)
            for name, key in models.items()
        }

    def key(self, model: str, constraint: int, fraction: float, trial: int) -> str:
        return f"{self._keys[model, constraint]}/{fraction!r}/{trial}"

    def missing(self) -> Iterator[Trial]:
        """Trials, with large and small mixed, so that the time left can be told."""
        constraints = range(len(self.study.spec.statements))
        for trial, fraction in itertools.product(range(self.trials), self.fractions):
            for name, learner in self.study.learners.items():
                keys = {index: self.key(name, index, fraction, trial) for index in constraints}
                wanted = tuple(i for i, key in keys.items() if key not in self.journal.records)
                if learner.reads_constraint:
                    yield from (Trial(name, (index,), fraction, trial) for index in wanted)
                elif wanted:
                    yield Trial(name, wanted, fraction, trial)

    def complete(self, *, workers: int | None, scheduler: str | None, progress: bool) -> None:
        from rich.console import Console
        from rich.progress import MofNCompleteColumn, Progress

        pending, total = list(self.missing()), len(self._keys) * len(self.fractions) * self.trials
        stored = total - sum(len(due.constraints) for due in pending)
        columns = *Progress.get_default_columns(), MofNCompleteColumn()
        bar = Progress(
            *columns, console=Console(stderr=True), disable=not progress, refresh_per_second=2
        )
        results = run_trials(self.study, pending, workers=workers, scheduler=scheduler)
        with bar, closing(results):
            title = f"Trials ({stored:,} stored)" if stored else "Trials"
            line = bar.add_task(title, total=total, completed=stored)
            for due, records in results:
                keys = (self.key(due.model, i, due.fraction, due.number) for i in due.constraints)
                self.journal.add(dict(zip(keys, records, strict=True)))
                bar.advance(line, len(records))

    def rows(self) -> Iterator[dict[str, Any]]:
        study, measure = self.study, self.study.performance
        if callable(measure):
            measure = getattr(measure, "__name__", "<lambda>").replace("<lambda>", "performance")
        for name, index in self._keys:
            fixed = {
                "constraint": study.spec.statements[index].text,
                "model": name,
                "baseline": not isinstance(study.learners[name], Certified),
                "delta": study.spec.deltas[index],
                "measure": measure,
                "fallback": study.spec.target.fallback,
            }
            for fraction, trial in itertools.product(self.fractions, range(self.trials)):
                draw = {"fraction": fraction, "rows": study.size(fraction), "trial": trial}
                yield fixed | draw | self.journal.records[self.key(name, index, fraction, trial)]
