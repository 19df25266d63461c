"""The published examples of the language, each with its value on a fixed table."""

import pandas as pd
import pytest

from fairbound import Certificate, audit, from_postfix


def test_every_case_gives_its_estimate(shared):
    table = pd.read_csv(shared / "cases" / "decisions.csv")
    cases = pd.read_csv(shared / "cases" / "constraints.csv")
    assert len(cases) >= 40
    for case in cases.itertuples():
        certificate = audit(
            table[case.truth],
            table[case.prediction],
            sensitive_features=table[case.sensitive.split()],
            constraints=from_postfix(case.constraint)
            if case.syntax == "postfix"
            else case.constraint,
            pos_label=1 if case.truth == "y" else None,
            y_range=(0, 4) if case.truth == "y_real" else None,
        )
        result = certificate.constraints[0]
        assert result.estimate == pytest.approx(case.estimate, abs=1e-8), case.constraint
        sign = 1 if result.operator == "<=" else -1
        assert sign * result.bound > sign * result.estimate, case.constraint
        assert Certificate.from_json(certificate.to_json()) == certificate
