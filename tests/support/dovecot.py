"""A Dovecot of the tests' own, on free loopback ports, and accounts that imaplib fills and reads.

Any user name logs in with `PASSWORD`, as a password or as a token. An account starts with INBOX,
Archive and a special-use trash that is named Bin.
"""

import grp
import imaplib
import itertools
import os
import pwd
import re
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

from .certificates import write_certificate
from .needs import need
from .processes import eventually, free_port

PASSWORD = "mail-s3cret"
LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)

_SETTINGS = """
base_dir = {folder}/run
state_dir = {folder}/state
log_path = {folder}/log
protocols = imap
listen = 127.0.0.1
imap_capability = {capabilities}
ssl_cert = <{folder}/certificate.pem
ssl_key = <{folder}/key.pem
disable_plaintext_auth = no
auth_mechanisms = plain xoauth2 oauthbearer
auth_failure_delay = 0
default_login_user = {user}
default_internal_user = {user}
default_internal_group = {group}
first_valid_uid = 1
mail_location = maildir:~/mail:LAYOUT=fs
mail_fsync = never
mail_max_userip_connections = {most_connections}
mail_plugins = acl
plugin {{
  acl = vfile
}}
passdb {{
  driver = static
  args = password={password}
}}
userdb {{
  driver = static
  args = uid={user} gid={group} home={folder}/users/%n
}}
namespace inbox {{
  inbox = yes
  separator = /
  mailbox Bin {{
    special_use = \\Trash
    auto = create
  }}
  mailbox Archive {{
    special_use = \\Archive
    auto = create
  }}
}}
service anvil {{
  chroot =
  unix_listener anvil-auth-penalty {{
    mode = 0
  }}
}}
service imap {{
  service_count = 0
}}
service imap-login {{
  chroot =
  service_count = 0
  inet_listener imap {{
    port = {port}
  }}
  inet_listener imaps {{
    port = {tls_port}
  }}
}}
"""


class Dovecot:
    def __init__(self, capabilities="", most_connections=0):
        """`capabilities` replaces all that it offers, as in "IMAP4rev1 UIDPLUS"."""
        self._program = need(shutil.which("dovecot", path="/usr/sbin:/usr/local/sbin"), "Dovecot")
        self.folder = Path(tempfile.mkdtemp(prefix="safety-ledger-mail-"))
        self.port, self.tls_port = free_port(), free_port()
        self.certificate, self._numbers = self.folder / "certificate.pem", itertools.count(1)
        # It refuses to keep mail as root, so root runs all of it as nobody.
        self.owner = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
        write_certificate("Mail for tests", self.certificate, self.folder / "key.pem")
        settings = _SETTINGS.format(
            **vars(self),
            user=self.owner.pw_name,
            group=grp.getgrgid(self.owner.pw_gid).gr_name,
            password=PASSWORD,
            capabilities=capabilities,
            most_connections=most_connections,
        )
        (self.folder / "dovecot.conf").write_text(settings)
        os.chown(self.folder, self.owner.pw_uid, -1)
        self.start()

    def start(self):
        ids = {"user": self.owner.pw_uid, "group": self.owner.pw_gid, "extra_groups": []}
        self._process = subprocess.Popen(
            [self._program, "-F", "-c", self.folder / "dovecot.conf"],
            cwd=self.folder,
            **(ids if os.geteuid() == 0 else {}),
        )
        eventually(self._answers)

    def stop(self):
        self._process.terminate()
        self._process.wait(60)

    def remove(self):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def new_account(self):
        return Account(self, f"user{next(self._numbers)}")

    def _answers(self):
        assert self._process.poll() is None, "Dovecot ended."
        try:
            imaplib.IMAP4("127.0.0.1", self.port, timeout=60).shutdown()
        except ConnectionRefusedError:
            return False
        return True


