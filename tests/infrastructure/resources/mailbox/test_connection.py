import logging

import pytest

from safety_ledger.domain.errors import InvalidOperation, InvalidRequest, ResourceUnavailable
from safety_ledger.infrastructure.resources.mailbox.address import Address
from safety_ledger.infrastructure.resources.mailbox.folders import Folders
from support.dovecot import PASSWORD
from support.processes import free_port


def refusal(world, url):
    with pytest.raises(InvalidRequest) as refused:
        world.admin.add_resource("mail", url)
    return refused.value.detail


def test_imaps_trusts_only_a_certificate_for_that_host_from_a_known_authority(world, account):
    trusting = f"{account.tls_url}?ca_file={account.server.certificate}"
    assert "not trusted: self-signed" in refusal(world, account.tls_url)
    assert "Hostname mismatch" in refusal(world, trusting.replace("127.0.0.1", "localhost"))
    world.admin.add_resource("mail", trusting)
    assert world.agent.query("mail")["matched"] == 0


@pytest.mark.parametrize("auth", ["password", "xoauth2", "oauthbearer"])
def test_no_secret_reaches_a_log_an_error_an_event_or_an_answer(world, account, caplog, auth):
    caplog.set_level(logging.DEBUG)
    account.add("one")
    url = f"{account.url}?auth={auth}"
    said = [refusal(world, url.replace(PASSWORD, f"wr%22ong-{PASSWORD}"))]
    assert "refused the login" in said[0]
    said.append(refusal(world, url.replace(str(account.server.port), str(free_port()))))
    said.append(world.admin.add_resource("mail", url))
    said.append(world.admin.propose("mail", "trash", {"latest": True}))
    assert account.subjects("Bin") == ["one"]
    said += [world.admin.describe("mail"), list(world.admin.events()), caplog.text]
    assert PASSWORD not in f"{said} {Address.of(url)}"


def test_a_token_file_is_read_afresh(world, account, tmp_path):
    token = tmp_path / "token"
    token.write_bytes(f"\ufeff{PASSWORD}\r\n".encode())
    url = account.url.replace(f":{PASSWORD}", "")
    world.admin.add_resource("mail", f"{url}?token_file={token}")
    token.write_text("expired")
    with pytest.raises(ResourceUnavailable, match="Check the user and the token"):
        world.agent.query("mail")
    token.write_text(PASSWORD)
    assert world.agent.query("mail")["rows"] == []


@pytest.mark.parametrize(
    ("url", "cause"),
    [
        ("imap://me:s3cret@mail.invalid", "in the clear"),
        ("imap://me:s3cret@localhost.invalid", "in the clear"),
        ("imaps://me:s3cret", "looks like"),
        ("imaps://me@example.com:s3cret", "looks like"),
        ("imaps://me:s3cret@mail.invalid/INBOX", "no path"),
        ("imaps://me@mail.invalid", "needs a password"),
        ("imaps://me:s3cret%0D%0Ax@mail.invalid", "control character"),
        ("imaps://me:x@mail.invalid?password=s3cret", "The options"),
        ("imaps://me:x@mail.invalid?auth=s3cret", "auth is one of"),
    ],
)
def test_a_wrong_url_is_refused_without_being_repeated(url, cause):
    with pytest.raises(InvalidRequest, match=cause) as refused:
        Address.of(url)
    assert "s3cret" not in refused.value.detail


def test_a_login_needs_no_escapes():
    address = Address.of("imaps://me+x@example.com:p@ss/w?rd#:@mail.invalid")
    assert (address.user, address.password) == ("me+x@example.com", "p@ss/w?rd#:")
    assert (address.host, address.port) == ("mail.invalid", 993)


def test_the_url_can_name_the_trash(world, account, do):
    assert "no folder 'Old mail'" in refusal(world, f"{account.url}?trash=Old%20mail")
    account.create("Old mail")
    account.add("one")
    world.admin.add_resource("mail", f"{account.url}?trash=Old%20mail")
    do("trash", latest=True)
    assert account.subjects("Old mail") == ["one"]


def test_without_special_use_the_trash_goes_by_its_usual_names():
    def folders(*names):
        listed = [((), b".", name) for name in names]
        return Folders(listed, Address.of("imaps://me:x@mail.invalid"), gmail=False)

    assert folders("INBOX", "INBOX.Deleted Items").special("trash") == "INBOX.Deleted Items"
    with pytest.raises(InvalidOperation, match=r"no trash folder.*\?trash=NAME"):
        folders("INBOX", "Trash talk").special("trash")


def test_one_mailbox_is_guarded_once(world, mail):
    with pytest.raises(InvalidRequest, match="already guarded"):
        world.admin.add_resource("again", mail.url.replace("127.0.0.1", "localhost"))
    assert [it.name for it in (world.home / "attempts").iterdir()] == ["mail"]
