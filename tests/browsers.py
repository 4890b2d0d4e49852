"""These fixtures run a test in Chromium and in Firefox, at desktop and at phone width.

In Firefox, Playwright cannot tap, and its `dblclick` is two quick clicks that each have a `detail`
of 1.
"""

import os
import shutil

import pytest

SIZES = {"desktop": {"width": 1280, "height": 800}, "phone": {"width": 390, "height": 720}}
# Playwright turns off most of each browser's own traffic. With no name resolved, none is left.
LAUNCH = {
    "chromium": {"args": ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND"]},
    "firefox": {
        # This channel drives an ordinary Firefox, through WebDriver BiDi.
        "channel": "moz-firefox",
        # A release of Firefox ignores `services.settings.server` without this variable.
        "env": {**os.environ, "MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"},
        "firefox_user_prefs": {
            "dom.push.connection.enabled": False,
            "network.captive-portal-service.enabled": False,
            "network.dns.disabled": True,
            "network.proxy.type": 0,
            "network.trr.mode": 5,
            "services.settings.server": "data:,#remote-settings-dummy/v1",
        },
    },
}
PROGRAMS = {"chromium": "chromium", "firefox": "firefox-esr"}


@pytest.fixture(
    scope="module", params=["chromium", pytest.param("firefox", marks=pytest.mark.slow)]
)
def browser(request, tmp_path_factory):
    name = request.param
    if (program := shutil.which(PROGRAMS[name])) is None:
        pytest.skip(f"{PROGRAMS[name]} is not installed")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        options = {**LAUNCH[name], "downloads_path": tmp_path_factory.getbasetemp() / "downloads"}
        launched = getattr(playwright, name).launch(executable_path=program, **options)
        yield launched
        launched.close()


@pytest.fixture(params=["desktop", pytest.param("phone", marks=pytest.mark.slow)])
def size(request):
    """Name the window's size. To run at one alone, a test parametrizes `size` itself."""
    return request.param


@pytest.fixture
def page(browser, size):
    """Give an empty page, and fail the test if a script raises or anything is fetched."""
    touch = browser.browser_type.name == "chromium"
    context, trouble = browser.new_context(viewport=SIZES[size], has_touch=touch), []
    page, local = context.new_page(), ("file:", "blob:", "data:")
    page.on("request", lambda r: r.url.startswith(local) or trouble.append(r.url))
    page.on("pageerror", lambda error: trouble.append(error))
    yield page
    context.close()
    assert trouble == []
