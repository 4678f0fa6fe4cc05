import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tests.support.networks import named, read_text, written

from spikefuse.io import FileError


def edges(**columns):
    """Neuron 1 reaches 2, and 2 reaches 3."""
    return pd.DataFrame({"pre": [1, 2], "post": [2, 3], "weight": 5} | columns).to_csv(index=False)


def table(folder, name="n.csv", **columns):
    return written(folder, name, pd.DataFrame({"id": [1, 2, 3]} | columns).to_csv(index=False))


def weights(folder, text, **options):
    network = read_text(folder, text, **options)
    assert network.unsettled == () and network.synapses == 10
    return list(named(network).values())


@pytest.mark.parametrize("name", ["Predicted NT type", "predicted_nt_type", "x", "predictedNt_pre"])
@pytest.mark.parametrize(
    "labels",
    [("GABA", "ACH"), ("Histamine", "tyramine"), ("GABAergic", ""), ("inh", "exc"), ("I", "E")],
)
def test_a_column_is_known_by_its_values(tmp_path, name, labels):
    assert weights(tmp_path, edges(**{name: labels})) == [-5, 5]
    for key in ("neurons", "signs"):
        listing = {key: table(tmp_path, **{name: [*labels, ""]})}
        assert weights(tmp_path, edges(nt_type=""), **listing) == [-5, 5]


@pytest.mark.parametrize(
    "columns",
    [
        {},
        {"nt_type": ""},
        {"nt_type": "unclear"},
        {"nt_post": "GABA"},
        {"predictedNtPost": "GABA"},
        {"class": ["DA", "DD"]},
        {"glomerulus": ["DA1", "DA2"], "hemisphere": "E", "remark": "-"},
    ],
)
def test_a_file_without_a_label_of_its_sources_must_be_settled(tmp_path, columns):
    (question,) = read_text(tmp_path, edges(**columns)).unsettled
    assert "`--sign none`" in question
    assert weights(tmp_path, edges(**columns), sign="none") == [5, 5]


@pytest.mark.parametrize(
    ("columns", "options", "expected"),
    [
        ({"nt": ["GLUT", "HIST"]}, {}, [-5, -5]),
        ({"nt": ["GLUT", "HIST"]}, {"transmitter": {"histamine": 1}}, [-5, 5]),
        ({"nt": ["GLUT", "HIST"]}, {"inhibitory": ["GABA", "HIST"]}, [5, -5]),
        ({"nt": ["GABA,GLUT", "NO"]}, {"transmitter": {"no": 0}}, [-5, 0]),
        ({"nt": ["", "ACH"]}, {}, [5, 5]),
        ({"nt": ["unknown", "ACH"]}, {"unlabelled": -1}, [-5, 5]),
        ({"nt": ["", "GABA"]}, {"unlabelled": 0}, [0, -5]),
        ({"sign": [0, 1]}, {}, [0, 5]),
        ({"sign": [0.0, -1.0]}, {"inhibitory": ["-1"]}, [0, -5]),
        ({"sign": [0, 1]}, {"inhibitory": ["1"]}, [5, -5]),
        ({"Excitatory": [0, -1]}, {}, [0, -5]),
        ({"is_gabaergic": [0, 1]}, {}, [5, -5]),
        ({"Excitatory": [0, 1]}, {}, [-5, 5]),
        ({"a": ["GABA", ""], "b": ["GLUT", "GABA"]}, {}, [-5, -5]),
        ({"a": ["GABA", ""], "b": ["ACH", "GABA"]}, {"sign": "a"}, [-5, 5]),
        ({"weight": [-5, 5], "nt": ["GABA", "ACH"]}, {}, [-5, 5]),
        ({"weight": [-5, 5], "nt": ["ACH", "GABA"]}, {"sign": "nt"}, [5, -5]),
        ({"weight": [-5, 5], "nt": ["ACH", "GABA"]}, {"sign": "weight"}, [-5, 5]),
        ({"weight": [-5, 5], "nt": ["", "DA"]}, {"transmitter": {"DA": 0}}, [-5, 0]),
    ],
)
def test_what_labels_and_options_mean(tmp_path, columns, options, expected):
    assert weights(tmp_path, edges(**columns), **options) == expected


