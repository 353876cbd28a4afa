import base64
import json
import logging
from contextlib import contextmanager
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel, ValidationError

from perdure import Index, Kind, conceal, disclose
from perdure.apis.builtin import CONFIG_MAP, SECRET
from perdure.base.redaction import Mask, masking, redact
from perdure.objects.secrets import shown_by, values_of
from perdure.telemetry.logs import _Text

PASSWORD = "t8&Hq/Lw 3'Zr+vN5%pK=xB7\\mC2?dF9"


@contextmanager
def having_read(secret, kind=SECRET, owner=None):
    mask = Mask(shown=lambda: shown_by(CONFIG_MAP, owner or {}))
    mask.add(values_of(kind, secret))
    with masking(mask):
        yield


def encoded(text, encode=base64.b64encode):
    return encode(text.encode()).decode()


def test_a_secret_is_masked_encoded_decoded_and_quoted():
    with having_read({"data": {"key": encoded("line-one\nline-two")}}):
        said = redact("bGluZS1vbmUKbGluZS10d28= line-one\nline-two 'line-one\\nline-two'")
    assert said == "[redacted] [redacted] '[redacted]'"


@pytest.mark.parametrize(
    "form",
    [str, repr, json.dumps, quote, quote_plus, lambda text: repr(text.encode()), lambda text: quote(text, safe="")],
)
@given(start=st.integers(0, len(PASSWORD) - 10), length=st.integers(10, 40), before=st.text("xyz ", max_size=7))
def test_any_run_of_ten_characters_is_masked_in_any_form(form, start, length, before):
    with having_read({"stringData": {"password": PASSWORD}}):
        said = redact(f"{before}<{form(PASSWORD[start : start + length])}>")
    assert said.replace("'", "").replace('"', "").replace("<b", "<") == f"{before}<[redacted]>"


@pytest.mark.parametrize("user", ["", "a:", "ab:", "abc:"])
@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode])
def test_a_value_is_masked_wherever_it_begins_in_base64(user, encode):
    with having_read({"stringData": {"password": PASSWORD}}):
        said = redact(encoded(user + PASSWORD, encode))
    assert len(said.replace("[redacted]", "")) <= len(encoded(user)) + 4


def test_what_pydantic_leaves_of_a_long_value_is_masked():
    class Login(BaseModel):
        port: int

    with having_read({"stringData": {"password": (password := "Aa1Bb2Cc3Dd4Ee5Ff6Gg7Hh8" * 3)}}):
        with pytest.raises(ValidationError) as caught:
            Login(port=password)
        assert password not in str(caught.value) and password[:20] in str(caught.value)
        assert "input_value='[redacted]...[redacted]'" in redact(str(caught.value))


def test_a_secret_masks_only_the_texts_of_the_object_that_has_read_it():
    conceal("a-credential-of-the-process")
    text = "postgres refuses a-credential-of-the-process"
    with having_read({"stringData": {"username": "postgres"}}):
        assert redact(text) == "[redacted] refuses [redacted]"
        with having_read({}):
            assert redact(text) == "postgres refuses [redacted]"
    assert redact(text) == "postgres refuses [redacted]"


def test_what_the_object_shows_or_a_step_discloses_is_no_secret_but_its_status_does_not_count():
    values = {"user": "orders", "host": "db.shop.example", "config": "token_file = /var/run/token\n", "pin": "735261"}
    owner = {"metadata": {"name": "orders"}, "spec": {"hosts": ["db.shop.example"]}, "status": {"leaked": "735261"}}
    with having_read({"stringData": values}, owner=owner):
        disclose("/var/run/token")
        said = redact("orders at db.shop.example lacks /var/run/token for 735261")
    assert said == "orders at db.shop.example lacks /var/run/token for [redacted]"


def test_an_index_that_fails_on_a_secret_does_not_quote_it(caplog):
    index = Index(SECRET, lambda secret: [b"\xffhunter2-value".decode()])
    assert index.of({"metadata": {"name": "login"}}) == frozenset()
    assert caplog.messages == ["cannot index Secret login: UnicodeDecodeError"]


def test_a_malformed_secret_in_any_cluster_is_masked_and_another_groups_namesake_is_not():
    with having_read({"data": {"pin": 7362514, "odd": "not/base64!"}, "stringData": ["a list"]}, SECRET.on("hub")):
        assert redact("7362514 not/base64!") == "[redacted] [redacted]"
    with having_read({"stringData": {"path": "a public path"}}, Kind("vault.example/v1", "Secret", "secrets")):
        assert redact("a public path") == "a public path"


def test_a_librarys_log_line_from_outside_any_step_is_masked_with_every_objects_secrets():
    with having_read({"stringData": {"password": PASSWORD, "user": "postgres"}}):
        pass

    def line(logger, text):
        return _Text().format(logging.LogRecord(logger, logging.WARNING, "", 0, "%s", (text,), None))

    assert line("psycopg.pool", f"cannot reconnect with {PASSWORD}").endswith("cannot reconnect with [redacted]")
    assert line("perdure.kube.informer", "cannot list postgres").endswith("cannot list postgres")
