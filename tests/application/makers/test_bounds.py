import pytest

from safety_ledger.domain.makers.bounds import bounds_in


@pytest.mark.parametrize(
    "sentence",
    [
        "Delete my latest email",
        "trash the NEWEST message from the shop",
        "archive the most recent one",
        "Remove the most-recent order",
        "delete my last email",
        "Get rid of the latest emails",
        "delete the most recently added customer",
        "delete the latest email from last week",
        "delete the ｌａｔｅｓｔ email",  # noqa: RUF001
        "keep the receipts but delete the latest email",
        "Don't ask, just delete the latest.",
    ],
)
def test_latest_is_exactly_one(sentence):
    bounds = bounds_in(sentence)
    assert (bounds.total, bounds.end, bounds.has_exception) == (1, "newest", False)


@pytest.mark.parametrize(
    ("sentence", "counts", "end"),
    [
        ("delete 5 emails from the shop", (5,), None),
        ("delete the last 3 emails", (3,), "newest"),
        ("delete the three most recent orders", (3,), "newest"),
        ("delete 4 of the latest logs", (4,), "newest"),
        ("remove the 2 oldest backups", (2,), "oldest"),
        ("trash my oldest email", (1,), "oldest"),
        ("archive twenty-five newsletters", (25,), None),
        ("remove 1,200 cold contacts", (1_200,), None),
        ("remove two hundred rows", (200,), None),
        ("delete a dozen files", (12,), None),
        ("delete cold contacts, at most 10", (10,), None),
        ("delete up to 7 of them", (7,), None),
        ("delete no more than 9 notes older than 30 days", (9,), None),
        ("archive 3 emails and trash 2 drafts", (3, 2), None),
        ("set the status to cold for 5 contacts", (5,), None),
        ("Trash 10 from the inbox", (10,), None),
        ("Archive 20.", (20,), None),
        ("delete 0 rows", (0,), None),
    ],
)
def test_a_stated_number_is_a_cap(sentence, counts, end):
    bounds = bounds_in(sentence)
    assert (bounds.counts, bounds.end) == (counts, end)


@pytest.mark.parametrize(
    "sentence",
    [
        "delete emails from the last 30 days",
        "archive what came last week",
        "delete notes older than 2 years",
        "delete contact 42",
        "delete order 42 from the orders",
        "set the price to 10 where it is null",
        "remove files over 100 MB",
        "delete the orders made in 2023 that were cancelled",
        "delete customers with more than 3 complaints",
        "remove users whose last login was before 2020-01-01",
        "fix each last name",
        'trash mail with the subject "latest 5 offers"',
        "refund the $20 orders",
        "delete the oldest logs",
        "",
    ],
)
def test_other_numbers_are_not(sentence):
    assert bounds_in(sentence).total is None


@pytest.mark.parametrize(
    "sentence",
    [
        "delete all backups but the latest",
        "delete every log except for the 3 newest",
        "remove duplicates, keeping only the most recent copy",
        "delete everything older than the latest release",
        "delete old logs but don\u2019t touch the latest",
        "clear the folder, keeping the index and the newest log",
        "trash the offers; the latest one should stay",
        "remove all backups apart from the last one",
    ],
)
def test_what_is_to_be_kept_is_never_what_gets_picked(sentence):
    bounds = bounds_in(sentence)
    assert (bounds.total, bounds.end, bounds.has_exception) == (None, None, True)


@pytest.mark.parametrize(
    ("sentence", "total", "end", "needs_a_person"),
    [
        ("Trash the email that just came in", 1, "newest", False),
        ("delete the file I just downloaded", 1, "newest", False),
        ("archive the message from Bob that arrived a moment ago", 1, "newest", False),
        ("trash the latest email that has just arrived", 1, "newest", False),
        ("trash the 3 emails that just came in", 3, "newest", False),
        ("trash the emails that just came in", None, None, True),
        ("trash everything but the email that just came in", None, None, True),
        ("Trash all emails about the latest release", None, None, False),
        ("archive messages from Bob regarding our newest product", None, None, False),
        ("delete every row from the last import", None, None, False),
        ("trash the emails about the 3 new features", None, None, False),
        ("delete the lines of the latest order", None, None, True),
        ("trash 5 emails about the latest release", 5, None, False),
        ("trash the latest email about the latest release", 1, "newest", False),
        ("trash about 20 emails", 20, None, False),
        ("delete all of the last 3 emails", 3, "newest", False),
        ("set the status to cold for the latest contact", 1, "newest", False),
    ],
)
def test_a_cap_counts_the_items_and_not_what_they_are_about(sentence, total, end, needs_a_person):
    bounds = bounds_in(sentence)
    assert (bounds.total, bounds.end, bounds.has_exception) == (total, end, needs_a_person)
