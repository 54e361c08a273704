"""Restoring the files that have no conflict, settling the others, and redoing."""

import pytest

FILES = {"a": "first", "b": "second", "docs/c.txt": "third", "docs/deep/d.txt": "fourth"}


def skip_items(world):
    return world.roll_back(on_conflict="skip_items")


def test_a_run_is_redone_and_rolled_back_again_exactly(world, folder, do):
    before = folder.dump()
    do("write", path="a", content="edited")
    do("write", path="new/deep/file", content="made")
    do("move", source="docs", destination="moved")
    do("delete", paths=["b", "moved/deep"])
    after = folder.dump()
    for _ in range(2):
        assert (world.roll_back().status, folder.dump()) == ("rolled_back", before)
        assert (world.reviewer.redo("run").status, folder.dump()) == ("redone", after)
    assert world.admin.verify().ok


@pytest.mark.parametrize(("take", "text"), [("now", "theirs"), ("before", "first")])
def test_an_edited_file_shows_its_text_and_is_not_lost_by_overwriting(
    world, folder, do, take, text
):
    do("write", path="a", content="ours")
    folder.write("a", "theirs")
    [it] = world.roll_back().conflicts
    assert [state["text"] for state in (it.before, it.after, it.now)] == ["first", "ours", "theirs"]
    assert (world.settle({"a": take}).status, folder.texts()["a"]) == ("rolled_back", text)
    assert (world.reviewer.redo("run").status, folder.texts()["a"]) == ("redone", "theirs")


def test_deleted_files_come_back_around_a_path_that_is_in_use(world, folder, do):
    do("delete", paths=["a", "b", "docs"])
    folder.write("a", "theirs")
    folder.write("b", "second")  # Someone has put it back.
    report = skip_items(world)
    assert (report.status, report.left_count, report.conflicts[0].now["text"]) == (
        "partial",
        1,
        "theirs",
    )
    assert folder.texts() == FILES | {"a": "theirs"}
    assert (world.settle({"a": "before"}).status, folder.texts()) == ("rolled_back", FILES)
    assert world.reviewer.redo("run").status == "redone"
    assert folder.texts() == {"a": "theirs", "b": "second"}


@pytest.mark.parametrize(
    ("take", "back"), [("now", []), ("before", ["docs/c.txt", "docs/deep/d.txt"])]
)
def test_files_come_back_only_with_their_own_folder(world, folder, do, take, back):
    do("delete", paths=["a", "docs"])
    folder.write("docs/theirs", "theirs")
    report = skip_items(world)
    assert (report.restored_count, report.conflict_count, report.left_count) == (1, 1, 4)
    assert world.settle({"docs": take}).status == "rolled_back"
    assert sorted(folder.texts()) == ["a", "b", *back, "docs/theirs"]


def test_a_new_folder_that_was_removed_in_parts_is_redone_whole(world, folder, do):
    do("write", path="new/deep/file", content="made")
    folder.write("new/theirs", "theirs")
    assert (skip_items(world).restored_count, "new/deep" in folder.names()) == (2, False)
    (folder / "new/theirs").unlink()
    assert (world.roll_back().status, folder.texts()) == ("rolled_back", FILES)
    assert world.reviewer.redo("run").status == "redone"
    assert folder.texts() == FILES | {"new/deep/file": "made"}


def test_a_moved_folder_goes_back_whole_or_not_at_all(world, folder, do):
    do("move", source="docs", destination="moved")
    folder.write("moved/c.txt", "theirs")
    assert (skip_items(world).restored_count, "docs" in folder.names()) == (0, False)
    assert world.settle({"docs/c.txt": "before"}).status == "rolled_back"
    assert folder.texts() == FILES | {"docs/c.txt": "theirs"}
