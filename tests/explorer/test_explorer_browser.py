"""The page in a browser: what it says and draws as its sliders move."""

import io
import json
import math
import re
from urllib.parse import urlencode

import numpy as np
import pytest
from browsers import ENGINES
from matplotlib.image import imread
from scipy.optimize import linprog
from selenium.webdriver import ActionChains, Keys

import convexreg as cr

MODELS = {
    "q = 0.5": cr.bridge(0.5),
    "q = 1, lasso": cr.lasso(),
    "q = 2, ridge": cr.ridge(),
    "q = ∞": cr.bridge(math.inf),
    "elastic net": cr.elastic_net(alpha=0.6),
}


class Page:
    def __init__(self, browser):
        self.browser, self.run = browser, browser.execute_script

    def resize(self, width=1280, height=720):
        screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": width < 800}
        self.browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)

    def open(self, path, **state):
        """On the page that is open already, this follows a link and loads nothing."""
        self.browser.get(f"{path.resolve().as_uri()}#{urlencode(state)}")
        self.settle()

    def settle(self):
        self.browser.execute_async_script("requestAnimationFrame(() => setTimeout(arguments[0]))")

    def boxes(self, selector):
        """Left, top, right and bottom of each match, on the screen."""
        script = """return [...document.querySelectorAll(arguments[0])]
            .map((one) => one.getBoundingClientRect())
            .map((r) => [r.left, r.top, r.right, r.bottom])"""
        return np.reshape(self.run(script, selector), (-1, 4))

    def count(self, selector):
        return len(self.boxes(selector))

    def visible_text(self):
        return self.run("return document.body.innerText")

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
        script = """const mark = document.querySelector(arguments[0]);
            return ["d", "cx", "cy"].map((name) => mark.getAttribute(name))"""
        path, *centre = self.run(script, selector)
        return np.array(re.findall(r"(-?[\d.]+),(-?[\d.]+)", path) if path else centre, float)


def distance(point, outline):
    starts, edges = outline[:-1], np.diff(outline, axis=0)
    along = np.sum((point - starts) * edges, axis=1) / (np.sum(edges**2, axis=1) + 1e-12)
    return np.linalg.norm(starts + along.clip(0, 1)[:, None] * edges - point, axis=1).min()


@pytest.fixture
def engine():
    return "chromium"


in_every_engine = pytest.mark.parametrize("engine", ENGINES)


@pytest.fixture
def page(browser_for, engine, lecture):
    page, has_tools = Page(browser_for(engine)), engine == "chromium"
    if has_tools:
        page.resize()
    page.open(lecture)
    yield page
    assert not has_tools or page.browser.get_log("browser") == []


@pytest.mark.parametrize(("name", "model"), MODELS.items(), ids=range(len(MODELS)))
def test_both_sliders_show_and_draw_the_librarys_solution(page, lecture, lecture_data, name, model):
    free = model.penalty.value(cr.solve(cr.least_squares(), *lecture_data).coef)
    for form, other, near in ("s", "lam", 0.9 * free), ("lam", "s", 20 if "q" in name else 0.5):
        page.open(lecture, penalty=name, **{form: near})
        page.press(form, Keys.RIGHT, Keys.LEFT)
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
        if name != "q = 0.5":  # its paths come in pieces
            marker = page.pixels("#paths .solution.first")
            assert distance(marker, page.pixels("#paths .curve.first")) < 1.5
            assert distance(page.pixels("#twins .solution"), page.pixels("#twins .curve")) < 1.5


@in_every_engine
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


def test_it_says_when_no_price_matches(page, lecture, lecture_data):
    page.open(lecture, penalty="q = 0.5", s=0.5)
    forms = cr.equivalence(cr.bridge(0.5, s=page.number("s-value")), *lecture_data)
    assert not forms.holds
    assert page.coef() == pytest.approx(forms.solution.coef, rel=1e-4)
    assert page.text("match").startswith(f"No λ matches this budget. At λ = {forms.jumps[0]:.6g}")
    assert page.find("#lam-input").get_attribute("aria-valuetext") == "no λ"
    page.choose("q = 2, ridge")
    page.press("s", Keys.HOME)
    assert page.text("match").startswith("No λ matches")