class Account:
    """Another mail client. Folder names are as they go over the wire."""

    def __init__(self, server, name):
        self.server, self.user = server, f"{name}@example.com"
        self.maildir = server.folder / "users" / name / "mail"
        self.url = f"imap://{self.user}:{PASSWORD}@127.0.0.1:{server.port}"
        self.tls_url = f"imaps://{self.user}:{PASSWORD}@127.0.0.1:{server.tls_port}"
        self._days = itertools.count()

    def add(self, *subjects, folder="INBOX", flags="", date=None, source=None):
        """Without a date, each message is old, and a day newer than the one before."""
        with self.client() as client:
            for subject in subjects:
                received = date or LONG_AGO + timedelta(days=next(self._days))
                text = (
                    f"From: Shop <shop@example.com>\r\nTo: {self.user}\r\n"
                    f"Subject: {subject}\r\n\r\nAbout {subject}.\r\n"
                )
                _ok(client.append(_name(folder), f"({flags})", received, source or text.encode()))

    def create(self, folder):
        with self.client() as client:
            _ok(client.create(_name(folder)))

    def delete(self, folder):
        with self.client() as client:
            _ok(client.delete(_name(folder)))

    def flag(self, subject, flags, folder="INBOX", how="+"):
        with self.client(folder) as client:
            _ok(client.uid("STORE", str(self.uids(folder)[subject]), f"{how}FLAGS", f"({flags})"))

    def move(self, subject, source, destination):
        with self.client(source) as client:
            _ok(client.uid("MOVE", str(self.uids(source)[subject]), _name(destination)))

    def expunge(self, subject, folder):
        self.flag(subject, "\\Deleted", folder)
        with self.client(folder) as client:
            _ok(client.uid("EXPUNGE", str(self.uids(folder)[subject])))

    def renumber(self, folder="INBOX"):
        """Give the folder a new UIDVALIDITY, as a restore from a backup does."""
        with self.client() as client:
            status = _ok(client.status(_name(folder), "(UIDVALIDITY)"))[0]
        validity = str(int(re.search(rb"UIDVALIDITY (\d+)", status)[1]) + 1000)
        command = ["doveadm", "-c", self.server.folder / "dovecot.conf", "mailbox", "update"]
        subprocess.run([*command, "-u", self.user, "--uid-validity", validity, folder], check=True)

    def allow(self, folder, rights):
        """Limit the account's rights on a folder, in the letters of RFC 4314."""
        (self.maildir / folder / "dovecot-acl").write_text(f"owner {rights}\n")

    def uids(self, folder="INBOX"):
        with self.client() as client:
            return {_subject(source): uid for uid, *_, source in _read(client, _name(folder))}

    def subjects(self, folder="INBOX"):
        return sorted(_subject(source) for *_, source in self.dump()[folder])

    def flags(self, subject, folder="INBOX"):
        return next(flags for flags, _, text in self.dump()[folder] if _subject(text) == subject)

    def dump(self):
        """For each folder, the flags, date and whole source of each message, without its UID."""
        with self.client() as client:
            names = [line.decode().split(' "/" ')[1] for line in _ok(client.list())]
            return {n.strip('"'): sorted(m[1:] for m in _read(client, n)) for n in names}

    @contextmanager
    def client(self, folder=None):
        client = imaplib.IMAP4("127.0.0.1", self.server.port, timeout=60)
        try:
            client.login(self.user, PASSWORD)
            if folder:
                _ok(client.select(_name(folder)))
            yield client
        finally:
            client.shutdown()


def _ok(answer):
    assert answer[0] == "OK", answer
    return answer[1]


def _name(folder):
    return '"' + folder.replace("\\", "\\\\").replace('"', '\\"') + '"'


def _read(client, quoted_folder):
    _ok(client.select(quoted_folder, readonly=True))
    for part in _ok(client.uid("FETCH", "1:*", "(FLAGS INTERNALDATE BODY.PEEK[])")):
        if isinstance(part, tuple):
            head = part[0].decode()
            flags = set(re.search(r"FLAGS \((.*?)\)", head)[1].split()) - {"\\Recent"}
            date = re.search('INTERNALDATE "(.*?)"', head)[1]
            yield int(re.search(r"UID (\d+)", head)[1]), sorted(flags), date, part[1]


def _subject(source):
    return re.search(rb"Subject: (.*?)\r\n", source)[1].decode(errors="replace")
