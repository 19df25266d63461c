"""Learn what each action earns, and propose policies from the surest to the greedy one."""

from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from sklearn.base import clone

from fairbound.core.bounds.registry import INEQUALITIES
from fairbound.core.evidence import Evidence, Outputs
from fairbound.core.returns import Log, worth
from fairbound.core.types import Array, Return
from fairbound.core.walk import Reader
from fairbound.data.frames import take
from fairbound.models.policies import PolicyRule, RewardReader, StateReader, states_of
from fairbound.search.interface import Candidate, Goal, Proposal
from fairbound.search.margins import Moments, observed_moments
from fairbound.search.walks import pick
from fairbound.tasks.sample import Problem, Sample

_PER_STATE = 20  # Rows of each state and action, on average, from which a table beats a model.
_FEWEST, _AMPLE = 10, 20_000  # Rows on which a regressor is fitted.
_FOLDS, _LOOSE = 3, 3
_MOST_JUDGED, _MOST_STEPS = 15_000, 60_000  # Episodes that judge the policies, and their steps.
_MOST_SOLVED = 4000  # Steps on which they are fitted to the limits.
_SHARPNESS = 100.0  # The log odds that the greedy policy gives to the best action's typical gain.
_LEANINGS = ((1.0, 0.002), (0.08, 0.03), (0.02, 0.03))  # Shares of that; and `PolicyRule.rare`.
_SLACKS = (0.0, 0.5, 1.0, 2.0, 4.0)  # Margins that a policy leaves under each limit.
_SHARES = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1.0)


def has_few_states(steps: Sample) -> bool:
    if sparse.issparse(steps.X):
        return False
    most = max(len(steps.y) / len(steps.classes) / _PER_STATE, 1)
    varied = len(set(np.asarray(take(steps.X, slice(2000)))[:, 0])) > 1000
    return not varied and len(states_of(steps.X)[1]) <= most


def leans_by_group(problem: Problem) -> bool:
    """Whether a policy estimates the groups: if it may see them, or must even out their rates."""
    named = (variable for constraint in problem.constraints for variable in constraint.variables)
    return not problem.spec.group_blind or any(v.classes and v.rows.group.conditions for v in named)


class _Means:
    """Each state's mean, pulled a little towards that of all."""

    rounds = 200

    def __init__(self, X: Any) -> None:
        self.codes, self.names = states_of(X)

    def fit(self, y: Array, actions: Any = 0, count: int = 1) -> Any:
        cells, size = self.codes * count + actions, (len(self.names) + 1) * count
        sums, rows = (np.bincount(cells, w, size).reshape(-1, count) for w in (y, None))
        usual = (sums.sum(axis=0) + 1e-9 * y.min()) / (rows.sum(axis=0) + 1e-9)
        return list(((sums + 0.1 * usual) / (rows + 0.1)).T)

    def predict(self, models: Any) -> Array:
        return np.transpose(models).take(self.codes, axis=0)

    def reader(self, channels: Any) -> Reader:
        return StateReader(self.names, np.stack(np.broadcast_arrays(*channels)).transpose(2, 0, 1))


class _Regressors:
    """A copy of the estimator for each action."""

    rounds = 6

    def __init__(self, X: Any, estimator: Any) -> None:
        self.X, self.estimator = X, estimator

    def fit(self, y: Array, actions: Array | None = None, count: int = 1) -> Any:
        if actions is None:  # The logging policy and the groups need no more rows than these.
            return [self._one(np.arange(min(len(y), _AMPLE)), y)]
        return [self._one(np.flatnonzero(actions == code), y) for code in range(count)]

    def _one(self, rows: Array, y: Array) -> Any:
        if len(rows) < _FEWEST or np.ptp(y[rows]) < 1e-9 * np.abs(y).max() + 1e-300:
            return float(y[rows].mean() if len(rows) else y.min())
        return clone(self.estimator).fit(take(self.X, rows), y[rows])

    def predict(self, models: Any) -> Array:
        return RewardReader([models]).read(self.X)[:, 0]

    def reader(self, channels: Any) -> Reader:
        return RewardReader(channels)


