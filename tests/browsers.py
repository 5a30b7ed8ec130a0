"""Headless Chromium, Firefox and WebKit, each through the driver that is on PATH."""

import contextlib
import os
import shutil
import subprocess

import pytest

ENGINES = ["chromium", "firefox", "webkit"]
_CHROMIUM_FLAGS = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking "
    "--disable-component-update --disable-sync"
)


def _program(*names):
    if found := next(filter(None, map(shutil.which, names)), None):
        return found
    stop = pytest.fail if os.environ.get("CONVEXREG_REQUIRE_BROWSER") else pytest.skip
    return stop(f"{names[0]} must be on PATH")


def _chromium(webdriver, stack):
    options = webdriver.ChromeOptions()
    options.binary_location = _program("chromium", "chromium-browser")
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in _CHROMIUM_FLAGS.split() + ["--no-sandbox"] * as_root:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    return webdriver.Chrome(options, webdriver.ChromeService(_program("chromedriver")))


def _firefox(webdriver, stack):
    options = webdriver.FirefoxOptions()
    options.binary_location = _program("firefox-esr", "firefox")
    options.add_argument("--headless")
    return webdriver.Firefox(options, webdriver.FirefoxService(_program("geckodriver")))


def _webkit(webdriver, stack):
    """It has no headless mode, so it gets a screen that nobody sees."""
    driver, command = _program("WebKitWebDriver"), [_program("Xvfb"), "-displayfd", "1"]
    screen = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
    stack.enter_context(screen)
    stack.callback(screen.terminate)
    environment = os.environ | {"DISPLAY": f":{screen.stdout.readline().strip()}"}
    service = webdriver.WebKitGTKService(driver, env=environment)
    return webdriver.WebKitGTK(webdriver.WebKitGTKOptions(), service)


@pytest.fixture(scope="module")
def browser_for():
    """Starts each engine when a test of the module first asks for it."""
    from selenium import webdriver

    starters, running = {"chromium": _chromium, "firefox": _firefox, "webkit": _webkit}, {}
    with contextlib.ExitStack() as stack:

        def browser_for(engine):
            if engine not in running:
                running[engine] = stack.enter_context(starters[engine](webdriver, stack))
                running[engine].set_window_size(1280, 900)
            return running[engine]

        yield browser_for