def best_subsets(X, y):
    """The least RSS with no, one and two columns."""
    X, y = X - X.mean(axis=0), y - y.mean()
    one, other, both = (np.linalg.lstsq(X[:, kept], y)[1][0] for kept in ([0], [1], [0, 1]))
    return y @ y, min(one, other), both


def test_best_subset_skips_a_budget_on_the_shipped_data(page, lecture_data):
    none, one, both = best_subsets(*lecture_data)
    assert one > (none + both) / 2  # so at every λ, one column loses to none or to both
    page.choose("q = 0")
    page.press("s", Keys.HOME, Keys.RIGHT)
    jump = f"At λ = {(none - both) / 2:.6g} the penalized solution jumps over s = 1."
    assert page.text("match").startswith(f"No λ matches this budget. {jump}")
    assert page.number("rss") == pytest.approx(one)
    assert page.count("#twins .skipped") == 1
    assert distance(page.pixels("#plane .solution"), page.pixels("#plane .ball")) < 1.5


@pytest.mark.parametrize("s", [2, 3])
def test_the_text_and_the_chart_give_one_range_of_prices(page, lecture, lecture_data, s):
    none, _, both = best_subsets(*lecture_data)
    jump = (none - both) / 2
    page.open(lecture, penalty="q = 0", s=s)
    assert f"Every λ from 0 to {jump:.6g} gives it" in page.text("match")
    assert page.text("lam-value") == f"λ ≤ {jump:.6g}"
    drawn = page.pixels("#twins .matching")[:, 1]
    page.open(lecture, penalty="q = 0", lam=20)
    share = (page.pixels("#twins .solution")[1] - drawn[0]) / (drawn[1] - drawn[0])
    assert share == pytest.approx(page.number("lam-value") / jump, abs=0.01)


def test_the_arrow_key_reaches_every_price_and_the_budget_follows(page, lecture, content_of):
    frames = content_of(lecture)["balls"][0]["families"][1]["lam"]
    page.open(lecture, penalty="q = 0.5", lam=0)
    page.run("""
        window.seen = [];
        const note = () => seen.push([byId("lam-value").textContent, views.balls.sliders.s.index]);
        byId("lam-input").oninput = note;
        note();
    """)
    page.press("lam", Keys.RIGHT * len(frames))
    prices, thumbs = zip(*page.run("byId('lam-input').oninput = null; return seen"), strict=True)
    assert len(set(prices)) == len(frames)
    assert [float(text[4:]) for text in prices] == pytest.approx([f["lam"] for f in frames], 1e-5)
    budgets = content_of(lecture)["balls"][0]["families"][1]["s"]
    followed = [budgets[thumb]["s"] for thumb in thumbs]
    assert followed == pytest.approx([frame["s"] for frame in frames], abs=1e-5)


def test_the_ends_of_the_sliders(page, lecture_data):
    top, free = cr.lam_max(cr.lasso(), *lecture_data), cr.solve(cr.lasso(lam=0), *lecture_data)
    for slider, keys in ("lam", Keys.END), ("s", Keys.HOME):
        page.press(slider, keys)
        assert f"Every λ from {top:.6g} up" in page.text("match")
        assert page.coef() == [0, 0]
    for slider, keys in ("s", Keys.END), ("lam", Keys.HOME):
        page.press(slider, keys)
        assert f"every s from {free.s:.6g} up" in page.text("match")
        assert page.number("lam-value") == 0


@in_every_engine
def test_back_and_a_shared_link_restore_the_controls_and_the_results(page, lecture):
    def everything():
        controls = "return [...document.querySelectorAll('input')].map((i) => [i.value, i.checked])"
        return page.run(controls), page.visible_text()

    page.choose("SVR tube")
    page.press("epsilon", Keys.RIGHT)
    page.choose("λ and s")
    page.choose("q = 2, ridge")
    page.press("lam", Keys.LEFT * 2)
    page.browser.execute_async_script("setTimeout(arguments[0], 200)")
    before, address = everything(), page.browser.current_url
    for come_back in page.browser.back, lambda: page.browser.get(address):
        page.browser.get("about:blank")
        come_back()
        page.settle()
        assert everything() == before


