import pytest

from safety_ledger.domain.operation import Operation
from safety_ledger.infrastructure.resources.mailbox.kind import MailboxKind
from support.resource_contract import ResourceContract, Subject, config_for


class Moving(Subject):
    first = Operation("archive", {"query": "subject:offer"})
    first_count = 2
    second = Operation("trash", {"query": "in:archive", "latest": True})

    def __init__(self, account, home):
        self.account = account
        account.add("offer one", "offer two", "letter", flags="\\Answered Work")
        self.resource = MailboxKind().open(config_for(account.url, home))
        self.read = {"query": "from:shop"}

    def state(self):
        return self.account.dump()

    def change_what_first_would_do(self):
        self.account.add("offer three")

    def change_what_first_did(self):
        self.account.move("offer one", "Archive", "Bin")

    def change_something_else(self):
        self.account.flag("letter", "\\Flagged")

    def something_else_is_changed(self):
        return "\\Flagged" in self.account.flags("letter")


class Flagging(Moving):
    first = Operation("flag", {"query": "subject:offer", "add": ["seen"], "remove": ["work"]})
    second = Operation("trash", {"query": "is:read"})

    def change_what_first_did(self):
        self.account.expunge("offer one", "INBOX")


class TestMailbox(ResourceContract):
    @pytest.fixture(params=[Moving, Flagging])
    def subject(self, request, account, tmp_path):
        return request.param(account, tmp_path / "home")


class TestWithNoExtensions(ResourceContract):
    @pytest.fixture
    def subject(self, mail_servers, tmp_path):
        return Moving(mail_servers("bare").new_account(), tmp_path / "home")
