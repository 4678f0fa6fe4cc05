import pytest

from fusebench.report import formats


@pytest.mark.parametrize(
    ("function", "value", "text"),
    [
        (formats.duration, 0.00021349, "213 µs"),
        (formats.duration, 1.5, "1.50 s"),
        (formats.size, 3 * 2**20, "3.00 MiB"),
        (formats.factor, 9.996, "10.0x"),
        (formats.factor, 1.0214, "1.021x"),
        (formats.factor, 0.5, "0.500x"),
        (formats.factor, float("nan"), "n/a"),
        (formats.share, 0, "0%"),
        (formats.markdown_text, "a|b\n<i>[c](d) *e* _f_", r"a\|b \<i\>\[c\](d) \*e\* \_f\_"),
        (formats.markdown_text, "per_receptor v1-b8", "per_receptor v1-b8"),
    ],
)
def test_formats(function, value, text):
    assert function(value).replace("\N{NO-BREAK SPACE}", " ") == text
