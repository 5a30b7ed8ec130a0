"""The page in headless Chromium: what it says and draws as its sliders move."""

import json
import math
import re

import numpy as np
import pandas as pd
import pytest
from selenium.webdriver import ActionChains, Keys

import convexreg as cr

MODELS = {
    "q = 0": cr.bridge(0),
    "q = 0.5": cr.bridge(0.5),
    "q = 1, lasso": cr.lasso(),
    "q = 2, ridge": cr.ridge(),
    "q = ∞": cr.bridge(math.inf),
    "elastic net": cr.elastic_net(alpha=0.94),
}


class Page:
    def __init__(self, browser):
        self.browser, self.run = browser, browser.execute_script

    def open(self, path, width=1280, height=720):
        screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 800}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
        self.browser.get(path.resolve().as_uri())

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def choose(self, name):
        self.browser.find_element("xpath", f"//label[span='{name}']/input").click()

    def press(self, slider, *keys):
        self.find(f"#{slider}-input").send_keys(*keys)

    def text(self, name):
        return self.run("return document.getElementById(arguments[0]).textContent", name)

    def number(self, name):
        return float(self.text(name).rpartition("= ")[2].replace("−", "-"))

    def coef(self):
        return [self.number("w1"), self.number("w2")]

    def pixels(self, selector):
        """The vertices of a path, or the centre of a mark."""
        mark = self.find(selector)
        if mark.tag_name == "path":
            return np.array(re.findall(r"(-?[\d.]+),(-?[\d.]+)", mark.get_attribute("d")), float)
        return np.array([mark.get_attribute("cx"), mark.get_attribute("cy")], float)


def distance(point, outline):
    starts, edges = outline[:-1], np.diff(outline, axis=0)
    along = np.sum((point - starts) * edges, axis=1) / (np.sum(edges**2, axis=1) + 1e-12)
    return np.linalg.norm(starts + along.clip(0, 1)[:, None] * edges - point, axis=1).min()


@pytest.fixture
def page(chromium, lecture):
    page = Page(chromium)
    page.open(lecture)
    yield page
    assert chromium.get_log("browser") == []


@pytest.mark.parametrize(("name", "model"), MODELS.items(), ids=range(len(MODELS)))
def test_both_sliders_show_and_draw_the_librarys_solution(page, lecture_data, name, model):
    page.choose(name)
    for form, other, steps in ("s", "lam", 1 if name == "q = 0" else 29), ("lam", "s", 12):
        page.press(form, Keys.END, Keys.HOME, Keys.RIGHT * steps)
        fit = cr.solve(model.replace(**{form: page.number(f"{form}-value")}), *lecture_data)
        assert page.coef() == pytest.approx(fit.coef, rel=1e-4)
        assert page.number(f"{other}-value") == pytest.approx(getattr(fit, other), rel=1e-4)
        X, y = lecture_data
        assert page.number("rss") == pytest.approx(np.sum((y - fit.predict(X)) ** 2), rel=1e-5)

        solution, centre = page.pixels("#plane .solution"), page.pixels("#plane .centre")
        assert distance(solution, page.pixels("#plane .ball")) < 1.5
        assert distance(solution, page.pixels("#plane .ellipse")) < 1.5
        origin = page.pixels("#plane svg .axis")[0, 0]
        least_squares = cr.solve(cr.least_squares(), X, y).coef
        share = (solution[0] - origin) / (centre[0] - origin)
        assert share == pytest.approx(fit.coef[0] / least_squares[0], abs=1e-3)
        if not name.startswith("q = 0"):  # those paths come in pieces
            marker = page.pixels("#paths .solution.first")
            assert distance(marker, page.pixels("#paths .curve.first")) < 1.5
            assert distance(page.pixels("#twins .solution"), page.pixels("#twins .curve")) < 1.5


def test_each_slider_moves_the_other(page):
    def position(slider):
        return int(page.find(f"#{slider}-input").get_property("value"))

    price, budget, coef = position("lam"), position("s"), page.coef()
    page.press("s", Keys.RIGHT * 3)
    assert (position("lam"), position("s")) == (price - 3, budget + 3)
    page.press("lam", Keys.RIGHT * 3)
    assert (position("lam"), position("s"), page.coef()) == (price, budget, coef)
    thumb = ActionChains(page.browser).click_and_hold(page.find("#lam-input"))
    thumb.move_by_offset(-200, 0).release().perform()
    assert position("s") > budget + 10


def test_it_says_when_no_price_matches(page, lecture_data):
    page.choose("q = 0.5")
    page.press("s", Keys.HOME, Keys.RIGHT * 10)
    forms = cr.equivalence(cr.bridge(0.5, s=page.number("s-value")), *lecture_data)
    assert not forms.holds
    assert page.coef() == pytest.approx(forms.solution.coef, rel=1e-4)
    assert page.text("match").startswith(f"No λ matches this budget. At λ = {forms.jumps[0]:.6g}")
    assert page.find("#lam-input").get_attribute("aria-valuetext") == "no λ"
    page.choose("q = 2, ridge")
    page.press("s", Keys.HOME)
    assert page.text("match").startswith("No λ matches")


def test_the_flat_ends_and_ranges(page, lecture_data):
    top, free = cr.lam_max(cr.lasso(), *lecture_data), cr.solve(cr.lasso(lam=0), *lecture_data)
    for slider, keys in ("lam", Keys.END), ("s", Keys.RIGHT + Keys.HOME):
        page.press(slider, keys)
        assert f"Every λ from {top:.6g} up" in page.text("match")
        assert page.coef() == [0, 0]
    for slider, keys in ("s", Keys.END), ("lam", Keys.RIGHT + Keys.HOME):
        page.press(slider, keys)
        assert f"every s from {free.s:.6g} up" in page.text("match")
        assert page.number("lam-value") == 0
    page.choose("q = 0")
    page.press("s", Keys.HOME, Keys.RIGHT)
    low, high = cr.equivalence(cr.bridge(0, s=1), *lecture_data).lam_range
    assert f"Every λ from {low:.6g} to {high:.6g}" in page.text("match")


