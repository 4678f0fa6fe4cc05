"""Rows and columns that change what a network means."""

import pandas as pd
import pytest
from tests.support.networks import named, read_text, written

from spikefuse.cli import main
from spikefuse.connectome import Connectome
from spikefuse.errors import InputError


def edges(**columns):
    frame = pd.DataFrame({"pre": ["a", "b"], "post": ["b", "c"], "weight": [5, 7], "sign": 1})
    return frame.assign(**columns).to_csv(index=False)


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        ("Type", ["chemical", "electrical"]),
        ("what", ["Send", "GapJunction"]),
        ("x", ["Sp", "R"]),
        ("x", ["S", "NMJ"]),
        ("x", ["chem", "Gap junction"]),
        ("x", ["C", "E"]),
        ("synapse_type", [0, 2]),
        ("is_gap_junction", [False, True]),
        ("chemical", [1, 0]),
        ("relation", ["presynaptic_to", "gapjunction_with"]),
    ],
)
def test_mixed_kinds_are_counted_but_not_simulated_until_they_are_chosen(tmp_path, name, kinds):
    network = read_text(tmp_path, text := edges(**{name: kinds}))
    assert {x.value: x.synapses for x in network.kinds} == {str(kinds[0]): 5, str(kinds[1]): 7}
    with pytest.raises(InputError, match=f"`--where '?{name}="):
        Connectome(network)
    chosen = read_text(tmp_path, text, where={name: kinds[:1]})
    assert named(chosen) == {("a", "b"): 5} and not chosen.unsettled
    assert not read_text(tmp_path, text, where={name: kinds}).unsettled


def test_gap_junctions_alone_are_no_synapses(tmp_path):
    assert read_text(tmp_path, edges(type="electrical")).unsettled


@pytest.mark.parametrize(
    "columns",
    [
        {"type": "chemical"},
        {"type": ["S", "Sp"]},
        {"type": ["KC", "MBON"]},
        {"side": ["L", "R"]},
        {"synapse_type": "excitatory"},
        {"is_gap_junction": False},
        {"delay": ""},
        {"annotator": ["EJ", "MK"]},
        {"gap": [20.5, 18.2]},
    ],
)
def test_other_columns_stand_in_nobodys_way(tmp_path, columns):
    assert read_text(tmp_path, edges(**columns)).unsettled == ()


def test_inspect_lists_each_kind(tmp_path, capsys):
    assert main(["inspect", str(written(tmp_path, "a.csv", edges(Type=["S", "EJ"])))]) == 0
    out, err = capsys.readouterr()
    assert out.endswith("Type = EJ: 1 rows, 7 synapses\nType = S: 1 rows, 5 synapses\n")
    assert "`--where Type=S`" in err


@pytest.mark.parametrize("name", ["delay", "Delay (ms)", "synaptic_delay_ms"])
def test_one_delay_is_kept(tmp_path, name):
    network = read_text(tmp_path, edges(**{name: 2.5}))
    assert (network.delay_ms, network.unsettled) == (2.5, ())


@pytest.mark.parametrize(
    "columns", [{"delay": [1, -2]}, {"delay_s": 0.002}, {"delay": "2 ms"}, {"latency": [1, None]}]
)
def test_other_delays_must_be_ignored_on_request(tmp_path, columns):
    (question,) = read_text(tmp_path, edges(**columns)).unsettled
    assert "`--delay none`" in question
    ignored = read_text(tmp_path, edges(**columns), delay="none")
    assert (ignored.delay_ms, ignored.unsettled) == (None, ())


def test_delays_that_differ_stay_with_their_rows(tmp_path):
    rows = "pre,post,weight,nt,delay\na,b,5,GABA,1\nb,c,1,ACH,2\na,b,7,GABA,3\nc,a,9,ACH,4\n"
    network = read_text(tmp_path, rows, min_synapses=2)
    assert (network.connections, network.unsettled) == (2, ())
    assert [x.tolist() for x in network.delayed] == [[0, 0, 2], [1, 1, 0], [-5, -7, 9], [1, 3, 4]]


def test_a_delay_is_no_weight_and_may_have_any_name(tmp_path):
    assert named(read_text(tmp_path, "pre,post,delay\n1,2,3\n")) == {(1, 2): 1}
    assert read_text(tmp_path, edges(lag=3), delay="lag").delay_ms == 3


def test_delays_of_neurons_are_not_dropped_in_silence(tmp_path):
    table = written(tmp_path, "n.csv", "id,axon_delay\na,1\nb,2\nc,3\n")
    assert "`--delay none`" in read_text(tmp_path, edges(), neurons=table).unsettled[0]


def test_ids_that_differ_only_in_case_must_be_settled(tmp_path):
    text = edges(post=["B", "c"])
    assert "`B`, `b` differ only in letter case" in read_text(tmp_path, text).unsettled[0]
    assert read_text(tmp_path, text, exact_ids=True).unsettled == ()
