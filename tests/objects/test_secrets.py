from perdure import Index, Kind
from perdure.apis.builtin import SECRET
from perdure.base.redaction import redact
from perdure.objects.secrets import concealed


def test_a_secret_is_masked_encoded_decoded_and_quoted():
    concealed(SECRET, {"data": {"key": "bGluZS1vbmUKbGluZS10d28="}})
    assert (
        redact("bGluZS1vbmUKbGluZS10d28= line-one\nline-two 'line-one\\nline-two'")
        == "[redacted] [redacted] '[redacted]'"
    )


def test_an_index_that_fails_on_a_secret_does_not_quote_it(caplog):
    index = Index(SECRET, lambda secret: [b"\xffhunter2-value".decode()])
    assert index.of({"metadata": {"name": "login"}}) == frozenset()
    assert caplog.messages == ["cannot index Secret login: UnicodeDecodeError"]


def test_a_malformed_secret_in_any_cluster_is_masked_and_another_groups_namesake_is_not():
    concealed(SECRET.on("hub"), {"data": {"pin": 73625142, "odd": "not/base64!"}, "stringData": ["a list"]})
    concealed(Kind("vault.example/v1", "Secret", "secrets"), {"stringData": {"path": "a public path"}})
    assert redact("73625142 not/base64! a public path") == "[redacted] [redacted] a public path"
