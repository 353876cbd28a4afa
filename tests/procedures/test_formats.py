"""What is stored on objects must read the same in every later release."""

from perdure.objects.runs import Entry, Record

TEXT = (
    '{"procedure":"upgrade","uid":"u","object":"n/it","seen":5.0,"settled":"1","count":1,"epoch":1,'
    '"run":{"id":"upgrade-1-x","began":10.0,"trigger":"inputs","inputs":"2","previous":"1","changes":true,'
    '"entries":{"backup":[1798717685.1,0.2,{"file":"f"},1],"a":{"kind":"advance","began":11.0,"epoch":1}},'
    '"at":["a"],"views":[{"spec":{"version":"2"}}]}}'
)


def test_a_record_reads_and_is_written_as_it_was():
    record = Record.model_validate_json(TEXT)
    assert record.run.entries["backup"] == Entry(began=1798717685.1, ended=1798717685.3, result={"file": "f"}, undo=1)
    assert record.run.has_reached("a") and record.text() == TEXT
