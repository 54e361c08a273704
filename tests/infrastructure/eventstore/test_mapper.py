import json

import pytest
from eventsourcing.persistence import StoredEvent

from safety_ledger.domain import aggregate
from safety_ledger.domain.errors import StoreUnavailable
from safety_ledger.infrastructure.eventstore.mapper import EventMapper


@pytest.fixture
def _an_event_in_its_third_shape():
    class Counted(aggregate.Event):
        TOPIC, SCHEMA = "sample.counted", 3
        count: int
        unit: str

        @classmethod
        def upcast(cls, fields, schema):
            if schema == 1:
                fields["count"] = fields.pop("n")
                return fields
            return fields | {"unit": "rows"}

    yield
    del aggregate.EVENT_TYPES[Counted.TOPIC]


pytestmark = pytest.mark.usefixtures("_an_event_in_its_third_shape")


def read(topic="sample.counted", **fields):
    state = json.dumps({"timestamp": "2030-01-01T00:00:00Z", "actor": "ledger", **fields})
    return EventMapper().to_domain_event(StoredEvent("sample:1", 1, topic, state.encode()))


def test_every_earlier_shape_is_read_as_the_latest():
    latest = read(schema=3, count=5, unit="rows")
    assert read(schema=1, n=5) == read(schema=2, count=5) == latest
    assert json.loads(EventMapper().to_stored_event(latest).state)["schema"] == 3


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"schema": 4}, "later version"),
        ({"schema": 1, "topic": "sample.unheard_of"}, "later version"),
        ({"schema": 3, "count": "many", "unit": "rows"}, "damaged"),
    ],
)
def test_an_event_that_cannot_be_understood_is_never_guessed_at(fields, cause):
    with pytest.raises(StoreUnavailable, match=cause):
        read(**fields)
