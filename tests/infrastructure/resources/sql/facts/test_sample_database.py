"""A schema that was not written with the checker in mind."""

from support.needs import sample_data


def test_artists_with_albums_are_told_from_those_without(world, guard):
    db = guard(sample_data("chinook/Chinook_Sqlite.sql").read_text("utf-8-sig"))
    with_albums = db.one("SELECT count(DISTINCT ArtistId) FROM Album WHERE ArtistId < 40")

    action = world.propose("delete from artist where artistid < 40")

    [risk] = action.validation.risks
    assert risk.description == f"{with_albums} Artist records are linked to Album"
    narrowed = world.reviewer.edit(action.id, alternative="only_safe")
    assert world.approve(narrowed).status == "executed"
    assert db.one("SELECT count(*) FROM Artist WHERE ArtistId < 40") == with_albums
