import re
import shutil
import socket
import threading
from contextlib import contextmanager

import httpx2
import pytest
import uvicorn
from playwright.sync_api import expect, sync_playwright

from safety_ledger import Client
from safety_ledger.api.cli.demo import crm as made_up
from safety_ledger.api.console.site import add_console
from safety_ledger.api.http.app import create_api
from support.needs import need
from support.processes import eventually

expect.set_options(timeout=60_000)

FEATURES_OFF = [
    # The browser's own toolbar is a set of web pages, which it would render for every context.
    *("InitialWebUI", "PreloadTopChromeWebUI", "WebUIReloadButton"),
    *("WebUIOmniboxAimPopup", "WebUIOmniboxFullPopup", "WebUIOmniboxPopup"),
    # This list replaces Playwright's own, of features that call out or that upset automation.
    *("AimEnabled", "LensOverlay", "MediaRouter", "NetworkTimeServiceQuerying"),
    *("OptimizationHints", "PreconnectToSearch", "HttpsFirstBalancedModeAutoEnable"),
    *("HttpsUpgrades", "AvoidCorsURLLoaderRestartOnRedirect", "DestroyProfileOnBrowserClose"),
    *("AvoidUnnecessaryBeforeUnloadCheckSync", "PaintHolding", "ThirdPartyStoragePartitioning"),
]
SWITCHES = [
    "--disable-gpu",  # Emulating one costs more than drawing without.
    "--disable-software-rasterizer",
    f"--disable-features={','.join(FEATURES_OFF)}",
]


@contextmanager
def serving(app):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        server = uvicorn.Server(uvicorn.Config(app, log_config=None, ws="none"))
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        try:
            eventually(lambda: server.started)
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


@pytest.fixture
def serve():
    return serving


@pytest.fixture
def site(world):
    """The routes and the console, with no periodic jobs to change things behind a test's back."""
    app = create_api(world.ledger)
    add_console(app, world.ledger)
    with serving(app) as address:
        yield address


@pytest.fixture
def crm(world, tmp_path):
    path = tmp_path / "crm.db"
    made_up.generate(path)
    world.admin.add_resource("db", f"sqlite://{path}")
    return path


class Visitor(httpx2.Client):
    """Signed in, with no browser."""

    def __init__(self, site, token):
        super().__init__(base_url=site, timeout=100, verify=False)
        self.signed_in = self.post("/sign-in", data={"token": token})
        self.csrf = re.search(r'name="csrf" value="(\w+)"', self.get("/").text)[1]

    def submit(self, address, **fields):
        data = {"csrf": self.csrf, **fields}
        return self.post(address, data=data, headers={"Accept": "application/json"})


@pytest.fixture
def visitor(world, site):
    made = []

    def visitor(name):
        made.append(Visitor(site, world.tokens[name]))
        return made[-1]

    yield visitor
    for it in made:
        it.close()


# For one module at a time: while Playwright is up, this thread cannot run another event loop.
@pytest.fixture(scope="module")
def chromium():
    program = need(shutil.which("chromium"), "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=SWITCHES)


@pytest.fixture
def browse(chromium, world, site):
    """Opens a page as someone. A script error, a breach of policy or another host fails it."""
    contexts, faults = [], []

    def note_message(message):
        if message.type == "error" and "status of 4" not in message.text:
            faults.append(message.text)

    def browse(name, address="/", **options):
        contexts.append(chromium.new_context(base_url=site, **options))
        page = contexts[-1].new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", faults.append)
        page.on("console", note_message)
        page.on("request", lambda it: it.url.startswith(site) or faults.append(it.url))
        page.goto(address)
        page.get_by_label("Token").fill(world.tokens[name])
        with page.expect_navigation():
            page.keyboard.press("Enter")
        return page

    yield browse
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def over_the_socket(world, site):
    """Playwright keeps this thread's event loop, which the in-process client would need."""
    with httpx2.HTTPTransport(verify=False) as transport:
        for name, token in world.tokens.items():
            setattr(world, name, Client(site, token, transport=transport))
        yield
