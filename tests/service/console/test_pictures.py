"""The pictures must show the model that is served, and the descent that was really taken."""

from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import pytest

from fitline_models.inference.forecast import Scope, forecast
from fitline_models.inference.prediction import PredictOptions, Predictor
from fitline_models.model.version import Step
from fitline_service.console.pictures.contours import contours
from fitline_service.console.pictures.effects import effect_figures, pair_figures
from fitline_service.console.pictures.fitted import fitted_figure, residual_figures
from fitline_service.console.pictures.forecast import forecast_figures
from fitline_service.console.pictures.replay import MAX_STEPS, replay_of, thinned
from tests.support.building import fit_of, rows_of, version_of


def marked(figure, mark):
    return [layer for layer in figure.layers if layer.mark == mark]


def path_of(fit):
    return np.array([(step.weights[0], step.bias) for step in fit.history])


@pytest.mark.parametrize("options", [{}, {"degree": 3, "log_target": True}, {"loss": "huber"}])
def test_the_curve_and_its_band_are_what_predict_answers(homes, options):
    version = version_of({"area": homes["area"], "price": homes["price"]}, "price", **options)
    figure = fitted_figure(version.fit)
    (curve,), (band,) = marked(figure, "line"), marked(figure, "band")
    rows = rows_of({"area": curve.x}, version.fit.model.features)
    answer = Predictor(version).predict(rows, PredictOptions(interval=0.95))
    np.testing.assert_allclose([curve.y, band.y, band.z], [answer.predictions, *answer.bounds])


def test_the_plane_is_the_model(homes):
    fit = fit_of({name: homes[name] for name in ("area", "rooms", "price")}, "price")
    (mesh,), weights = marked(fitted_figure(fit), "mesh"), fit.record.coefficients
    np.testing.assert_allclose(mesh.z, fit.record.intercept + weights["area"] * mesh.x + weights["rooms"] * mesh.y)


def test_each_category_gets_its_own_line_and_points(homes):
    fit = fit_of({name: homes[name] for name in ("city", "area", "price")}, "price", interactions=True)
    figure = fitted_figure(fit)
    assert [line.label for line in marked(figure, "line")] == ["Lima", "Oslo", "Rome"]
    for line, points in zip(marked(figure, "line"), marked(figure, "points"), strict=True):
        rows = rows_of({"city": [line.label] * len(line.x), "area": line.x}, fit.model.features)
        np.testing.assert_allclose(line.y, fit.model.predict(rows))
        assert set(points.x) <= set(homes["area"][np.array(homes["city"]) == line.label])


def test_effects_come_strongest_first_with_the_slope_of_their_coefficient(homes):
    fit = fit_of(homes, "price")
    figures = effect_figures(fit)
    assert [figure.title for figure in figures] == ["area", "city", "rooms", "sold"]
    assert [figures[index].x.kind for index in (0, 2, 3)] == ["number", "number", "date"]
    assert figures[1].bars[0].label == "Oslo"
    (area,) = marked(figures[0], "line")
    np.testing.assert_allclose(np.diff(area.y) / np.diff(area.x), fit.record.coefficients["area"])


def test_a_pair_is_a_heat_map_or_a_family_of_lines_and_both_are_the_model(homes):
    columns = {name: homes[name] for name in ("area", "rooms", "city", "price")}
    fit = fit_of(columns, "price", term=("area*rooms", "area*city"))
    figures, means = {each.title: each for each in pair_figures(fit)}, fit.model.encoder.means
    (heat,) = figures["area with rooms"].layers
    rows = rows_of({"area": heat.x, "rooms": heat.y, "city": ["the average"] * len(heat.x)}, fit.model.features)
    np.testing.assert_allclose(heat.z, fit.model.predict(rows))
    assert [line.label for line in figures["area with city"].layers] == ["Lima", "Oslo", "Rome"]
    for line in figures["area with city"].layers:
        row = {"area": line.x, "rooms": 0 * line.x + means[1], "city": [line.label] * len(line.x)}
        np.testing.assert_allclose(line.y, fit.model.predict(rows_of(row, fit.model.features)))