def learn_rewards(estimator: Any, steps: Sample) -> Reader:
    """Fit every channel of a reading, on whole episodes in order. No estimator means a table."""
    log, count = steps.log, len(steps.classes)
    assert log is not None
    learner = _Means(steps.X) if estimator is None else _Regressors(steps.X, estimator)

    # The logged action's chance is known. The rest is shared among the others as last estimated.
    taken, known = np.eye(count, dtype=bool)[log.actions], log.propensities[:, None]
    chances = (taken * known).sum(axis=0) / taken.sum(axis=0).clip(1)
    for _ in range(1 if count == 2 else learner.rounds // 20 + 2):
        others = np.where(taken, 0.0, chances.clip(1e-9))
        chances = np.where(taken, known, (1 - known) * others / others.sum(axis=1, keepdims=True))
        logging = [learner.fit(column)[0] for column in chances.T]
        chances = learner.predict(logging) if count > 2 else chances

    going_on = log.discount * np.append(log.steps[1:] > 0, False)[:, None]
    later, carried = log.rewards.copy(), going_on.copy()
    for shift in 2 ** np.arange(int(log.steps.max()).bit_length()):  # What each step led to.
        later[:-shift] += carried[:-shift] * later[shift:]
        carried[:-shift] = carried[:-shift] * carried[shift:]
    channels = [logging, *(found := [learner.fit(y, log.actions, count) for y in later.T])]
    if log.horizon > 1:  # Fitted Q iteration, for the policy that is greedy in the first reward.
        limits = (log.ranges * worth(log.horizon, log.discount)).T
        for _ in range(int(min(learner.rounds, log.horizon))):
            values = np.stack([learner.predict(models) for models in found], axis=2)
            best = np.where(chances > 0.01 / count, values[:, :, 0], -np.inf).argmax(axis=1)
            ahead = np.roll(values[np.arange(len(best)), best], -1, axis=0).clip(*limits)
            before, later = later, log.rewards + going_on * ahead
            found = [learner.fit(y, log.actions, count) for y in later.T]
            if np.abs(later - before).max() < 1e-4 * np.ptp(log.ranges, axis=1).min():
                break
        channels += found
    if leans_by_group(steps.problem):
        channels += [learner.fit(inside * 1.0) for inside in steps.membership().T]
    return learner.reader(channels)


class PolicyFamily:
    """Policies are judged on candidate episodes, each read by models that never saw it."""

    def __init__(self, estimator: Any, training: Sample, *, tabular: bool) -> None:
        assert training.log is not None and training.problem.objective is not None
        self.estimator, self.problem = estimator, training.problem
        self.objective = training.problem.objective
        starts = np.arange(len(training.y))[training.firsts]
        steps, log = training.take(order := training.log.whole(starts)), training.log.take(order)
        tabular = not steps.X.shape[1] or (tabular and has_few_states(steps))
        inner = None if tabular else estimator
        episodes = np.cumsum(log.steps == 0) - 1
        some = episodes <= np.clip(episodes[:_MOST_STEPS][-1], 0, _MOST_JUDGED)
        judged, self.log = steps.take(np.flatnonzero(some)), log.take(np.flatnonzero(some))
        ample = some.mean() < 0.3  # Then those episodes can be spared, in place of folds.
        self.reader = learn_rewards(inner, steps.take(np.flatnonzero(~some)) if ample else steps)
        self.reading = self.reader.read(judged.X)
        for fold in range(0 if ample or len(starts) <= _FOLDS else _FOLDS):
            reader = learn_rewards(inner, steps.take(np.flatnonzero(episodes % _FOLDS != fold)))
            held = np.flatnonzero(episodes[some] % _FOLDS == fold)
            self.reading[held] = reader.read(judged.features(held))
        self.rows = judged.rows.take(np.flatnonzero(self.log.steps == 0))

        self.groups = self.problem.groups if leans_by_group(self.problem) else []
        shape = 1 + len(self.groups), 1 + len(self.log.ranges), len(training.classes)
        self.logging = PolicyRule(np.zeros(shape), 0.0, 0.0)
        self.parts = self.logging.parts(self.reading)
        chances, _, returns = self.parts
        gain = returns[:, 0].max(axis=1) - (chances * returns[:, 0]).sum(axis=1)
        self.gain = max(float(gain.mean()), 1e-4 * np.ptp(self.log.ranges[0]))
        self._greedy = PolicyRule(np.zeros(shape), 1.0, _LEANINGS[0][1])
        self._greedy.weights[0, 0] = _SHARPNESS / self.gain

    def propose(self, goal: Goal) -> Proposal:
        predictor, rules, values, seen = goal.predictor, [], [], []
        if not predictor.checks:
            evidence = self._evidence(self._greedy, self._greedy.decide(self.reading))
            best = Candidate(self._greedy, evidence.value(self.objective), np.inf)
            return Proposal(self.reader, [best], self._greedy)
        for leaning in self._leanings(goal):
            leant = leaning.lean(*self.parts)[0]
            for share in _SHARES:
                rules.append(rule := replace(leaning, share=share))
                evidence = self._evidence(rule, (1 - share) * self.parts[0] + share * leant)
                values.append(evidence.value(self.objective))
                seen.append(observed_moments(evidence, predictor.terms, predictor.sides))
        objective, moments = np.array(values), Moments(*np.concatenate(seen, axis=2))
        z_score = predictor.joint(goal.predict(moments, self.rows.size).z_score)
        order = pick(goal, z_score, objective, np.ones(len(rules), bool))
        candidates = [Candidate(rules[i], objective[i], z_score[i]) for i in order]
        return Proposal(self.reader, candidates, self._greedy, history=self._support)

    def _support(self) -> str:
        chances = self.log.taken(self._greedy.decide(self.reading))
        return support(self.log, chances, "the greedy policy")

    def _evidence(self, rule: PolicyRule, chances: Array) -> Evidence:
        returns = self.log.returns(chances, rule.score(self.reading))
        return Evidence(self.rows, Outputs(chances, own=returns))

    def _leanings(self, goal: Goal) -> list[PolicyRule]:
        """The greedy policy, softer ones, and those that a model expects to keep the limits."""
        predictor, terms, sides = goal.predictor, goal.predictor.terms, goal.predictor.sides
        start = observed_moments(self._evidence(self.logging, self.parts[0]), terms, sides)
        effects = np.array([sum(w * self._effect(v) for v, w in term.weights) for term in terms])
        found = [PolicyRule(self._greedy.weights * sharp, 1.0, rare) for sharp, rare in _LEANINGS]
        half = replace(found[0], share=0.5)
        middle = observed_moments(self._evidence(half, half.decide(self.reading)), terms, sides)
        prediction = goal.predict(middle, self.rows.size)
        needed = predictor.required(prediction.z_score[:, 0])
        margins = (prediction.margin + prediction.error)[needed, 0] + 1e-9
        values = predictor.values(start.mean)[needed, 0] / margins
        checks = predictor.slopes(start.mean)[1][needed]
        costs = np.tensordot(checks / margins[:, None], effects, 1)
        kept = (self._kept(rule, costs, values + slack) for rule in found[:2] for slack in _SLACKS)
        return found + [rule for rule in kept if rule]

    def _effect(self, variable: Any) -> Array:
        """The weights under which a rule's score is what an action adds to a variable's mean."""
        effect, log, group = np.zeros_like(self.logging.weights), self.log, variable.rows.group
        inside = group.mask[self.rows.profiles][np.cumsum(log.steps == 0) - 1]
        place = 1 + self.groups.index(group) if group in self.groups else 0
        actions = effect.shape[-1]
        if not isinstance(variable.measure, Return):
            effect[place, -1] = variable.table(actions)[0][0]
        elif variable.measure.new:
            kind = variable.measure.kind
            effect[place, kind] = 1.0
            if log.horizon == 1:  # A group may gain more from an action than the columns show.
                expected = self.parts[2][np.arange(len(inside)), kind, log.actions]
                missed = (log.rewards[:, kind] - expected) * inside
                sums, rows = (np.bincount(log.actions, w, actions) for w in (missed, inside))
                effect[place, -1] = sums / (rows + 5) * bool(group.conditions)
        return effect / max(inside.mean(), 1e-9) if place else effect

    def _kept(self, rule: PolicyRule, costs: Array, values: Array) -> PolicyRule | None:
        """The rule with a price on each check, to bring its value to 0; None if it needs none."""
        logging, groups, returns = (part[:_MOST_SOLVED] for part in self.parts)
        steps = self.log.steps[:_MOST_SOLVED]
        mass = self.log.discount**steps / np.count_nonzero(steps == 0)

        def cost(chances: Array) -> Array:
            totals = np.tensordot(groups * mass[:, None], returns * chances[:, None], (0, 0))
            return np.asarray(np.tensordot(costs, totals, 3))

        def priced(prices: Array) -> PolicyRule:
            return replace(rule, weights=rule.weights - np.tensordot(prices, costs, 1))

        def dual(prices: Array) -> tuple[float, Array]:
            chances, gained = priced(prices).lean(logging, groups, returns)
            return mass @ gained + prices @ room, room - cost(chances)

        room, most = cost(logging) - values, 20 * np.abs(rule.weights).max() * self.gain
        bounds, options = [(0, most)] * len(costs), {"maxiter": 30}
        prices = minimize(dual, np.zeros(len(costs)), jac=True, bounds=bounds, options=options).x
        return priced(prices) if prices.any() else None


def support(log: Log, chances: Array, policy: str) -> str:
    """How far a log can follow a policy, given the policy's chance of each logged action."""
    limits, bound = tuple(log.ranges[0] * worth(log.horizon, log.discount)), INEQUALITIES["gaffke"]

    def interval(share: float) -> Array:
        mixed = share * chances + (1 - share) * log.propensities
        most, least = log.returns(mixed)["0"][:, 2:].T
        low = -bound.upper(-least, delta=0.05, limits=(-limits[1], -limits[0]))
        return np.array([low, bound.upper(most, delta=0.05, limits=limits)])

    widest, (low, high) = _LOOSE * np.ptp(interval(0.0)), np.sort(interval(1.0))
    tried = list(takewhile(lambda share: np.ptp(interval(share)) <= widest, _SHARES))
    return (
        f"The log places the reward of {policy} between {low:.3g} and {high:.3g}. It supports a "
        f"change {max(tried, default=0):.0%} of the way there from the logging policy, with an "
        f"interval up to {_LOOSE} times as wide as that one's. To go further, log more decisions, "
        "or take the policy's actions more often."
    )
