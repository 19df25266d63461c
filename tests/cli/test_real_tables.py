import pandas as pd
import pytest


def test_adult_is_certified_and_holds_on_its_test_file(cli, shared):
    line = (
        "--target outcome --positive '>50K' --constraint 'demographic_parity(sex) <= 0.1' --out m"
    )
    assert cli(f"fit {line}", shared / "data" / "adult.data").status == 0
    test = pd.read_csv(shared / "data" / "adult.test", skipinitialspace=True)
    test.drop(columns="sex").to_csv("new.csv", index=False)
    assert cli("predict m new.csv --out p.csv").status == 0
    decided = pd.read_csv("p.csv")["prediction"]
    rates = (decided == ">50K").groupby(test["sex"]).mean()
    assert (decided == test["outcome"].str.rstrip(".")).mean() >= 0.838
    assert rates.max() - rates.min() <= 0.11


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("bank.csv", "--target y --constraint 'demographic_parity(marital) <= 0.1'"),
        ("student-por.csv", "--target G3 --y-range 0 20 --constraint 'gap(Mean_Error, sex) <= 2'"),
        (
            "credit-card-clients.csv",
            "--target 'default payment' --minimize '5*FN + FP' "
            "--constraint 'demographic_parity(SEX) <= 0.05'",
        ),
    ],
)
def test_tables_need_no_preparation(cli, shared, name, options):
    run = cli(f"fit --json {options}", shared / "data" / name)
    assert run.status == 0
    # Beside the constant's estimate, which is as noisy as the model's, stands the bank's exact one.
    constant = 521 / 4521 if name == "bank.csv" else run.json["performance"]["constant"]
    assert run.json["performance"]["model"] < constant
