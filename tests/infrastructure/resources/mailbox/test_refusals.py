"""A server that is full, or can do less than Dovecot, is not taken for a wrong password."""

import socketserver
import threading
from contextlib import closing

import pytest

from safety_ledger.domain.errors import InvalidOperation, ResourceUnavailable
from safety_ledger.infrastructure.resources.mailbox import connection
from safety_ledger.infrastructure.resources.mailbox.address import Address
from support.dovecot import PASSWORD, Dovecot
from support.imap_proxy import AsciiOnlyProxy


@pytest.fixture
def pauses(monkeypatch):
    monkeypatch.setattr(connection, "_PAUSES", (0.01, 0.02))


@pytest.fixture
def small_server():
    server = Dovecot(most_connections=1)
    yield server
    server.remove()


def test_a_full_server_is_unavailable_and_is_tried_again(world, small_server):
    account = small_server.new_account()
    world.restart("[limits]\nlock_wait_seconds = 0.3")
    world.admin.add_resource("mail", account.url)
    address = Address.of(account.url)
    with connection.connected(address, 10, patience=5) as other_client:
        with pytest.raises(
            ResourceUnavailable, match=r"unavailable.*number of connections"
        ) as full:
            world.agent.query("mail")
        assert full.value.retry_after
        world.restart("")
        leaving = threading.Timer(0.3, other_client.logout)
        leaving.start()
        assert world.agent.query("mail")["matched"] == 0
        leaving.join()


class _Refusing(socketserver.StreamRequestHandler):
    def handle(self):
        self.server.connections += 1
        words = self.server.words
        if words.startswith("greeting "):
            return self.wfile.write(f"* {words.removeprefix('greeting ')}\r\n".encode())
        self.wfile.write(b"* OK Ready\r\n")
        for line in self.rfile:
            tag, command = line.decode().split()[:2]
            if command != "CAPABILITY":
                return self.wfile.write(
                    f"{words.replace('TAG', tag)}".encode() + b"\r\n" * bool(words)
                )
            self.wfile.write(f"* CAPABILITY IMAP4rev1\r\n{tag} OK Done\r\n".encode())
        return None


@pytest.mark.parametrize("auth", ["password", "xoauth2"])
@pytest.mark.parametrize(
    ("words", "told", "tries"),
    [
        ("TAG NO [ALERT] Too many simultaneous connections. (Failure)", "unavailable.*Too many", 3),
        ("TAG BAD User is authenticated but not connected.", "unavailable", 3),
        ("TAG NO [UNAVAILABLE] Temporary authentication failure", "unavailable", 3),
        ("* BYE Too many concurrent connections", "unavailable", 3),
        ("greeting BYE Too many connections from your IP", "unavailable", 3),
        ("greeting BYE Shutting down", "cannot be reached", 1),
        ("", "cannot be reached", 1),
        (f"TAG NO [ALERT] App password required, not {PASSWORD}", r"says: .ALERT. App.*\*\*\*", 1),
        ("TAG NO [AUTHENTICATIONFAILED] Invalid credentials", "Check the user", 1),
    ],
)
def test_each_refusal_of_a_login_names_its_own_cause(pauses, auth, words, told, tries):
    with socketserver.TCPServer(("127.0.0.1", 0), _Refusing) as server:
        server.words, server.connections = words, 0
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"imap://me:{PASSWORD}@127.0.0.1:{server.server_address[1]}?auth={auth}"
        with (
            pytest.raises(ResourceUnavailable, match=told),
            connection.connected(Address.of(url), 10, 5),
        ):
            pass
        server.shutdown()
    assert server.connections == tries


@pytest.mark.parametrize("offers", ["full", "bare"])
def test_a_server_that_searches_only_in_ascii(world, account):
    account.add("Invoice")
    with closing(AsciiOnlyProxy(account)) as proxy:
        world.admin.add_resource("mail", proxy.url)
        assert world.agent.query("mail", query="subject:invoice")["matched"] == 1
        with pytest.raises(InvalidOperation, match="searches only in ASCII"):
            world.agent.query("mail", query="subject:Grüße")
        with pytest.raises(InvalidOperation, match="searches only in ASCII"):
            world.admin.propose("mail", "trash", {"query": "Grüße"})
        world.admin.propose("mail", "trash", {"query": "invoice"}, run_id="run")
        assert account.subjects("Bin") == ["Invoice"]
        assert world.roll_back().status == "rolled_back"
