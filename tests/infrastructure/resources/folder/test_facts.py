import pytest

from safety_ledger.domain.errors import InvalidOperation
from safety_ledger.infrastructure.resources.folder.kind import FolderKind
from support.direct import Direct


def risks(action):
    return {(risk.category, risk.affected_count) for risk in action.validation.risks}


def edit(world, action, **how):
    edited = world.reviewer.post(f"/v1/actions/{action.id}/edit", how)
    return world.admin.action(edited["id"])


def test_one_old_file_raises_no_concern(folder, propose):
    assert propose("delete", paths=["a"]).validation.validation_level == "approved"


def test_recent_files_are_counted_and_can_be_spared(world, folder, propose):
    folder.write("docs/deep/fresh", "fresh")
    action = propose("delete", paths=["docs"])
    assert risks(action) == {("data_loss", 1)}
    world.approve(edit(world, action, alternative="only_safe"))
    assert folder.names() == ["a", "b", "docs", "docs/deep", "docs/deep/fresh"]


@pytest.mark.parametrize("absolute", [False, True])
def test_a_link_that_would_dangle_is_a_broken_relationship(folder, propose, absolute):
    (folder / "docs/current").symlink_to(folder / "a" if absolute else "../a")
    assert risks(propose("move", source="a", destination="z")) == {("relationship_break", 1)}
    assert risks(propose("delete", paths=["a", "docs"])) == {("data_loss", 6)}
    assert risks(propose("write", path="a", content="new")) == set()


def test_a_hint_covers_all_that_is_in_a_folder(world, folder, propose):
    world.restart('[resources.files]\nprotected = ["docs/deep/"]')
    assert risks(propose("delete", paths=["docs"])) == {("compliance", 2)}
    assert risks(propose("move", source="a", destination="docs/deep/a")) == {("compliance", 1)}
    assert risks(propose("delete", paths=["docs/c.txt"])) == set()


def test_a_glob_that_takes_everything_needs_review(folder, propose):
    assert propose("delete", glob="*").validation.validation_level == "requires_review"
    assert propose("delete", glob="docs/*").validation.validation_level == "approved"


@pytest.mark.parametrize(
    ("unticked", "left"),
    [
        (["a"], ["a"]),
        (["docs/c.txt"], ["docs", "docs/c.txt"]),
        (["docs/deep"], ["docs", "docs/deep", "docs/deep/d.txt"]),
        (["docs", "docs/c.txt"], ["docs", "docs/c.txt", "docs/deep", "docs/deep/d.txt"]),
    ],
)
def test_what_is_unticked_stays(world, folder, propose, unticked, left):
    world.approve(edit(world, propose("delete", glob="*"), exclude=unticked))
    assert folder.names() == left


def test_unticking_the_only_file_in_a_folder_leaves_nothing_to_do(world, folder, propose):
    with pytest.raises(InvalidOperation, match="nothing to delete"):
        edit(world, propose("delete", paths=["docs/deep"]), exclude=["docs/deep/d.txt"])


def test_a_stray_spare_item_is_reported_and_never_deleted(folder, propose, tmp_path):
    resource = Direct(FolderKind(), folder.url, tmp_path / "other-home").resource
    assert resource.diagnose() == []
    folder.write("docs/.safety-ledger-1-0.old", "set aside")
    assert "'docs/.safety-ledger-1-0.old' was left" in resource.diagnose()[0]
    assert propose("delete", paths=["docs"]).preview is None


def verdict(action):
    return action.validation.validation_level, action.validation.reasoning


def test_a_file_that_loses_most_of_its_contents_is_held_and_the_loss_named(folder, propose):
    folder.write("report", "x" * 1_000_000)
    folder.age()
    level, reasoning = verdict(propose("write", path="report", content="y" * 22))
    assert level == "requires_review"
    assert reasoning.startswith(
        "It overwrites 1 file. 1 of the files loses most of its contents: report goes from 1.0 MB "
        "to 22 bytes."
    )
    assert verdict(propose("write", path="a", content=""))[0] == "requires_review"
    assert verdict(propose("write", path="report", content="y" * 600_000))[0] == "approved"
    assert verdict(propose("write", path="a", content="1"))[0] == "approved"


def test_files_that_only_work_together_are_not_parted(folder, propose):
    names = "app.db app.db-wal roads.shp roads.DBF big.z01 big.zip one.zip lost-wal"
    for name in (*names.split(), ".git/HEAD", ".git/index.lock"):
        folder.write(f"data/{name}", name)
    folder.age()
    parting = [
        propose("move", source="data/app.db", destination="app.db"),
        propose("move", source="data/roads.shp", destination="data/streets.shp"),
        propose("move", source="a", destination="data/lost"),
        propose("write", path="data/app.db", content="another database"),
        propose("delete", paths=["data/app.db-wal"]),
        propose("delete", paths=["data/big.z01"]),
        propose("delete", paths=["data/.git/HEAD"]),
    ]
    for action in parting:
        assert verdict(action)[0] == "requires_review", action.params
        assert "is parted from the rest of" in verdict(action)[1]
    whole = [
        propose("move", source="data", destination="moved"),
        propose("delete", glob="data/app.db*"),
        propose("delete", paths=["data/one.zip", "data/lost-wal", "data/.git/index.lock"]),
    ]
    assert [verdict(it)[0] for it in whole] == ["approved"] * 3


def test_credentials_and_audit_logs_are_known_by_name(folder, propose):
    for name in (".env", "logs/audit.log.1", "logs/debug.log"):
        folder.write(name, "text")
    folder.age()
    assert "a privilege" in verdict(propose("write", path=".ssh/authorized_keys", content="k"))[1]
    assert "a credential" in verdict(propose("write", path=".env", content="other"))[1]
    assert "an audit trail" in verdict(propose("delete", paths=["logs/audit.log.1"]))[1]
    assert verdict(propose("delete", paths=["logs/debug.log"]))[0] == "approved"
