"""Signed notes against the vectors of c2sp.org/signed-note and of Go's `sumdb/note`."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from safety_ledger.domain.audit.checkpoint import Checkpoint, Note
from safety_ledger.domain.errors import InvalidSettings
from safety_ledger.infrastructure.audit.keys import KeyFile, PrivateKey, PublicKey

SPEC_KEY = "example.com/foo+530d903a+AekyeRrm56hApGFkyQR4ZCbV54Id2LKaANYcrnKv3U2k"
SPEC_NOTE = (
    "This is an example message.\n\n— example.com/foo Uw2QOkn8srV1yJGh2VYRlL1Tnagv1YEq6TfXppzi2ON"
    "ncAlTgK7Ztg1ERYNZXsYjOBH3mFXmRKuwHjG1Yu72IneyaQM=\n"
)
GO_PRIVATE = "PRIVATE+KEY+PeterNeumann+c74f20a3+AYEKFALVFGyNhPJEMzD1QIDr+Y7hfZx09iUvxdXHKDFz"
GO_PUBLIC = "PeterNeumann+c74f20a3+ARpc2QcUPDhMQegwxbzhKqiBfsVkmqq/LDE4izWy10TW"
GO_TEXT = (
    "If you think cryptography is the answer to your problem,\n"
    "then you don't know what your problem is.\n"
)
GO_SIGNATURE = (
    "— PeterNeumann x08go/ZJkuBS9UG/SffcvIAQxVBtiFupLLr8pAcElZInNIuGUgYN1FFYC2pZSNXgKvqfqdngotpRZ"
    "b6KE6RyyBwJnAM=\n"
)


def test_the_specifications_note_verifies_and_an_edit_of_it_does_not():
    key = PublicKey.parse(SPEC_KEY)
    assert key.signed(Note.parse(SPEC_NOTE)) is True
    assert key.signed(Note.parse(SPEC_NOTE.replace("an example", "another"))) is False
    assert PublicKey.parse(GO_PUBLIC).signed(Note.parse(SPEC_NOTE)) is None


def test_signing_gives_the_published_note_byte_for_byte():
    key = PrivateKey.parse(GO_PRIVATE)
    assert (str(key.public), key.to_text()) == (GO_PUBLIC, GO_PRIVATE)
    assert str(key.sign(GO_TEXT)) == f"{GO_TEXT}\n{GO_SIGNATURE}"


def test_a_witness_may_add_its_signature():
    assert PublicKey.parse(SPEC_KEY).signed(Note.parse(SPEC_NOTE + GO_SIGNATURE)) is True


@pytest.mark.parametrize(
    "text", ["", GO_PUBLIC[:-1], GO_PUBLIC.replace("c74f", "c750"), GO_PRIVATE]
)
def test_a_key_that_is_not_a_public_key_is_refused_without_being_repeated(text):
    with pytest.raises(ValueError, match=r"^its? ") as refused:
        PublicKey.parse(text)
    assert "AYEKFALV" not in str(refused.value)


@pytest.mark.parametrize("text", ["o\n01\n{0}\n", "o\n-1\n{0}\n", "\n1\n{0}\n", "o\n1\nAAAA\n"])
def test_a_malformed_checkpoint_is_refused(text):
    assert Checkpoint.parse(f"o\n1\n{'A' * 43}=\n") == Checkpoint("o", 1, bytes(32))
    with pytest.raises(ValueError, match="origin, a size and a root"):
        Checkpoint.parse(text.format("A" * 43 + "="))


def test_servers_that_start_together_make_one_private_key(tmp_path):
    path = tmp_path / "keys" / "checkpoint.key"
    with ThreadPoolExecutor(8) as pool:
        [key] = set(pool.map(lambda _: KeyFile(path, "example.com/ledger").key(), range(8)))
    assert key.name == "example.com/ledger"
    assert (list(path.parent.iterdir()), path.stat().st_mode & 0o777) == ([path], 0o600)


def test_a_damaged_key_is_never_replaced(tmp_path):
    (tmp_path / "key").write_text(GO_PRIVATE[:-4])
    with pytest.raises(InvalidSettings, match="signing key"):
        KeyFile(tmp_path / "key", None).key()
    assert (tmp_path / "key").read_text() == GO_PRIVATE[:-4]