@in_every_engine
def test_a_link_may_be_typed_by_hand(page, lecture):
    for link, name, slider, said in [
        ("penalty=ridge&lam=10", "q = 2, ridge", "lam", "λ = 10"),
        ("penalty=q=0&s=1", "q = 0", "s", "s = 1"),
        ("penalty=Q=inf&s=2", "q = ∞", "s", "s = 2"),
        ("penalty=elastic_net&lam=1e-1", "elastic net", "lam", "λ = 0.1"),
    ]:
        page.browser.get(f"{lecture.as_uri()}#{link}")
        page.settle()
        assert page.find("#penalties :checked").get_property("value") == name
        assert (page.text(f"{slider}-value"), page.text("notice")) == (said, "")


@in_every_engine
def test_a_link_that_cannot_be_followed_says_so(page, lecture):
    usual = page.text("match"), page.coef(), page.text("C-value")
    page.open(lecture, view="nothing", penalty="q = 7", s="many", C="NaN", units="feet", eps=1)
    assert (page.text("match"), page.coef(), page.text("C-value")) == usual
    for part in "nothing", "q = 7", "s=many", "C=NaN", "feet", "eps":
        assert part in page.find("#notice").text
    page.open(lecture, lam=12.3456)
    assert f"the nearest stop is {page.number('lam-value'):g}." in page.text("notice")


def test_the_tube_is_the_librarys_and_its_counts_agree(page, lecture, content_of, lecture_data):
    tube = content_of(lecture)["tube"]
    x, y = np.array(tube["x"]), np.array(tube["y"])
    assert np.array_equal(np.sort(y), np.sort(lecture_data[1]))
    page.choose("SVR tube")
    moves = ("epsilon", Keys.RIGHT * 3), ("C", Keys.LEFT * 4), ("epsilon", Keys.HOME)
    for slider, keys in *moves, ("epsilon", Keys.END), ("C", Keys.END):
        page.press(slider, keys)
        C = None if page.text("C-value") == "hard tube" else page.number("C-value")
        fit = cr.solve(cr.svr(page.number("epsilon-value"), C=C), x, y)
        slack = np.zeros(0) if fit.slack is None else fit.slack
        shown = [page.number(f"tube-{name}") for name in ("w", "b", "slack", "objective")]
        expected = [fit.coef[0], fit.intercept, slack.sum(), fit.objective]
        assert shown == pytest.approx(expected, rel=1e-5)
        support, outside = np.count_nonzero(fit.dual_coef), np.count_nonzero(slack)
        assert page.count("#scatter .slack") == outside
        assert page.count("#scatter .support") == page.number("tube-support") == support
        counts = f"{support} support vectors: {outside} outside, {support - outside} on the edge"
        assert page.text("tube-verdict").startswith(counts if support else "No support vectors")


def test_a_hard_tube_that_is_too_narrow_shows_what_does_not_fit(page, lecture, lecture_data):
    x, y = lecture_data[0][:, 0], lecture_data[1]
    line = np.c_[x, np.ones(len(x))]
    limits = np.c_[np.r_[line, -line], -np.ones(2 * len(x))]
    *coef, least = linprog([0, 0, 1], limits, np.r_[y, -y], bounds=(None, None)).x
    page.open(lecture, view="tube", C="hard", epsilon=least / 2)
    misses = np.count_nonzero(np.abs(y - line @ coef) > page.number("epsilon-value"))
    assert re.search(f"at least {least:.6g}\\. .* {misses} points", page.text("tube-verdict"))
    assert (page.count("#scatter .outside"), page.count("#scatter .forcing")) == (misses, 3)
    page.open(lecture, view="tube", C="hard", epsilon=least)
    assert page.number("epsilon-value") == pytest.approx(least, rel=1e-3)
    assert (page.count("#scatter .outside"), page.count("#scatter .inside") > 0) == (0, True)