def test_a_series_shows_its_forecast_its_backtest_and_its_parts(shapes):
    columns, options = shapes["series"]
    version = version_of(columns, "price", **options)
    fit, (history, backtest) = version.fit, forecast_figures(version)
    answer = forecast(Predictor(version), Scope(fit.record.series.horizon), PredictOptions(interval=0.9)).prediction
    (line,), (band,) = marked(history, "line"), marked(history, "band")
    np.testing.assert_allclose([line.y, band.y, band.z], [answer.predictions, *answer.bounds])
    tried, actual = (np.concatenate([each.y for each in marked(backtest, mark)]) for mark in ("line", "thread"))
    assert np.abs(tried - actual).mean() == pytest.approx(fit.record.metrics.test.mae)
    parts = {each.title: marked(each, "line")[0].y for each in effect_figures(fit)}
    assert [np.ptp(parts["trend(month)"]), np.ptp(parts["yearly(month)"])] == pytest.approx([74, 60], rel=0.1)


def test_the_marked_outliers_are_owned_up_to_as_a_sample():
    x, noise = np.random.default_rng(0).normal(size=(2, 3000))
    _, residuals = residual_figures(fit_of({"x": x, "y": x + noise + 30 * (np.arange(3000) % 50 == 0)}, "y"))
    assert f"{len(marked(residuals, 'crosses')[0].x)}, not all" in residuals.caption


def test_a_rare_level_is_told_of_but_does_not_flatten_the_effects(homes):
    columns = {name: np.tile(homes[name], 10) for name in ("area", "rooms", "city", "price")}
    columns["city"][:12], columns["price"][:12] = "Bern", 1e6
    figures = {
        each.title: each for each in effect_figures(fit_of(columns | {"city": columns["city"].tolist()}, "price"))
    }
    assert {bar.label for bar in figures["city"].bars} == {"Lima", "Oslo", "Rome"}
    assert "for Bern" in figures["city"].caption
    assert figures["area"].y.span[1] < 50_000


def test_years_are_written_without_a_comma():
    figure = fitted_figure(fit_of({"year": [1990, 1995, 2003, 2020], "y": [1.0, 2, 4, 5]}, "y"))
    assert "as year goes from 1990 to 2020" in figure.caption


def test_an_outlier_is_marked_among_the_residuals(homes):
    price = homes["price"].copy()
    price[4] += 20_000
    _, residuals = residual_figures(fit_of({"area": homes["area"], "price": price}, "price"))
    (crosses,) = marked(residuals, "crosses")
    assert crosses.y == pytest.approx([20_000], rel=0.1)


def test_the_replay_shows_the_textbook_steps():
    columns = {"x": [1.0, 2, 3, 4, 5], "y": [2.0, 4, 5, 4, 5]}
    options = {"optimizer": "batch", "learning_rate": 0.01, "init_weight": 1, "no_scale": True, "test_size": 0}
    replay = replay_of(fit_of(columns, "y", **options))
    settling, path, _ = replay.figures
    (steps,) = marked(path, "path")
    assert replay.readouts[1].endswith("weight 1.022, bias 0.01")
    np.testing.assert_allclose(
        [steps.x[[0, 1, -1]], steps.y[[0, 1, -1]]], [[1, 1.022, 1.101919], [0, 0.01, 0.387911]], atol=1e-6
    )
    np.testing.assert_allclose(settling.layers[0].frames[1], [1.032, 5.12])
    (lowest,) = marked(path, "crosses")  # Not where the descent stopped.
    assert (lowest.x[0], lowest.y[0]) == pytest.approx((0.6, 2.2), abs=1e-6)


@pytest.mark.parametrize("points", [True, False])
def test_the_lowest_loss_is_the_optimum_though_sgd_stops_beside_it(homes, points):
    columns = {"area": homes["area"], "price": homes["price"]}
    fit = fit_of(columns, "price", optimizer="sgd", learning_rate=0.03, no_points=not points)
    (lowest,), best = marked(replay_of(fit).figures[1], "crosses"), np.polyfit(homes["area"], homes["price"], 1)
    assert [lowest.x[0], lowest.y[0]] == pytest.approx(best, rel=1e-9)
    assert fit.record.intercept != pytest.approx(best[1], rel=1e-3)


