import pytest
from hypothesis import given
from hypothesis import strategies as st

from spikefuse.runtime import sanitised


@pytest.mark.parametrize(
    ("text", "clean"),
    [
        ("lib=/x/a.so my_token=abc", "lib=<path> my_token=<redacted>"),
        ("cannot open '/a b/c d': busy", "cannot open '<path>': busy"),
        ("/home/al/My Own Files/k.cu(3): error", "<path>(3): error"),
        ("/srv/old kernel.cu is gone", "<path> is gone"),
        ("in ~/k.cu, ../k.cu and src/k.cu", "in <path>, <path> and <path>"),
        (r"C:\Users\al\k.cu or \\host\share", "<path> or <path>"),
        ("key al/.ssh/id", "key <path>"),
        ("c++ -I/opt/al/include x", "c++ -I<path> x"),
        ("PATH=/bin:/opt/al", "PATH=<path>:<path>"),
        ("--API-Key abc --rounds 3", "--API-Key <redacted> --rounds 3"),
        ("Password: abc next", "Password: <redacted> next"),
        ('{"secret": "a \\" b", "n": 1}', '{"secret": <redacted>, "n": 1}'),
        ("Authorization: Bearer abc", "Authorization: Bearer <redacted>"),
        (
            "AWS_SECRET_THING=abc MY_API_KEY_2='a b'",
            "AWS_SECRET_THING=<redacted> MY_API_KEY_2=<redacted>",
        ),
        ("https://al:pw@example.org/a", "https://<redacted>@example.org/a"),
    ],
)
def test_paths_and_secrets_go(text, clean):
    assert sanitised(text) == clean


@pytest.mark.parametrize(
    "text",
    [
        "unexpected token here",
        "tokens=5 tokenizer=gpt2",
        "3 GB/s and/or 1/2.5 of a / b on 2026/12/27",
        "line one\n    line two",
    ],
)
def test_other_text_stays(text):
    assert sanitised(text) == text


@given(
    st.sampled_from(["{}={}", "{}: {}", "--{} {}", '"{}": "{}"', "{} = '{}'"]),
    st.sampled_from(["token", "HF_TOKEN", "db-password", "aws_access_key_id", "x.api_key"]),
    st.from_regex(r"Zq[\w/+=]{4,30}", fullmatch=True),
)
def test_no_form_lets_a_secret_through(form, key, secret):
    clean = sanitised(f"failed with {form.format(key, secret)} today")
    assert "Zq" not in clean and clean.startswith("failed with") and clean.endswith(" today")