@in_every_engine
def test_stops_all_along_each_slider_draw(page):
    broken = page.run("""
        const broken = [];
        const sweep = (name, section) => {
          const input = document.getElementById(`${name}-input`);
          for (let k = 0; k <= 3; k++) {
            input.value = Math.round((k * input.max) / 3);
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


@in_every_engine
def test_the_keyboard_reaches_every_control_and_each_has_a_name(page):
    page.browser.refresh()  # so that nothing has the focus

    def press(*keys):
        ActionChains(page.browser).send_keys(*keys).perform()
        return page.browser.switch_to.active_element.accessible_name

    assert [press(Keys.TAB) for _ in range(2)] == ["λ and s", "q = 1, lasso"]
    assert press(Keys.RIGHT) == "q = 2, ridge"
    assert "‖w‖₂²" in page.text("penalty-formula")
    assert [press(Keys.TAB) for _ in range(2)] == ["Price λ", "Budget s"]
    assert f"w₁ = {page.number('w1'):.4g}" in page.find("#plane").accessible_name
    assert page.find("#match").aria_role == "status"
    page.find("[name=view]").send_keys(Keys.RIGHT)
    assert [press(Keys.TAB) for _ in range(2)] == ["Half-width ε", "Price of slack C"]


@pytest.mark.parametrize("size", [(1280, 720), (360, 640)])
def test_the_focus_ring_is_drawn_on_all_four_sides(page, size):
    page.resize(*size)
    page.browser.refresh()
    for ringed in ["input:focus + span"] * 2 + ["input:focus"] * 2:
        ActionChains(page.browser).send_keys(Keys.TAB).perform()
        outwards = 2.5 if "span" in ringed else -1.5  # to the middle of the ring
        (box,) = page.boxes(ringed) + outwards * np.array([-1, -1, 1, 1])
        (left, top, right, bottom), (x, y) = box.astype(int), (box[:2] + box[2:]).astype(int) // 2
        assert box.min() >= 0
        screen = imread(io.BytesIO(page.browser.get_screenshot_as_png()))
        sides = screen[[y, y, top, bottom], [left, right, x, x], :3]
        assert 255 * sides == pytest.approx(np.tile([0x0B, 0x62, 0xA8], (4, 1)), abs=20)


@pytest.mark.parametrize(
    ("width", "height"), [(390, 720), (360, 640), (667, 375), (1024, 768), (1920, 1080)]
)
def test_the_sliders_and_their_picture_share_one_screen(page, lecture, houses, width, height):
    page.resize(width, height)
    views = (
        (lecture, "tube", "scatter"),
        (lecture, "balls", "plane"),
        (houses.page, "balls", "plane"),
    )
    for path, view, picture in views if width < 800 else views[:2]:
        page.open(path, view=view, **({"penalty": "elastic net"} if path == lecture else {}))
        page.run("scrollTo(0, 0)")
        boxes = page.boxes(f"#{view} .slider, #{picture}")
        assert len(boxes) == 3
        assert (boxes >= 0).all()
        assert (boxes[:, 2:] <= [width, height]).all()
        (frame,) = page.boxes(f"#{picture} .frame")
        assert min(frame[2:] - frame[:2]) > 0.25 * max(width, height)
        across, down = page.run(
            "const e = document.documentElement; return [e.scrollWidth, e.scrollHeight]"
        )
        assert across <= width
        assert down <= height or width < 800  # a projector shows everything at once


def test_each_term_is_explained_beside_it(page):
    def beside(name):
        return page.find(f"#{name}").find_element("xpath", "..").text

    assert "residual sum of squares" in beside("rss")
    assert "no w with P(w) ≤ s lowers the loss" in beside("gap")
    page.press("lam", Keys.RIGHT)
    assert "no w lowers loss + λ P(w)" in beside("gap")
    assert "s.t." not in page.visible_text()
    assert re.fullmatch(r"P\(w\) = ‖w‖₁\sThe penalty P .* power q.*", beside("penalty-formula"))
    page.choose("elastic net")
    assert re.search("RSS.*n.*only rescales λ; n = 40 rows", beside("loss"), re.S)


def test_equal_rows_are_counted_where_they_lie(page, houses):
    page.open(houses.page, view="tube")
    assert page.text("scatter").count("×") == page.text("scatter").count("×2") == 1
    assert "two rows in one place" in page.visible_text()


def test_a_click_on_a_sliders_name_changes_nothing(page, lecture):
    page.open(lecture, penalty="q = 0", s=1)
    before = page.visible_text()
    page.find("#lam .name").click()
    assert page.visible_text() == before


def test_a_finger_scrolls_over_a_slider_but_drags_along_it(page):
    def swipe(across, down):
        ((left, top, right, bottom),) = page.boxes("#lam-input")
        x, y = 0.8 * left + 0.2 * right, (top + bottom) / 2
        points = [[{"x": x + k * across, "y": y + k * down}] for k in range(6)]
        kinds = ["touchStart", *["touchMove"] * 5, "touchEnd"]
        for kind, at in zip(kinds, [*points, []], strict=True):
            event = {"type": kind, "touchPoints": at}
            page.browser.execute_cdp_cmd("Input.dispatchTouchEvent", event)
        page.settle()
        return page.find("#lam-input").get_property("value"), page.coef()

    page.resize(390, 720)
    page.settle()
    before = page.find("#lam-input").get_property("value"), page.coef()
    assert swipe(1, -15) == before
    assert page.run("return scrollY") > 0
    assert len({str(before), str(swipe(0, 0)), str(swipe(12, 0))}) == 3


def test_dark_high_contrast_keeps_the_drawing_visible(page):
    def emulate(features):
        listed = [{"name": name, "value": value} for name, value in features.items()]
        page.browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": listed})

    emulate({"forced-colors": "active", "prefers-color-scheme": "dark"})
    screen = imread(io.BytesIO(page.browser.get_screenshot_as_png()))[..., :3].mean(axis=2)
    emulate({})
    assert np.median(screen) < 0.1
    for box in page.boxes("#plane .solution, #plane .title, #paths .curve").astype(int):
        assert screen[box[1] : box[3], box[0] : box[2]].max() > 0.7


def test_it_requests_nothing_but_itself(page, lecture):
    page.browser.get_log("performance")
    page.browser.get(lecture.as_uri())
    page.choose("SVR tube")
    events = [
        json.loads(entry["message"])["message"] for entry in page.browser.get_log("performance")
    ]
    sent = [event["params"] for event in events if event["method"] == "Network.requestWillBeSent"]
    assert [one["request"]["url"] for one in sent] == [lecture.as_uri()]


def test_raw_units_give_a_readable_ball_and_charts(page, houses):
    page.open(houses.page, penalty="q = 1, lasso")
    assert "Columns standardized" in page.visible_text()
    width, height = np.ptp(page.pixels("#plane .ball"), axis=0)
    assert width == pytest.approx(height, rel=0.01)
    assert width > 40
    for units in "standardized", "own units":
        page.choose(units)
        along = np.sort(page.pixels("#paths .curve.first")[:, 0])
        assert 0.15 < (np.median(along) - along[0]) / np.ptp(along) < 0.85
    model = cr.lasso(s=page.number("s-value"))
    fit = cr.solve(model, houses.X, houses.y, sample_weight=houses.weights)
    assert page.coef() == pytest.approx(fit.coef, rel=1e-4)


def test_it_says_when_the_users_data_skips_no_budget(page, houses):
    rows = np.repeat(np.arange(len(houses.y)), houses.weights)
    none, one, both = best_subsets(houses.X.to_numpy()[rows], houses.y.to_numpy()[rows])
    assert one < (none + both) / 2
    page.open(houses.page, penalty="q = 0", s=1)
    assert "In this data some λ reaches every budget." in page.visible_text()
    assert page.text("match").startswith("Many λ match.")


def test_a_users_penalty_is_shown_as_its_formula(page, houses):
    page.open(houses.page)
    assert page.text("penalty-formula") == "P(w) = |w₁ − w₂|"
    page.choose("raised")
    assert page.text("penalty-formula") == "P(w) = ‖w − 0.5‖₁ + 10"


def test_names_stay_text(page, houses):
    page.open(houses.page)
    assert page.find("#penalties :checked + span").text == "<b>fused</b>"
    assert all(name in page.text("plane") for name in houses.X)
    page.choose("SVR tube")
    assert houses.y.name in page.text("scatter")
    assert page.count("b, i, script") == 2