@pytest.mark.parametrize(
    ("columns", "options", "cause"),
    [
        ({"weight": [-1, 5], "nt": ["ACH", "GABA"]}, {}, "`--sign weight` or `--sign nt`"),
        ({"weight": [-1, 5], "nt": ["GABA", "GABA"]}, {}, "for 2 to 3, the weight is positive"),
        ({"a b": "ACH", "c": ["ACH", "GABA"]}, {}, "`--sign 'a b'` or `--sign c`"),
        ({"x": ["GABA", "FMRF"]}, {}, "`FMRF`, whose sign is not known.*`--transmitter FMRF=-1`"),
        ({"nt": "ACH,GABA"}, {}, "`ACH,GABA`, whose sign is not known"),
        ({"nt_x": ["", "GABA"], "nt_y": ["GABA", ""]}, {}, "may be the target's"),
        ({"sign": True}, {}, "`True`, whose sign is not known"),
        ({}, {"inhibitory": ["GABA"]}, "need a column of signs"),
        ({}, {"sign": "nt"}, "no table has such a column"),
        ({"nt": "GABA"}, {"inhibitory": ["gabba"]}, "`--inhibitory` has `gabba`"),
        ({"nt": "GABA"}, {"transmitter": {"gabba": 1}}, "`--transmitter` has `gabba`"),
        ({"nt": "GABA"}, {"transmitter": {"gaba": 2}}, "a sign is 1, -1 or 0"),
        ({"nt": "GABA"}, {"sign": "none", "unlabelled": 0}, "says that there are no signs"),
    ],
)
def test_doubtful_signs_are_refused(tmp_path, columns, options, cause):
    with pytest.raises(FileError, match=cause):
        read_text(tmp_path, edges(**columns), **options)


def test_an_edge_list_and_a_neuron_table_that_disagree_need_a_choice(tmp_path):
    text, listing = edges(nt=["ACH", ""]), table(tmp_path, nt=["GABA", "GABA", "FMRF"])
    with pytest.raises(FileError, match=r"`nt` says `ACH` but `nt` of `--neurons` says `GABA`"):
        read_text(tmp_path, text, neurons=listing)
    assert weights(tmp_path, text, neurons=listing, sign="nt") == [5, -5]
    assert weights(tmp_path, text, neurons=listing, signs=listing) == [-5, -5]


def test_a_neuron_that_the_sign_table_lacks_keeps_what_the_file_says(tmp_path):
    signs = written(tmp_path, "n.csv", "id,nt\n2,GABA\n2,\n")
    assert weights(tmp_path, edges(weight=[-5, 5]), signs=signs) == [-5, -5]
    assert weights(tmp_path, edges(nt=["GLUT", "ACH"]), signs=signs) == [-5, -5]
    assert read_text(tmp_path, edges(), signs=signs).notes[-2:] == (
        "signs from `nt` of `--signs`, negative for `GABA`",
        "1 row(s) of 1 neuron(s) have no label, and excite",
    )


def test_a_column_that_is_named_as_the_target_is_gives_no_signs(tmp_path):
    assert read_text(tmp_path, "Neuron 1,Neuron 2,Neuron 2 NT\nA,B,GABA\n").unsettled


def test_a_sign_table_needs_no_header(tmp_path):
    assert weights(tmp_path, edges(), signs=written(tmp_path, "s.csv", "1,GABA\n2,ACH\n")) == [
        -5,
        5,
    ]


def test_a_sign_table_that_names_neurons_in_another_way_is_refused(tmp_path):
    with pytest.raises(FileError, match="numbered from 0 to 1; set `--neurons`"):
        read_text(tmp_path, "0,1.5\n-2,0\n", signs=written(tmp_path, "s.csv", "id,nt\n1,I\n2,E\n"))
    with pytest.raises(FileError, match="`DD1` in another letter case"):
        signs = written(tmp_path, "s.csv", "id,nt\nAVAL,ACH\ndd1,GABA\n")
        read_text(tmp_path, "pre,post\nAVAL,DD1\nDD1,AVAL\n", signs=signs)


SIGNS = {"ACH": 1, "GABA": -1, "GLUT": -1, "HIST": -1, "DA": 1}
NEURON = st.tuples(st.sampled_from(list(SIGNS)), st.sampled_from(["edges", "neurons", "both"]))


@given(st.lists(NEURON, min_size=3, max_size=3))
def test_it_does_not_matter_which_file_has_a_label(tmp_path_factory, neurons):
    folder = tmp_path_factory.mktemp("signs")
    text = edges(nt_type=[label * (place != "neurons") for label, place in neurons[:2]])
    listing = table(folder, guess=[label * (place != "edges") for label, place in neurons])
    assert weights(folder, text, neurons=listing) == [5 * SIGNS[x] for x, _ in neurons[:2]]
