"""Stands on loopback before the tests' Dovecot, and misreports as some mail servers do."""

import re
import socket
import socketserver
import threading
from contextlib import suppress


class _Proxy(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, account):
        super().__init__(("127.0.0.1", 0), _Session)
        self.dovecot_port = account.server.port
        self.url = f"{account.url.rpartition(':')[0]}:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()

    def command(self, line):
        return line

    def answer(self, line, in_inbox):
        return line


class AsciiOnlyProxy(_Proxy):
    """Dovecot is asked for a charset that it lacks in place of UTF-8, and so says BADCHARSET."""

    def command(self, line):
        return line.replace(b" UTF-8 ", b" X-NONE ")


class ResizingProxy(_Proxy):
    """Adds its UID to each message's size, and more outside INBOX, so every move changes it.

    Searches by size still see the true one.
    """

    copyuid = True
    """Whether COPYUID answers get through."""
    redates = False
    """Whether messages outside INBOX seem to have arrived in another year."""

    def answer(self, line, in_inbox):
        if not self.copyuid:
            line = re.sub(rb"\[COPYUID .*?\] ", b"", line)
        if fetched := re.match(rb"\* \d+ FETCH .*?UID (\d+)", line):
            more = int(fetched[1]) + (0 if in_inbox else 100)
            line = re.sub(rb"(?<=RFC822.SIZE )\d+", lambda n: b"%d" % (int(n[0]) + more), line)
            if self.redates and not in_inbox:
                line = line.replace(b"-2020 ", b"-2021 ")
        return line


class _Session(socketserver.BaseRequestHandler):
    in_inbox = True

    def handle(self):
        with socket.create_connection(("127.0.0.1", self.server.dovecot_port)) as dovecot:
            for end in (dovecot, self.request):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._pass_commands, args=(dovecot,), daemon=True).start()
            with suppress(OSError), dovecot.makefile("rb") as answers:
                for line in answers:
                    self.request.sendall(self.server.answer(line, self.in_inbox))

    def _pass_commands(self, dovecot):
        with suppress(OSError), self.request.makefile("rb") as commands:
            for line in commands:
                if selected := re.match(rb"\S+ (?:SELECT|EXAMINE) (.*)", line):
                    self.in_inbox = b"INBOX" in selected[1]
                dovecot.sendall(self.server.command(line))
        with suppress(OSError):
            dovecot.shutdown(socket.SHUT_RDWR)