def test_the_tube_is_the_librarys(page, lecture, content_of, lecture_data):
    tube = content_of(lecture)["tube"]
    x, y = np.array(tube["x"]), np.array(tube["y"])
    X, every_y = lecture_data
    assert (np.isclose(x[:, None], X[:, 0]) & (y[:, None] == every_y)).any(axis=1).all()
    page.choose("SVR tube")
    for slider, keys in ("epsilon", Keys.RIGHT * 3), ("C", Keys.LEFT * 4), ("epsilon", Keys.HOME):
        page.press(slider, keys)
        fit = cr.solve(cr.svr(page.number("epsilon-value"), C=page.number("C-value")), x, y)
        shown = [page.number(f"tube-{name}") for name in ("w", "b", "slack", "objective")]
        expected = [fit.coef[0], fit.intercept, fit.slack.sum(), fit.objective]
        assert shown == pytest.approx(expected, rel=1e-5)
        slacks = page.browser.find_elements("css selector", "#scatter .slack")
        assert len(slacks) == np.count_nonzero(fit.slack)
    page.press("C", Keys.END)
    with pytest.raises(cr.InfeasibleError) as refusal:
        cr.solve(cr.svr(0), x, y)
    assert f"at least {refusal.value.min_epsilon:.6g}." in page.text("tube-verdict")
    page.press("epsilon", Keys.END, Keys.LEFT * 2)
    hard = cr.solve(cr.svr(page.number("epsilon-value")), x, y)
    assert page.number("tube-w") == pytest.approx(hard.coef[0], rel=1e-5)


def test_stops_all_along_each_slider_draw(page):
    broken = page.run("""
        const broken = [];
        const sweep = (name, section) => {
          const input = document.getElementById(`${name}-input`);
          for (let k = 0; k <= 8; k++) {
            input.value = Math.round((k * input.max) / 8);
            input.dispatchEvent(new Event("input"));
            const drawn = document.getElementById(section).innerHTML;
            if (/NaN|undefined|null|Infinity/.test(drawn)) broken.push([name, k]);
          }
        };
        for (const penalty of document.getElementsByName("penalty")) {
          penalty.click();
          for (const name of ["lam", "s"]) sweep(name, "balls");
        }
        document.querySelector("[value=tube]").click();
        for (const name of ["C", "epsilon", "C"]) sweep(name, "tube");
        return broken;
    """)
    assert broken == []


def test_the_keyboard_reaches_every_control_and_each_has_a_name(page):
    def press(*keys):
        ActionChains(page.browser).send_keys(*keys).perform()
        return page.browser.switch_to.active_element.accessible_name

    assert [press(Keys.TAB) for _ in range(2)] == ["λ and s", "q = 1, lasso"]
    assert press(Keys.RIGHT) == "q = 2, ridge"
    assert "‖w‖₂²" in page.text("s-formula")
    assert [press(Keys.TAB) for _ in range(2)] == ["Price λ", "Budget s"]
    assert f"w₁ = {page.number('w1'):.4g}" in page.find("#plane").accessible_name
    assert page.find("#match").aria_role == "status"
    page.find("[name=view]").send_keys(Keys.RIGHT)
    assert [press(Keys.TAB) for _ in range(2)] == ["Half-width ε", "Price of slack C"]


@pytest.mark.parametrize(("width", "height"), [(360, 800), (1024, 768), (1920, 1080)])
def test_it_fits_a_phone_and_a_projector(page, lecture, width, height):
    page.open(lecture, width, height)
    for name, slider in ("elastic net", "#s-input"), ("SVR tube", "#C-input"):
        page.choose(name)
        across, down = page.run(
            "return [document.documentElement.scrollWidth, document.documentElement.scrollHeight]"
        )
        assert across <= width
        box = page.find(slider).rect  # on a phone, the sliders share a screen with the picture
        assert (box["y"] + box["height"] if width < 800 else down) <= height


def test_it_requests_nothing_but_itself(page, lecture):
    page.browser.get_log("performance")
    page.open(lecture)
    page.choose("SVR tube")
    events = [
        json.loads(entry["message"])["message"] for entry in page.browser.get_log("performance")
    ]
    sent = [event["params"] for event in events if event["method"] == "Network.requestWillBeSent"]
    assert [one["request"]["url"] for one in sent] == [lecture.as_uri()]


def test_names_stay_text_and_best_subset_can_skip_a_budget(page, few_stops):
    names = ["</script><b>$x$", "<!--<script> $style &amp;", "<i>${content}</i>"]
    X = pd.DataFrame([[1, 2], [0, 1], [-1, -2], [0, -1]], columns=names[:2])
    y = pd.Series([0, 5, 0, -5], name=names[2])
    own = cr.Penalty(cr.penalties.L1().expression, name=names[0])
    page.open(cr.explore(X, y, penalties={names[1]: own}))
    assert page.find("#penalties :checked + span").text == names[1]
    assert page.text("s-formula").endswith(f"{names[0]}(w) ≤ s")
    assert all(name in page.text("plane") for name in names[:2])
    page.choose("q = 0")
    page.press("s", Keys.HOME, Keys.RIGHT)
    assert re.match(r"No λ matches .* jumps over s = 1\.", page.text("match"))
    page.choose("SVR tube")
    assert names[2] in page.text("scatter")
    assert page.run("return document.querySelectorAll('b, i, script').length") == 2
