"""From a file to a Dataset, or to an audit's arguments, by a recipe that a model keeps."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
import pandas as pd

from fairbound.core.types import Array, Return
from fairbound.data.dataset import CHECK, Dataset
from fairbound.data.tables import labels
from fairbound.data.tables.opening import Metadata, read_metadata
from fairbound.data.tables.reading import count_rows, read_cases
from fairbound.data.values.columns import Field
from fairbound.data.values.text import FORMAT_1, PLAIN, Dialect, MissingColumn, StrPath
from fairbound.errors import Code, InputError, as_tuple
from fairbound.language.measures import MEASURES
from fairbound.language.parser import Clause, parse
from fairbound.tasks.classification import labels_named
from fairbound.tasks.spec import Spec
from fairbound.words import choices


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The roles of a file's columns, and how it is written. Make one with `Recipe.of`.

    Examples
    --------
    >>> path = getfixture("tmp_path") / "grades.csv"
    >>> _ = path.write_text("sex,hours,grade\\nF,3,12\\nM,1,7\\n")
    >>> spec = Spec(constraints="demographic_parity(sex) <= 0.1", pos_label=">= 10")
    >>> data = Recipe.of(spec, target="grade").read(path)
    >>> data.y.tolist(), data.settings
    (['>= 10', '< 10'], {'drop': [], 'pos_label': '>= 10'})
    """

    texts: Sequence[str]  # The constraints and the objective.
    target: str | None
    positive: str | None = None
    declared: Sequence[str] = ()  # Sensitive, like the columns that the texts name.
    numbers: bool = False  # Whether the target is read as numbers.
    drop: Sequence[str] = ()
    group_blind: bool = True
    dialect: Dialect = PLAIN
    metadata: Metadata | None = None
    split_by: str | None = None  # "safety" or "split", if a file named the safety rows.
    units: str | None = CHECK  # A column, or else as for `fit`.
    needs_target: bool = True  # Whether a constraint reads it.
    log: Mapping[str, Any] = field(default_factory=dict)  # The other roles of a policy's `fit`.

    @classmethod
    def of(
        cls,
        spec: Spec,
        *,
        target: str | None = None,
        sensitive: Sequence[str] = (),
        metadata: StrPath | None = None,
        dialect: Dialect = PLAIN,
        units: str | None = CHECK,
    ) -> Self:
        """The recipe for these settings. Here `pos_label` is as typed, and may be a condition."""
        if spec.target.reads_numbers and spec.pos_label is not None:
            fix = "Leave it out, or use a measure for classes, such as demographic_parity(sex)."
            raise Code.CONFLICTING_SETTINGS(f"`pos_label` makes classes; this is regression. {fix}")
        spec.check_meaning()
        for reference in spec.references:
            if isinstance(MEASURES.get(reference.name), Return) and spec.reward_range is None:
                message = f"{reference.name} is a measure of policies. Use fairbound policy."
                raise Code.CONFLICTING_SETTINGS(message)
        toolkit = None if metadata is None else read_metadata(metadata)
        return cls(
            texts=[statement.text for statement in spec.everything],
            target=toolkit.target if toolkit and target is None else target,
            positive=None if spec.pos_label is None else str(spec.pos_label),
            declared=[*sensitive, *(toolkit.sensitive if toolkit else ())],
            numbers=spec.target.reads_numbers,
            drop=list(as_tuple(spec.drop)),
            group_blind=spec.group_blind,
            dialect=dialect,
            metadata=toolkit,
            units=units,
            needs_target=any(spec.label_readers()),
        )

    def read(
        self,
        path: StrPath,
        *,
        safety: StrPath | None = None,
        split: StrPath | None = None,
        only: Sequence[str] | None = None,
        fields: Mapping[str, Field] | None = None,
    ) -> Dataset:
        """Read a table to fit on. A file may hold its `safety` rows, or a forecast's `split`.

        With `only`, the features are those columns, in that order. `fields` say how to read some.
        """
        if (target := self.target) is None:
            raise Code.MISSING_SETTING("Name the column to predict with `target`, or `metadata`.")
        if target in self.sensitive:
            message = f"{target!r} is the `target`, so it cannot also be a sensitive column."
            raise Code.CONFLICTING_SETTINGS(f"{message} TPR and FPR look at rows with one outcome.")
        if safety and split:
            raise Code.CONFLICTING_SETTINGS("Give `safety` or `split`, and not both.")
        unused = [target, *self.drop, *self._ids, *(self.sensitive if self.group_blind else ())]
        fields = dict(fields or {})
        table, named = self._read(path, unused=unused, only=only, fields=fields)
        names = [name for name in only or table.columns if name != target]
        toolkit = self.metadata
        listed = toolkit and (*toolkit.features, *toolkit.sensitive, *self._logged)
        drop = [name for name in names if name in self.drop or (listed and name not in listed)]
        safety_rows = None if split is None else _saved_split(len(table), split)
        if safety is not None:
            rows, unread = len(table), set(drop) - {*self.sensitive, *self._ids}
            needed = {name: fields[name] for name in table.columns if name not in unread}
            table, named = self._append(table, named, safety, needed, unused)
            safety_rows = np.arange(len(table)) >= rows

        y, settings = named[target], dict[str, Any](drop=drop)
        if self.numbers:
            y = labels.numbers_from(y)
        elif not self.log:
            # In Python the text "False" is true, so a model should not predict it.
            truth = {"True": True, "False": False}
            y = y.map(truth) if set(y.dropna().unique()) == set(truth) else y
            y, settings["pos_label"] = labels.labels_from(y, self.positive)
        groups = {name: (named if name in named else table)[name] for name in self.sensitive}
        recipe = replace(self, split_by="safety" if safety else "split" if split else None)
        stored, units = msgspec.to_builtins(recipe), named[self.units] if self._ids else self.units
        return Dataset(table[names], y, groups, safety_rows, settings, stored, (), units, fields)

    def for_log(self, **roles: Any) -> Self:
        """The recipe for logged decisions. The `roles` of `SeldonianPolicy.fit` name columns."""
        log: dict[str, Any] = {"actions": self.target, "episodes": None}
        if self.metadata:
            rewards = sorted(n for n in self.metadata.columns if re.fullmatch("R|R_alt_.*", n))
            log |= {"rewards": rewards, "propensities": ["pi_b"], "episodes": "episode_index"}
        log |= roles
        for name in ("actions", "rewards", "propensities"):
            if not log.get(name):
                raise Code.MISSING_SETTING(f"A log needs `{name}`. Name its column.")
        if len(log["propensities"]) == 1:
            [log["propensities"]] = log["propensities"]
            with suppress(ValueError):
                log["propensities"] = float(log["propensities"])
        units = self.units if self._ids else log["episodes"] or self.units
        return replace(self, target=log.pop("actions"), units=units, log=log)

    def read_decisions(
        self,
        path: StrPath,
        predictions: Sequence[str],
        *,
        hard: bool,
        score_label: Any = None,
        people: str | None = None,
    ) -> dict[str, Any]:
        """The arguments of `audit`. `hard` decisions are counted in the file, and never loaded.

        A column may say how many `people` each row stands for.
        """
        options: dict[str, Any] = {"metadata": self.metadata, "dialect": self.dialect}
        written = self._labels + ([] if self.texts else self.sensitive)  # A group table reads all.
        amounts = [*self._amounts, *filter(None, [people])]
        compared = labels.is_condition(self.positive)
        counts: Any = None
        options["complete"] = [*predictions, *self._ids]
        as_numbers = not hard or (self.target is None and compared)
        options["amounts"] = [*amounts, *predictions] if as_numbers else amounts
        with self._pointing():
            if hard:
                table, counts = count_rows(path, [*written, *amounts, *predictions], **options)
            else:
                table = read_cases(path, labels=written, unused=written, only=(), **options)[1]
        if hard and self._ids:  # A unit's rows must be there to be drawn from.
            table, counts = table.loc[table.index.repeat(counts)].reset_index(), None
        if people:
            each = labels.numbers_from(table[people]).to_numpy()
            counts = each if counts is None else each * counts
        decided: Any = table[predictions[0]]
        if not hard:
            decided = pd.DataFrame({name: labels.numbers_from(table[name]) for name in predictions})
        truth: Any = None if self.target is None else table[self.target]
        positive: object = self.positive
        if truth is None:
            decided, positive = _labelled(decided, self.positive) if hard else (decided, positive)
        elif self.numbers:
            truth = labels.numbers_from(truth)
        else:
            # Outcomes and decisions come from different systems, and the label may follow either.
            if hard and (truth == positive).any():
                decided = labels.respelled(decided, like=truth)
            elif hard and not compared:
                truth = labels.respelled(truth, like=decided)
            truth, positive = _labelled(truth, self.positive)
            score_label = score_label and _labelled(truth, score_label)[1]
            if predictions[1:] and not any(labels_named(n, truth.unique()) for n in predictions):
                decided = decided.to_numpy()  # No name is about a label, so the order given counts.
        # Columns that make no group are not read, but count where `TPR(F)` needs there to be one.
        blank = pd.Series(0, index=table.index, dtype="int8")
        groups = {name: table.get(name, blank) for name in self.sensitive}
        found = {"y_true": truth, "y_pred": decided, "sensitive_features": groups, "counts": counts}
        units = table[self.units] if self._ids else None
        return found | {"pos_label": positive, "score_label": score_label, "units": units}

    @property
    def _logged(self) -> list[str]:
        return [n for names in self.log.values() for n in as_tuple(names) if type(n) is str]

    @property
    def _ids(self) -> list[str]:
        return [] if self.units is None or self.units == CHECK else [self.units]

    @property
    def sensitive(self) -> list[str]:
        """Every sensitive column. The first is the one that `TPR(F)` and `MED_MF` mean."""
        return list(dict.fromkeys([*self.declared, *(clause.name for clause in self._clauses)]))

    @property
    def _clauses(self) -> list[Clause]:
        return [clause for text in self.texts for clause in parse(text).column_clauses()]

    @property
    def _amounts(self) -> list[str]:
        """The target and group columns that are read as numbers."""
        found = [clause.name for clause in self._clauses if clause.operator.startswith(("<", ">"))]
        if self.target is not None and (self.numbers or labels.is_condition(self.positive)):
            found.append(self.target)
        return list(dict.fromkeys(found))

    @property
    def _labels(self) -> list[str]:
        """The target and group columns that are read as written."""
        named = [name for text in self.texts for name in parse(text).columns()]
        if None in named and not self.sensitive:
            raise Code.MISSING_SETTING(
                "A constraint names a group but not its column, as TPR(F) and MED_MF do. Name it "
                "with `sensitive`, or write the group in full, as in (TPR | [sex=F])."
            )
        needed = dict.fromkeys([self.target, *(n or self.sensitive[0] for n in named), *self._ids])
        return [name for name in needed if name is not None and name not in self._amounts]

    @contextmanager
    def _pointing(self) -> Iterator[None]:
        """Show where a constraint names a column that the file lacks."""
        try:
            yield
        except MissingColumn as error:
            if clause := next((c for c in self._clauses if c.name == error.name), None):
                message = f"There is no column {error.name!r}. {choices(error.name, error.columns)}"
                raise clause.at.error(message, error.code) from None
            raise

    def _read(self, path: StrPath, **columns: Any) -> tuple[pd.DataFrame, pd.DataFrame]:
        # Naming the columns checks that they exist, and spells them as the settings do.
        features = [n for n in getattr(self.metadata, "features", ()) if n not in self.drop]
        columns["names"] = [*self.sensitive, *self._logged, *features]
        columns |= {"labels": self._labels, "amounts": self._amounts, "complete": self._ids}
        with self._pointing():
            return read_cases(path, metadata=self.metadata, dialect=self.dialect, **columns)

    def _append(
        self, table: Any, named: Any, path: StrPath, fields: dict[str, Field], unused: list[Any]
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Add the rows of a second file, with each column of `fields` read as in the first."""
        needed, unused = list(fields), [name for name in unused if name in fields]
        if FORMAT_1.get():
            fields = {name: kept for name, kept in fields.items() if kept.kind == "category"}
        try:
            more, more_named = self._read(path, only=needed, fields=fields, unused=unused)
        except MissingColumn as error:
            if error.name != self.target or self.needs_target:
                raise
            for names in (needed, unused):
                names.remove(error.name)
            fields.pop(error.name, None)
            bare = replace(self, target=None)
            more, more_named = bare._read(path, only=needed, fields=fields, unused=unused)
            more_named[error.name] = named[error.name].iloc[:0]
        if more[needed].equals(table[needed]):
            message = f"`safety` {str(path)!r} has the same rows as the training table."
            raise Code.REPEATED_UNITS(f"{message} A test on those proves nothing: give other rows.")
        joined = {name: labels.join_labels(named[name], more_named[name]) for name in named}
        return pd.concat([table, more], ignore_index=True), pd.DataFrame(joined)


def _labelled(column: Any, typed: Any) -> tuple[Any, Any]:
    """A label that these rows lack stays as typed, since a monitor may have met it before."""
    try:
        return labels.labels_from(column, typed)
    except InputError as error:
        if error.code != Code.BAD_SETTING:
            raise
        return column, typed


def _saved_split(rows: int, path: StrPath) -> Array:
    """The split in the JSON of a forecast."""
    try:
        forecast = json.loads(Path(path).read_bytes())
        size, positions = int(forecast["rows"]), np.array([*forecast["safety_rows"]], int)
    except (ValueError, LookupError, TypeError, OverflowError):
        size, positions = rows, np.empty(0)  # Refused below.
    if size != rows:
        fix = "Where rows change, keep the safety rows in a file of their own, and use `safety`."
        raise Code.BAD_SHAPE(f"`split` is for {size:,} rows, and this table has {rows:,}. {fix}")
    mask = np.isin(np.arange(rows), positions)
    if not 0 < len(positions) == mask.sum() < rows:
        message = f"`split` {str(path)!r} is not what fit --dry-run --json prints."
        raise Code.UNREADABLE_FILE(message)
    return mask
