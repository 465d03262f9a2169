"""The headless Chromium fixture for the tests of the HTML pages."""

import os
import shutil

import pytest


@pytest.fixture(scope="module")
def browser():
    executable_path = (
        shutil.which("chromium")
        or shutil.which("chromium-browser")
        or shutil.which("google-chrome")
    )
    if executable_path is None:
        assert not os.environ.get("CI"), "CI must install Chromium"
        pytest.skip("there is no Chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=executable_path,
            args=["--disable-background-networking", "--disable-component-update"],
        )
