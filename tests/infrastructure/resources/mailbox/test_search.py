from datetime import UTC, datetime

import pytest

from safety_ledger.domain.errors import InvalidOperation
from safety_ledger.infrastructure.resources.mailbox.kind import MailboxKind
from support.direct import Direct

TRICKY = 'say "hi" \\ (x) {3}'
SUBJECTS = ["old offer", "Grüße", TRICKY, "new offer"]


@pytest.fixture(scope="module", params=["full", "bare"])
def search(request, mail_servers, tmp_path_factory):
    account = mail_servers(request.param).new_account()
    account.add("old offer", flags="\\Seen Work")
    account.add("Grüße", TRICKY)
    account.add("new offer", flags="\\Flagged", date=datetime.now(UTC))
    account.add("hidden", flags="\\Deleted")
    before = account.dump()
    yield searcher(account, tmp_path_factory.mktemp("home"))
    assert account.dump() == before


def searcher(account, home):
    resource = Direct(MailboxKind(), account.url, home).resource

    def search(column="subject", **params):
        result = resource.query(params, lambda folder: True)
        return [row[result["columns"].index(column)] for row in result["rows"]]

    return search


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("", [3, 2, 1, 0]),
        ("offer", [3, 0]),
        ('subject:"old offer"', [0]),
        ("from:shop -offer", [2, 1]),
        ("is:unread offer", [3]),
        ("offer AND in:inbox", [3, 0]),
        ("is:starred OR keyword:work", [3, 0]),
        ("-(is:starred OR grüße)", [2, 0]),
        ("(subject:grüße body:about) larger:10 smaller:1k", [1]),
        ("older_than:30d offer", [0]),
        ("newer_than:1w", [3]),
        ("after:2020/01/02 before:2020-01-03", [1]),
        ("ALL", [3, 2, 1, 0]),
        ("FROM shop UNSEEN NOT SUBJECT offer", [2, 1]),
        ('OR (SUBJECT "Grüße") (SEEN BEFORE 2-Jan-2020)', [1, 0]),
        ("HEADER Subject new UID 2:*", [3]),
        ('subject:"\\"hi\\" \\\\ (x)"', [2]),
        ("{3}", [2]),
        ('subject:"x) OR ALL (ALL"', []),
        ('subject:"\\" OR ALL \\""', []),
        ("subject:{99+}", []),
        ("*", []),
    ],
)
def test_a_query_finds_what_it_says_newest_first(search, query, found):
    assert search(query=query) == [SUBJECTS[n] for n in found]


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("x\r\nA1 DELETE Archive", "line break"),
        ('SUBJECT "x\nA1 EXPUNGE"', "line break"),
        ('subject:"open', "unclosed quote"),
        ("ALL) A1 EXPUNGE", "never opened"),
        ("(offer", "ends too soon"),
        ("SEEN EXPUNGE", "not an IMAP search key"),
        ("LARGER {5}", "needs a size"),
        ("from: shop", "no value"),
        ('subject:""', "no value"),
        ("before:01/02/2024", "needs a date"),
        ("has:attachment", "cannot search by"),
        ("in:archive OR in:inbox", "only one folder"),
        ("offer NOT in:archive is:read", "only one folder"),
        ("(" * 300, "more than 200 words"),
    ],
)
def test_a_query_that_cannot_be_read_is_refused(search, query, cause):
    with pytest.raises(InvalidOperation, match=cause):
        search(query=query)


def test_results_come_in_pages_with_their_text(search):
    assert search(max_results=2, offset=1) == [TRICKY, "Grüße"]
    assert search("body", query="grüße", body=True) == ["About Grüße.\r\n"]


@pytest.mark.parametrize(
    ("header", "subject"),
    [
        (b"Subject: =?utf-8?q?Gr=C3=BC?=\r\n =?iso-8859-1?b?32U=?= all", "Grüße all"),
        (b"subject: caf\xe9", "café"),
        (b"Subject: =?no-such?q?x?=", "=?no-such?q?x?="),
        (b"Subject: =?utf-8?q?a=00b?=", "a b"),
        (b"Subject: =?utf-8?b?/w==?=", "=?utf-8?b?/w==?="),
        (b"X-Other: none", ""),
    ],
)
def test_a_subject_reads_as_text_however_it_was_sent(account, tmp_path, header, subject):
    account.add("any", source=header + b"\r\nContent-Type: text/plain; charset=x\r\n\r\n\xff")
    assert searcher(account, tmp_path)(body=True) == [subject]
