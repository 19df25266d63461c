import numpy as np
import pytest

from fairbound.experiments import plot_experiment

LIMITS = ["demographic_parity(sex) <= 0.2", "gap(TPR, sex) <= 0.3"]


@pytest.fixture
def trials(run):
    options = {"baselines": ["logistic", "uniform"], "fractions": [0.001, 0.1], "trials": 3}
    return run(constraints=LIMITS, delta=[0.05, 0.1], models=[], **options)


def test_panels_show_means_errors_and_delta(trials):
    figure = plot_experiment(trials)
    assert [axes.get_xscale() for axes in figure.axes] == ["log"] * 6
    for row, (limit, delta) in enumerate(zip(LIMITS, [0.05, 0.1], strict=True)):
        own = trials[(trials.constraint == limit) & (trials.model == "logistic (baseline)")]
        for place, column in enumerate(["performance", "returned", "violated"]):
            axes, values = figure.axes[3 * row + place], own[column].to_numpy(float).reshape(2, 3)
            assert axes.lines[0].get_xdata().tolist() == [1, 100]
            assert np.allclose(axes.lines[0].get_ydata(), values.mean(axis=1))
            x, y = axes.collections[0].get_paths()[0].vertices.T
            assert np.ptp(y[x == 100]) == pytest.approx(2 * values[1].std(ddof=1) / 3**0.5)
        assert axes.lines[-1].get_ydata() == [delta, delta]
    assert "without a solution scores as always predicting the majority" in figure.get_supxlabel()


def test_labels_order_and_options(trials):
    figure = plot_experiment(
        trials.assign(violated_held_out=True),
        labels={"uniform (baseline)": "Coin $x^$"},
        order=["uniform (baseline)"],
        unsolved="omit",
        violations="held_out",
    )
    figure.draw_without_rendering()  # Would raise if the label were read as mathematics.
    (legend,) = figure.legends
    assert [text.get_text()[:4] for text in legend.texts[:2]] == ["Coin", "logi"]
    assert np.array_equal(figure.axes[0].lines[0].get_ydata(), [np.nan, 0.5], equal_nan=True)
    assert figure.axes[2].lines[0].get_ydata().tolist() == [1, 1]
    assert "left out" in figure.get_supxlabel()
