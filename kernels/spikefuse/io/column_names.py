"""The column names that are recognised, in lower case and without punctuation."""

import re
from functools import lru_cache

# Source and target. They go in pairs, because a lone `target_id` may be something else.
ENDPOINTS = (
    *(("presynapticid", "postsynapticid"), ("presynaptic", "postsynaptic")),  # Shiu et al.
    *(("prerootid", "postrootid"), ("preptrootid", "postptrootid"), ("from", "to")),  # FlyWire
    *(("bodyidpre", "bodyidpost"), ("bodypre", "bodypost")),  # neuPrint
    *(("source", "target"), ("sourceid", "targetid"), ("src", "dst"), ("src", "tgt")),
    *(("pre", "post"), ("preid", "postid"), ("preneuron", "postneuron"), ("neuron1", "neuron2")),
    ("fromnodeid", "tonodeid"),
)
# Janelia's flat export has a row for every fragment of the segmentation, and few are neurons.
SEGMENT_ENDPOINTS = ("bodypre", "bodypost")
# These hold indices into a list of neurons, and count only where no ids are given.
INDEX_ENDPOINTS = (
    *(("presynapticindex", "postsynapticindex"), ("preindex", "postindex")),
    *(("sourceindex", "targetindex"), ("preidx", "postidx"), ("i", "j"), ("row", "col")),
)
SIGNED_WEIGHTS = ("excitatoryxconnectivity", "signedweight", "signedcount")
WEIGHTS = (
    *("weight", "weights", "w", "count", "connectivity", "nbr", "nsyn", "nsyns", "nsynapses"),
    *("numsynapses", "syncount", "synapsecount", "synapses", "synapseweight", "synweight"),
)
# Columns of signs or transmitters. Those with other names are recognised by their values.
SIGNS = (
    *("sign", "excitatory", "inhibitory", "isexcitatory", "isinhibitory", "presign", "signpre"),
    *("nt", "nttype", "neurotransmitter", "transmitter", "topnt", "consensusnt", "predictednt"),
    *("synapsesign", "synsign", "isexc", "isinh", "isgabaergic", "preexcitatory", "preinhibitory"),
)
# These say what kind of connection a row is, whichever values they use for it.
KINDS = r"(syn(apse|aptic)?|conn(ection)?|edge|link|junction)(type|kind|class)"
GAP_JUNCTION_FLAG = r"(is)?(gap|gapjunction|electric|electrical)"
CHEMICAL_FLAG = r"(is)?chem(ical)?"
DELAYS = r".*(delay|latenc).*"
# Matched with its punctuation, since `delay_s` in seconds would otherwise read as `delays`.
DELAYS_IN_MS = r"(syn|synapse|synaptic|axonal|conduction)?[ _.]?(delays?|latency)[\W_]*(ms\W?)?"
# A table with such a column has a row for each synapse.
OF_ONE_SYNAPSE = r".*(supervoxel|position|cleftscore|synapseid).*|(pre|post|ctr)?[xyz](pre|post)?"
# A neuron table's id, from the most specific names to the least.
IDS = (
    ("rootid", "ptrootid", "flywireid", "bodyid", "neuronid", "cellid", "nodeid"),
    ("body",),
    ("id", "neuron", "cell", "node"),
    ("name",),
)
# What outputs show of a neuron, likewise.
NAMES = ("name", "neuronname", "cellname", "instance", "label")
CELL_TYPES = (
    "celltype",
    "primarytype",
    "neurontype",
    "type",
    "hemibraintype",
    "cellclass",
    "class",
)
INDICES = ("index", "idx")


@lru_cache  # the search for a header asks about every cell of a matrix's first rows
def name_key(name: str) -> str:
    """Without letter case and punctuation, so that `Pre Root-ID` matches `pre_root_id`."""
    return re.sub(r"[\W_]", "", name.casefold())
