"""Debian's headless Chromium, for the HTML report."""

import os
import shutil

from selenium import webdriver

_OFFLINE = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
)


def start():
    binary, driver = shutil.which("chromium"), shutil.which("chromedriver")
    assert binary and driver, "these tests need `apt-get install chromium chromium-driver`"
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    for argument in "--headless", "--disable-gpu", "--disable-dev-shm-usage", *_OFFLINE:
        options.add_argument(argument)
    if os.geteuid() == 0:  # it does not start as root otherwise
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


def show(browser, page, width=1100, scheme="light", height=800):
    scheme = {"name": "prefers-color-scheme", "value": scheme}
    screen = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": [scheme]})
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    browser.get(page.as_uri())