@pytest.mark.parametrize("shape", ["line", "category", "plane"])
def test_the_replays_advice_gives_a_descent_to_watch(shapes, shape):
    columns, _ = shapes[shape]
    _, _, rate = replay_of(fit_of(columns, "price")).note.partition("--optimizer batch --learning-rate ")
    fit = fit_of(columns, "price", optimizer="batch", learning_rate=float(rate.rstrip(".")))
    falls = np.array([step.loss for step in fit.history]) - fit.history[-1].loss
    assert (np.diff(falls) <= 0).all()
    assert (falls > falls[0] / 100).sum() >= 15
    assert "slower" not in replay_of(fit).note


@pytest.mark.parametrize("shape", ["curve", "date", "category", "yes-or-no", "origin"])
def test_the_replay_ends_on_the_fit(shapes, shape):
    columns, options = shapes[shape]
    curve = replay_of(fit_of(columns, "price", **options)).figures[0].layers[0]
    np.testing.assert_allclose(curve.frames[-1], curve.x if curve.mark == "diamonds" else curve.y, rtol=1e-6)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"no_points": True},
        {"weight": "rooms"},
        {"log_target": True},
        {"l2": 0.5},
        {"l1": 300.0},
        {"loss": "absolute"},
        {"loss": "huber"},
        {"loss": "quantile", "quantile": 0.9},
    ],
    ids=str,
)
def test_a_contour_joins_equal_values_of_the_versions_own_objective(homes, options):
    names = ("area", "price", "rooms") if "weight" in options else ("area", "price")
    fit = fit_of({name: homes[name] for name in names}, "price", **options)
    found = contours(fit, np.vstack([path_of(fit), [0, 0]]))
    x, y = homes["area"], np.log(homes["price"]) if options.get("log_target") else homes["price"]
    best = np.array([fit.record.coefficients["area"], fit.record.intercept])
    bend = 1.345 * np.median(np.abs(y - best[0] * x - best[1])) / 0.67449

    def objective(at):
        weight, bias = at[..., :1], at[..., 1:]
        r, beta = y - weight * x - bias, weight[..., 0] * x.std()
        losses = {
            "squared": r**2 / 2,
            "absolute": abs(r),
            "huber": np.where(abs(r) < bend, r**2 / 2, bend * abs(r) - bend**2 / 2),
            "quantile": np.maximum(0.9 * r, -0.1 * r),
        }
        mean = np.average(losses[fit.record.recipe.loss], -1, homes.get(options.get("weight")))
        return mean + options.get("l1", 0) * abs(beta) + options.get("l2", 0) * beta**2 / 2

    assert objective(found.lowest) == pytest.approx(objective(best), rel=1e-4)
    rises = objective(found.rings) - objective(best)
    np.testing.assert_allclose(rises / rises[:, :1], 1, rtol=0.05)  # Rings are 1.3 times apart or more.
    assert (np.diff(rises[:, 0]) > 0).all()


@pytest.mark.parametrize(
    ("shape", "reason"),
    [("plane", "has 2"), ("origin", "has none"), ("weighted", "rows' weights"), ("date", "sample of points")],
)
def test_contours_that_cannot_be_true_say_why(shapes, shape, reason):
    columns, options = shapes[shape]
    fit = replace(fit_of(columns, "price", **options), points=None)
    assert reason in contours(fit, path_of(fit))


@pytest.mark.parametrize("length", [1, MAX_STEPS, MAX_STEPS + 1, 5_000])
def test_thinning_keeps_real_steps_in_order_and_both_ends(length):
    epochs = [step.epoch for step in thinned([Step(epoch, 0, 0, ()) for epoch in range(length)])]
    assert epochs == sorted(set(epochs))
    assert (epochs[0], epochs[-1], len(epochs)) == (0, length - 1, min(length, MAX_STEPS))


