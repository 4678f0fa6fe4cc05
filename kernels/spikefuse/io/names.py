"""The column names that are recognised, in lower case and without punctuation."""

# Source and target. They go in pairs, because a lone `target_id` may be something else.
ENDS = (
    *(("presynapticid", "postsynapticid"), ("presynaptic", "postsynaptic")),  # Shiu et al.
    *(("prerootid", "postrootid"), ("preptrootid", "postptrootid"), ("from", "to")),  # FlyWire
    *(("bodyidpre", "bodyidpost"), ("bodypre", "bodypost")),  # neuPrint
    *(("source", "target"), ("sourceid", "targetid"), ("src", "dst"), ("src", "tgt")),
    *(("pre", "post"), ("preid", "postid"), ("preneuron", "postneuron"), ("neuron1", "neuron2")),
    ("fromnodeid", "tonodeid"),
)
# These hold places in a list of neurons, and count only where no ids are given.
POSITION_ENDS = (
    *(("presynapticindex", "postsynapticindex"), ("preindex", "postindex")),
    *(("sourceindex", "targetindex"), ("preidx", "postidx"), ("i", "j"), ("row", "col")),
)
SIGNED_WEIGHTS = ("excitatoryxconnectivity", "signedweight", "signedcount")
WEIGHTS = (
    *("weight", "weights", "w", "count", "connectivity", "nbr", "nsyn", "nsyns", "nsynapses"),
    *("numsynapses", "syncount", "synapsecount", "synapses", "synapseweight", "synweight"),
)
SIGNS = (
    *(
        "sign",
        "excitatory",
        "inhibitory",
        "nt",
        "nttype",
        "neurotransmitter",
        "transmitter",
        "topnt",
    ),
    *("consensusnt", "predictednt"),
)
# A table with such a column has a row for each synapse.
OF_ONE_SYNAPSE = r".*(supervoxel|position|cleftscore|synapseid).*|(pre|post|ctr)?[xyz](pre|post)?"
# A neuron table's id, from the most telling names to the least.
IDS = (
    ("rootid", "ptrootid", "flywireid", "bodyid", "neuronid", "cellid", "nodeid"),
    ("id", "neuron", "cell", "node"),
    ("name",),
)
POSITIONS = ("index", "idx")