def test_a_date_measures_the_bias_at_its_mean(homes):
    fit = fit_of({"sold": homes["sold"], "price": homes["price"]}, "price")
    figure = replay_of(fit).figures[1]
    (path,), (lowest,) = marked(figure, "path"), marked(figure, "crosses")
    assert figure.y.title == "Bias at the mean"
    assert [path.y[-1], lowest.y[0]] == pytest.approx([homes["price"].mean()] * 2)


def test_levels_that_are_not_drawn_are_owned_up_to():
    codes = np.arange(1500) % 30
    figure = fitted_figure(
        fit_of({"street": [f"s{code}" for code in codes], "y": codes + np.sin(np.arange(1500))}, "y")
    )
    assert len(figure.y.labels) == 24
    assert "24 values of street are shown, of 30" in figure.caption


def test_a_slight_category_has_short_bars_and_a_crowded_value_is_seen():
    rng = np.random.default_rng(0)
    years, street = rng.uniform(0, 4, 4_000).clip(max=1), rng.integers(0, 200, 4_000)
    columns = {"years": years, "age": rng.normal(size=4_000), "street": [f"s{each}" for each in street]}
    fit = fit_of(columns | {"y": 100 * years + street % 2 + rng.normal(size=4_000)}, "y")
    figures = {each.title: each for each in effect_figures(fit)}
    assert len(figures["street"].bars) == 10
    assert max(abs(bar.share) for bar in figures["street"].bars) < 0.05
    (spread,) = marked(figures["years"], "spread")
    assert np.ptp(spread.x[spread.y == 1]) > 0.01


def test_effects_and_heat_maps_stay_where_the_rows_are():
    rng = np.random.default_rng(0)
    east, age = rng.uniform(0, 10, (2, 6_000))
    north = east + rng.uniform(-2, 2, 6_000)
    price = 100 + 20 * np.sin(east) * np.sin(north) + age + rng.normal(size=6_000)
    fit = fit_of({"east": east, "north": north, "age": age, "price": price}, "price", term=("auto",))
    (line,) = marked(next(each for each in effect_figures(fit) if each.title == "north"), "line")
    assert 1 < line.x.min() < 4 < 6 < line.x.max() < 9
    figure = pair_figures(fit)[0]
    (tiles,) = marked(figure, "heat")
    assert np.isnan(tiles.z[np.abs(tiles.x - tiles.y) > 5]).all()
    assert np.isfinite(tiles.z[np.abs(tiles.x - tiles.y) < 1]).all()
    assert [float(each) for each in figure.key] == pytest.approx([np.nanmin(tiles.z), np.nanmax(tiles.z)], abs=0.1)


def test_a_lone_dates_cycle_is_drawn_by_itself_and_not_sampled_along_the_years():
    days = np.random.default_rng(0).integers(0, 2_000, 500)
    dates = [date(2020, 1, 6) + timedelta(int(each)) for each in days]
    fit = fit_of({"day": dates, "y": 5.0 * (days % 7 == 5) + days / 1_000}, "y", term=("weekday(day)",))
    assert fitted_figure(fit) is None
    assert [each.title for each in effect_figures(fit)] == ["trend(day)", "weekly(day)"]


def test_a_powers_weight_is_scaled_by_the_range_of_the_power():
    x = np.linspace(0, 10, 50)
    settling = replay_of(fit_of({"x": x, "y": 2 * x + 3 * x**2}, "y", degree=2)).figures[-2]
    assert {each.label: each.y[-1] for each in settling.layers} == pytest.approx({"x": 20, "x^2": 300})


def test_a_family_is_drawn_by_tenth():
    rng = np.random.default_rng(0)
    fit = fit_of({"x": (x := rng.normal(size=2_000)), "y": 1.0 * (x + rng.logistic(size=2_000) > 0)}, "y")
    predicted, actual = (each.y for each in residual_figures(fit)[0].layers)
    assert (np.diff(predicted) > 0).all()
    assert actual == pytest.approx(predicted, abs=0.25)
